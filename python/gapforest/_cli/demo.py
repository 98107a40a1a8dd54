"""``gapforest [FILE.npz]``: train a classifier, and list rows that defy their label."""

import sys
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

from gapforest import RandomForestClassifier
from gapforest._cli.arrays import read_arrays

_ROWS_A_CLASS = 3


def run(path: str | None) -> None:
    """Train on the arrays in the file, or on scikit-learn's digits."""
    _report(_digits() if path is None else _read(path))


def _digits() -> dict[str, NDArray[Any]]:
    X, y = load_digits(return_X_y=True)
    return {"X": X, "y": y}


def _read(path: str) -> dict[str, NDArray[Any]]:
    data = read_arrays(path, ("X", "y", "X_test", "y_test"))
    _check_pair(data, "X", "y")
    if "X_test" in data or "y_test" in data:
        _check_pair(data, "X_test", "y_test")
        if data["X_test"].shape[1] != data["X"].shape[1]:
            raise ValueError("X_test and X differ in their number of columns")
        if (data["y_test"].dtype.kind in "SU") != (data["y"].dtype.kind in "SU"):
            raise ValueError("y_test and y must both hold text, or both numbers")
    return data


def _check_pair(data: dict[str, NDArray[Any]], features: str, labels: str) -> None:
    if features not in data or labels not in data:
        raise ValueError(f"the archive must hold arrays named {features} and {labels}")
    X, y = data[features], data[labels]
    if X.ndim != 2 or X.size == 0 or y.shape not in {(len(X),), (len(X), 1)}:
        raise ValueError(
            f"{features} must be rows x features, with one label a row in {labels}; "
            f"their shapes are {X.shape} and {y.shape}"
        )
    data[labels] = y = y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel()
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError(f"{labels} holds NaN or infinity")
    if y.dtype.kind == "f" and (y != np.round(y)).any():
        raise ValueError(f"{labels} holds regression targets, and this command needs class labels")


def _report(data: dict[str, NDArray[Any]]) -> None:
    X, y = data["X"], data["y"]
    forest: Any = RandomForestClassifier(
        n_estimators=200,
        max_depth=40,
        min_samples_split=5,
        oob_score=True,
        random_state=0,
        verbose=sys.stderr.isatty(),
    )
    start = time.perf_counter()
    forest.fit(X, y)
    seconds = time.perf_counter() - start
    print(f"Trained 200 trees on {len(X):,} rows x {X.shape[1]:,} features in {seconds:.2f} s")
    print(f"OOB error:  {1 - forest.oob_score_:.2%}")
    if "X_test" in data:
        print(f"Test error: {np.mean(forest.predict(data['X_test']) != data['y_test']):.2%}")

    scores = forest.outlier_scores()
    votes = forest.classes_[np.argmax(forest.oob_decision_function_, axis=1)]
    width = max(len("label"), *(len(str(label)) for label in forest.classes_))
    print(f"\nMost outlying rows (up to {_ROWS_A_CLASS} a class):")
    print(f"{'row':>9}  {'label':>{width}}  {'score':>8}  OOB vote")
    for row in _first_of_each_class(forest._most_outlying(scores), y):
        print(f"{row:>9}  {y[row]!s:>{width}}  {scores[row]:>8.2f}  {votes[row]}")


def _first_of_each_class(ranked: NDArray[np.intp], y: NDArray[Any]) -> NDArray[np.intp]:
    """The few rows of each class that come first, in the same order."""
    by_class = np.argsort(y[ranked], kind="stable")
    labels = y[ranked[by_class]]
    place_in_class = np.arange(len(labels)) - np.searchsorted(labels, labels)
    return ranked[np.sort(by_class[place_in_class < _ROWS_A_CLASS])]
