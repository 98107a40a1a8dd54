"""A fitted forest: built once by a fit or a load, and read by every analysis."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data import targets
from gapforest._data.columns import Columns
from gapforest._data.lifetimes import as_lifetimes
from gapforest._model.cache import Cache
from gapforest._model.figures import OutOfBag
from gapforest._model.training import Training

# Trees x training rows: leaf * 2 + in_bag.
Leaves: TypeAlias = NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class Isolation:
    """What an isolation forest adds."""

    max_samples: int
    offset: float
    # By tree, how many features it saw: a warm start may change `max_features`.
    subspace_sizes: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class FittedForest:
    columns: Columns
    forest: _core.Forest
    training: Training
    # None unless leaf samples are kept.
    leaves: Leaves | None
    # None unless the trees classify.
    classes: targets.Classes | None = None
    oob: OutOfBag = field(default_factory=OutOfBag)
    isolation: Isolation | None = None
    # Without labels, the training table is this many real rows and then their shuffled copy.
    n_real_rows: int | None = None
    # Features whose splits were seen to need more digits than float32 has.
    fine_features: tuple[int, ...] = ()
    # Whatever is derived lazily from the fields above. Never saved, and `replace` empties it.
    cache: Cache = field(default_factory=Cache, init=False, repr=False)

    @property
    def n_outputs(self) -> int:
        return self.forest.n_outputs

    def drop_single_output(self, by_output: NDArray[Any]) -> NDArray[Any]:
        """As in scikit-learn, results have a last axis of outputs only if there are several."""
        return by_output[..., 0] if by_output.shape[-1] == 1 else by_output

    def split_slots(self, slots: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        """From rows x the classes of all outputs, a table for each output."""
        assert self.classes is not None
        if len(self.classes) == 1:
            return [slots]
        return np.split(slots, np.cumsum([len(each) for each in self.classes[:-1]]), axis=1)

    def read_targets(self, y: Any, n_rows: int, who: str) -> NDArray[np.float64]:
        """A user's y, as rows x outputs in the numbering of the fit."""
        if self.training.timeline is not None:
            return self.training.timeline.stages(as_lifetimes(y, n_rows, who))
        read = targets.as_numbers if self.classes is None else targets.as_labels
        table = read(y, n_rows, who).reshape(n_rows, -1)
        if table.shape[1] != self.n_outputs:
            raise ValueError(
                f"y has {table.shape[1]} outputs, but the training data had {self.n_outputs}."
            )
        return targets.encode(table, self.classes)

    def shared_training(self, purpose: str) -> Training:
        """The training record, for a method that needs every tree to have drawn from one table."""
        if self.training.obstacle:
            raise ValueError(
                f"{purpose} is not available for this forest, because {self.training.obstacle}. "
                "Refit all its trees on one table."
            )
        return self.training

    def bagged_training(self, purpose: str) -> Training:
        """The same, for a method that also needs rows to be out of bag."""
        if not self.shared_training(purpose).bags.leave_rows_out:
            raise ValueError(f"{purpose} needs a forest fitted with bootstrap=True.")
        return self.training

    def leaf_samples(self, purpose: str) -> Leaves:
        """Where they exist, so does `training.y`."""
        self.shared_training(purpose)
        if self.leaves is None:
            also = "" if self.training.timeline is None else " and low_memory=False"
            raise ValueError(
                f"{purpose} needs leaf samples. Fit with store_leaf_samples=True{also}, or call "
                "rebuild_leaf_samples with the training data."
            )
        return self.leaves

    def require_single_output(self, purpose: str) -> None:
        if self.n_outputs > 1:
            raise ValueError(f"{purpose} needs a forest with a single output.")

    def leaf_nodes(self) -> list[NDArray[np.intp]]:
        """By tree, the node numbers of its leaves."""
        trees = range(len(self.forest))
        return [np.flatnonzero(_core.tree_arrays(self.forest, t)["left"] == 0) for t in trees]

    @property
    def n_leaves(self) -> int:
        # A binary tree has one more leaf than it has splits.
        return int((self.forest.node_counts + 1).sum()) // 2

    def subspaces(self) -> list[NDArray[np.int32]]:
        """By tree of an isolation forest, the features that it saw."""
        assert self.isolation is not None
        trees = zip(self.forest.seeds.tolist(), self.isolation.subspace_sizes.tolist(), strict=True)
        return [_core.draw_subspace(seed, self.columns.n_features, size) for seed, size in trees]
