"""Fitting an isolation forest: random trees on small samples, whose leaves hold path lengths."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data.features import Features
from gapforest._data.weights import as_weights
from gapforest._fit.counts import feature_count
from gapforest._fit.loop import add_trees, read_table
from gapforest._fit.options import IsolationOptions
from gapforest._fit.random_trees import plan_random_trees
from gapforest._model import Bags, FittedForest, Isolation
from gapforest._runtime import Runtime, warn

# Liu, Ting and Zhou found that larger samples detect no better.
_AUTO_SAMPLES = 256
# The score of a row whose paths have the expected length.
_NEUTRAL_SCORE = -0.5


def fit_isolation(
    options: IsolationOptions, X: Any, sample_weight: Any, earlier: FittedForest | None
) -> FittedForest:
    columns, features = read_table(options, X, earlier)
    n_rows = features.shape[0]
    weights = as_weights(sample_weight, n_rows)
    scheme = "with_replacement" if options.bootstrap else "without_replacement"
    bags = Bags(scheme, n_rows, _sample_size(options, n_rows, weights), weights)
    plan = plan_random_trees(options, columns, features, bags)
    model = add_trees(plan, features, earlier, with_leaves=False)
    forest = _core.with_path_lengths(model.forest, bags.n_draws)

    sizes = np.full(len(forest), feature_count(options.max_features, columns.n_features), np.int64)
    if earlier is not None and earlier.isolation is not None:
        sizes[: len(earlier.forest)] = earlier.isolation.subspace_sizes
    offset = _NEUTRAL_SCORE
    if not isinstance(options.contamination, str):
        found = scores(forest, features, options.runtime)
        found = found if weights is None else found[weights > 0]
        offset = float(np.percentile(found, 100.0 * options.contamination))
    return replace(model, forest=forest, isolation=Isolation(bags.n_draws, offset, sizes))


def scores(forest: _core.Forest, X: Features, runtime: Runtime) -> NDArray[np.float64]:
    with runtime.running("Scoring rows") as execution:
        relative_lengths = _core.predict(forest, X, False, execution)[:, 0]
    return -(2.0**-relative_lengths)


def _sample_size(
    options: IsolationOptions, n_rows: int, weights: NDArray[np.float64] | None
) -> int:
    wanted = options.max_samples
    available = n_rows if weights is None else int(np.count_nonzero(weights))
    if isinstance(wanted, str):
        return min(_AUTO_SAMPLES, available)
    if not isinstance(wanted, Integral):
        return max(1, int(wanted * available))
    if wanted > available:
        warn(
            f"max_samples={wanted} exceeds the {available} rows that can be drawn, so "
            "max_samples will be set to n_samples for estimation."
        )
    return min(int(wanted), available)
