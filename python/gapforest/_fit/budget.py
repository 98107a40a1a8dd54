"""Refusing a fit whose result would not fit in memory, before its time is spent."""

import numpy as np
from tqdm import tqdm

from gapforest import _core
from gapforest._fit.grower import Grower
from gapforest._model import Training
from gapforest._runtime import memory_limit, require_memory

# In a `model::Tree`: a node with its statistics, and an entry of a leaf vector.
_NODE_BYTES, _ENTRY_BYTES = 36, 12


def require_room_for_leaves(training: Training, n_trees: int) -> None:
    require_memory(
        n_trees * _leaf_bytes(training),
        f"The leaves of {training.n_rows:,} rows in {n_trees:,} trees",
        "Grow fewer trees, or fit with store_leaf_samples=False and without oob_score.",
    )


def require_room_for_trees(
    grower: Grower,
    training: Training,
    trees: range,
    earlier: _core.Forest | None,
    with_leaves: bool,
) -> None:
    """Refuses only a model that would pass all of the memory by itself.

    Only the data decides how large trees get, so in case of doubt one is grown and measured.
    """
    assert training.y is not None
    n_nodes = 0 if earlier is None else int(np.sum(earlier.node_counts))
    known = n_nodes * _NODE_BYTES + with_leaves * trees.stop * _leaf_bytes(training)
    # A tree has at most a split and a leaf for each row, and an entry for each of its outputs.
    most = training.n_rows * (2 * _NODE_BYTES + _ENTRY_BYTES * training.y.shape[1])
    if known + len(trees) * most <= memory_limit():
        return
    trial, _ = grower.grow(trees[:1], False)
    n_nodes, n_entries = int(trial.node_counts[0]), len(trial.to_arrays()["vector_values"])
    total = known + len(trees) * (n_nodes * _NODE_BYTES + n_entries * _ENTRY_BYTES)
    if total > memory_limit():
        raise MemoryError(
            f"{len(trees):,} trees of about {n_nodes:,} nodes would make a model of "
            f"{tqdm.format_sizeof(total, 'B')}, more than the "
            f"{tqdm.format_sizeof(memory_limit(), 'B')} of memory that this process may use. Grow "
            "fewer trees, or smaller ones: raise min_samples_leaf, or lower max_samples."
        )


def _leaf_bytes(training: Training) -> int:
    """Of one tree's leaf samples."""
    return training.n_rows * np.uint32().itemsize
