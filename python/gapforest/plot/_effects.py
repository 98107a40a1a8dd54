"""Partial dependence: a curve for a number or a time, bars for levels, a heat map for a pair."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator, ScalarFormatter
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from gapforest._analysis import dependence, prediction
from gapforest._data.cells import SECONDS_A_DAY
from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._data.tables import Table, as_table
from gapforest._estimators.forest import Forest
from gapforest._model import FittedForest
from gapforest._runtime import Runtime
from gapforest.plot._common import VERBATIM, output_position, shortened

_MAX_PANELS = 24
# More names than this would overlap in a panel of the usual size.
_MAX_LEVELS = 30
# More rows' own curves than this would only hide each other.
_MAX_CURVES = 200
# The defaults of `partial_dependence`.
_POINTS, _PERCENTILES = 50, (0.05, 0.95)
# So few dates would catch a week or a day at arbitrary phases, and show waves that do not exist.
# A date with cycles gets this many: alone, beside another column, and beside another such date.
_CYCLE_POINTS = (8_000, 6_000, 500)
# Fewer dates than this can be told apart, cycles and all.
_MIN_SMOOTHED_POINTS = 200
_SMOOTHED = "Cycles are smoothed by a running mean"
_DURATION_UNITS = (("days", SECONDS_A_DAY), ("hours", 3_600), ("minutes", 60), ("seconds", 1))


def effects(
    forest: Any,
    X: Any,
    features: Any,
    *,
    kind: str = "average",
    output: Any = None,
    ax: Any = None,
) -> Any:
    """Plot partial dependence: how the output moves with a column, or with a pair.

    A number or a time gets a curve, and a pair a heat map. Levels get sorted bars, which start at
    the mean prediction; of more than 30, the highest and the lowest are shown. A date that has
    cycles is computed on a fine grid, and drawn with its running mean.

    Parameters
    ----------
    forest : classifier, regressor or survival forest
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        The rows to average over, which also give the grid.
    features : str, int, tuple, or a list of them
        A column by name or position, or a tuple of two. Each item of a list gets a panel.
    kind : {"average", "individual", "both"}, default="average"
        Whether single columns show the mean, up to 200 rows' own values, or both.
    output : label or int, optional
        A class's label, or else the position of a class or target. By default the second of two
        classes. More classes or targets need it.
    ax : matplotlib.axes.Axes, or one for each panel, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes, or an array of them if there are several panels
    """
    if not isinstance(forest, Forest) or not hasattr(forest, "partial_dependence"):
        raise TypeError(
            f"effects needs one of gapforest's supervised forests; got {type(forest).__name__}. "
            "Of a search pass best_estimator_, and of a pipeline its last step."
        )
    model = forest._fitted()
    items = _items(model.columns, features, kind)
    slot, measure = _output(model, output)
    table = as_table(X, type(forest).__name__)
    hard_voting = forest._votes_hard()  # type: ignore[attr-defined]
    source = _Source(model, table, forest._read(table), slot, hard_voting, forest._runtime())
    panels = [source.panel(item, has_rows=kind != "average" and len(item) == 1) for item in items]
    axes = _axes_for(ax, panels)
    mean = source.mean() if any(panel.has_bars for panel in panels) else math.nan
    for each, panel in zip(axes, panels, strict=True):
        if len(panel.scales) == 2:
            _draw_map(each, panel, measure)
        elif panel.has_bars:
            _draw_bars(each, panel, kind, measure, mean)
        else:
            _draw_curve(each, panel, kind, measure)
    return axes[0] if len(axes) == 1 else axes


@dataclass(frozen=True)
class _Scale:
    """How the grid of one feature lies along an axis of a plot."""

    title: str
    places: NDArray[Any]
    # Levels have these, and their places count from 0.
    names: list[str] | None = None
    is_date: bool = False
    # Whether the middle levels are left out.
    is_cut: bool = False

    @classmethod
    def of(cls, axis: dependence.GridAxis, family: str | None) -> "_Scale":
        title, times = shortened(axis.name), axis.numbers
        if family is None:
            return cls(title, axis.values)
        if family == "date":
            epoch = dates.date2num(np.datetime64(0, "s"))  # type: ignore[no-untyped-call]
            return cls(title, epoch + times / SECONDS_A_DAY, is_date=True)
        fitting = (each for each in _DURATION_UNITS if np.abs(times).max() >= 3 * each[1])
        unit, length = next(fitting, _DURATION_UNITS[-1])
        return cls(f"{title} ({unit})", times / length)

    @classmethod
    def of_levels(
        cls, axis: dependence.GridAxis, means: NDArray[np.float64]
    ) -> tuple["_Scale", NDArray[np.intp]]:
        """Also returns the points that are shown, by rising mean."""
        title, shown = shortened(axis.name), np.argsort(means, kind="stable")
        half, is_cut = _MAX_LEVELS // 2, len(shown) > _MAX_LEVELS
        if is_cut:
            title += f"\n(the {half} highest and {half} lowest of {len(shown):,} levels)"
            shown = np.append(shown[:half], shown[-half:])
        names = list(map(shortened, axis.values[shown]))
        return cls(title, np.arange(len(shown)), names, is_cut=is_cut), shown

    @property
    def edges(self) -> NDArray[np.float64]:
        places = self.places.astype(np.float64)
        halves = np.diff(places) / 2 if len(places) > 1 else np.array([0.5])
        middles = places[:-1] + halves[: len(places) - 1]
        return np.concatenate([[places[0] - halves[0]], middles, [places[-1] + halves[-1]]])

    def label(self, axis: Axis) -> None:
        axis.set_label_text(self.title, **VERBATIM)
        if self.names is not None:
            # About this many characters fit side by side under a panel.
            is_crowded = len(self.names) * max(map(len, self.names)) > 32
            turn = 90 if is_crowded and axis is axis.axes.xaxis else 0
            axis.set_ticks(self.places, self.names, rotation=turn, fontsize="small", **VERBATIM)
            if self.is_cut:
                rule = axis.axes.axvline if axis is axis.axes.xaxis else axis.axes.axhline
                rule(float(self.places.mean()), color="grey", linestyle=":")
        elif self.is_date:
            locator = dates.AutoDateLocator("UTC", 3, 7)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, "UTC"))  # type: ignore[no-untyped-call]
        else:
            _number_ticks(axis, is_whole=self.places.dtype.kind in "iu")


@dataclass(frozen=True)
class _Panel:
    scales: list[_Scale]
    # An axis for each scale.
    average: NDArray[np.float64]
    # Some rows x points; no rows unless they are drawn.
    individual: NDArray[np.float64]
    # For a date whose cycles `average` smooths away: finer places, and the values there.
    detail: tuple[NDArray[np.float64], NDArray[np.float64]] | None

    @property
    def has_bars(self) -> bool:
        return len(self.scales) == 1 and self.scales[0].names is not None

    @property
    def size(self) -> tuple[float, float]:
        """In inches, with room for the names of levels."""
        named = [scale.names for scale in self.scales if scale.names is not None]
        named.sort(key=lambda names: len("".join(names)))
        lengths = [0.07 * max(map(len, names)) for names in named]
        width, height = 4.2 + 0.9 * (len(self.scales) - 1), 3.2
        if named:
            width, height = width + lengths[-1], max(height, 0.9 + 0.17 * len(named[-1]))
        if len(named) == 2:
            width, height = width + 0.05 * len(named[0]), height + lengths[0]
        return width, height


@dataclass(frozen=True)
class _Source:
    """One output of a forest, on rows that have been read."""

    model: FittedForest
    table: Table
    X: Features
    slot: int
    hard_voting: bool
    runtime: Runtime

    def mean(self) -> float:
        slots = prediction.means(self.model, self.X, self.hard_voting, self.runtime)
        return float(slots[:, self.slot].mean())

    def panel(self, features: list[int], *, has_rows: bool) -> _Panel:
        model, how = self.model, (self.hard_voting, self.runtime)
        columns = model.columns
        cyclic = [feature for feature in features if feature in columns.derived_from]
        fine = _CYCLE_POINTS[len(features) + len(cyclic) - 2]
        axes = [
            dependence.axis_of(
                columns,
                self.table,
                self.X,
                feature,
                fine if feature in cyclic else _POINTS,
                np.array((0.0, 1.0) if feature in cyclic else _PERCENTILES),
                scattered=feature in cyclic,
            )
            for feature in features
        ]
        whole = dependence.average(model, self.X, axes, *how)[self.slot]
        average, individual = whole, whole[None][:0]
        if has_rows:
            rows = np.random.default_rng(0).permutation(self.X.shape[0])[:_MAX_CURVES]
            individual = dependence.individual(model, self.X[rows], axes, *how)[self.slot]

        scales, detail = [], None
        for number, axis in enumerate(axes):
            if axis.feature in columns.levels or axis.values.dtype == bool:
                means = np.moveaxis(whole, number, 0).reshape(len(axis.values), -1).mean(axis=1)
                scale, shown = _Scale.of_levels(axis, means)
            else:
                scale = _Scale.of(axis, columns.times.get(axis.feature))
                shown = np.arange(len(axis.values))
            if axis.feature in cyclic and len(shown) >= _MIN_SMOOTHED_POINTS:
                detail, width = (scale.places, whole), len(shown) // _POINTS
                average = _running_mean(average, width, number)
                individual = _running_mean(individual, width, number + 1)
                shown = shown[width // 2 :: max(1, width // 4)]
                scale = replace(scale, places=scale.places[shown])
            average, individual = average.take(shown, number), individual.take(shown, number + 1)
            scales.append(scale)
        return _Panel(scales, average, individual, detail)


def _running_mean(values: NDArray[np.float64], width: int, axis: int) -> NDArray[np.float64]:
    """Taken twice, since a window that is no whole number of cycles leaves a ripple."""
    smooth: NDArray[np.float64] = uniform_filter1d(
        uniform_filter1d(values, width, axis), width, axis
    )
    return smooth


def _items(columns: Columns, features: Any, kind: str) -> list[list[int]]:
    """By panel, the positions of its features."""
    is_many = isinstance(features, Iterable) and not isinstance(features, str | bytes | tuple)
    given = features if is_many else [features]
    items = [dependence.feature_positions(columns, each) for each in given]
    dependence.check_kind(kind)
    if not 1 <= len(items) <= _MAX_PANELS:
        raise ValueError(f"features must list 1 to {_MAX_PANELS} panels; got {len(items):,}.")
    if kind != "average" and all(len(item) == 2 for item in items):
        raise ValueError(f"A pair's heat map can show only kind='average'; got {kind!r}.")
    return items


def _output(model: FittedForest, output: Any) -> tuple[int, str]:
    """The slot to draw, and what an axis calls it."""
    labels = None
    if model.training.timeline is not None:
        measures = ["Risk"]
    elif model.classes is None:
        targets = [f" of target {number}" for number in range(model.n_outputs)]
        measures = ["Prediction" + each * (model.n_outputs > 1) for each in targets]
    elif model.n_outputs == 1:
        labels = list(map(str, model.classes[0]))
        measures = [f"Probability of class {shortened(label)}" for label in labels]
    else:
        measures = [
            f"Probability of class {shortened(label)} in target {number}"
            for number, classes in enumerate(model.classes)
            for label in classes
        ]
    if output is None and (len(measures) == 1 or model.forest.n_classes == [2]):
        return len(measures) - 1, measures[-1]
    slot = output_position(output, len(measures), labels)
    return slot, measures[slot]


def _axes_for(given: Any, panels: list[_Panel]) -> NDArray[Any]:
    if given is not None:
        axes = np.asarray(given, object).ravel()
        if len(axes) != len(panels) or not all(isinstance(each, Axes) for each in axes):
            raise ValueError(f"ax must hold one Axes for each panel, which is {len(panels)}.")
        return axes
    from matplotlib import pyplot

    n_columns = 2 if len(panels) == 4 else min(len(panels), 3)
    n_lines = math.ceil(len(panels) / n_columns)
    sizes = np.zeros((n_lines, n_columns, 2))
    sizes.reshape(-1, 2)[: len(panels)] = [panel.size for panel in panels]
    widths, heights = sizes[..., 0].max(axis=0), sizes[..., 1].max(axis=1)
    figure = pyplot.figure(figsize=(widths.sum(), heights.sum()), layout="constrained")
    cells = figure.add_gridspec(n_lines, n_columns, height_ratios=heights, wspace=0.06, hspace=0.06)
    return np.array([figure.add_subplot(cells[number]) for number in range(len(panels))], object)


def _number_ticks(axis: Axis, *, is_whole: bool = False) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1))
    axis.set_major_formatter(ScalarFormatter(useOffset=False))


def _draw_curve(ax: Axes, panel: _Panel, kind: str, measure: str) -> None:
    (scale,) = panel.scales
    x, y = scale.places.astype(np.float64), panel.average
    if kind != "average":
        lines = np.stack(np.broadcast_arrays(x, panel.individual), axis=-1)
        ax.add_collection(LineCollection(list(lines), colors="C0", linewidths=0.5, alpha=0.25))
        ax.autoscale_view()
    if kind != "individual":
        colour = "C0" if kind == "average" and panel.detail is None else "C1"
        # Few points are the column's only values, and the line between them is a guess.
        ax.plot(x, y, color=colour, marker="o" * (len(x) <= 12))
    if kind == "average" and panel.detail is not None:
        ax.plot(*panel.detail, color="C0", linewidth=0.4, alpha=0.5, zorder=1)
        names = ["running mean", "with its cycles"]
        ax.legend(
            ax.lines[-2:], names, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False
        )
    elif panel.detail is not None:
        ax.set_title(_SMOOTHED, fontsize="medium")
    scale.label(ax.xaxis)
    ax.set_ylabel(measure, **VERBATIM)
    _number_ticks(ax.yaxis)


def _draw_bars(ax: Axes, panel: _Panel, kind: str, measure: str, mean: float) -> None:
    (scale,) = panel.scales
    if kind != "individual":
        ax.barh(
            scale.places, panel.average - mean, left=mean, color="C1" if kind == "both" else "C0"
        )
    if kind != "average":
        heights = scale.places + np.linspace(-0.3, 0.3, len(panel.individual))[:, None]
        ax.scatter(panel.individual, heights, s=3, color="C0", alpha=0.4, linewidths=0)
    ax.axvline(mean, color=mpl.rcParams["text.color"], linewidth=0.8)
    ax.use_sticky_edges = False
    ax.set_ylim(-0.7, len(scale.places) - 0.3)
    scale.label(ax.yaxis)
    ax.set_xlabel(measure, **VERBATIM)
    _number_ticks(ax.xaxis)


def _draw_map(ax: Axes, panel: _Panel, measure: str) -> None:
    (across, up), values = panel.scales, panel.average.T
    if len("".join(across.names or [])) > len("".join(up.names or [])):
        # Names read best beside the map.
        across, up, values = up, across, values.T
    mesh = ax.pcolormesh(across.edges, up.edges, values, rasterized=True)
    across.label(ax.xaxis)
    up.label(ax.yaxis)
    if panel.detail is not None:
        ax.set_title(_SMOOTHED, fontsize="medium")
    bar = ax.figure.colorbar(mesh, ax=ax, format=ScalarFormatter(useOffset=False))
    bar.set_label(measure, **VERBATIM)
