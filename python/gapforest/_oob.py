"""Out-of-bag errors of a growing forest, the rules that stop it, and rows that are never out."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._execution import step, thread_count
from gapforest._training import Leaves, Training

# No rule fires until this share of the rows with at least that chance have been out of a bag.
_COVERED_SHARE = 0.99
_FAIR_CHANCE = 0.05
# Trees grown between two looks at the rules, for each thread. Those past the stop are dropped.
_BATCH_PER_THREAD = 4
_MAX_NAMED_CLASSES = 10


class OutOfBagRun:
    """Follows a forest tree by tree, so no result depends on the size of its batches."""

    def __init__(self, estimator: Any, training: Training, hard_voting: bool) -> None:
        self._target_error: float | None = estimator.oob_target_error
        self._patience: int | None = estimator.n_iter_no_change
        self._tol: float = estimator.tol
        self._n_jobs: int | None = estimator.n_jobs
        self._has_rule = self._target_error is not None or self._patience is not None
        self._training = training
        self._hard_voting = hard_voting
        self._tracker = self._new_tracker()
        self._n_tracked = 0
        self._best_error = math.inf
        self._n_trees_at_best = 0
        self.errors: list[float] = []
        self.stopped = False

    @property
    def n_trees(self) -> int:
        return len(self.errors)

    def next_batch(self, n_remaining: int) -> int:
        if not self._has_rule:
            return n_remaining
        # A share of the trees so far keeps the number of batches logarithmic.
        size = max(_BATCH_PER_THREAD * thread_count(self._n_jobs), self.n_trees // 8)
        return min(size, n_remaining)

    def add(self, forest: _core.Forest, leaves: Leaves, may_stop: bool = True) -> None:
        """Take in further trees. Unless `may_stop`, all of them are kept."""
        errors = self._tracker.add(forest, leaves, step(self._n_jobs)).tolist()
        self._n_tracked += len(forest)
        first_judged = self._trees_to_cover_enough() if self._has_rule else math.inf
        for error in errors:
            self.errors.append(error)
            self.stopped = self.n_trees >= first_judged and self._judge(error)
            if self.stopped and may_stop:
                return

    def predictions(self, forest: _core.Forest, leaves: Leaves) -> NDArray[np.float64]:
        """Rows x slots, for the trees that were kept; NaN for rows that were in every bag."""
        if self._n_tracked == len(forest):
            return self._tracker.predictions()
        tracker = self._new_tracker()
        tracker.add(forest, leaves, step(self._n_jobs))
        return tracker.predictions()

    def _new_tracker(self) -> _core.OobTracker:
        return _core.OobTracker(self._training.targets(), self._hard_voting)

    def _judge(self, error: float) -> bool:
        """Note the newest error, and return whether a rule fires."""
        if math.isnan(error):
            return False
        if self._n_trees_at_best == 0 or error < self._best_error * (1 - self._tol):
            self._best_error, self._n_trees_at_best = error, self.n_trees
        if self._target_error is not None and error < self._target_error:
            return True
        return self._patience is not None and self.n_trees - self._n_trees_at_best >= self._patience

    def _trees_to_cover_enough(self) -> float:
        training = self._training
        weights = np.ones(training.n_rows) if training.weights is None else training.weights
        has_fair_chance = (1 - weights / weights.sum()) ** training.n_draws >= _FAIR_CHANCE
        counts = self._tracker.trees_to_cover()[has_fair_chance]
        if not counts.size:
            return 1
        waits = np.where(counts > 0, counts, np.inf)
        return float(np.quantile(waits, _COVERED_SHARE, method="inverted_cdf"))


def warn_never_out_of_bag(
    estimator: Any, training: Training, rows: NDArray[np.integer[Any]], consequence: str
) -> None:
    """One warning about these training rows, if there are any."""
    if not rows.size:
        return
    by_class = ""
    if training.y is not None and training.n_classes is not None and len(training.n_classes) == 1:
        numbers, counts = np.unique(training.y[rows, 0].astype(np.intp), return_counts=True)
        worst = np.argsort(-counts, kind="stable")[:_MAX_NAMED_CLASSES]
        parts = [f"{counts[i]} of class {estimator.classes_[numbers[i]]}" for i in worst]
        by_class = f" ({', '.join(parts)}{', ...' if len(counts) > len(worst) else ''})"
    if training.scheme == "all_rows":
        advice = "Fit with bootstrap=True, or use kind='original'."
    elif getattr(estimator, "class_weight", None) == "balanced":
        advice = "class_weight='balanced' puts a rare class in every bag; use 'balanced_subsample'."
    else:
        advice = "Grow more trees, or lower max_samples."
    warnings.warn(
        f"Some inputs do not have OOB scores: {len(rows)} of {training.n_rows} rows were never out "
        f"of bag{by_class}, so {consequence}. {advice}",
        stacklevel=4,
    )
