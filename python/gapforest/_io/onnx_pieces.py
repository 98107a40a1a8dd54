"""The leaf that a row reaches in each tree, however deep the tree is.

ONNX Runtime loads a tree by recursion, so a long path would overflow its stack. A deep tree is
therefore cut into pieces, each a tree to the operator. Where a piece was cut off, an *exit* takes
its place: a leaf that names it. Every row goes down all pieces, and the graph follows the exits.
"""

from typing import TYPE_CHECKING

import numpy as np

from gapforest._io.onnx_trees import Entries, Indices, Trees

if TYPE_CHECKING:
    from gapforest._io.onnx_graph import Graph

# Each node of a path takes up to 800 bytes of stack, and a thread may have as little as 1 MB.
MAX_PATH = 1_000
# As in docs/file-format.md.
_SUBSET, _SCALAR_LEAF = 1, 3


class Pieces:
    """Piece t is the top of tree t, and is all of it unless it is too deep."""

    def __init__(self, trees: Trees) -> None:
        self._arrays = arrays = trees.arrays
        counts = arrays["node_counts"].astype(np.int64)
        roots = np.cumsum(counts) - counts
        self._n_trees = len(roots)
        self._is_split = arrays["left"] > 0
        self._lefts = np.repeat(roots, counts) + arrays["left"]
        # By node, the piece that holds it or, if it is cut off, its exit.
        self._holders = np.repeat(np.arange(len(roots)), counts)
        # The roots of the further pieces, and the most exits on any path.
        self._cuts: Indices = np.zeros(0, np.int64)
        self.n_exits = 0
        self._cut(roots, trees.tests_by_node())

    def _cut(self, nodes: Indices, tests: Indices) -> None:
        """Goes down all trees together, depth by depth."""
        lengths, n_exits = tests[nodes], np.zeros_like(nodes)
        while len(nodes):
            is_split = self._is_split[nodes]
            nodes, lengths, n_exits = nodes[is_split], lengths[is_split], n_exits[is_split]
            pieces, is_cut = self._holders[nodes], lengths >= MAX_PATH
            cuts = nodes[is_cut]
            pieces[is_cut] = self._n_trees + len(self._cuts) + np.arange(len(cuts))
            lengths[is_cut], n_exits = tests[cuts], n_exits + is_cut
            self._cuts = np.append(self._cuts, cuts)
            self.n_exits = int(n_exits.max(initial=self.n_exits))
            nodes = np.concatenate([self._lefts[nodes], self._lefts[nodes] + 1])
            self._holders[nodes] = np.tile(pieces, 2)
            lengths, n_exits = np.tile(lengths, 2) + tests[nodes], np.tile(n_exits, 2)

    def leaves(self, graph: "Graph", features: str) -> str:
        """Rows x trees: the number of each leaf, counted through the forest."""
        pieces = self._as_trees()
        found = pieces.entries()
        numbering = Entries(found.leaves, pieces.leaf_trees, found.values)
        n_pieces = self._n_trees + len(self._cuts)
        reached = graph.cast(pieces.sums(graph, numbering, n_pieces, features), np.int64)
        if not self.n_exits:
            return reached
        zero = graph.constant(np.int64(0))
        leaves = graph.apply("Gather", reached, graph.constant(np.arange(self._n_trees)), axis=1)
        for _ in range(self.n_exits):
            is_exit = graph.apply("Less", leaves, zero)
            named = graph.apply("Where", is_exit, graph.apply("Sub", zero, leaves), zero)
            further = graph.apply("GatherElements", reached, named, axis=1)
            leaves = graph.apply("Where", is_exit, further, leaves)
        return leaves

    def _as_trees(self) -> Trees:
        """A leaf predicts its number, and an exit minus the number of its piece."""
        arrays, cuts = self._arrays, self._cuts
        further = self._n_trees + np.arange(len(cuts))
        # A node that is cut off comes twice: first as a root, and then as an exit.
        nodes = np.append(cuts, np.arange(len(self._holders)))
        pieces = np.append(further, self._holders)
        exits = len(cuts) + cuts
        is_split = self._is_split[nodes]
        is_split[exits] = False

        # Level sets are numbered through the forest, as if the last piece held them all.
        n_sets = arrays["level_set_counts"].astype(np.int64)
        first_sets = np.repeat(np.cumsum(n_sets) - n_sets, arrays["node_counts"])
        splits = arrays["values"] + first_sets * (arrays["kinds"] == _SUBSET)
        values = np.where(self._is_split, splits, np.cumsum(~self._is_split) - 1)[nodes]
        values[exits] = -further

        order, counts = np.argsort(pieces, kind="stable"), np.bincount(pieces)
        places = np.empty_like(order)
        places[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        by_node = {
            "kinds": np.where(is_split, arrays["kinds"][nodes], _SCALAR_LEAF),
            "left": places[len(cuts) + self._lefts[nodes]] * is_split,
            "features": arrays["features"][nodes],
            "values": values,
            "missing_goes_right": arrays["missing_goes_right"][nodes],
        }
        by_piece = {"node_counts": counts, "level_set_counts": np.zeros_like(counts)}
        return Trees(arrays | by_piece | {name: each[order] for name, each in by_node.items()})
