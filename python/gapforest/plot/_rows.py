"""Plots with a dot for each row."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike, NDArray

from gapforest.plot._common import VERBATIM, axes_for, one_each, shortened

# The size of the largest palette of distinct colours; more names than this are also unreadable.
_MAX_NAMED_CLASSES = 20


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
    classes, codes = np.unique(one_each(labels, len(scores), "labels"), return_inverse=True)
    order = np.lexsort((scores, codes))
    order = order[~np.isnan(scores[order])]
    scores, codes = scores[order], codes[order]
    # Classes are equally wide whatever their size, so that a rare one stays visible.
    sizes = np.bincount(codes)
    ranks = np.arange(len(codes)) - (np.cumsum(sizes) - sizes)[codes]
    positions = codes + 0.8 * ((ranks + 0.5) / sizes[codes] - 0.5)

    ax = axes_for(ax)
    ax.scatter(positions, scores, s=12, c=_colours(len(classes))[codes], linewidths=0)
    named = np.arange(0, len(classes), math.ceil(len(classes) / _MAX_NAMED_CLASSES))
    names = [shortened(name) for name in classes[named]]
    # About this many characters fit side by side under a figure of the default size.
    crowded = len(names) * max(map(len, names)) > 60
    ax.set_xticks(named, names, rotation=90 if crowded else 0, **VERBATIM)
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
    values = np.zeros(len(points)) if labels is None else one_each(labels, len(points), "labels")
    classes, codes = np.unique(values, return_inverse=True)
    colours = _colours(len(classes))
    has_few_classes = len(classes) <= _MAX_NAMED_CLASSES
    has_scale = not has_few_classes and values.dtype.kind in "fiu"

    ax = axes_for(ax)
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
        text.set(text=shortened(name), **VERBATIM)
