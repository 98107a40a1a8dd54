"""Breiman's forest without labels: it tells a table from a copy whose columns are shuffled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, vstack

from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._fit import supervised
from gapforest._fit.options import ClassifierOptions
from gapforest._model import FittedForest


def fit_unsupervised(
    options: ClassifierOptions, columns: Columns, X: Features, generator: np.random.RandomState
) -> FittedForest:
    """The real rows come first in the training table, and are of class True."""
    n_rows = X.shape[0]
    if isinstance(X, np.ndarray):
        table: Features = columns.widen(_with_shuffled_columns(X, generator))
    else:
        table = csr_array(vstack([X, _shuffled_entries(X, generator)], format="csr"))
    is_real = np.repeat([True, False], n_rows)[:, None]
    classes = [np.array([False, True])]
    training = supervised.describe(options, table, is_real, classes)
    return supervised.grow(options, columns, table, training, classes, n_real_rows=n_rows)


def _with_shuffled_columns(X: NDArray[Any], generator: np.random.RandomState) -> Features:
    table = np.empty((2 * len(X), X.shape[1]), X.dtype, order="F")
    table[: len(X)] = table[len(X) :] = X
    for column in table[len(X) :].T:
        generator.shuffle(column)
    return table


def _shuffled_entries(X: "csr_array[Any]", generator: np.random.RandomState) -> "csr_array[Any]":
    """Each column's entries move to random rows, at a cost that follows their number."""
    quick = np.random.default_rng(generator.randint(2**32, dtype=np.uint64))
    by_column = csc_array(X)
    counts = np.diff(by_column.indptr).tolist()
    rows = np.concatenate([quick.choice(X.shape[0], count, replace=False) for count in counts])
    return csr_array(csc_array((by_column.data, rows, by_column.indptr), shape=X.shape))
