"""Totally random trees, as the embedding and the isolation forest grow them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._data.weights import as_weights
from gapforest._fit.grower import Plan
from gapforest._fit.loop import add_trees, read_table
from gapforest._fit.options import EmbeddingOptions, ForestOptions
from gapforest._model import Bags, FittedForest, Training

# Fixed, so that a warm start finds the same table unchanged whatever `random_state` is. Any seed
# will do that users are unlikely to make their features from.
_TARGET_SEED = 0x6761_7066_6F72


def noise(n_rows: int) -> NDArray[np.float64]:
    """The targets of a table with this many rows."""
    return np.random.default_rng(_TARGET_SEED).random((n_rows, 1))


def plan_random_trees(options: ForestOptions, columns: Columns, X: Features, bags: Bags) -> Plan:
    """Regression on noise with one random cut a node: no node is pure, and no cut is chosen."""
    training = Training.describe(X, noise(bags.n_rows), None, bags, options.runtime, bags.weights)
    return Plan.draw(options, columns, training)


def fit_embedding(
    options: EmbeddingOptions, X: Any, sample_weight: Any, earlier: FittedForest | None
) -> tuple[FittedForest, Features]:
    """The forest, and X as it was read."""
    columns, features = read_table(options, X, earlier)
    n_rows = features.shape[0]
    bags = Bags("all_rows", n_rows, n_rows, as_weights(sample_weight, n_rows))
    plan = plan_random_trees(options, columns, features, bags)
    return add_trees(plan, features, earlier, with_leaves=options.store_leaf_samples), features
