"""What stands in for the class shares when weights put a class in nearly every bag.

Such a class has no OOB shares to calibrate on. But each leaf can be counted again, without class
weights, over all the training rows that reach it. A row's *rates* are the mean over its leaves.
Sharing a leaf is mutual, so for any classes c and d

    sum over the rows of c of their rate for d = sum over the rows of d of their rate for c.

If the rows of c are out of bag, the left side is honest. It then gives the mean rates that the rows
of d would have had out of bag.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.sparse import csr_array, vstack
from sklearn.utils import gen_batches

from gapforest._analysis import prediction
from gapforest._data.features import Features
from gapforest._fit.oob import oob_counts
from gapforest._model import FittedForest, Leaves
from gapforest._runtime import Runtime

# The most leaves of rows that are held at once.
_BLOCK_CELLS = 2**22
# Keeps a rate clear of 0 and 1 where something is divided by the difference.
_MARGIN = 1e-3


@dataclass(frozen=True, eq=False)
class LeafRates:
    # By training row: its class, and its sample weight over the mean of its class's.
    given: NDArray[np.intp]
    row_counts: NDArray[np.float64]
    # The summed `row_counts` in each leaf: the nodes of all trees x classes, and by node.
    counts: csr_array
    totals: NDArray[np.float64]

    @classmethod
    def of(cls, model: FittedForest) -> Self:
        assert model.leaves is not None
        assert model.training.y is not None
        given, weights = model.training.y[:, 0].astype(np.intp), model.training.row_weights()
        n_classes = sum(model.training.n_classes or ())
        means = np.bincount(given, weights) / np.maximum(np.bincount(given, weights > 0), 1)
        row_counts = weights / np.where(weights > 0, means[given], 1)
        by_tree = [
            csr_array((row_counts, (cells >> 1, given)), (n_nodes, n_classes))
            for cells, n_nodes in zip(model.leaves, model.forest.node_counts, strict=True)
        ]
        counts = csr_array(vstack(by_tree))
        return cls(given, row_counts, counts, counts.sum(axis=1))

    def of_new_rows(
        self, model: FittedForest, X: Features, runtime: Runtime
    ) -> NDArray[np.float64]:
        blocks = []
        for rows in _blocks(model, X.shape[0]):
            leaves = prediction.leaves_of_new_rows(model.forest, X[rows], runtime.step())
            blocks.append(self._sums(model, leaves, 0.0)[0] / len(leaves))
        return np.concatenate(blocks)

    def out_of_bag(self, model: FittedForest) -> NDArray[np.float64]:
        """By training row, from its OOB leaves and without itself; NaN if it has none."""
        assert model.leaves is not None
        return self._without_self(model, model.leaves, np.arange(len(self.given)))

    def as_if_new(self, model: FittedForest, seldom: NDArray[np.intp]) -> NDArray[np.float64]:
        """`out_of_bag`, with estimates for the rows of the `seldom` classes.

        Those take their rates from all trees. That ranks them, but flatters them, since the trees
        were cut to fit them, and most of all those that lie among other classes. So their own
        rates are stretched downwards to the known mean.
        """
        assert model.leaves is not None
        rates, is_seldom = self.out_of_bag(model), np.isin(self.given, seldom)
        rows = np.flatnonzero(is_seldom)
        rates[rows] = self._without_self(model, model.leaves & ~np.uint32(1), rows)
        sizes = np.bincount(self.given, self.row_counts, rates.shape[1])
        counted = np.where(np.isnan(rates[:, 0]), 0, self.row_counts)
        counted *= (sizes / np.maximum(np.bincount(self.given, counted, len(sizes)), 1))[self.given]
        for number in seldom:
            members = self.given == number
            taken = counted[~members] @ np.nan_to_num(rates[~members, number])
            if not (members := members & (counted > 0)).any():
                continue
            own = _lowered(rates[members, number], counted[members], 1 - taken / sizes[number])
            # The rest is shared out as it was, or else by the sizes of the classes.
            others = rates[members] + _MARGIN * sizes / sizes.sum()
            others[:, number] = 0
            rates[members] = others * ((1 - own) / others.sum(axis=1))[:, None]
            rates[members, number] = own
        return rates

    def _without_self(
        self, model: FittedForest, leaves: Leaves, rows: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        """A leaf that holds no other row counts as one of the other classes, by their sizes."""
        sizes, blocks = np.bincount(self.given, self.row_counts, self.counts.shape[1]), []
        for block in (rows[each] for each in _blocks(model, len(rows))):
            cells, own = leaves[:, block], (np.arange(len(block)), self.given[block])
            sums, own_parts = self._sums(model, cells, self.row_counts[block])
            sums[own] = np.maximum(sums[own] - own_parts, 0)
            n_trees = oob_counts(cells)
            others = np.tile(sizes, (len(block), 1))
            others[own] = 0
            alone = np.maximum(n_trees - sums.sum(axis=1), 0)
            sums += others * (alone / others.sum(axis=1))[:, None]
            blocks.append(sums / np.where(n_trees, n_trees, np.nan)[:, None])
        return np.concatenate(blocks)

    def _sums(
        self, model: FittedForest, leaves: Leaves, own: NDArray[np.float64] | float
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """By row, over its OOB trees: the leaves' counts, and `own`, over their totals less it."""
        first_nodes = np.cumsum(model.forest.node_counts) - model.forest.node_counts
        nodes = (leaves >> 1).T + first_nodes
        others, factors = self.totals[nodes] - np.reshape(own, (-1, 1)), np.zeros(nodes.shape)
        np.divide(1, others, out=factors, where=((leaves.T & 1) == 0) & (others > 0))
        starts = np.arange(0, nodes.size + 1, len(leaves))
        visits = csr_array((factors.ravel(), nodes.ravel(), starts), (len(nodes), len(self.totals)))
        return (visits @ self.counts).toarray(), own * factors.sum(axis=1)


def _lowered(
    rates: NDArray[np.float64], weights: NDArray[np.float64], mean: float
) -> NDArray[np.float64]:
    """The rates, stretched away from 1 until they have at most this mean."""

    def stretched(lost: float) -> NDArray[np.float64]:
        return np.maximum(np.minimum(rates, 1 - _MARGIN) - lost, 0) / (1 - lost)

    def excess(lost: float) -> float:
        return float(np.average(stretched(lost), weights=weights)) - max(mean, _MARGIN)

    return stretched(brentq(excess, 0, 1 - _MARGIN) if excess(0) > 0 else 0)


def _blocks(model: FittedForest, n_rows: int) -> list[slice]:
    return list(gen_batches(n_rows, max(1, _BLOCK_CELLS // len(model.forest))))
