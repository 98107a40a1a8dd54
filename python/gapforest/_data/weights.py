"""What decides a row's place in the bags: its sample weight, its class's weight and its group."""

from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array

from gapforest._data.targets import Classes, require_complete

# Within this, weighted sums of squares stay far from overflow.
MAX_WEIGHT = 1e50


def as_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    """A private copy of the weights, since bags are redrawn from it long after the fit."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    require_complete(sample_weight, "sample_weight")
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        order="C",
        copy=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must be one number, or one for each of the {n_rows} rows; its shape "
            f"is {weights.shape}."
        )
    return _checked(weights, "sample_weight")


def _checked(weights: NDArray[np.float64], name: str) -> NDArray[np.float64]:
    if weights.min() < 0:
        raise ValueError(f"Negative weights have no meaning, and {name} gives {weights.min():g}.")
    if not weights.max() <= MAX_WEIGHT:
        raise ValueError(f"{name} must be finite and at most {MAX_WEIGHT:g}.")
    if not weights.any():
        raise ValueError(f"No row has a non-zero weight under {name}, so there is nothing to fit.")
    return weights


def with_class_weight(
    weights: NDArray[np.float64] | None, class_weight: Any, y: NDArray[np.float64], classes: Classes
) -> NDArray[np.float64]:
    """By row, its weight times that of its class in each output. `y` holds class numbers."""
    columns = y.astype(np.intp).T
    factors = np.ones(len(y))
    if isinstance(class_weight, str):
        for column in columns:
            totals = np.bincount(column, weights)
            totals_by_row = np.where(totals > 0, totals, np.inf)[column]
            factors *= totals.sum() / (np.count_nonzero(totals) * totals_by_row)
    else:
        given = class_weight if isinstance(class_weight, list) else [class_weight]
        if len(given) != len(classes) or not all(isinstance(each, dict) for each in given):
            raise ValueError(
                f"class_weight must hold one dict for each of the {len(classes)} outputs."
            )
        for column, labels, by_label in zip(columns, classes, given, strict=True):
            factors *= _by_class(by_label, labels.tolist())[column]
    return _checked(factors if weights is None else factors * weights, "class_weight")


def _by_class(by_label: dict[Any, float], labels: list[Any]) -> NDArray[np.float64]:
    """A class may go unnamed, and a key unused, but both together are a slip of the pen."""
    keys = [next((key for key in _spellings(label) if key in by_label), None) for label in labels]
    unnamed = [label for label, key in zip(labels, keys, strict=True) if key is None]
    if unnamed and by_label.keys() - keys:
        raise ValueError(
            f"Some of y's labels, {unnamed}, are not in class_weight, which has keys that match no "
            f"label: {[key for key in by_label if key not in keys]}."
        )
    return np.array([1 if key is None else by_label[key] for key in keys], np.float64)


def _spellings(label: Any) -> list[Any]:
    """The keys that may stand for a label: itself, then those that scikit-learn looks for."""
    keys = [label]
    with suppress(TypeError, ValueError):
        keys.append(int(label))
    return [*keys, str(label)]


def as_groups(groups: Any, n_rows: int) -> NDArray[np.int32] | None:
    """By row, the number of its group, in order of appearance so that names do not matter."""
    if groups is None:
        return None
    require_complete(groups, "groups")
    # NumPy would turn a NaN in a list of text into the name "nan".
    names = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
    if names.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups must name one group for each of the {n_rows} rows; its shape is {names.shape}."
        )
    names = names.ravel()
    try:
        if (names != names).any():
            raise ValueError("groups has missing values (NaN); give such rows a group each.")
        _, first_rows, numbers = np.unique(names, return_index=True, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"groups has missing values, or names of mixed types: {error}") from error
    if len(first_rows) < 2:
        raise ValueError("groups must name at least two groups, or no row is ever out of bag.")
    by_appearance: NDArray[np.int32] = first_rows.argsort().argsort().astype(np.int32)[numbers]
    return by_appearance
