"""Multidimensional scaling by landmarks: they are laid out first, then all rows among them."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms, svd_flip

from gapforest._runtime import Runtime

Matrix = NDArray[np.float64]

# A power of 1/2 would spread rows evenly over a plane; more leaves space between clusters.
_RANK_POWER = 0.75
# Keeps the weights of duplicates finite.
_NEAR = 0.05
_LANDMARK_STEPS, _ROW_STEPS = 300, 20
# Moving all landmarks at once by whole steps would overshoot.
_DAMPING = 0.75
# The distances from this many rows to the landmarks stay in the cache.
_BATCH_ROWS = 256


def scale(
    profiles: NDArray[np.float32], landmarks: NDArray[np.intp], n_components: int, runtime: Runtime
) -> Matrix:
    """From rows x landmarks of closeness, which it overwrites. `landmarks` are row numbers."""
    np.sqrt(profiles, out=profiles)
    profiles -= profiles.mean(axis=0, dtype=np.float64)
    profiles /= np.maximum(row_norms(profiles), np.finfo(np.float32).tiny)[:, None]
    anchors = profiles[landmarks].astype(np.float64)
    known = _unlikeness(anchors, anchors)
    levels, counts = np.unique(known, return_counts=True)
    # Going by ranks gives every cluster room for its rows, however tight it is.
    spaced = (counts.cumsum() / known.size * (levels > 0)) ** _RANK_POWER

    def distances(rows: NDArray[np.floating]) -> Matrix:
        wanted: Matrix = np.interp(_unlikeness(rows, anchors), levels, spaced)
        return wanted

    places = _lay_out(distances(anchors), n_components)
    coordinates = np.empty((len(profiles), n_components))
    with runtime.bar("Scaling") as bar:
        for batch in gen_batches(len(profiles), _BATCH_ROWS):
            wanted = distances(profiles[batch])
            weights = _weights(wanted)
            points = normalize(weights**4, "l1") @ places
            for _ in range(_ROW_STEPS):
                points = _majorise(points, places, wanted, weights)
            coordinates[batch] = points
            if bar is not None:
                bar.update(batch.stop / len(profiles) - bar.n)
    return coordinates


def _unlikeness(rows: NDArray[np.floating], anchors: Matrix) -> Matrix:
    """All unrelated pairs are equally unlike. Rounded, so that rounding errors get no ranks."""
    unlikeness: Matrix = np.clip(1 - rows @ anchors.T, 0, 1).round(4)
    return unlikeness


def _weights(wanted: Matrix) -> Matrix:
    """Kamada and Kawai's: the stress adds up relative errors, so near pairs count most."""
    return 1 / np.square(wanted + _NEAR)


def _lay_out(wanted: Matrix, n_components: int) -> Matrix:
    """Classical scaling, improved by lowering the stress."""
    products = wanted**2 / -2
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(products)
    vectors, _ = svd_flip(vectors[:, ::-1][:, :n_components], None)
    places: Matrix = vectors * np.sqrt(np.maximum(values[::-1][:n_components], 0))
    weights = _weights(wanted)
    np.fill_diagonal(weights, 0)
    for _ in range(_LANDMARK_STEPS):
        places += _DAMPING * (_majorise(places, places, wanted, weights) - places)
    return places


def _majorise(points: Matrix, places: Matrix, wanted: Matrix, weights: Matrix) -> Matrix:
    """Move each point to the weighted mean of where each landmark would have it."""
    pushes = weights * wanted / np.maximum(cdist(points, places), 1e-9)
    moved: Matrix = pushes.sum(axis=1, keepdims=True) * points + (weights - pushes) @ places
    moved /= weights.sum(axis=1, keepdims=True)
    return moved
