"""Totally random trees, as the two forests without labels grow them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._base import BaseForest
from gapforest._options import draw_seed
from gapforest._training import Plan, Training
from gapforest._validation import Features

# Fixed, so that a warm start finds the same table unchanged whatever `random_state` is. Any seed
# will do that users are unlikely to make their features from.
_TARGET_SEED = 0x6761_7066_6F72


def noise(n_rows: int) -> NDArray[np.float64]:
    """The targets of a table with this many rows."""
    return np.random.default_rng(_TARGET_SEED).random((n_rows, 1))


def plan_random_trees(
    estimator: BaseForest, X: Features, options: dict[str, Any], **sampling: Any
) -> Plan:
    """Regression on noise with one random cut a node: no node is pure, and no cut is chosen.

    `options` and `sampling` are as for `Plan` and `Training.describe`.
    """
    training = Training.describe(X, noise(X.shape[0]), estimator.n_jobs, **sampling)
    seed = draw_seed(estimator.random_state)
    return Plan(training, "squared_error", "random", {**options, "max_features": 1}, seed)
