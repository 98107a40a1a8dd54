"""The training rows as the trees that left them out see them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._data.features import Features
from gapforest._fit.grower import route_training_rows
from gapforest._fit.oob import oob_means, warn_never_out_of_bag
from gapforest._model import FittedForest
from gapforest._runtime import Runtime


def class_shares(
    model: FittedForest, purpose: str, consequence: str, hard_voting: bool, runtime: Runtime
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Rows x classes of OOB shares, and each row's own class. Warns of rows without shares."""
    training = model.bagged_training(purpose)
    model.require_single_output(purpose)
    shares = model.oob.decision_function
    if shares is None:
        model.leaf_samples(f"Without oob_score=True, {purpose}")
        shares = oob_means(model, hard_voting, runtime)
    if training.y is not None:
        given = training.y[:, 0].astype(np.intp)
    else:
        assert model.oob.margin is not None
        given = shares.argmax(axis=1)
        given[~(model.oob.margin > 0)] = model.oob.untold_classes
    warn_never_out_of_bag(
        model, np.flatnonzero(np.isnan(shares[:, 0])), consequence, given[:, None]
    )
    return shares, given


def own_shares(shares: NDArray[np.float64], given: NDArray[np.intp]) -> NDArray[np.float64]:
    """By row, the share of its given class."""
    return shares[np.arange(len(given)), given]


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
    return replace(model, leaves=leaves, training=model.training.with_targets(targets))
