"""Data, and the forest to grow on it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Unavailable(Exception):
    """A measurement cannot be made here; the message says why."""


@dataclass(frozen=True)
class Data:
    """Features are float32, dense or CSR. Classes are numbered from 0."""

    X: Any
    y: Array
    X_test: Any
    y_test: Array
    weights: Array | None = None

    def head(self, rows: int | None) -> "Data":
        weights = None if self.weights is None else self.weights[:rows]
        return Data(self.X[:rows], self.y[:rows], self.X_test[:rows], self.y_test[:rows], weights)


@dataclass(frozen=True)
class Dataset:
    """A recipe for data, and the forest to grow on it, in scikit-learn's vocabulary.

    Tree counts and limits are sized for two cores. `limit` is the seconds after which an optional
    peer is stopped: long enough to show that it is several times as slow as gapforest.
    """

    make: Callable[[], Data]
    trees: int
    estimator: str = "RandomForestClassifier"
    limit: float = 6
    max_features: int | None = None  # the square root of the number of features
    criterion: str | None = None  # Gini, or squared error

    @property
    def regression(self) -> bool:
        return self.estimator.endswith("Regressor")

    @property
    def extra_trees(self) -> bool:
        return self.estimator.startswith("ExtraTrees")

    @property
    def supervised(self) -> bool:
        return self.regression or self.estimator.endswith("Classifier")

    def settings(self, n_features: int) -> dict[str, Any]:
        if not self.supervised:
            return {}
        return {
            "criterion": self.criterion or ("squared_error" if self.regression else "gini"),
            "max_features": self.max_features or isqrt(n_features),
            "max_depth": 40,
            "min_samples_split": 5,
        }


def split(X: Any, y: Array, train_rows: int) -> Data:
    X = X.astype(np.float32)
    return Data(X[:train_rows], y[:train_rows], X[train_rows:], y[train_rows:])
