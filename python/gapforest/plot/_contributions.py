"""SHAP values: of all rows as a swarm, or of one as a waterfall."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from numbers import Integral, Real
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.utils import check_scalar

from gapforest.plot._common import VERBATIM, axes_for, one_each, output_position, shortened

# Told apart with any colour vision, and with no pale middle that would vanish on white.
_LOW, _HIGH, _UNORDERED = "#1f77d0", "#e8384f", "#9a9a9a"
_SCALE = LinearSegmentedColormap.from_list("", [_LOW, _HIGH]).with_extremes(bad=_UNORDERED)
# Dots whose values fall in the same of this many stretches of the axis are stacked.
_SWARM_BINS = 100
# Beyond this many dots, a vector file holds the swarm as an image.
_MAX_VECTOR_DOTS = 10_000


def contributions(
    explanation: Mapping[str, Any],
    *,
    row: int | None = None,
    output: Any = None,
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Plot SHAP values: all rows as a swarm, or one row as a waterfall.

    In a swarm, each row has a dot for each feature, coloured by the rank of the feature's value;
    text levels and missing values are grey. A waterfall leads from the base value, at the bottom,
    to the row's output.

    Parameters
    ----------
    explanation : sklearn.utils.Bunch
        From `explain`.
    row : int, optional
        The position of one row among those explained.
    output : label or int, optional
        A class's label, or else the position of a class or target. By default the second of two
        classes or, for one `row` and more classes, the predicted one. Other cases need it.
    max_features : int, default=20
        How many features to show, the most influential on top. A waterfall sums the others in
        one more bar.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_scalar(max_features, "max_features", (int, np.integer), min_val=1)
    values, base_values, data, names = _parts(explanation)
    n_rows, n_features, n_outputs = values.shape
    if row is not None:
        row = _position(row, n_rows, "row")
    classes = explanation.get("output_names")
    if classes is not None:
        classes = one_each(classes, n_outputs, "output_names").astype(str).tolist()
    slot = _usual_output(values, base_values, row) if output is None else None
    if slot is None:
        slot = output_position(output, n_outputs, classes)
    values = values[:, :, slot]
    influence = np.abs(values).mean(axis=0) if row is None else np.abs(values[row])
    order = np.argsort(-influence, kind="stable")
    shown, others = order[:max_features], order[max_features:]
    measure = "output" if n_outputs == 1 else f"output {slot}"
    if classes is not None:
        measure = f"probability of class {shortened(classes[slot])}"

    ax = axes_for(ax, figsize=(7.5, 1.6 + 0.3 * min(n_features, max_features + 1)))
    if row is None:
        labels = [shortened(name) for name in names[shown]]
        _draw_swarm(ax, values[:, shown], data[:, shown])
        ax.set_xlabel(f"Contribution to {measure} (SHAP value)", **VERBATIM)
    else:
        labels = [f"{shortened(names[each])} = {_cell_text(data[row, each])}" for each in shown]
        steps = values[row, shown]
        if len(others):
            labels.append(f"{len(others):,} other feature{'s' if len(others) > 1 else ''}")
            steps = np.append(steps, values[row, others].sum())
        _draw_waterfall(ax, steps, base_values[row, slot])
        ax.set_xlabel(f"{measure[0].upper()}{measure[1:]} for row {row}", **VERBATIM)
    ax.set_yticks(np.arange(len(labels))[::-1], labels, **VERBATIM)
    ax.locator_params(axis="x", nbins=5)
    ax.set_ylim(-0.7, len(labels) - 0.3)
    return ax


def _parts(explanation: Mapping[str, Any]) -> tuple[NDArray[Any], ...]:
    """The values and base values with an axis of outputs, the data, and the features' names."""
    keys = {"values", "base_values", "data", "feature_names"}
    if not isinstance(explanation, Mapping) or not keys <= explanation.keys():
        raise ValueError("explanation must be the whole result of a forest's explain method.")
    values, shown = np.asarray(explanation["values"], np.float64), explanation.get("display_data")
    data = np.asarray(explanation["data"] if shown is None else shown)
    base_values = np.asarray(explanation["base_values"], np.float64)
    if (
        values.ndim not in (2, 3)
        or values.size == 0
        or data.shape != values.shape[:2]
        or base_values.shape != values[:, 0].shape
    ):
        raise ValueError(
            f"The explanation's values {values.shape}, base_values {base_values.shape} and data "
            f"{data.shape} do not have the shapes that explain gives them."
        )
    n_rows, n_features = data.shape
    names = explanation["feature_names"]
    if names is None:
        names = [f"feature {number}" for number in range(n_features)]
    names = one_each(names, n_features, "feature_names")
    return np.atleast_3d(values), base_values.reshape(n_rows, -1), data, names


def _position(given: Any, count: int, name: str) -> int:
    if not isinstance(given, Integral) or not -count <= int(given) < count:
        raise ValueError(f"{name} must be a position from 0 to {count - 1}; got {given!r}.")
    return int(given) % count


def _usual_output(values: NDArray[Any], base_values: NDArray[Any], row: int | None) -> int | None:
    n_outputs = values.shape[2]
    are_shares = np.allclose(base_values.sum(axis=1), 1) and np.allclose(values.sum(axis=2), 0)
    if n_outputs == 1 or (are_shares and n_outputs == 2):
        return int(n_outputs - 1)
    if are_shares and row is not None:
        return int(np.argmax(base_values[row] + values[row].sum(axis=0)))
    return None


def _draw_swarm(ax: Axes, values: NDArray[np.float64], data: NDArray[Any]) -> None:
    n_rows, n_features = values.shape
    bins = np.digitize(values, np.linspace(values.min(), values.max(), _SWARM_BINS))
    # In a sorted table, neither end should lie on top or take the outer places.
    shuffled = np.random.default_rng(0).permutation(n_rows)
    heights = [
        n_features - 1 - feature + _stacked(bins[shuffled, feature])
        for feature in range(n_features)
    ]
    ax.axvline(0, color=_UNORDERED, linewidth=0.8, zorder=0)
    ax.scatter(
        values[shuffled].T.ravel(),
        np.concatenate(heights),
        s=np.clip(4_000 / n_rows, 3, 18),
        c=_SCALE(np.concatenate([_ranks(column) for column in data[shuffled].T])),
        linewidths=0,
        rasterized=values.size > _MAX_VECTOR_DOTS,
    )
    bar = ax.figure.colorbar(ScalarMappable(cmap=_SCALE), ax=ax, aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("Feature value", labelpad=-12)


def _stacked(bins: NDArray[np.intp]) -> NDArray[np.float64]:
    """Offsets that put the dots of each bin above and below the line in turn."""
    order = np.argsort(bins, kind="stable")
    places = np.empty(len(bins), np.intp)
    places[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    layers = (places + 1) // 2 * np.where(places % 2, 1, -1)
    # The fullest bin fills the line, unless that would tear a few dots apart.
    offsets: NDArray[np.float64] = 0.4 * layers / max(layers.max(), 4)
    return offsets


def _ranks(cells: NDArray[Any]) -> NDArray[np.float64]:
    """From 0 to 1; NaN for what is missing or no number."""
    if cells.dtype.kind not in "biuf":
        cells = np.array([_as_number(cell) for cell in cells])
    ranks: NDArray[np.float64] = rankdata(cells, nan_policy="omit")
    known = ranks[~np.isnan(ranks)]
    if len(known) == 0 or known.min() == known.max():
        return 0 * ranks + 0.5
    return (ranks - float(known.min())) / float(np.ptp(known))


def _as_number(cell: Any) -> float:
    if isinstance(cell, datetime):
        cell = cell - datetime(1970, 1, 1, tzinfo=cell.tzinfo)
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return float(cell) if isinstance(cell, Real) else np.nan


def _draw_waterfall(ax: Axes, steps: NDArray[np.float64], base_value: float) -> None:
    """`steps` are listed from the top down."""
    steps, heights = steps[::-1], np.arange(len(steps))
    stops = base_value + np.append(0, np.cumsum(steps))
    ax.barh(heights, steps, 0.7, stops[:-1], color=np.where(steps < 0, _LOW, _HIGH))
    for height, step, right in zip(heights, steps, np.maximum(stops[:-1], stops[1:]), strict=True):
        text = _number_text(step, 3, sign="+")
        ax.annotate(text, (right, height), (3, 0), textcoords="offset points", va="center")
    ink = mpl.rcParams["text.color"]
    ax.vlines(stops[1:-1], heights[:-1], heights[1:], _UNORDERED, linewidth=0.8, zorder=0)
    ax.axvline(stops[0], color=_UNORDERED, linestyle="--", linewidth=0.8, zorder=0)
    ax.axvline(stops[-1], color=ink, linestyle=":", linewidth=0.8, zorder=0)
    # Enough digits that the two differ, whatever they have in common.
    scale, span = np.abs(stops).max(), np.ptp(stops)
    digits = 3 + (int(np.clip(np.log10(scale / span), 0, 12)) if span else 0)
    start, end = (_number_text(stop, digits) for stop in stops[[0, -1]])
    ax.set_title(f"From the base value {start} to {end}", fontsize="medium")
    if span:
        # The labels lie to the right of their bars.
        ax.set_xlim(stops.min() - 0.04 * span, stops.max() + 0.25 * span)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        return "missing" if np.isnan(cell) else _number_text(cell, 4)
    return shortened(str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else cell)


def _number_text(number: Any, digits: int, sign: str = "") -> str:
    """Whole digits are all written, as in a price or a year; small numbers keep `digits`."""
    is_large = 10**digits - 1 <= abs(number) < 1e15
    return f"{number:{sign},.0f}" if is_large else f"{number:{sign}.{digits}g}"
