"""The standard error, over rows or groups, of a weighted mean of the rows' OOB figures."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gapforest import _core

# The sums, folds x features, should fit in the processor's cache: on MNIST, ten times as many folds
# took four times as long. If there are more rows (or groups) than that allows folds, they share.
# That makes a standard error uncertain by 1 / sqrt(2 * folds): from 1% to 6%.
_MAX_CELLS = 2**15
_MIN_FOLDS, _MAX_FOLDS = 128, 4096


@dataclass(frozen=True, eq=False)
class Folds:
    """Independent sets of training rows; see cpp/oob/folds.hpp."""

    count: int
    # By training row, its fold.
    of_row: NDArray[np.int32]
    # By fold, its share of the weight of all rows.
    shares: NDArray[np.float64]

    @classmethod
    def deal(
        cls, shares: NDArray[np.float64], groups: NDArray[np.int32] | None, n_features: int
    ) -> Self:
        """Deal out the rows that have a share of the weight, keeping each group together."""
        unit_of_row = np.arange(len(shares)) if groups is None else groups
        unit_shares = np.bincount(unit_of_row, shares)
        units = np.flatnonzero(unit_shares)
        limit = int(np.clip(_MAX_CELLS // max(n_features, 1), _MIN_FOLDS, _MAX_FOLDS))
        count = int(np.clip(len(units), 1, limit))
        # At random, since the table may be sorted; with one seed, so that results repeat.
        fold_of_unit = np.zeros(len(unit_shares), np.int32)
        fold_of_unit[units] = np.random.RandomState(0).permutation(len(units)) % count
        of_row = fold_of_unit[unit_of_row]
        return cls(count, of_row, np.bincount(of_row, shares, count).astype(np.float64))

    def for_core(self, weights_in_tree: NDArray[np.float64]) -> _core.Folds:
        return _core.Folds(self.count, self.of_row, weights_in_tree)

    def standard_errors(self, terms: NDArray[np.float64]) -> NDArray[np.float64]:
        """Of the column sums of `terms`, which is folds x features. NaN with only one fold."""
        if self.count == 1:
            return np.full(terms.shape[1], np.nan)
        deviations = terms - np.outer(self.shares, terms.sum(axis=0))
        variances = np.einsum("ij,ij->j", deviations, deviations) * self.count / (self.count - 1)
        # A row counts twice: it is judged by trees that other rows grew, and it grows the trees
        # that judge them. The spread between rows shows only the first. On noise, an importance is
        # a sum over pairs of rows (a degenerate U-statistic), and its variance is twice as large.
        errors: NDArray[np.float64] = np.sqrt(2 * variances)
        return errors
