"""Where a row lies, as told by its leaves: what the scale of the residuals is a function of.

A model holds no training features. In their place, a sketch has the middle of the bounds that a
row's leaves put on the most important features, and then its prediction. Intervals hold only if a
training row's sketch tells no more of its residual than a new row's does, so:

- A training row is sketched only by trees that left it out.
- The prediction is withheld in a large leaf. Its rows share one total, so the OOB prediction of
  each falls as its own target rises, and would give its residual away.
- Every row is sketched by as many trees. Heavy rows are seldom out of bag, so a coarse sketch or a
  noisy prediction would mark them, and their residuals may differ from the others'.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._analysis import prediction
from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._fit.oob import Tracker
from gapforest._model import FittedForest, Leaves
from gapforest._runtime import Runtime

# More trees to a sketch do not make intervals narrower.
_MOST_TREES = 16
# They are sought among the first trees: this many if all rows are drawn alike, and if not.
_SEARCHED_TREES = 64
_SEARCHED_TREES_IF_UNEVEN = 256
# A sketch has so few trees that all rows have them, but for this share of the weight.
_SHORT_SHARE = 0.1
# The most features, and the most predictions, in a sketch.
_MOST_COLUMNS = 32
# A leaf is large from this many in-bag rows.
_LARGE_LEAF = 4


class Sketches(NamedTuple):
    table: NDArray[np.float64]
    # Rows x outputs, for use in smooth functions only: none is withheld.
    predictions: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Sketcher:
    features: list[int]
    # How to read a table of sketches.
    columns: Columns
    n_trees: int
    # Whether all rows had the same chance to be drawn.
    is_even: bool
    # For each searched tree, by node, whether it is a large leaf.
    is_large: list[NDArray[np.bool_]]

    @classmethod
    def of(cls, model: FittedForest, leaves: Leaves, weights: NDArray[np.float64]) -> Self:
        ranking = np.argsort(-_core.impurity_importances(model.forest), kind="stable")
        features: list[int] = ranking[:_MOST_COLUMNS].tolist()
        n_levels = model.columns.n_levels + [0] * len(model.columns.cycles)
        n_predictions = min(model.n_outputs, _MOST_COLUMNS)
        columns = Columns.numbered([n_levels[each] for each in features] + [0] * n_predictions)

        is_even = not np.ptp(model.training.bags.chances_of_absence()[weights > 0])
        leaves = leaves[: _SEARCHED_TREES if is_even else _SEARCHED_TREES_IF_UNEVEN]
        n_absences = sum(1 - (cells & 1) for cells in leaves)
        # Entry k is the weight of the rows that 1 to k + 1 trees left out.
        short = np.cumsum(np.bincount(n_absences, weights, 2)[1:])
        n_trees = min(1 + int(np.searchsorted(short, _SHORT_SHARE * short[-1])), _MOST_TREES)
        is_large = [
            np.bincount(cells >> 1, cells & 1, n_nodes) >= _LARGE_LEAF
            for cells, n_nodes in zip(leaves, model.forest.node_counts, strict=False)
        ]
        return cls(features, columns, n_trees, is_even, is_large)

    def training_rows(
        self, model: FittedForest, leaves: Leaves, means: NDArray[np.float64], runtime: Runtime
    ) -> Sketches:
        """`means` are the OOB predictions."""
        # Once a row has its trees, the others count as having drawn it.
        leaves = leaves[: len(self.is_large)].copy()
        n_absences = np.zeros(len(means), np.uint32)
        for cells in leaves:
            n_absences += 1 - (cells & 1)
            cells |= n_absences > self.n_trees
        trees = model.forest.head(len(leaves))
        if not self.is_even:
            tracker = Tracker(model.training, False)
            tracker.add(trees, leaves, runtime)
            means = np.where(n_absences[:, None] > 0, tracker.predictions(), means)
        return self._sketch(trees, leaves, means, runtime)

    def new_rows(
        self, model: FittedForest, X: Features, means: NDArray[np.float64], runtime: Runtime
    ) -> Sketches:
        """`means` are the predictions of the whole forest."""
        trees = model.forest.head(self.n_trees)
        if not self.is_even:
            means = _core.predict(trees, X, False, runtime.step())
        leaves = prediction.leaves_of_new_rows(trees, X, runtime.step())
        return self._sketch(trees, leaves, means, runtime)

    def _sketch(
        self, trees: _core.Forest, leaves: Leaves, means: NDArray[np.float64], runtime: Runtime
    ) -> Sketches:
        places = _core.sketch_rows(trees, leaves, self.features, self.n_trees, runtime.step())
        # Each tree that left a row out votes on whether its leaves are small.
        votes = np.zeros(len(means), np.intp)
        for cells, is_large in zip(leaves, self.is_large, strict=False):
            votes += np.where(cells & 1, 0, np.where(is_large[cells >> 1], -1, 1))
        shown = np.where(votes[:, None] > 0, means[:, :_MOST_COLUMNS], np.nan)
        return Sketches(np.hstack([places, shown]), means)
