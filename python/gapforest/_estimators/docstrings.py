"""Writing the shared parts of the public classes' docstrings."""

import inspect
import textwrap
from collections.abc import Callable
from typing import TypeVar

from gapforest._fit.parameters import Options

_Class = TypeVar("_Class", bound=type)

_COLUMNS = """n_features_in_ : int
feature_names_in_ : ndarray of shape (n_features_in_,)
    Only after a fit on a data frame whose column names are strings.
feature_kinds_ : list of str
    How each column was read: "number", "time" or "category".
is_categorical_ : ndarray of shape (n_features_in_,) or None
    Which features are categorical; None if none is.
categories_ : list of ndarray or None
    For each feature its levels, or None."""

SUPERVISED = """n_estimators_ : int
    The number of trees grown.
estimators_ : list of scikit-learn trees
    Built on first use, as by `to_sklearn`.
estimators_samples_ : list of ndarray
    The rows that each tree drew.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each feature's share of the decrease in impurity.
oob_score_ : float
    With `oob_score`. Rows count by `sample_weight`, not by `class_weight`. Those that were
    out of bag stand for those of their class that never were.
oob_error_curve_ : ndarray of shape (n_estimators_,)
    With `oob_score` or a stopping rule: entry k is the error of trees 0 to k together,
    weighted likewise.
n_outputs_ : int"""


def documented(options: type[Options], *attributes: str) -> Callable[[_Class], _Class]:
    """Fill in `{parameters}`, from the constructor and `options`, and `{attributes}`."""

    def fill(kind: _Class) -> _Class:
        parameters = []
        for name, declared in inspect.signature(kind).parameters.items():
            values, meaning = options.describe(name)
            lines = textwrap.fill(meaning, 88, initial_indent="    ", subsequent_indent="    ")
            parameters.append(f"{name} : {values}, default={declared.default!r}\n{lines}")
        # There is no docstring under `python -OO`.
        kind.__doc__ = inspect.cleandoc(kind.__doc__ or "").format(
            parameters="\n".join(parameters), attributes="\n".join([*attributes, _COLUMNS])
        )
        return kind

    return fill
