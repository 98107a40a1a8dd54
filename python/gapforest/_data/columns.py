"""What each column of a table means: learnt once, in `fit`, and applied to every later table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from gapforest import _core
from gapforest._data import levels
from gapforest._data.features import Features, as_features, is_ready
from gapforest._data.levels import Categories


@dataclass(frozen=True)
class Columns:
    """The one reading of a table."""

    n_features: int
    names: tuple[str, ...] | None = None
    # By feature, its levels in the order of their numbers, or None. None if no feature has any.
    categories: Categories | None = None

    @classmethod
    def learn(cls, X: Any, categorical_features: Any, who: str) -> tuple[Self, Features]:
        """The reading of a training table, and the table as read."""
        categories = levels.find_categories(X, categorical_features)
        seen = _stand_in(who)
        numbering = levels.number_levels(categories or [])
        features = _convert(seen, X, numbering, who, reset=True)
        names = tuple(seen.feature_names_in_) if hasattr(seen, "feature_names_in_") else None
        return cls(features.shape[1], names, categories), features

    @classmethod
    def numbered(cls, n_levels: list[int]) -> Self:
        """The reading of an array whose categorical columns already hold level numbers."""
        categories: Categories = [list(range(n)) if n else None for n in n_levels]
        return cls(len(n_levels), None, categories if any(n_levels) else None)

    @classmethod
    def merge(cls, parts: list[Self]) -> Self:
        """The reading of a table whose blocks of rows were learnt apart."""
        found = [part.categories for part in parts if part.categories is not None]
        categories = [
            None
            if all(each is None for each in column)
            else levels.sort_levels((level for each in column for level in each or []), number)
            for number, column in enumerate(zip(*found, strict=True))
        ]
        return cls(parts[0].n_features, parts[0].names, categories or None)

    @property
    def is_categorical(self) -> NDArray[np.bool_] | None:
        if self.categories is None:
            return None
        return np.array([each is not None for each in self.categories])

    @property
    def n_levels(self) -> list[int]:
        """By column; 0 if it is numeric."""
        return [len(each or []) for each in self.categories or [None] * self.n_features]

    @cached_property
    def _numbering(self) -> levels.Numbering:
        return levels.number_levels(self.categories or [])

    def read(self, X: Any, who: str) -> Features:
        """Check new data against the training table, and return it as the core takes it."""
        if self.categories is None and self.names is None and is_ready(X, self.n_features):
            ready: Features = X
            return ready
        fitted = _stand_in(who)
        fitted.n_features_in_ = self.n_features
        if self.names is not None:
            fitted.feature_names_in_ = np.array(self.names, dtype=object)
        return _convert(fitted, X, self._numbering, who, reset=False)

    def extend(self, X: Any, who: str) -> tuple[Self, Features]:
        """The reading for a warm start on X, and X as read."""
        return self, self.read(X, who)

    def decode(self, X: Any, filled: NDArray[np.float64]) -> list[list[Any]]:
        """The columns of `filled`, an encoding of X without gaps, keeping the cells that X has."""
        return levels.decode(X, filled, self.categories or [])

    def entries(self) -> dict[str, Any]:
        """What a model file holds."""
        return {
            "n_features": self.n_features,
            "feature_names": None if self.names is None else list(self.names),
            "categories": self.categories,
        }

    @classmethod
    def from_entries(cls, entries: dict[str, Any]) -> Self:
        """The inverse of `entries`. Raises unless they are consistent."""
        n, names, categories = (entries[k] for k in ("n_features", "feature_names", "categories"))
        _require(type(n) is int and 1 <= n <= _core.MAX_FEATURES, "n_features")
        if names is not None:
            _require(_is_list(names, str) and len(names) == n, "feature_names")
        if categories is not None:
            _require(_is_list(categories, list | None) and len(categories) == n, "categories")
            _require(all(each is None or _are_levels(each) for each in categories), "categories")
        return cls(n, None if names is None else tuple(names), categories)


def _stand_in(who: str) -> Any:
    """An empty estimator of that name, for scikit-learn's checks to fill and to name."""
    return type(who, (BaseEstimator,), {})()


def _convert(fitted: Any, X: Any, numbering: levels.Numbering, who: str, reset: bool) -> Features:
    if numbering:
        X = levels.as_table(X)
        validate_data(fitted, X, reset=reset, skip_check_array=True)
        return levels.encode(X, numbering, who)
    # Wrong names are a frame's likeliest fault; an array must have two dimensions first.
    if levels.is_frame(X):
        validate_data(fitted, X, reset=reset, skip_check_array=True)
        return as_features(X, who)
    features = as_features(X, who)
    validate_data(fitted, features, reset=reset, skip_check_array=True)
    return features


def _require(condition: bool, name: str) -> None:
    if not condition:
        raise ValueError(f"The entry {name!r} has the wrong type, size or value.")


def _is_list(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _are_levels(values: list[Any]) -> bool:
    is_plain = _is_list(values, str | int | float)
    return is_plain and len(set(values)) == len(values) <= _core.MAX_LEVELS
