"""Pictures of what a forest has learnt. Needs matplotlib: ``pip install gapforest[plot]``.

Every function draws on the `ax` that it is given, or on a new figure, and returns that Axes.
"""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.utils import Bunch, check_scalar
from sklearn.utils.validation import check_is_fitted

__all__ = ["embedding", "importances", "oob_curve", "outlier_gallery", "outlier_scores"]

# Users' names are shown as written, never read as mathtext or TeX.
_VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
# The size of the largest palette of distinct colours; more names than this are also unreadable.
_MAX_NAMED_CLASSES = 20


def oob_curve(forest: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the out-of-bag error against the number of trees.

    Parameters
    ----------
    forest : classifier or regressor
        Fitted with `oob_score` or a stopping rule.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(forest)
    if not hasattr(forest, "oob_error_curve_"):
        raise ValueError("The forest has no out-of-bag curve; refit it with oob_score=True.")
    errors = forest.oob_error_curve_
    ax = _axes(ax)
    ax.plot(np.arange(1, len(errors) + 1), errors, marker="o", markevery=[-1])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    measure = "error rate" if is_classifier(forest) else "mean squared error"
    ax.set(xlabel="Trees", ylabel=f"Out-of-bag {measure}")
    return ax


def importances(
    result: Bunch,
    feature_names: ArrayLike | None = None,
    *,
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Plot permutation importances as bars, the largest on top.

    The error bars span one standard error of the mean on each side.

    Parameters
    ----------
    result : sklearn.utils.Bunch
        From `oob_permutation_importance`, or scikit-learn's `permutation_importance`.
    feature_names : array-like of shape (n_features,), optional
        By default, features are shown by number.
    max_features : int, default=20
        How many of the most important features to show.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_scalar(max_features, "max_features", (int, np.integer), min_val=1)
    n_features, n_repeats = result["importances"].shape
    names = np.arange(n_features) if feature_names is None else feature_names
    names = _one_each(names, n_features, "feature_names")
    shown = np.argsort(-result["importances_mean"], kind="stable")[:max_features]
    errors = result["importances_std"][shown] / math.sqrt(n_repeats)

    ax = _axes(ax)
    heights = np.arange(len(shown))[::-1]
    ax.barh(heights, result["importances_mean"][shown], xerr=errors)
    ax.set_yticks(heights, [str(name) for name in names[shown]], **_VERBATIM)
    ax.set_xlabel("Permutation importance")
    return ax


def outlier_scores(scores: ArrayLike, labels: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot outlier scores class by class, each class in rising order.

    Parameters
    ----------
    scores : array-like of shape (n_samples,)
        From a classifier's `outlier_scores`. NaN is left out.
    labels : array-like of shape (n_samples,)
        The class of each row.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    scores = np.asarray(scores, dtype=np.float64)
    if scores.ndim != 1:
        raise ValueError(f"scores must hold one number a row; got shape {scores.shape}.")
    classes, codes = np.unique(_one_each(labels, len(scores), "labels"), return_inverse=True)
    order = np.lexsort((scores, codes))
    order = order[~np.isnan(scores[order])]
    scores, codes = scores[order], codes[order]
    # Classes are equally wide whatever their size, so that a rare one stays visible.
    sizes = np.bincount(codes)
    ranks = np.arange(len(codes)) - (np.cumsum(sizes) - sizes)[codes]
    positions = codes + 0.8 * ((ranks + 0.5) / sizes[codes] - 0.5)

    ax = _axes(ax)
    ax.scatter(positions, scores, s=12, c=_colours(len(classes))[codes], linewidths=0)
    named = np.arange(0, len(classes), math.ceil(len(classes) / _MAX_NAMED_CLASSES))
    names = [str(name) for name in classes[named]]
    # About this many characters fit side by side under a figure of the default size.
    crowded = len(names) * max(map(len, names)) > 60
    ax.set_xticks(named, names, rotation=90 if crowded else 0, **_VERBATIM)
    ax.set(xlabel="Class", ylabel="Outlier score", xlim=(-0.5, len(classes) - 0.5))
    return ax


def embedding(
    coordinates: ArrayLike, labels: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the first two coordinates of an embedding, coloured by label.

    Parameters
    ----------
    coordinates : array-like of shape (n_samples, n_components)
        From `proximity_embedding`.
    labels : array-like of shape (n_samples,), optional
        Up to 20 distinct labels get a legend. Beyond that, numbers get a colour bar, and other
        labels share the 20 colours.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    points = np.asarray(coordinates, dtype=np.float64)
    if points.ndim != 2 or len(points) == 0 or points.shape[1] < 2:
        raise ValueError(f"coordinates must be rows x 2 or more; got shape {points.shape}.")
    values = np.zeros(len(points)) if labels is None else _one_each(labels, len(points), "labels")
    classes, codes = np.unique(values, return_inverse=True)
    colours = _colours(len(classes))
    has_few_classes = len(classes) <= _MAX_NAMED_CLASSES
    has_scale = not has_few_classes and values.dtype.kind in "fiu"

    ax = _axes(ax)
    dots = ax.scatter(
        points[:, 0],
        points[:, 1],
        # The dots together cover about the same area, however many they are.
        s=np.clip(30_000 / len(points), 1, 25),
        c=values if has_scale else colours[codes],
        linewidths=0,
    )
    # The coordinates have no unit: only distances mean something.
    ax.set(xticks=[], yticks=[])
    ax.set_aspect("equal", adjustable="datalim")
    if has_scale:
        ax.figure.colorbar(dots, ax=ax)
    elif has_few_classes and labels is not None:
        _add_legend(ax, classes, colours)
    return ax


def outlier_gallery(
    forest: Any,
    images: ArrayLike,
    labels: ArrayLike,
    *,
    n_outliers: int = 8,
    n_neighbors: int = 6,
    ax: Axes | None = None,
) -> Axes:
    """Show the most outlying training images, one a line, each beside its nearest rows.

    Parameters
    ----------
    forest : classifier
        Fitted on the pixels or features of `images`, in the same order.
    images : array-like
        Of shape (n_samples, height, width), with a last axis of 3 or 4 for colour, or
        (n_samples, n_pixels) for square grey images.
    labels : array-like of shape (n_samples,)
        Written under the images.
    n_outliers : int, default=8
        How many outliers to show.
    n_neighbors : int, default=6
        How many nearest rows to show beside each.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_scalar(n_outliers, "n_outliers", (int, np.integer), min_val=1)
    check_scalar(n_neighbors, "n_neighbors", (int, np.integer), min_val=1)
    pictures = _as_images(images)
    scores = forest.outlier_scores()
    if len(pictures) != len(scores):
        raise ValueError(f"Got {len(pictures)} images for {len(scores)} training rows.")
    captions = _one_each(labels, len(scores), "labels")
    outliers = np.argsort(-scores, kind="stable")[: min(n_outliers, np.sum(~np.isnan(scores)))]
    if len(outliers) == 0:
        raise ValueError("No row has an outlier score, as none was ever out of bag.")
    nearest = forest.proximity(rows=outliers, top_k=n_neighbors).tolil()
    lines = [
        [outlier, *(rows[i] for i in np.argsort(np.negative(weights), kind="stable"))]
        for outlier, rows, weights in zip(outliers, nearest.rows, nearest.data, strict=True)
    ]

    ax = _axes(ax, figsize=(2.2 + 0.7 * n_neighbors, 0.6 + 0.8 * len(lines)))
    _draw_lines_of_images(ax, lines, pictures, captions)
    names = [f"row {row}\nscore {scores[row]:.1f}" for row in outliers]
    ax.set_yticks(np.arange(len(lines)), names)
    return ax


def _draw_lines_of_images(
    ax: Axes, lines: list[list[int]], pictures: NDArray[Any], captions: NDArray[Any]
) -> None:
    """Each image has a unit cell, with its caption; the first of a line stands apart."""
    half_width, half_height, apart = 0.45, 0.36, 0.4
    shown = pictures[np.concatenate(lines)].astype(np.float64)
    darkest, span = np.nanmin(shown), np.nanmax(shown) - np.nanmin(shown)
    for y, rows in enumerate(lines):
        for place, row in enumerate(rows):
            x = place + (apart if place else 0)
            ax.imshow(
                (pictures[row] - darkest) / (span or 1),
                cmap="gray_r",
                vmin=0,
                vmax=1,
                extent=(x - half_width, x + half_width, y + half_height, y - half_height),
                origin="upper",
            )
            ax.text(x, y + 0.5, str(captions[row]), ha="center", va="center", **_VERBATIM)
    n_places = max(map(len, lines))
    ax.axvline((1 + apart) / 2, color="grey", linewidth=0.8)
    ax.set_xticks([0, apart + n_places / 2], ["Outlier", "Nearest rows"])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.set(xlim=(-0.5, n_places + apart - 0.5), ylim=(len(lines) - 0.35, -0.45), frame_on=False)
    # Keeps pixels square.
    ax.set_aspect(pictures.shape[1] / pictures.shape[2] * half_width / half_height)


def _as_images(images: ArrayLike) -> NDArray[Any]:
    pictures = np.asarray(images)
    if pictures.ndim == 2 and (side := math.isqrt(pictures.shape[1])) ** 2 == pictures.shape[1]:
        return pictures.reshape(len(pictures), side, side)
    if pictures.ndim == 3 or pictures.shape[3:] in {(1,), (3,), (4,)}:
        return pictures
    raise ValueError(
        f"Cannot read shape {pictures.shape} as images; reshape to (rows, height, width)."
    )


def _axes(ax: Axes | None, figsize: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    # Programs that bring their own Axes, such as servers, are spared pyplot's global state.
    from matplotlib import pyplot

    return pyplot.figure(figsize=figsize, layout="constrained").add_subplot()


def _one_each(items: ArrayLike, count: int, name: str) -> NDArray[Any]:
    array = np.asarray(items)
    if array.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},); got {array.shape}.")
    # Objects may not sort, as when some are missing; their text always does.
    return array.astype(str) if array.dtype == object else array


def _colours(n_classes: int) -> NDArray[np.float64]:
    palette = mpl.colormaps["tab10" if n_classes <= 10 else "tab20"]
    return np.asarray(palette(np.arange(n_classes) % palette.N))


def _add_legend(ax: Axes, classes: NDArray[Any], colours: NDArray[np.float64]) -> None:
    handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
    legend = ax.legend(
        handles, [""] * len(handles), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False
    )
    # Named afterwards, because a legend may drop a name that starts with an underscore.
    for text, name in zip(legend.get_texts(), classes, strict=True):
        text.set(text=str(name), **_VERBATIM)
