"""scikit-learn's tree and sampling parameters, resolved against the shape of the data."""

import math
import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt

from gapforest import _core

COUNT = Interval(Integral, 1, None, closed="left")
SHARE = Interval(RealNotInt, 0.0, 1.0, closed="right")
NOT_NEGATIVE = Interval(Real, 0.0, None, closed="left")

# The constraints on the parameters that `size_limits` reads.
SIZE_CONSTRAINTS: dict[str, list[Any]] = {
    "max_depth": [COUNT, None],
    "min_samples_split": [Interval(Integral, 2, None, closed="left"), SHARE],
    "min_samples_leaf": [COUNT, Interval(RealNotInt, 0.0, 1.0, closed="neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "min_impurity_decrease": [NOT_NEGATIVE],
}


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**63, dtype=np.uint64))


def size_limits(estimator: Any, n_rows: int) -> dict[str, Any]:
    """The fields of `_core.GrowOptions` that limit the size of a tree."""

    def rows(value: float) -> int:
        # All counts above the number of rows mean the same, and the core's integers are finite.
        count = int(value) if isinstance(value, Integral) else math.ceil(value * n_rows)
        return min(count, n_rows + 1)

    leaf = rows(estimator.min_samples_leaf)
    options: dict[str, Any] = {
        "min_samples_leaf": leaf,
        "min_samples_split": max(rows(estimator.min_samples_split), 2 * leaf),
        "min_weight_fraction_leaf": float(estimator.min_weight_fraction_leaf),
        "min_impurity_decrease": float(estimator.min_impurity_decrease),
    }
    for name in ("max_depth", "max_leaf_nodes"):
        if (limit := getattr(estimator, name)) is not None:
            options[name] = min(int(limit), _core.MAX_ROWS)
    return options


def feature_count(value: float | str | None, n_features: int) -> int:
    """Resolve `max_features` to a count from 1 to `n_features`."""
    if value is None:
        return n_features
    if isinstance(value, str):
        count = math.sqrt(n_features) if value == "sqrt" else math.log2(n_features)
    else:
        count = value if isinstance(value, Integral) else value * n_features
    return min(max(1, int(count)), n_features)


def draw_count(max_samples: float | None, n_rows: int, weights: NDArray[np.float64] | None) -> int:
    """The size of a bootstrap sample. A share is of the total weight, as weights are repeats."""
    if max_samples is None:
        return n_rows
    total = n_rows if weights is None else float(weights.sum())
    is_count = isinstance(max_samples, Integral)
    wanted = max_samples if is_count else max_samples * total
    if wanted > _core.MAX_ROWS:
        raise ValueError(
            f"max_samples={max_samples} asks for more than the limit of {_core.MAX_ROWS:,} draws "
            "a tree. A float is multiplied by the sum of the weights; pass an integer instead."
        )
    count = max(int(wanted), 1)
    if not is_count and count < max(10, n_rows ** (1 / 3)):
        what = "the number of samples" if weights is None else "the total sum of sample weights"
        warnings.warn(
            f"Using the fractional value {max_samples=} when {what} is {total} results in a low "
            f"number ({count}) of bootstrap samples. We recommend passing `max_samples` as an "
            "integer instead.",
            stacklevel=2,
        )
    return count


def monotonic_signs(
    monotonic_cst: Any, n_features: int, n_outputs: int, n_classes: list[int] | None
) -> list[int]:
    """One of -1, 0 and 1 a feature, or nothing if no feature is constrained."""
    if monotonic_cst is None:
        return []
    if n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    signs = np.asarray(monotonic_cst)
    if signs.shape != (n_features,):
        shape = len(signs) if signs.ndim == 1 else signs.shape
        raise ValueError(
            f"monotonic_cst has shape {shape} but the input data X has {n_features} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, but got "
            f"{np.unique(signs) if signs.dtype != object else signs}"
        )
    if n_classes is not None and n_classes[0] > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    has_one_class = n_classes == [1]
    return [int(sign) for sign in signs] if signs.any() and not has_one_class else []
