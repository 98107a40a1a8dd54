"""scikit-learn's fitted trees as the core's, read through their public attributes alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest import _core

Arrays = dict[str, NDArray[Any]]

# The core's NodeKind.
_THRESHOLD, _SCALAR_LEAF, _PURE_LEAF, _VECTOR_LEAF = 0, 3, 4, 5
# What no tree of scikit-learn's has, with the types that the core takes.
_NO_LEVELS_OR_PROJECTIONS = {
    "level_set_lengths": np.uint32,
    "levels": np.uint16,
    "order_lengths": np.uint32,
    "ranks": np.uint16,
    "projection_features": np.int32,
    "projection_weights": np.float64,
}


def as_forest(
    trees: list[Any], n_features: int, n_outputs: int, n_classes: list[int] | None
) -> _core.Forest:
    """A tree's seed is its number. The core checks the result as it checks a model file."""
    if not trees:
        raise ValueError("It has no trees.")
    if any(tree.tree_.n_outputs != n_outputs for tree in trees):
        raise ValueError("A tree has another number of outputs than the forest.")
    widths = n_classes or [1] * n_outputs
    parts = [_tree_arrays(tree, n_features, widths, n_classes is not None) for tree in trees]
    arrays = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    return _core.Forest(
        {
            **arrays,
            **{name: np.empty(0, dtype) for name, dtype in _NO_LEVELS_OR_PROJECTIONS.items()},
            "n_features": np.array([n_features], np.uint64),
            "n_outputs": np.array([n_outputs], np.uint64),
            "n_classes": np.array(n_classes or [], np.uint64),
            "seeds": np.arange(len(trees), dtype=np.uint64),
            "level_set_counts": np.zeros(len(trees), np.uint32),
            "order_counts": np.zeros(len(trees), np.uint32),
            "projection_counts": np.zeros(len(trees), np.uint32),
        }
    )


def node_order(structure: Any) -> NDArray[np.intp]:
    """By our number of a node, scikit-learn's: split k gets the children 2k + 1 and 2k + 2."""
    # Beyond its capacity, a tree's arrays would view memory that is not theirs.
    if not 0 < structure.node_count <= structure.capacity:
        raise ValueError("A tree's number of nodes is out of range.")
    children = np.column_stack([structure.children_left, structure.children_right])
    order: NDArray[np.intp] = np.append(0, children[children[:, 0] >= 0])
    if not np.array_equal(np.sort(order), np.arange(len(children))):
        raise ValueError("A tree has a child index out of range.")
    return order


def _tree_arrays(tree: Any, n_features: int, widths: list[int], is_classifier: bool) -> Arrays:
    structure = tree.tree_
    if np.any(getattr(tree, "is_categorical_", None)):
        raise ValueError("Its trees have categorical splits.")
    order = node_order(structure)
    if structure.value.shape[1:] != (len(widths), max(widths)):
        raise ValueError("A tree has other classes than the forest.")
    was_split = structure.children_left >= 0
    is_split = was_split[order]
    features, row_counts = structure.feature[order] * is_split, structure.n_node_samples[order]
    # The casts below would hide these from the core.
    if features.min() < 0 or features.max() >= n_features:
        raise ValueError("A node has a feature out of range.")
    if row_counts.min() < 0 or row_counts.max() > _core.MAX_ROWS:
        raise ValueError("A node has a number of rows out of range.")

    # Each of scikit-learn's outputs is padded to the width of the widest; ours lie end to end.
    is_slot = np.arange(max(widths)) < np.array(widths)[:, None]
    leaves = structure.value[order[~is_split]]
    if is_classifier and not np.allclose((leaves * is_slot).sum(axis=2), 1, rtol=0, atol=1e-9):
        raise ValueError("A leaf's class shares do not sum to 1.")
    kinds = np.full(len(order), _THRESHOLD, np.uint8)
    values = _for_unrounded_values(structure.threshold[order])
    kinds[~is_split], values[~is_split], vectors = _leaves(leaves[:, is_slot], is_classifier)
    return {
        "node_counts": np.array([len(order)], np.uint32),
        "kinds": kinds,
        "left": ((2 * np.cumsum(was_split) - 1)[order] * is_split).astype(np.uint32),
        "features": features.astype(np.uint32),
        "values": values,
        "missing_goes_right": (structure.missing_go_to_left[order] == 0) & is_split,
        "row_counts": row_counts.astype(np.uint32),
        "weights": structure.weighted_n_node_samples[order],
        "impurities": structure.impurity[order],
        **vectors,
    }


def _leaves(
    slots: NDArray[np.float64], is_classifier: bool
) -> tuple[NDArray[Any], NDArray[Any], Arrays]:
    """From leaves x slots: their kinds, their `values`, and the arrays of the leaf vectors."""
    if is_classifier:
        is_plain = (np.count_nonzero(slots, axis=1) == 1) & (slots.max(axis=1) == 1)
        kind, plain_values = _PURE_LEAF, slots.argmax(axis=1)
    else:
        is_plain = np.full(len(slots), slots.shape[1] == 1)
        kind, plain_values = _SCALAR_LEAF, slots[:, 0]
    listed = slots[~is_plain]
    vectors = {
        "vector_counts": np.array([len(listed)], np.uint32),
        "vector_lengths": np.count_nonzero(listed, axis=1).astype(np.uint32),
        "vector_slots": np.nonzero(listed)[1].astype(np.int32),
        "vector_values": listed[listed != 0],
    }
    values = np.where(is_plain, plain_values, np.cumsum(~is_plain) - 1)
    return np.where(is_plain, kind, _VECTOR_LEAF), values, vectors


def _for_unrounded_values(thresholds: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each threshold, the greatest float64 that is at most it once rounded to float32.

    scikit-learn rounds a value before it compares it, and the core does not.
    """
    with np.errstate(over="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, -np.inf), below)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.inf)) / 2
        # A tie rounds to whichever neighbour is even.
        return np.where(
            halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf)
        )
