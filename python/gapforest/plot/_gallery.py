"""Images of outlying rows, beside those of their neighbours."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar

from gapforest.plot._common import VERBATIM, axes_for, one_each

# Each takes matplotlib milliseconds, and a taller figure would pass its limit on pixels.
_MAX_IMAGES = 1_500


def outlier_gallery(
    forest: Any,
    images: ArrayLike,
    labels: ArrayLike,
    *,
    n_outliers: int = 8,
    n_neighbors: int = 6,
    rows: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show the most outlying training images, one a line, each beside its nearest rows.

    Parameters
    ----------
    forest : classifier, regressor or UnsupervisedForest
        Fitted on the pixels or features of `images`, in the same order.
    images : array-like
        Of shape (n_samples, height, width), with a last axis of 3 or 4 for colour, or
        (n_samples, n_pixels) for square grey images.
    labels : array-like of shape (n_samples,)
        Written under the images.
    n_outliers : int, default=8
        How many outliers to show. Rows that tie at the highest possible score come in the order
        of their margins.
    n_neighbors : int, default=6
        How many nearest rows to show beside each.
    rows : array-like of int or bool, optional
        The training rows to show, all of them and in this order, in place of the outliers: those
        of `label_issues`, say.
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
    captions = one_each(labels, len(scores), "labels")
    if rows is not None:
        outliers = _row_numbers(rows, len(scores))
    elif len(outliers := forest._most_outlying(scores)[:n_outliers]) == 0:
        raise ValueError("No row has an outlier score, as none was ever out of bag.")
    if (n_images := len(outliers) * (1 + min(n_neighbors, len(scores)))) > _MAX_IMAGES:
        raise ValueError(
            f"A gallery holds at most {_MAX_IMAGES:,} images, not {n_images:,}; show fewer rows "
            "or neighbours."
        )
    nearest = forest.proximity(rows=outliers, top_k=n_neighbors).tolil()
    lines = [
        [outlier, *(others[i] for i in np.argsort(np.negative(weights), kind="stable"))]
        for outlier, others, weights in zip(outliers, nearest.rows, nearest.data, strict=True)
    ]

    ax = axes_for(ax, figsize=(2.2 + 0.7 * n_neighbors, 0.6 + 0.8 * len(lines)))
    _draw_lines_of_images(ax, lines, pictures, captions)
    names = [f"row {row}\nscore {scores[row]:.1f}" for row in outliers]
    ax.set_yticks(np.arange(len(lines)), names)
    return ax


def _row_numbers(rows: ArrayLike, n_rows: int) -> NDArray[np.intp]:
    given = np.atleast_1d(rows)
    if given.dtype == bool:
        given = np.flatnonzero(one_each(given, n_rows, "A mask of rows"))
    if given.size == 0:
        raise ValueError("rows is empty, so there is nothing to show.")
    if given.ndim != 1 or given.dtype.kind not in "iu":
        raise ValueError("rows must be a list of row numbers, or a mask.")
    if given.min() < -n_rows or given.max() >= n_rows:
        raise ValueError(f"rows must lie within the {n_rows} training rows.")
    return given.astype(np.intp) % n_rows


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
            ax.text(x, y + 0.5, _caption(captions[row]), ha="center", va="center", **VERBATIM)
    n_places = max(map(len, lines))
    ax.axvline((1 + apart) / 2, color="grey", linewidth=0.8)
    ax.set_xticks([0, apart + n_places / 2], ["Outlier", "Nearest rows"])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.set(xlim=(-0.5, n_places + apart - 0.5), ylim=(len(lines) - 0.35, -0.45), frame_on=False)
    # Keeps pixels square.
    ax.set_aspect(pictures.shape[1] / pictures.shape[2] * half_width / half_height)


def _caption(label: Any) -> str:
    # All the digits of a regression target would run into the next image's.
    return f"{label:.4g}" if isinstance(label, np.floating) else str(label)


def _as_images(images: ArrayLike) -> NDArray[Any]:
    pictures = np.asarray(images)
    if pictures.ndim == 2 and (side := math.isqrt(pictures.shape[1])) ** 2 == pictures.shape[1]:
        return pictures.reshape(len(pictures), side, side)
    if pictures.ndim == 3 or pictures.shape[3:] in {(1,), (3,), (4,)}:
        return pictures
    raise ValueError(
        f"Cannot read shape {pictures.shape} as images; reshape to (rows, height, width)."
    )
