"""Rank splits as thresholds. Each order of levels becomes a further feature: the rank of a row."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gapforest import _core

if TYPE_CHECKING:
    from gapforest._io.onnx_graph import Graph

# As in docs/file-format.md.
_THRESHOLD, _RANK = 0, 6
_RANK_CUTS = 2**16


class Orders:
    """`arrays` are the forest's, with every rank split made a threshold on a further feature."""

    def __init__(self, forest: _core.Forest) -> None:
        self.arrays = arrays = forest.to_arrays()
        nodes = np.flatnonzero(arrays["kinds"] == _RANK)
        trees = np.searchsorted(np.cumsum(arrays["node_counts"]), nodes, side="right")
        counts = arrays["order_counts"].astype(np.int64)
        in_tree, cuts = np.divmod(arrays["values"][nodes].astype(np.int64), _RANK_CUTS)
        orders = (np.cumsum(counts) - counts)[trees] + in_tree
        # By further feature, its source and its order. They are sorted by source.
        n_orders = max(int(counts.sum()), 1)
        sources = arrays["features"][nodes].astype(np.int64)
        pairs, further = np.unique(sources * n_orders + orders, return_inverse=True)
        self._sources, self._orders = np.divmod(pairs, n_orders)
        self._ranks = np.split(arrays["ranks"], np.cumsum(arrays["order_lengths"]))
        arrays["kinds"][nodes] = _THRESHOLD
        arrays["features"][nodes] = forest.n_features + further
        arrays["values"][nodes] = cuts

    @property
    def n_bytes(self) -> int:
        """About what the tables of ranks take in a graph."""
        return np.dtype(np.float32).itemsize * len(self.arrays["ranks"])

    def widen(self, graph: "Graph", features: str) -> str:
        """`features`, in which a level is its number or NaN, and then the further ones."""
        parts = []
        for source in np.unique(self._sources):
            table = self._table(self._orders[self._sources == source])
            last = graph.constant(float(len(table) - 1))
            levels = graph.apply("Gather", features, graph.constant(source), axis=1)
            # NaN is not less, and so takes the last row too.
            rows = graph.apply("Where", graph.apply("Less", levels, last), levels, last)
            ranks = graph.apply("Gather", graph.constant(table), graph.cast(rows, np.int64))
            parts.append(graph.cast(ranks, np.float64))
        return graph.apply("Concat", features, *parts, axis=1) if parts else features

    def _table(self, orders: NDArray[Any]) -> NDArray[np.float32]:
        """Levels x orders, with NaN for no rank. The last row stands for all higher levels."""
        lists = [self._ranks[order] for order in orders]
        table = np.zeros((max(map(len, lists)) + 1, len(lists)), np.float32)
        for column, ranks in zip(table.T, lists, strict=True):
            column[: len(ranks)] = ranks
        table[table == 0] = np.nan
        return table
