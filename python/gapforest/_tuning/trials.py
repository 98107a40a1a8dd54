"""Judging a candidate by a small forest, as if it had all the trees that were asked for.

An OOB prediction is the mean of only k trees, about a third of those grown. Their scatter adds
c / k to the squared error, and c is largest for small leaves, which a plain comparison would
therefore wrong. Each half of the trees gives a second point on that line in 1 / k, and the score
is read off at the size of the final forest (Richardson extrapolation). That is exact for squared
error, and right to first order for any smooth score.
"""

from dataclasses import dataclass, replace

import numpy as np

from gapforest._fit.grower import LocalGrower, Plan
from gapforest._fit.oob import Tracker, oob_counts
from gapforest._fit.options import SupervisedOptions
from gapforest._fit.strata import Strata
from gapforest._model import Training
from gapforest._tuning.examples import Examples
from gapforest._tuning.scoring import Floats, Predictions, Score

# Random halves of the rows, from which a standard error is taken to within about a fifth.
_N_HALF_SAMPLES = 12


@dataclass(frozen=True, eq=False)
class Trial:
    predictions: Predictions
    oob_score: float
    expected_score: float


class Trials:
    """Grows each candidate on the same rows and the same bags, so that luck cancels."""

    def __init__(
        self, examples: Examples, training: Training, score: Score, n_trees: int, seed: int
    ) -> None:
        self._examples, self._training, self._score = examples, training, score
        self._strata, self._seed = Strata.of(training), seed
        self._trees = range(n_trees)

    def run(self, options: SupervisedOptions) -> Trial:
        (first, second), counts = self._halves(options)
        total = counts.sum(axis=0)
        # A row that only one half left out has that half's prediction in both.
        first, second = (
            np.where(counts[0, :, None] > 0, first, second),
            np.where(counts[1, :, None] > 0, second, first),
        )
        means = first + (second - first) * (counts[1] / np.maximum(total, 1))[:, None]
        whole = Predictions.weighed(means, self._training, self._strata)
        weights = whole.weights
        score = expected = whole.scored(self._score)
        if counts.min(axis=0)[weights > 0].any():
            of_half = (self._score(first, weights) + self._score(second, weights)) / 2
            whole_at, half_at = (
                np.average(np.mean(1 / np.maximum(np.atleast_2d(each), 1), axis=0), weights=weights)
                for each in (total, np.where(counts > 0, counts, total))
            )
            slope = (of_half - score) / (half_at - whole_at)
            expected += slope * (1 / options.n_estimators - whole_at)
        return Trial(whole, score, float(expected))

    def _halves(self, options: SupervisedOptions) -> tuple[list[Floats], Floats]:
        """For each half of the trees: its OOB predictions, and by row its number of OOB trees."""
        runtime, middle = replace(options.runtime, verbose=0), len(self._trees) // 2
        plan = Plan(options, self._examples.columns, self._training, self._seed)
        grower = LocalGrower(plan, self._examples.X, self._trees, runtime)
        means, counts = [], []
        for batch in (self._trees[:middle], self._trees[middle:]):
            forest, leaves = grower.grow(batch, with_leaves=True)
            assert leaves is not None
            tracker = Tracker(self._training, options.votes_hard, self._strata)
            tracker.add(forest, leaves, runtime)
            means.append(tracker.predictions())
            counts.append(oob_counts(leaves))
        return means, np.array(counts, np.float64)

    def standard_error(self, one: Trial, other: Trial) -> float:
        """Of the difference between two scores, over rows or groups.

        A figure from a random half of the rows strays from the whole's by one standard error.
        """
        weights, groups = one.predictions.weights, self._training.bags.groups
        units = np.arange(len(weights)) if groups is None else groups
        generator, strays = np.random.default_rng(self._seed), []
        for _ in range(_N_HALF_SAMPLES):
            half = weights * (generator.random(units.max() + 1) < 0.5)[units]
            if self._holds_every_class(half, weights):
                ours, theirs = (self._score(each.predictions.means, half) for each in (one, other))
                strays.append(ours - theirs - (one.oob_score - other.oob_score))
        return float(np.hypot.reduce(np.abs(strays)) / np.sqrt(len(strays))) if strays else 0.0

    def _holds_every_class(self, part: Floats, whole: Floats) -> bool:
        if self._training.n_classes is None or self._training.y is None:
            return bool(part.any())
        given = self._training.y[:, 0].astype(np.intp)
        return np.array_equal(np.bincount(given, part) > 0, np.bincount(given, whole) > 0)
