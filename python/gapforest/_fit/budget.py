"""Refusing a fit whose result would not fit in memory, before its time is spent."""

import numpy as np
from tqdm import tqdm

from gapforest._fit.grower import Grower
from gapforest._model import Training
from gapforest._runtime import memory_limit, require_memory

# Of the memory, what the trees and their leaf samples may take. The rest is the data's.
_MODEL_SHARE = 0.75
# A tree has at most a split and a leaf for each of its rows, and a leaf's entry for each output.
_ROW_BYTES, _ENTRY_BYTES = 80, 12


def require_room_for_leaves(training: Training, n_trees: int) -> None:
    require_memory(
        n_trees * _leaf_bytes(training),
        f"The leaves of {training.n_rows:,} rows in {n_trees:,} trees",
        "Grow fewer trees, or fit with store_leaf_samples=False and without oob_score.",
    )


def require_room_for_trees(
    grower: Grower, training: Training, trees: range, with_leaves: bool
) -> None:
    """Only the data decides how large trees get, so in case of doubt one is grown and measured."""
    assert training.y is not None
    room = _MODEL_SHARE * memory_limit() / trees.stop - with_leaves * _leaf_bytes(training)
    if training.n_rows * (_ROW_BYTES + _ENTRY_BYTES * training.y.shape[1]) <= room:
        return
    trial, _ = grower.grow(trees[:1], False)
    tree_bytes = sum(array.nbytes for array in trial.to_arrays().values())
    if tree_bytes > room:
        total = trees.stop * (tree_bytes + with_leaves * _leaf_bytes(training))
        raise MemoryError(
            f"{trees.stop:,} trees of about {trial.node_counts[0]:,} nodes would take "
            f"{tqdm.format_sizeof(total, 'B')}, more than {_MODEL_SHARE:.0%} of the "
            f"{tqdm.format_sizeof(memory_limit(), 'B')} of memory that this process may use. Grow "
            "fewer trees, or smaller ones: raise min_samples_leaf, or lower max_samples."
        )


def _leaf_bytes(training: Training) -> int:
    """Of one tree's leaf samples."""
    return training.n_rows * np.uint32().itemsize
