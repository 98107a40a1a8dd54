"""The training rows as the trees that left them out see them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data.features import Features
from gapforest._fit.copies import warn_if_flattered
from gapforest._fit.grower import route_training_rows
from gapforest._fit.oob import oob_means, warn_never_out_of_bag
from gapforest._fit.strata import Strata
from gapforest._model import FittedForest
from gapforest._runtime import Runtime


@dataclass(frozen=True, eq=False)
class ClassShares:
    """A classifier's out-of-bag votes, for one output."""

    # Rows x classes; NaN for a row that was never out of bag.
    shares: NDArray[np.float64]
    # By row: its class, and what it counts for, which is 0 if it has no shares.
    given: NDArray[np.intp]
    weights: NDArray[np.float64]
    # How the trees voted. New rows must be scored likewise to be held against these.
    hard_voting: bool

    @classmethod
    def of(
        cls, model: FittedForest, purpose: str, consequence: str, hard: bool, runtime: Runtime
    ) -> Self:
        """Those that the fit recorded, or else voted by `hard`. Warns of what they lack."""
        training = model.bagged_training(purpose)
        model.require_single_output(purpose)
        if model.oob.decision_function is not None:
            shares, hard = model.oob.decision_function, model.oob.hard_voting
        else:
            model.leaf_samples(f"Without oob_score=True, {purpose}")
            shares = model.cache.get_or_build(
                "oob shares", lambda: oob_means(model, hard, runtime), variant=hard
            )
        if training.y is not None:
            given = training.y[:, 0].astype(np.intp)
        else:
            assert model.oob.margin is not None
            given = shares.argmax(axis=1)
            given[~(model.oob.margin > 0)] = model.oob.untold_classes
        is_covered = ~np.isnan(shares[:, 0])
        warn_never_out_of_bag(model, np.flatnonzero(~is_covered), consequence, given[:, None])
        warn_if_flattered(model, runtime)
        return cls(shares, given, Strata.of(training, given).row_weights(is_covered), hard)

    @staticmethod
    def are_available(model: FittedForest) -> bool:
        is_bagged = not model.training.obstacle and model.training.bags.leave_rows_out
        return is_bagged and (model.leaves is not None or model.oob.decision_function is not None)


def own_shares(shares: NDArray[np.float64], given: NDArray[np.intp]) -> NDArray[np.float64]:
    """By row, the share of its given class."""
    return shares[np.arange(len(given)), given]


def rows_by_class(classes: NDArray[np.intp], n_classes: int) -> list[NDArray[np.intp]]:
    ends = np.cumsum(np.bincount(classes, minlength=n_classes))
    return np.split(np.argsort(classes, kind="stable"), ends[:-1])


def training_targets(
    model: FittedForest, y: Any, who: str, runtime: Runtime
) -> NDArray[np.float64]:
    """The targets as the fit encoded them. Raises unless `y` is what the forest was given."""
    if y is None and model.training.y is not None:
        return model.training.y
    targets = model.read_targets(y, model.training.n_rows, who)
    model.training.check_targets(targets, runtime)
    return targets


def with_leaf_samples(
    model: FittedForest, X: Features, targets: NDArray[np.float64], runtime: Runtime
) -> FittedForest:
    """`X` and `targets` must have been recognised as the training data."""
    leaves = route_training_rows(model.forest, X, model.training, runtime)
    _, hashes = _core.hash_rows(X, runtime.step())
    training = replace(model.training, y=targets, row_hashes=hashes)
    return replace(model, leaves=leaves, training=training)
