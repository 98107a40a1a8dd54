"""The record of the data that a forest was fitted on, and of how its bags were drawn."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data.copies import find_originals
from gapforest._data.features import Features
from gapforest._data.lifetimes import Timeline
from gapforest._runtime import Runtime


@dataclass(frozen=True, eq=False)
class Bags:
    """With a tree's seed, all that is needed to draw its rows again."""

    # A member of `_core.Scheme`, by name.
    scheme: str
    n_rows: int
    # Of groups if there are any, else of rows.
    n_draws: int
    # What the trees were grown with: sample weights times class weights.
    weights: NDArray[np.float64] | None = None
    # Whether the classes of each bag are reweighted to equal totals.
    balance: bool = False
    # By row, the number of its group.
    groups: NDArray[np.int32] | None = None
    # Trees x draws, for the scheme "stored": bags that were imported, and have no seed.
    draws: NDArray[np.int32] | None = None

    def sampling(self) -> _core.Sampling:
        return _core.Sampling(
            _core.Scheme[self.scheme],
            self.n_rows,
            self.n_draws,
            self.weights,
            self.balance,
            self.groups,
            self.draws,
        )

    @property
    def leave_rows_out(self) -> bool:
        return self.scheme != "all_rows"

    def chances_of_absence(self) -> NDArray[np.float64]:
        """By row, the chance that a bootstrap sample leaves it out."""
        if self.groups is not None:
            return np.full(self.n_rows, (1 - 1 / (self.groups.max() + 1)) ** self.n_draws)
        # The weights of stored bags multiply the counts, and are no chances.
        weights = self.weights if self.draws is None else None
        weights = np.ones(self.n_rows) if weights is None else weights
        chances: NDArray[np.float64] = (1 - weights / weights.sum()) ** self.n_draws
        return chances

    def equals(self, other: "Bags") -> bool:
        return all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)
        )


@dataclass(frozen=True, eq=False)
class Training:
    """Recognises the training data, and holds the targets while a method may need them."""

    x_fingerprint: int
    y_fingerprint: int
    # Rows x outputs of class numbers, regression targets or stages; None without leaf samples.
    y: NDArray[np.float64] | None
    # None in regression.
    n_classes: list[int] | None
    bags: Bags
    # Empty, or why the fields above do not describe every tree: "it was warm-started on ...".
    obstacle: str = ""
    # As given to `fit`, without class weights: what a row counts for in every OOB figure.
    sample_weight: NDArray[np.float64] | None = None
    # None unless rows are repeated beyond chance. Then, by row, the first of its copies or itself.
    originals: NDArray[np.int32] | None = None
    # By row, a hash of its features, by which an audit knows it in any table. Held only with `y`.
    row_hashes: NDArray[np.uint64] | None = None
    # None unless this is a survival forest, whose stages count these event times.
    timeline: Timeline | None = None

    @classmethod
    def describe(
        cls,
        X: Features,
        y: NDArray[np.float64],
        n_classes: list[int] | None,
        bags: Bags,
        runtime: Runtime,
        sample_weight: NDArray[np.float64] | None = None,
        n_features: int | None = None,
    ) -> Self:
        """Fingerprint validated data, which is also the pass that refuses infinite features."""
        execution = runtime.step()
        x_fingerprint, row_hashes = _core.hash_rows(X, execution)
        fingerprints, originals = (x_fingerprint, _core.fingerprint(y, execution)), None
        if bags.leave_rows_out:
            hashes = row_hashes
            if n_features is not None and n_features < X.shape[1]:
                # Derived columns repeat with their features, which would pass for copying.
                X = X[:, :n_features]
                hashes = _core.hash_rows(X, execution)[1]
            originals = find_originals(X, hashes, y, n_classes is not None, execution)
        return cls(
            *fingerprints,
            y,
            n_classes,
            bags,
            sample_weight=sample_weight,
            originals=originals,
            row_hashes=row_hashes,
        )

    @property
    def n_rows(self) -> int:
        return self.bags.n_rows

    def row_weights(self) -> NDArray[np.float64]:
        """`sample_weight`, or ones if there is none."""
        return np.ones(self.n_rows) if self.sample_weight is None else self.sample_weight

    def targets(self) -> _core.Targets:
        assert self.y is not None
        return _core.Targets(self.y, self.n_classes)

    def without_rows(self) -> Self:
        """What a model without leaf samples keeps."""
        return replace(self, y=None, row_hashes=None)

    def has_features(self, X: Features, runtime: Runtime) -> bool:
        """Whether `X` is the table that every tree was grown on, in its order."""
        if self.obstacle or X.shape[0] != self.n_rows:
            return False
        return _core.fingerprint(X, runtime.step()) == self.x_fingerprint

    def check_features(self, X: Features, runtime: Runtime) -> None:
        if _core.fingerprint(X, runtime.step()) != self.x_fingerprint:
            raise ValueError("X is not the training data; pass the rows given to fit, in order.")

    def check_targets(self, y: NDArray[np.float64], runtime: Runtime) -> None:
        if _core.fingerprint(y, runtime.step()) != self.y_fingerprint:
            raise ValueError("y is not the training data; pass the targets given to fit, in order.")

    def continues(self, earlier: "Training") -> bool:
        """Whether trees grown now and trees grown `earlier` can be judged together."""
        return (
            not earlier.obstacle
            and self.x_fingerprint == earlier.x_fingerprint
            and self.y_fingerprint == earlier.y_fingerprint
            and self.bags.equals(earlier.bags)
            and (self.timeline is None or self.timeline.equals(earlier.timeline))
        )
