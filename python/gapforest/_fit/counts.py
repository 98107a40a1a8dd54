"""Parameters that are shares, words or lists, resolved against the shape of the data."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from gapforest import _core
from gapforest._data.columns import Columns
from gapforest._data.names import named_columns
from gapforest._model import Training
from gapforest._runtime import warn


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**63, dtype=np.uint64))


def feature_count(value: float | str | None, n_features: int) -> int:
    """Resolve `max_features` to a count from 1 to `n_features`."""
    if value is None:
        return n_features
    if isinstance(value, str):
        count = math.sqrt(n_features) if value == "sqrt" else math.log2(n_features)
    else:
        count = value if isinstance(value, Integral) else value * n_features
    return min(max(1, int(count)), n_features)


def subspace_size(name: str, value: float | None, n_features: int) -> int:
    """How many features a whole tree sees."""
    if isinstance(value, Integral) and value > n_features:
        raise ValueError(f"{name} must be <= n_features; got {value} for {n_features}.")
    return feature_count(value, n_features)


def height_limit(n_draws: int) -> int:
    """The depth of an isolation tree: ceil(log2(n_draws)), and at least 1."""
    return max(1, (n_draws - 1).bit_length())


def draw_count(max_samples: float | None, n_units: int, weights: NDArray[np.float64] | None) -> int:
    """The size of a bootstrap sample of rows or groups. Weights count as repeats."""
    if max_samples is None:
        return n_units
    total = n_units if weights is None else float(weights.sum())
    is_count = isinstance(max_samples, Integral)
    wanted = max_samples if is_count else max_samples * total
    if wanted > _core.MAX_ROWS:
        raise ValueError(
            f"max_samples={max_samples} asks for more than the limit of {_core.MAX_ROWS:,} draws "
            "a tree. A float is multiplied by the sum of the weights; pass an integer instead."
        )
    count = max(int(wanted), 1)
    if not is_count and count < max(10, n_units ** (1 / 3)):
        what = f"{total:,} rows or groups" if weights is None else f"a total weight of {total:g}"
        warn(
            f"{max_samples=} of {what} gives each tree a low number of draws: {count}. Pass an "
            "integer to set that number directly."
        )
    return count


def signs_by_name(monotonic_cst: Any) -> dict[Any, Any] | None:
    """None unless it is a dict by column name, or a pandas Series with such an index."""
    by_name = dict(monotonic_cst.items()) if hasattr(monotonic_cst, "items") else {}
    return by_name if isinstance(monotonic_cst, Mapping) or str in map(type, by_name) else None


def in_column_order(monotonic_cst: Any, columns: Columns) -> Any:
    """Constraints by name as a list. Any others as they are."""
    if (by_name := signs_by_name(monotonic_cst)) is None:
        return monotonic_cst
    positions = named_columns(list(by_name), columns.names, "monotonic_cst")
    signs = dict(zip(positions, by_name.values(), strict=True))
    return [signs.get(column, 0) for column in range(columns.n_features)]


def monotonic_signs(monotonic_cst: Any, columns: Columns, training: Training) -> list[int]:
    """One of -1, 0 and 1 a feature, or nothing if no feature is constrained."""
    if monotonic_cst is None:
        return []
    assert training.y is not None
    if training.y.shape[1] > 1:
        raise ValueError(f"monotonic_cst needs one output; y has {training.y.shape[1]}.")
    signs, n_features = np.asarray(in_column_order(monotonic_cst, columns)), columns.n_features
    if signs.shape != (n_features,):
        raise ValueError(
            f"monotonic_cst needs a value for each of the {n_features} features; its shape is "
            f"{signs.shape}."
        )
    if wrong := [sign for sign in signs.tolist() if sign not in (-1, 0, 1)]:
        raise ValueError(f"Each value of monotonic_cst must be -1, 0 or 1, not {wrong[0]!r}.")
    if training.n_classes is not None and training.n_classes[0] > 2:
        raise ValueError(f"monotonic_cst needs two classes; y has {training.n_classes[0]}.")
    has_one_class = training.n_classes == [1]
    return [int(sign) for sign in signs] if signs.any() and not has_one_class else []
