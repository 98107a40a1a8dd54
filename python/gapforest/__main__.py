"""``python -m gapforest [FILE.npz]``: train a classifier, and list rows that defy their label."""

import argparse
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray
from sklearn.datasets import load_digits

from gapforest import RandomForestClassifier

_ROWS_A_CLASS = 3


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="python -m gapforest",
        description="Train 200 trees, then list the rows of each class that fit it least.",
    )
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE.npz",
        help="arrays X and y, and optionally X_test and y_test (default: scikit-learn's digits)",
    )
    path = parser.parse_args(arguments).file
    try:
        _report(_digits() if path is None else _read(path))
    except (ValueError, TypeError, MemoryError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        print(f"gapforest: {path or 'digits'}: {cause}", file=sys.stderr)
        return 1
    return 0


def _digits() -> dict[str, NDArray[Any]]:
    X, y = load_digits(return_X_y=True)
    return {"X": X, "y": y}


def _read(path: str) -> dict[str, NDArray[Any]]:
    try:
        with open(path, "rb") as file, NpzFile(file) as archive:
            names = [name for name in ("X", "y", "X_test", "y_test") if name in archive]
            data = {name: np.asarray(archive[name]) for name in names}
    except OSError as error:
        raise ValueError(error.strerror or str(error)) from error
    except Exception as error:  # A damaged archive fails in zipfile, zlib or NumPy, each its way.
        raise ValueError(f"not a readable .npz archive ({error})") from error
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
    forest = RandomForestClassifier(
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
    for row in _most_outlying(scores, y):
        print(f"{row:>9}  {y[row]!s:>{width}}  {scores[row]:>8.2f}  {votes[row]}")


def _most_outlying(scores: NDArray[np.float64], y: NDArray[Any]) -> NDArray[np.intp]:
    """The rows that score highest within their class, the highest of all first."""
    ranked = np.argsort(-scores, kind="stable")[: np.sum(~np.isnan(scores))]
    by_class = np.argsort(y[ranked], kind="stable")
    labels = y[ranked[by_class]]
    place_in_class = np.arange(len(labels)) - np.searchsorted(labels, labels)
    return ranked[np.sort(by_class[place_in_class < _ROWS_A_CLASS])]


if __name__ == "__main__":
    sys.exit(main())
