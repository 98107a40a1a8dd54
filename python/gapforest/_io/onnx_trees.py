"""A forest's arrays as the attributes of ONNX's TreeEnsembleRegressor.

The operator has no test for membership, so a split on levels becomes a binary search for a group
of its listed levels, and then a chain of tests for equality within that group. One long chain would
be slow, and would overflow the stack of ONNX Runtime, which loads a tree by recursion.

ONNX Runtime lets many true branches lead to one node, but only one false branch. So a chain ends in
a test that always holds, whose false branch is a dummy leaf. That also keeps ONNX Runtime from
merging the chain with a next one whose child has the same weights, even for other classes.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from gapforest._io.onnx_graph import Graph

# As in docs/file-format.md.
_SUBSET, _PURE_LEAF, _VECTOR_LEAF = 1, 4, 5
_MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_EQ", b"BRANCH_NEQ"])
_LEAF, _AT_MOST, _EQUAL, _UNEQUAL = range(4)
_MAX_CHAIN = 8
_NO_LEVEL = -1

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


@dataclass(frozen=True)
class _Tests:
    """By ONNX node: its mode, its value, and the numbers of its children in its tree."""

    modes: Indices
    values: NDArray[np.float64]
    if_true: Indices
    if_false: Indices

    def write(self, nodes: Indices, mode: int, values: Any, if_true: Any, if_false: Any) -> None:
        self.modes[nodes], self.values[nodes] = mode, values
        self.if_true[nodes], self.if_false[nodes] = if_true, if_false


class Trees:
    """The nodes of all trees in one sequence, as in a model file."""

    def __init__(self, arrays: dict[str, NDArray[Any]]) -> None:
        """`arrays` have no rank splits: see onnx_orders."""
        self.arrays = arrays
        self._counts = arrays["node_counts"].astype(np.int64)
        self._trees = np.repeat(np.arange(len(self._counts)), self._counts)
        self._leaves = np.flatnonzero(arrays["left"] == 0)
        self.has_oblique_splits = bool(arrays["projection_counts"].any())
        self.leaf_trees: Indices = self._trees[self._leaves]

        self._subsets = np.flatnonzero(arrays["kinds"] == _SUBSET)
        self._set_lengths, self._levels = self._lists(
            self._subsets, "level_set_counts", "level_set_lengths"
        )
        # By level set, the depth of its search, and the number of its groups.
        _, self._search_depths = np.frexp(np.maximum(self._set_lengths - 1, 0) // _MAX_CHAIN)
        self._n_groups = 2 ** self._search_depths.astype(np.int64)
        # A set has the tests of its search, then for each group its chain, its end and its dummy.
        self._widths = np.ones(len(self._trees), np.int64)
        self._widths[self._subsets] = self._set_lengths + 3 * self._n_groups - 1
        # By node, the number of its first ONNX node in its tree.
        starts = _starts(self._widths)
        self._numbers = starts - starts[_starts(self._counts)][self._trees]

    @property
    def n_onnx_nodes(self) -> int:
        return int(self._widths.sum())

    def tests_by_node(self) -> Indices:
        """The longest way through each of our nodes, in ONNX nodes."""
        tests = np.ones(len(self._trees), np.int64)
        tests[self._subsets] += self._search_depths - (-self._set_lengths // self._n_groups)
        return tests

    def entries(self) -> Entries:
        """What the leaves predict, by leaf and then by slot."""
        kinds, values = (self.arrays[name][self._leaves] for name in ("kinds", "values"))
        is_vector, is_pure = kinds == _VECTOR_LEAF, kinds == _PURE_LEAF
        lengths = np.ones(len(kinds), np.int64)
        lengths[is_vector], items = self._lists(
            self._leaves[is_vector], "vector_counts", "vector_lengths"
        )
        leaves = np.repeat(np.arange(len(kinds)), lengths)
        slots = np.where(is_pure, values, 0).astype(np.int64)[leaves]
        amounts = np.where(is_pure, 1.0, values)[leaves]
        slots[is_vector[leaves]] = self.arrays["vector_slots"][items]
        amounts[is_vector[leaves]] = self.arrays["vector_values"][items]
        return Entries(leaves, slots, amounts)

    def sums(self, graph: "Graph", entries: Entries, n_slots: int, features: str) -> str:
        """Of `entries` over the trees, by slot. The operator adds doubles, but gives floats."""
        attributes: dict[str, Any] = {"n_targets": n_slots, **self._attributes(entries)}
        return graph.apply("TreeEnsembleRegressor", features, domain="ai.onnx.ml", **attributes)

    def _attributes(self, entries: Entries) -> Attributes:
        attributes = self._node_attributes()
        trees, numbers = attributes["nodes_treeids"], attributes["nodes_nodeids"]
        dummies = np.flatnonzero(attributes["nodes_modes"] == _MODES[_UNEQUAL]) + 1
        leaves = np.append(_starts(self._widths)[self._leaves[entries.leaves]], dummies)
        return attributes | {
            "target_treeids": trees[leaves],
            "target_nodeids": numbers[leaves],
            "target_ids": np.pad(entries.slots, (0, len(dummies))),
            "target_weights_as_tensor": np.pad(entries.values, (0, len(dummies))),
        }

    def _node_attributes(self) -> Attributes:
        arrays = self.arrays
        is_split, is_subset = arrays["left"] > 0, arrays["kinds"] == _SUBSET
        nan_goes_right = arrays["missing_goes_right"] > 0
        left = _starts(self._counts)[self._trees] + arrays["left"]
        # Listed levels go the opposite way to NaN, which equals none of them.
        true_is_right = is_subset & ~nan_goes_right
        if_true = self._numbers[left + true_is_right] * is_split
        if_false = self._numbers[left + (is_split & ~true_is_right)] * is_split

        # By ONNX node, the node of ours that it is a part of.
        nodes = np.repeat(np.arange(len(self._trees)), self._widths)
        numbers = self._numbers[nodes] + _ranges(np.zeros_like(self._widths), self._widths)
        tests = _Tests(
            np.where(is_subset, _EQUAL, np.where(is_split, _AT_MOST, _LEAF))[nodes],
            np.where(is_split, arrays["values"], 0.0)[nodes],
            if_true[nodes],
            np.where(is_subset[nodes], numbers + 1, if_false[nodes]),
        )
        self._write_level_sets(tests, numbers, if_false[self._subsets])
        nan_is_true = (is_split & ~is_subset & ~nan_goes_right)[nodes] | (tests.modes == _UNEQUAL)
        return {
            "nodes_treeids": self._trees[nodes],
            "nodes_nodeids": numbers,
            "nodes_modes": _MODES[tests.modes],
            "nodes_featureids": arrays["features"][nodes],
            "nodes_values_as_tensor": tests.values,
            "nodes_truenodeids": tests.if_true,
            "nodes_falsenodeids": tests.if_false,
            "nodes_missing_value_tracks_true": nan_is_true.astype(np.int64),
        }

    def _write_level_sets(self, tests: _Tests, numbers: Indices, if_unlisted: Indices) -> None:
        """Fills in `tests`, where each node of a set starts out as a link of a chain."""
        levels = self.arrays["levels"][self._levels]
        # These go by group, through all sets.
        sets = np.repeat(np.arange(len(self._subsets)), self._n_groups)
        groups = _ranges(np.zeros_like(self._n_groups), self._n_groups)
        n_groups, n_levels = self._n_groups[sets], self._set_lengths[sets]
        roots = _starts(self._widths)[self._subsets][sets]
        n_before = groups * n_levels // n_groups
        sizes = (groups + 1) * n_levels // n_groups - n_before
        chains = roots + n_groups - 1 + n_before + 2 * groups

        tests.values[_ranges(chains, sizes)] = levels
        ends = chains + sizes
        tests.write(ends, _UNEQUAL, _NO_LEVEL, if_unlisted[sets], numbers[ends + 1])
        tests.write(ends + 1, _LEAF, 0, 0, 0)

        # Test g, for g > 0, parts group g from the one before. If h is half the lowest set bit of
        # g, it leads to the tests g - h and g + h, or else to those two groups. The tests are
        # stored in the order of a heap, so that the middle one comes first.
        cuts = np.flatnonzero(groups)
        lowest_bits = groups[cuts] & -groups[cuts]
        places = chains.copy()
        places[cuts] = roots[cuts] + (n_groups[cuts] + groups[cuts]) // (2 * lowest_bits) - 1
        halves = lowest_bits // 2
        below = np.where(halves > 0, places[cuts - halves], chains[cuts - 1])
        above = np.where(halves > 0, places[cuts + halves], chains[cuts])
        last_below = levels[_starts(sizes)[cuts] - 1]
        tests.write(places[cuts], _AT_MOST, last_below, numbers[below], numbers[above])

    def _lists(self, nodes: Indices, counts: str, lengths: str) -> tuple[Indices, Indices]:
        """The lengths of the lists that `nodes` name, and the indices of all their items."""
        first_lists = _starts(self.arrays[counts])[self._trees[nodes]]
        lists = first_lists + self.arrays["values"][nodes].astype(np.int64)
        sizes = self.arrays[lengths].astype(np.int64)
        return sizes[lists], _ranges(_starts(sizes)[lists], sizes[lists])


def _starts(lengths: NDArray[Any]) -> Indices:
    starts: Indices = np.cumsum(lengths, dtype=np.int64) - lengths
    return starts


def _ranges(starts: Indices, lengths: Indices) -> Indices:
    """`range(start, start + length)` for each pair, joined."""
    joined: Indices = np.repeat(starts - _starts(lengths), lengths) + np.arange(lengths.sum())
    return joined
