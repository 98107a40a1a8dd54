"""Weighted statistics of predictions, for rows that the predicting trees never saw."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows with their predictions. A score and its baseline both come from one of these."""

    # Class numbers, or targets.
    given: NDArray[Any]
    # Rows x classes of shares, or one number a row.
    predicted: Floats
    # Positive, and summing to 1.
    weights: Floats
    # By row, the number of its group.
    groups: NDArray[np.int32] | None

    def __len__(self) -> int:
        return len(self.weights)

    def by_group(self, terms: Floats) -> Floats:
        """Sums over the units that are independent: groups if there are any, else rows."""
        return terms if self.groups is None else np.asarray(np.bincount(self.groups, terms), float)


def placements(values: NDArray[Any], weights: Floats) -> Floats:
    """By row, the share of the weight that has a lower value. Ties count half."""
    _, ranks = np.unique(values, return_inverse=True)
    sizes = np.bincount(ranks, weights / weights.sum())
    return np.asarray((np.cumsum(sizes) - sizes / 2)[ranks], np.float64)


def auc(rows: Scored, positive: int) -> tuple[float, float]:
    """The area under the ROC curve, and DeLong's standard error. Needs both classes."""
    is_positive, scores = rows.given == positive, rows.predicted[:, positive]
    ours, theirs = rows.weights * is_positive, rows.weights * ~is_positive
    ours, theirs = ours / ours.sum(), theirs / theirs.sum()
    wins, losses = placements(scores, theirs), 1 - placements(scores, ours)
    area = float(ours @ wins)
    influences = ours * (wins - area) + theirs * (losses - area)
    return area, float(np.linalg.norm(rows.by_group(influences)))


def roc_curve(rows: Scored, positive: int) -> tuple[Floats, Floats]:
    """The shares of the other class and of this one that reach each threshold, from (0, 0) on."""
    _, ranks = np.unique(-rows.predicted[:, positive], return_inverse=True)
    is_positive = rows.given == positive
    false, true = (
        np.append(0, np.cumsum(np.bincount(ranks, rows.weights * members)))
        for members in (~is_positive, is_positive)
    )
    return false / false[-1], true / true[-1]


def reliability(rows: Scored, positive: int, n_bins: int) -> tuple[Floats, Floats, Floats]:
    """By bin of probability: its mean, the class's rate, and 2 x bins of the rate's 95% limits."""
    shares, weights = rows.predicted[:, positive], rows.weights
    # Bins of equal weight would nearly all lie at 0 or 1, so uncertain rows get narrower ones.
    doubt = weights * shares * (1 - shares)
    places = placements(shares, weights + doubt / (doubt.sum() or 1))
    _, bins = np.unique(np.minimum(places * n_bins, n_bins - 1).astype(int), return_inverse=True)
    sizes = np.bincount(bins, weights)
    means = np.bincount(bins, weights * shares) / sizes
    rates = (np.bincount(bins, weights * (rows.given == positive)) / sizes).clip(0, 1)
    # Wilson's interval, for the effective number of rows or groups.
    squares = [np.square(rows.by_group(weights * (bins == i))).sum() for i in range(len(sizes))]
    slack = 1.96**2 * np.array(squares) / sizes**2
    reach = np.sqrt(slack * rates * (1 - rates) + slack**2 / 4)
    return means, rates, (rates + slack / 2 + np.array([-reach, reach])) / (1 + slack)


def _centred_ranks(values: NDArray[Any], weights: Floats) -> Floats:
    ranks = placements(values, weights)
    return ranks - 0.5 if np.ptp(ranks) else np.zeros(len(ranks))


def rank_correlation(one: NDArray[Any], other: NDArray[Any], weights: Floats) -> float:
    """Spearman's; 0 if either side is constant."""
    a, b = _centred_ranks(one, weights), _centred_ranks(other, weights)
    return float(weights @ (a * b)) / (math.sqrt((weights @ a**2) * (weights @ b**2)) or 1)


def rank_evidence(rows: Scored, truth: NDArray[Any], prediction: Floats) -> float:
    """The covariance of their ranks, as a z-score under the hypothesis that they are unrelated."""
    terms = rows.weights * _centred_ranks(truth, rows.weights)
    ranks = _centred_ranks(prediction, rows.weights)
    spread = max(np.square(terms).sum(), np.square(rows.by_group(terms)).sum())
    # Doubled, since a row both is judged and judges others; see _analysis/folds.py.
    return float(terms @ ranks) / (math.sqrt(2 * spread * (rows.weights @ ranks**2)) or 1)


def weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]])
