"""A forest's arrays as the attributes of ONNX's TreeEnsembleRegressor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest import _core

# As in docs/file-format.md.
_SUBSET, _PURE_LEAF, _VECTOR_LEAF = 1, 4, 5
_MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_EQ"])

Indices = NDArray[np.int64]
Attributes = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Entries:
    """Leaf number `leaves[i]`, counted through the forest, gives `values[i]` to `slots[i]`."""

    leaves: Indices
    slots: Indices
    values: NDArray[np.float64]

    def votes(self, n_classes: list[int]) -> "Entries":
        """One vote for the likeliest class of each output; ties go to the lower class."""
        outputs = np.repeat(np.arange(len(n_classes)), n_classes)[self.slots]
        ballots = self.leaves * len(n_classes) + outputs
        order = np.lexsort((self.slots, -self.values, ballots))
        winners = order[np.unique(ballots[order], return_index=True)[1]]
        return Entries(self.leaves[winners], self.slots[winners], np.ones(len(winners)))


class Trees:
    """The nodes of all trees in one sequence, as in a model file."""

    def __init__(self, forest: _core.Forest) -> None:
        self._arrays = arrays = forest.to_arrays()
        self._counts = arrays["node_counts"].astype(np.int64)
        self._trees = np.repeat(np.arange(len(forest)), self._counts)
        self._leaves = np.flatnonzero(arrays["left"] == 0)
        self.has_oblique_splits = bool(arrays["projection_counts"].any())
        self.leaf_trees: Indices = self._trees[self._leaves]

        # A level set becomes a chain of tests for equality, which all lead to one child. The last
        # is for -1, which is no level. Without it, ONNX Runtime merges the chain with a next one
        # whose child has the same weights, even for other classes.
        self._subsets = np.flatnonzero(arrays["kinds"] == _SUBSET)
        self._set_lengths, self._levels = self._lists(
            self._subsets, "level_set_counts", "level_set_lengths"
        )
        self._widths = np.ones(len(self._trees), np.int64)
        self._widths[self._subsets] = self._set_lengths + 1
        # By node, the number of its first ONNX node in its tree.
        starts = _starts(self._widths)
        self._numbers = starts - starts[_starts(self._counts)][self._trees]

    @property
    def n_onnx_nodes(self) -> int:
        return int(self._widths.sum())

    def longest_path(self) -> int:
        """In ONNX nodes, counting each chain whole."""
        left, roots = self._arrays["left"], _starts(self._counts)
        nodes, lengths, longest = roots, self._widths[roots], 0
        while len(nodes):
            longest = max(longest, int(lengths.max()))
            is_split = left[nodes] > 0
            lefts = (roots[self._trees[nodes]] + left[nodes])[is_split]
            nodes = np.concatenate([lefts, lefts + 1])
            lengths = np.tile(lengths[is_split], 2) + self._widths[nodes]
        return longest

    def entries(self) -> Entries:
        """What the leaves predict, by leaf and then by slot."""
        kinds, values = (self._arrays[name][self._leaves] for name in ("kinds", "values"))
        is_vector, is_pure = kinds == _VECTOR_LEAF, kinds == _PURE_LEAF
        lengths = np.ones(len(kinds), np.int64)
        lengths[is_vector], items = self._lists(
            self._leaves[is_vector], "vector_counts", "vector_lengths"
        )
        leaves = np.repeat(np.arange(len(kinds)), lengths)
        slots = np.where(is_pure, values, 0).astype(np.int64)[leaves]
        amounts = np.where(is_pure, 1.0, values)[leaves]
        slots[is_vector[leaves]] = self._arrays["vector_slots"][items]
        amounts[is_vector[leaves]] = self._arrays["vector_values"][items]
        return Entries(leaves, slots, amounts)

    def attributes(self, entries: Entries) -> Attributes:
        """Of an ensemble whose targets are the sums of `entries` over the trees, by slot."""
        return self._node_attributes() | {
            "target_treeids": self.leaf_trees[entries.leaves],
            "target_nodeids": self._numbers[self._leaves[entries.leaves]],
            "target_ids": entries.slots,
            "target_weights_as_tensor": entries.values,
        }

    def _node_attributes(self) -> Attributes:
        arrays = self._arrays
        is_split, is_subset = arrays["left"] > 0, arrays["kinds"] == _SUBSET
        nan_goes_right = arrays["missing_goes_right"] > 0
        left = _starts(self._counts)[self._trees] + arrays["left"]
        # Listed levels go the opposite way to NaN, which equals none of them.
        true_is_right = is_subset & ~nan_goes_right
        if_true = self._numbers[left + true_is_right] * is_split
        if_false = self._numbers[left + (is_split & ~true_is_right)] * is_split

        nodes = np.repeat(np.arange(len(self._trees)), self._widths)
        links = _ranges(np.zeros_like(self._widths), self._widths)
        numbers = self._numbers[nodes] + links
        values = np.where(is_subset, -1.0, np.where(is_split, arrays["values"], 0.0))[nodes]
        chains = _ranges(_starts(self._widths)[self._subsets], self._set_lengths)
        values[chains] = arrays["levels"][self._levels]
        nan_is_true = is_split & ~is_subset & ~nan_goes_right
        return {
            "nodes_treeids": self._trees[nodes],
            "nodes_nodeids": numbers,
            "nodes_modes": _MODES[(is_split.astype(int) + is_subset)[nodes]],
            "nodes_featureids": arrays["features"][nodes],
            "nodes_values_as_tensor": values,
            "nodes_truenodeids": if_true[nodes],
            "nodes_falsenodeids": np.where(
                links + 1 < self._widths[nodes], numbers + 1, if_false[nodes]
            ),
            "nodes_missing_value_tracks_true": nan_is_true.astype(np.int64)[nodes],
        }

    def _lists(self, nodes: Indices, counts: str, lengths: str) -> tuple[Indices, Indices]:
        """The lengths of the lists that `nodes` name, and the indices of all their items."""
        first_lists = _starts(self._arrays[counts])[self._trees[nodes]]
        lists = first_lists + self._arrays["values"][nodes].astype(np.int64)
        sizes = self._arrays[lengths].astype(np.int64)
        return sizes[lists], _ranges(_starts(sizes)[lists], sizes[lists])


def _starts(lengths: NDArray[Any]) -> Indices:
    starts: Indices = np.cumsum(lengths, dtype=np.int64) - lengths
    return starts


def _ranges(starts: Indices, lengths: Indices) -> Indices:
    """`range(start, start + length)` for each pair, joined."""
    joined: Indices = np.repeat(starts - _starts(lengths), lengths) + np.arange(lengths.sum())
    return joined
