"""What a fit trains on and how it grows trees, as plain data that can be saved or sent away."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from gapforest import _core
from gapforest._execution import step
from gapforest._validation import Features

# Trees x training rows: leaf * 2 + in_bag.
Leaves: TypeAlias = NDArray[np.uint32]
Bar: TypeAlias = "tqdm[None] | None"

# Roughly the share of a batch's time that passes before its out-of-bag rows are routed.
_GROWING_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Training:
    """The data that a forest was fitted on, and how its bags were drawn."""

    x_fingerprint: int
    y_fingerprint: int
    # Rows x outputs of class numbers or regression targets; None once no method needs them.
    y: NDArray[np.float64] | None
    # None in regression.
    n_classes: list[int] | None
    # The arguments of `_core.Sampling`, the scheme by its name.
    scheme: str
    n_rows: int
    n_draws: int
    weights: NDArray[np.float64] | None
    balance: bool
    # Empty, or why the fields above do not describe every tree: "it was warm-started on ...".
    obstacle: str = ""

    @classmethod
    def describe(
        cls,
        X: Features,
        y: NDArray[np.float64],
        n_jobs: int | None,
        *,
        n_classes: list[int] | None = None,
        scheme: str = "all_rows",
        n_draws: int | None = None,
        weights: NDArray[np.float64] | None = None,
        balance: bool = False,
    ) -> Self:
        """Fingerprint validated data, which is also the pass that refuses infinite features."""
        execution = step(n_jobs)
        return cls(
            x_fingerprint=_core.fingerprint(X, execution),
            y_fingerprint=_core.fingerprint(y, execution),
            y=y,
            n_classes=n_classes,
            scheme=scheme,
            n_rows=len(y),
            n_draws=len(y) if n_draws is None else n_draws,
            weights=weights,
            balance=balance,
        )

    def sampling(self) -> _core.Sampling:
        scheme = _core.Scheme[self.scheme]
        return _core.Sampling(scheme, self.n_rows, self.n_draws, self.weights, self.balance)

    def targets(self) -> _core.Targets:
        if self.y is None:
            raise ValueError(
                "The training targets were not kept; refit with store_leaf_samples=True or call "
                "rebuild_leaf_samples(X, y)."
            )
        return _core.Targets(self.y, self.n_classes)

    def with_targets(self, y: NDArray[np.float64] | None) -> Self:
        return replace(self, y=y)

    def require_one_table(self, purpose: str) -> None:
        """Raise unless every tree drew its bag from the same rows in the same way."""
        if self.obstacle:
            raise ValueError(
                f"{purpose} is not available for this forest, because {self.obstacle}. "
                "Refit all its trees on one table."
            )

    def check_features(self, X: Features, n_jobs: int | None) -> None:
        if _core.fingerprint(X, step(n_jobs)) != self.x_fingerprint:
            raise ValueError("X is not the training data; pass the rows given to fit, in order.")

    def check_targets(self, y: NDArray[np.float64], n_jobs: int | None) -> None:
        if _core.fingerprint(y, step(n_jobs)) != self.y_fingerprint:
            raise ValueError("y is not the training data; pass the targets given to fit, in order.")

    def continues(self, earlier: "Training") -> bool:
        """Whether trees grown now and trees grown `earlier` can be judged together."""
        names = ("x_fingerprint", "y_fingerprint", "scheme", "n_draws", "weights", "balance")
        return not earlier.obstacle and all(
            np.array_equal(getattr(self, name), getattr(earlier, name)) for name in names
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """With X, all that any process needs to grow any tree of a forest."""

    training: Training
    # Members of `_core.Criterion` and `_core.Splitter`, by name.
    criterion: str
    splitter: str
    # The other fields of `_core.GrowOptions` that differ from their defaults.
    options: dict[str, Any]
    seed: int

    def trainer(self, X: Features, trees: range, execution: _core.Execution) -> _core.Trainer:
        options = _core.GrowOptions()
        options.criterion = _core.Criterion[self.criterion]
        options.splitter = _core.Splitter[self.splitter]
        for name, value in self.options.items():
            setattr(options, name, value)
        targets, sampling = self.training.targets(), self.training.sampling()
        return _core.Trainer(
            X, targets, sampling, options, self.seed, trees.start, trees.stop, execution
        )


class Grower(Protocol):
    """The step of a fit that Dask replaces."""

    def grow(self, batch: range, with_leaves: bool) -> tuple[_core.Forest, Leaves | None]:
        """The trees with these numbers and, if asked, the leaf of every training row in each."""


# Called as `LocalGrower` is.
GrowerFactory: TypeAlias = Callable[[Plan, Features, range, int | None, Bar], Grower]


class LocalGrower:
    """Encodes X once, then grows batches of `trees` in this process."""

    def __init__(
        self, plan: Plan, X: Features, trees: range, n_jobs: int | None, bar: Bar = None
    ) -> None:
        self._X = X
        self._trees = trees
        self._n_jobs = n_jobs
        self._bar = bar
        self._trainer = plan.trainer(X, trees, step(n_jobs))

    def grow(self, batch: range, with_leaves: bool) -> tuple[_core.Forest, Leaves | None]:
        start = (batch.start - self._trees.start) / len(self._trees)
        stop = (batch.stop - self._trees.start) / len(self._trees)
        grown = start + _GROWING_SHARE * (stop - start) if with_leaves else stop
        leaves = np.empty((len(batch), self._X.shape[0]), np.uint32) if with_leaves else None
        forest = self._trainer.grow(
            batch.start, batch.stop, leaves, step(self._n_jobs, self._bar, start, grown)
        )
        if leaves is not None:
            routing = step(self._n_jobs, self._bar, grown, stop)
            _core.route_out_of_bag(forest, self._X, leaves, routing)
        return forest, leaves
