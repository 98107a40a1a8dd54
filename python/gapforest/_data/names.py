"""Columns by name: those of a table, and those that `categorical_features` lists."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from gapforest._compat import for_name_checks
from gapforest._data.tables import Table

_MAX_LISTED_NAMES = 20


def names_of(table: Table) -> tuple[str, ...] | None:
    """What scikit-learn would keep as `feature_names_in_`."""
    if table.labels is None:
        return None
    seen = _stand_in(table.who)()
    validate_data(seen, for_name_checks(table.native, table.labels), skip_check_array=True)
    return tuple(seen.feature_names_in_) if hasattr(seen, "feature_names_in_") else None


def check_names(table: Table, n_features: int, names: tuple[str, ...] | None) -> None:
    """Any doubt about the names or the width is left to scikit-learn, which is slower."""
    labels = table.labels
    if names is not None:
        is_as_in_fit = labels is not None and tuple(labels) == names
    else:
        is_as_in_fit = table.shape[1] == n_features and str not in map(type, labels or [])
    if not is_as_in_fit:
        fitted = _stand_in(table.who)()
        fitted.n_features_in_ = n_features
        if names is not None:
            fitted.feature_names_in_ = np.array(names, dtype=object)
        given = for_name_checks(table.native, labels)
        validate_data(fitted, given, reset=False, skip_check_array=True)


@cache
def _stand_in(who: str) -> type[Any]:
    """An empty estimator of that name, for scikit-learn's checks to fill and to name."""
    return type(who, (BaseEstimator,), {})


def listed_columns(choice: Any, n_features: int, labels: Sequence[Any] | None) -> list[int]:
    """The positions of the columns that `categorical_features` gives by name, position or mask."""
    if choice is None or isinstance(choice, str) or len(choice) == 0:
        return []
    items = np.asarray(choice, dtype=object).tolist()
    if all(isinstance(item, str) for item in items):
        return named_columns(items, labels, "categorical_features")
    array = np.asarray(items)
    if array.dtype.kind not in "biu" or array.ndim != 1:
        types = " and ".join(sorted({type(item).__name__ for item in items}))
        raise ValueError(
            f"categorical_features holds {types}. Give a list of names, of positions, or of True "
            "and False."
        )
    if array.dtype.kind == "b":
        if len(array) != n_features:
            raise ValueError(
                f"categorical_features is a boolean mask of length {len(array):,}, but X has "
                f"{n_features:,} columns."
            )
        array = np.flatnonzero(array)
    elif (outside := array[(array < 0) | (array >= n_features)]).size:
        raise ValueError(
            f"categorical_features lists column {outside[0]}, but the columns of X run from 0 to "
            f"{n_features - 1}."
        )
    positions: list[int] = array.tolist()
    return positions


def named_columns(names: list[Any], labels: Sequence[Any] | None, parameter: str) -> list[int]:
    """The positions of the columns that a parameter names."""
    if labels is None:
        raise ValueError(
            f"{parameter} gives columns by name, but X has no feature names. Fit on a data frame, "
            "or give them by position."
        )
    positions = {label: column for column, label in enumerate(labels)}
    for name in names:
        if name not in positions:
            shown = ", ".join(map(repr, labels[:_MAX_LISTED_NAMES]))
            more = ", ..." if len(labels) > _MAX_LISTED_NAMES else ""
            raise ValueError(
                f"{parameter} names {name!r}, but X has no such column. It has {shown}{more}."
            )
    return [positions[name] for name in names]
