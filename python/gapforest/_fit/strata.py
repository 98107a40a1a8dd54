"""What each row counts for in an out-of-bag figure, when some rows are never out of bag.

Those rows are not missing at random: the more a row or its class weighs, the more bags hold it. So
the figures are post-stratified, as a survey with non-response is. A stratum is the rows of one
class that have a similar chance of being left out. Its rows with an OOB prediction, the covered
rows, are scaled up to the weight of the stratum, and then to that of the class.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gapforest._model import Training

# The chances of being left out of a bag at which strata part. Without weights it is 0.37.
_BAND_EDGES = (0.0005, 0.005, 0.05)
_N_BANDS = len(_BAND_EDGES) + 1


@dataclass(frozen=True, eq=False)
class Strata:
    # By row: its sample weight, and its stratum.
    weights: NDArray[np.float64]
    numbers: NDArray[np.intp]
    # By stratum, its whole weight. The strata of a class are consecutive.
    totals: NDArray[np.float64]
    # By class that has rows, its first stratum.
    class_starts: NDArray[np.intp]

    @classmethod
    def of(cls, training: Training, classes: NDArray[np.intp] | None = None) -> Self:
        """`classes` stands in for targets that are not held. Several outputs count as one class."""
        if classes is None and training.y is not None and len(training.n_classes or ()) == 1:
            classes = training.y[:, 0].astype(np.intp)
        keys = np.zeros(training.n_rows, np.intp) if classes is None else classes * _N_BANDS
        bags = training.bags
        if bags.draws is not None:
            # Imported bags do not keep the weights that they were drawn by.
            bags = replace(bags, weights=training.sample_weight)
        if bags.weights is not None:
            keys += np.digitize(bags.chances_of_absence(), _BAND_EDGES)
        is_used = np.bincount(keys) > 0
        numbers, weights = (np.cumsum(is_used) - 1)[keys], training.row_weights()
        _, class_starts = np.unique(np.flatnonzero(is_used) // _N_BANDS, return_index=True)
        return cls(weights, numbers, _sums(numbers, weights), class_starts)

    def row_weights(self, is_covered: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The sample weights if all rows are covered; always 0 for a row that is not."""
        weights = self.weights * is_covered
        factors = self._factors(_sums(self.numbers, weights))
        scaled: NDArray[np.float64] = weights * factors[self.numbers]
        return scaled

    def mean_losses(
        self, losses: NDArray[np.float64], covered: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """By tree, from trees x strata of summed losses and weights. NaN if no row is covered."""
        factors = self._factors(covered)
        return _ratio((losses * factors).sum(axis=1), (covered * factors).sum(axis=1), np.nan)

    def _factors(self, covered: NDArray[np.float64]) -> NDArray[np.float64]:
        """What scales each stratum up, given its covered weight. Strata lie along the last axis."""
        starts = self.class_starts
        represented = np.add.reduceat(self.totals * (covered > 0), starts, axis=-1)
        by_class = _ratio(np.add.reduceat(self.totals, starts), represented, 0)
        by_stratum = np.repeat(by_class, np.diff(starts, append=len(self.totals)), axis=-1)
        return _ratio(self.totals, covered, 0) * by_stratum


def _sums(numbers: NDArray[np.intp], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.bincount(numbers, weights), np.float64)


def _ratio(
    above: NDArray[np.float64], below: NDArray[np.float64], otherwise: float
) -> NDArray[np.float64]:
    ratios = np.full(below.shape, otherwise, np.float64)
    np.divide(above, below, out=ratios, where=below > 0)
    return ratios
