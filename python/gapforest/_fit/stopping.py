"""The out-of-bag error of a growing forest, and the rules that stop it."""

import math

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._fit.oob import Tracker
from gapforest._fit.options import SupervisedOptions
from gapforest._model import Leaves, Training

# No rule fires until this share of the rows with at least that chance have been out of a bag.
_COVERED_SHARE = 0.99
_FAIR_CHANCE = 0.05
# Trees grown between two looks at the rules, for each thread. Those past the stop are dropped.
_BATCH_PER_THREAD = 4


class OutOfBagRun:
    """Follows a forest tree by tree, so no result depends on the size of its batches."""

    def __init__(self, options: SupervisedOptions, training: Training) -> None:
        self._options = options
        self._training = training
        self._tracker = Tracker(training, options.votes_hard)
        self._n_tracked = 0
        self._best_error = math.inf
        self._n_trees_at_best = 0
        self.has_rule = options.has_stopping_rule
        self.errors: list[float] = []
        self.stopped = False

    @property
    def n_trees(self) -> int:
        return len(self.errors)

    def next_batch(self, n_remaining: int) -> int:
        if not self.has_rule:
            return n_remaining
        # A share of the trees so far keeps the number of batches logarithmic.
        size = max(_BATCH_PER_THREAD * self._options.runtime.threads, self.n_trees // 8)
        return min(size, n_remaining)

    def add(self, forest: _core.Forest, leaves: Leaves, may_stop: bool = True) -> None:
        """Take in further trees. Unless `may_stop`, all of them are kept."""
        errors = self._tracker.add_magnified(forest, leaves, self._options.runtime).tolist()
        self._n_tracked += len(forest)
        first_judged = self._trees_to_cover_enough() if self.has_rule else math.inf
        to_own_unit = self._tracker.magnifier.inverse.values
        for error in errors:
            self.errors.append(to_own_unit(error, power=2))
            self.stopped = self.n_trees >= first_judged and self._judge(error)
            if self.stopped and may_stop:
                return

    def means(self) -> NDArray[np.float64] | None:
        """Rows x slots of OOB predictions, unless they include trees past the stop."""
        return self._tracker.predictions() if self._n_tracked == self.n_trees else None

    def _judge(self, error: float) -> bool:
        """Note the newest error, which is magnified, and return whether a rule fires."""
        if math.isnan(error):
            return False
        target, patience = self._options.oob_target_error, self._options.n_iter_no_change
        if self._n_trees_at_best == 0 or error < self._best_error * (1 - self._options.tol):
            self._best_error, self._n_trees_at_best = error, self.n_trees
        if target is not None and self.errors[-1] < target:
            return True
        return patience is not None and self.n_trees - self._n_trees_at_best >= patience

    def _trees_to_cover_enough(self) -> float:
        has_fair_chance = self._training.bags.chances_of_absence() >= _FAIR_CHANCE
        counts = self._tracker.trees_to_cover()[
            has_fair_chance & (self._training.row_weights() > 0)
        ]
        if not counts.size:
            return 1
        waits = np.where(counts > 0, counts, np.inf)
        return float(np.quantile(waits, _COVERED_SHARE, method="inverted_cdf"))
