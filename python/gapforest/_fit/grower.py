"""Growing given trees of a forest: the step of a fit that Dask moves to other processes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self, TypeAlias

import numpy as np

from gapforest import _core
from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._fit.counts import draw_seed
from gapforest._fit.magnify import Magnifier
from gapforest._fit.options import ForestOptions
from gapforest._model import Leaves, Training
from gapforest._runtime import Bar, Runtime

# Roughly the share of a batch's time that passes before its out-of-bag rows are routed.
_GROWING_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Plan:
    """With X, all that any process needs to grow any tree of a forest."""

    options: ForestOptions
    columns: Columns
    training: Training
    seed: int

    @classmethod
    def draw(cls, options: ForestOptions, columns: Columns, training: Training) -> Self:
        # Options that do not suit the data are refused here, and not on some worker.
        options.for_core(columns, training)
        return cls(options, columns, training, draw_seed(options.random_state))


class Grower(Protocol):
    def grow(self, batch: range, with_leaves: bool) -> tuple[_core.Forest, Leaves | None]:
        """The trees with these numbers and, if asked, the leaf of every training row in each."""


# Called as `LocalGrower` is.
GrowerFactory: TypeAlias = Callable[[Plan, Features, range, Runtime, Bar], Grower]


class LocalGrower:
    """Encodes X once, then grows batches of `trees` in this process."""

    def __init__(
        self, plan: Plan, X: Features, trees: range, runtime: Runtime, bar: Bar = None
    ) -> None:
        bags = plan.training.bags
        self._X = X
        self._trees = trees
        self._runtime = runtime
        self._bar = bar
        self._leaves_rows_out = bags.leave_rows_out or bags.weights is not None
        self._sampling = bags.sampling()
        self._magnifier = Magnifier.of(plan.training)
        self._trainer = _core.Trainer(
            X,
            self._magnifier.targets(plan.training),
            self._sampling,
            self._magnifier.options(plan.options.for_core(plan.columns, plan.training)),
            plan.seed,
            runtime.step(),
        )

    def grow(self, batch: range, with_leaves: bool) -> tuple[_core.Forest, Leaves | None]:
        start = (batch.start - self._trees.start) / len(self._trees)
        stop = (batch.stop - self._trees.start) / len(self._trees)
        grown = (
            start + _GROWING_SHARE * (stop - start)
            if with_leaves and self._leaves_rows_out
            else stop
        )
        leaves = np.empty((len(batch), self._X.shape[0]), np.uint32) if with_leaves else None
        growing = self._runtime.step(self._bar, start, grown)
        forest = self._trainer.grow(batch.start, batch.stop, leaves, growing)
        if leaves is not None and self._leaves_rows_out:
            routing = self._runtime.step(self._bar, grown, stop)
            _core.route_out_of_bag(forest, self._X, leaves, routing)
            _core.mark_drawn_groups(forest, self._sampling, leaves, self._runtime.step())
        return self._magnifier.inverse.leaves(forest), leaves


def route_training_rows(
    forest: _core.Forest, X: Features, training: Training, runtime: Runtime
) -> Leaves:
    """The leaves that growing would have recorded."""
    with runtime.running("Routing rows") as execution:
        return _core.rebuild_leaves(forest, X, training.bags.sampling(), execution)
