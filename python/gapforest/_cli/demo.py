"""``gapforest [FILE.npz]``: a short audit of arrays, which needs no extra package."""

from argparse import Namespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

from gapforest._cli.arrays import Arrays, read_arrays
from gapforest._cli.terminal import print_table
from gapforest._cli.training import Dataset, train
from gapforest._report.warning_log import WarningLog

_PARAMETERS = {"n_estimators": 200, "max_depth": 40, "min_samples_split": 5, "random_state": 0}
_ROWS_A_CLASS = 3


def run(options: Namespace, _: WarningLog) -> None:
    try:
        _audit(*(_read(options.file) if options.file else _digits()))
    except ValueError as error:
        raise ValueError(f"{options.file}: {error}") from error


def _digits() -> tuple[Dataset, Arrays]:
    X, y = load_digits(return_X_y=True)
    return Dataset("digits", "classify", "y", X, y, np.arange(len(y))), Arrays(None, None)


def _read(path: str) -> tuple[Dataset, Arrays]:
    """The training rows, and those of the test."""
    X, y = _labelled(read_arrays(path), "")
    test = read_arrays(path, "_test")
    if test.X is not None or test.y is not None:
        X_test, y_test = _labelled(test, "_test")
        if X_test.shape[1] != X.shape[1]:
            raise ValueError("X_test and X differ in their number of columns")
        if (y_test.dtype.kind == "U") != (y.dtype.kind == "U"):
            raise ValueError("y_test and y must both hold text, or both numbers")
    return Dataset(path, "classify", "y", X, y, np.arange(len(y))), test


def _labelled(arrays: Arrays, suffix: str) -> tuple[NDArray[Any], NDArray[Any]]:
    X, y = arrays
    if X is None or y is None:
        raise ValueError(f"the archive must hold arrays named X{suffix} and y{suffix}")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError(f"y{suffix} holds NaN or infinity")
    if y.dtype.kind == "f" and (y != np.round(y)).any():
        raise ValueError(f"y{suffix} holds regression targets; for those, use gapforest fit")
    return X, y


def _audit(data: Dataset, test: Arrays) -> None:
    training = train(data, _PARAMETERS, tune=False)
    training.print_outcome()
    if test.X is not None:
        print(f"Test error: {np.mean(training.forest.predict(test.X) != test.y):.2%}")

    columns, ranked = training.audit_columns(), training.findings.most_outlying
    listed = ranked[_first_of_each_class(columns["given"][ranked])]
    shown = (columns[name][listed] for name in ("row", "given", "outlier_score", "predicted"))
    lines = [
        (row, label, f"{score:.2f}", vote) for row, label, score, vote in zip(*shown, strict=True)
    ]
    print(f"\nMost outlying rows (up to {_ROWS_A_CLASS} a class):")
    print_table([("row", "label", "score", "OOB vote"), *lines], right={0, 1, 2})


def _first_of_each_class(labels: NDArray[Any]) -> NDArray[np.intp]:
    """The places of the first few of each label, in order."""
    by_class = np.argsort(labels, kind="stable")
    place_in_class = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.sort(by_class[place_in_class < _ROWS_A_CLASS])
