"""Which of the rows that an audit is given are training rows.

Taken for new, a training row would be judged by the trees that memorised its target, and would
never look wrong. So it is judged out of bag, in whatever table it comes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._analysis import prediction, proximity
from gapforest._data.features import Features
from gapforest._model import FittedForest
from gapforest._runtime import Runtime


@dataclass(frozen=True, eq=False)
class AuditedRows:
    # By given row, whether it is a training row.
    is_known: NDArray[np.bool_]
    # The numbers of those in the training table.
    known: NDArray[np.intp]
    # The other rows, if there are any.
    new: "Features | None"

    @classmethod
    def of(cls, model: FittedForest, X: "Features | None", runtime: Runtime) -> Self:
        """Without `X`, all the training rows."""
        if X is None or _is_training_table(model, X, runtime):
            n_rows = proximity.n_training_rows(model)
            return cls(np.ones(n_rows, np.bool_), np.arange(n_rows), None)
        numbers = _training_numbers(model, X, runtime)
        is_known = numbers >= 0
        if not is_known.any():
            return cls(is_known, numbers[:0], X)
        return cls(is_known, numbers[is_known], None if is_known.all() else X[~is_known])

    def join(
        self,
        of_known: Callable[[NDArray[np.intp]], NDArray[np.float64]],
        of_new: Callable[[Features], NDArray[np.float64]],
    ) -> NDArray[np.float64]:
        """By given row, a figure that is computed apart for each kind of row that occurs."""
        if self.new is None:
            return of_known(self.known)
        new = of_new(self.new)
        if not self.known.size:
            return new
        joined = np.empty((len(self.is_known), *new.shape[1:]))
        joined[self.is_known], joined[~self.is_known] = of_known(self.known), new
        return joined

    def weighs_nothing(self, model: FittedForest) -> NDArray[np.bool_]:
        """By given row, whether it is a training row of weight 0."""
        is_weightless = np.zeros(len(self.is_known), np.bool_)
        is_weightless[self.is_known] = model.training.row_weights()[self.known] == 0
        return is_weightless


def _is_training_table(model: FittedForest, X: Features, runtime: Runtime) -> bool:
    if model.n_real_rows is None:
        return model.training.has_features(X, runtime)
    # An unsupervised forest's fingerprint takes in the shuffled copy, so the leaves must tell.
    if X.shape[0] != model.n_real_rows:
        return False
    known = model.leaf_samples("outlier_scores")[:, : model.n_real_rows]
    return np.array_equal(prediction.apply(model, X, runtime).T, known >> 1)


def _training_numbers(model: FittedForest, X: Features, runtime: Runtime) -> NDArray[np.intp]:
    """By row of `X`, the one training row that it equals, or else -1."""
    training = model.training
    if training.row_hashes is None or training.obstacle or not training.bags.leave_rows_out:
        return np.full(X.shape[0], -1, np.intp)
    keys, numbers = model.cache.get_or_build("row numbers", lambda: _numbers_by_hash(model))
    _, hashes = _core.hash_rows(X, runtime.step())
    places = np.minimum(np.searchsorted(keys, hashes), len(keys) - 1)
    return np.where(keys[places] == hashes, numbers[places], -1)


def _numbers_by_hash(model: FittedForest) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    """The sorted hashes of the rows that the trees could draw, each with its row's number.

    A hash that several rows share has -1: nothing tells which of them is meant.
    """
    assert model.training.row_hashes is not None
    rows = np.flatnonzero(model.training.row_weights()[: model.n_real_rows])
    keys, firsts, counts = np.unique(
        model.training.row_hashes[rows], return_index=True, return_counts=True
    )
    return keys, np.where(counts == 1, rows[firsts], -1)
