"""The usual size of a residual as a smooth curve over the prediction, as in a spread-level plot.

Rows are binned by their prediction, and each bin gives a robust size. Bins whose predictions differ
by less than that size are blended: so small a difference says nothing of where a row lies, but may
give its own target away (see row_sketch.py).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

# A bin's size is this quantile of its absolute residuals, so a quarter of them may be wild.
_SIZE_QUANTILE = 0.75
# The fewest rows, or groups, to a bin.
_BIN_UNITS = 50
_MOST_BINS = 50
# Added to every bin's size, as a share of the typical one, since some may be 0.
_FLOOR = 0.02


@dataclass(frozen=True, eq=False)
class Trend:
    """Linear between its knots, and flat beyond them."""

    predictions: NDArray[np.float64]
    sizes: NDArray[np.float64]

    @classmethod
    def fit(
        cls,
        predictions: NDArray[np.float64],
        sizes: NDArray[np.float64],
        weights: NDArray[np.float64],
        n_units: int,
    ) -> Self:
        """`sizes` are the absolute residuals of rows that come from `n_units` groups."""
        n_effective = min(n_units, weights.sum() ** 2 / (weights**2).sum())
        n_bins = min(max(1, int(n_effective // _BIN_UNITS)), _MOST_BINS)
        order = np.argsort(predictions, kind="stable")
        predictions, sizes, weights = predictions[order], sizes[order], weights[order]
        midpoints = np.cumsum(weights) - weights / 2
        bins = np.minimum(midpoints * (n_bins / weights.sum()), n_bins - 1).astype(np.intp)

        knots = _quantiles_by_bin(predictions, weights, bins, 0.5)
        usual = _quantiles_by_bin(sizes, weights, bins, _SIZE_QUANTILE)
        usual += _FLOOR * _typical(usual if usual.any() else sizes)
        blend = np.exp(-np.abs(knots[:, None] - knots) / np.minimum.outer(usual, usual))
        return cls(knots, np.exp(blend @ np.log(usual) / blend.sum(axis=1)))

    def at(self, predictions: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.interp(predictions, self.predictions, self.sizes)


def _typical(sizes: NDArray[np.float64]) -> float:
    """The median of those that are not 0, or 1 if all are."""
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0


def _quantiles_by_bin(
    values: NDArray[np.float64], weights: NDArray[np.float64], bins: NDArray[np.intp], level: float
) -> NDArray[np.float64]:
    """The weighted quantile of each bin that has rows."""
    order = np.lexsort((values, bins))
    totals = np.bincount(bins, weights)
    wanted = (np.cumsum(totals) - (1 - level) * totals)[totals > 0]
    places = np.searchsorted(np.cumsum(weights[order]), wanted)
    return values[order[np.minimum(places, len(order) - 1)]]
