"""Arrays, sparse matrices and data frames behind one interface, `Table`."""

from typing import Any

import numpy as np
from narwhals import dependencies
from scipy.sparse import issparse

from gapforest._data.features import check_limits, refuse_lazy_frame
from gapforest._data.tables.arrays import ArrayTable, ListTable, SparseTable
from gapforest._data.tables.arrow import ArrowTable
from gapforest._data.tables.base import Table
from gapforest._data.tables.frames import FrameTable, PolarsTable
from gapforest._data.tables.pandas import PandasTable

__all__ = [
    "ArrayTable",
    "ArrowTable",
    "FrameTable",
    "ListTable",
    "PandasTable",
    "SparseTable",
    "Table",
    "as_table",
]


def as_table(X: Any, who: str) -> Table:
    """The one place that asks what kind of container X is. `who` names the estimator."""
    if isinstance(X, Table):
        return X
    kind = _kind_of(X)
    check_limits(X)
    table = kind(X, who)
    for size, name in zip(table.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {name}(s); at least 1 is required.")
    return table


def _kind_of(X: Any) -> type[Table]:
    if isinstance(X, np.ndarray):
        return ArrayTable
    if isinstance(X, list | tuple):
        return ListTable
    if issparse(X):
        return SparseTable
    if dependencies.is_pandas_dataframe(X):
        return PandasTable
    if dependencies.is_polars_dataframe(X):
        return PolarsTable
    arrow = dependencies.get_pyarrow()
    if arrow is not None and isinstance(X, arrow.Table | arrow.RecordBatch):
        return ArrowTable
    if dependencies.is_into_dataframe(X):
        return FrameTable
    refuse_lazy_frame(X, "X")
    return ArrayTable
