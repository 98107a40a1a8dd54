"""Breiman's permutation importance, measured on each tree's out-of-bag rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from gapforest import _core
from gapforest._analysis.oob import training_targets
from gapforest._data.features import Features
from gapforest._fit.counts import draw_seed
from gapforest._fit.loop import leaves_of
from gapforest._model import FittedForest
from gapforest._runtime import Runtime


def permutation_importance(
    model: FittedForest, X: Features, y: Any, random_state: Any, who: str, runtime: Runtime
) -> Bunch:
    training = model.bagged_training("oob_permutation_importance")
    training.check_features(X, runtime)
    targets = training.with_targets(training_targets(model, y, who, runtime)).targets()
    leaves = leaves_of(model, X, runtime)
    seed = draw_seed(random_state)
    with runtime.running("Shuffling features") as execution:
        rises = _core.permutation_importances(model.forest, X, targets, leaves, seed, execution)
    return _summarise(rises.T)


def _summarise(importances: NDArray[np.float64]) -> Bunch:
    mean, std = importances.mean(axis=1), importances.std(axis=1)
    error = std / np.sqrt(importances.shape[1])
    positive = np.maximum(mean, 0)
    return Bunch(
        importances=importances,
        importances_mean=mean,
        importances_std=std,
        z_scores=np.divide(mean, error, out=np.zeros_like(mean), where=error > 0),
        normalized=positive / (positive.sum() or 1),
    )
