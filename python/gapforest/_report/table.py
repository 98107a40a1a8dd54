"""The cells of training data in any container, for showing."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from gapforest._report.wording import cell, shortened

_BINS = 24
_LEVELS_NAMED = 3


@dataclass(frozen=True)
class Description:
    name: str
    kind: str
    n_missing: int
    values: str
    # The rows in each bin of a histogram, or with each of the commonest levels.
    counts: list[int]


class Table:
    def __init__(self, X: Any, forest: Any) -> None:
        self._data: Any = nw.from_native(X, eager_only=True, pass_through=True)
        if issparse(X):
            self._data = csr_array(self._data)
        elif not isinstance(self._data, nw.DataFrame):
            self._data = np.asarray(X, dtype=None if hasattr(X, "dtype") else object)
        self.kinds = [str(kind) for kind in forest.feature_kinds_]
        numbered = [f"x{i}" for i in range(len(self.kinds))]
        self.names = [str(name) for name in getattr(forest, "feature_names_in_", numbered)]
        if self._data.shape[1:] != (len(self.names),):
            raise ValueError(
                f"X must be the training data, of {len(self.names)} features; "
                f"its shape is {self._data.shape}."
            )

    def __len__(self) -> int:
        return int(self._data.shape[0])

    def take(self, rows: NDArray[np.intp]) -> Any:
        """Those rows, in the container that the forest knows."""
        return nw.to_native(self._data[rows], pass_through=True)

    def column(self, position: int) -> pa.Array:
        """With null for every kind of gap."""
        if isinstance(self._data, nw.DataFrame):
            cells = self._data[:, position].to_native()
        elif isinstance(self._data, csr_array):
            cells = self._data[:, [position]].toarray().ravel()
        else:
            cells = self._data[:, position]
            cells = cells.astype(cells.dtype.newbyteorder("="))
        try:
            column = pa.chunked_array(cells) if hasattr(cells, "__arrow_c_stream__") else None
            column = (
                pa.array(cells, from_pandas=True) if column is None else column.combine_chunks()
            )
        except pa.ArrowException:  # Objects of several types, or of one that Arrow lacks.
            column = pa.array([cell(value) or None for value in cells], pa.string())
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.dictionary(pa.int32(), _plain(column.type.value_type)))
            column = column.dictionary_decode()
        column = column.cast(_plain(column.type), safe=False)
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        return column

    def numbers(self, position: int) -> NDArray[np.float64]:
        """In the column's order, with NaN for gaps; all NaN if it has no order."""
        return _as_numbers(self.column(position), self.kinds[position])

    def describe(self, position: int) -> Description:
        column, kind = self.column(position), self.kinds[position]
        cells = column.drop_null()
        numbers = _as_numbers(cells, kind)
        counts: list[int]
        if len(cells) == 0:
            values, counts = "", []
        elif np.isnan(numbers).any() or pa.types.is_boolean(cells.type):
            values, counts = _levels(cells)
        else:
            ends = [cell(cells[int(row)].as_py()) for row in (numbers.argmin(), numbers.argmax())]
            values, counts = " to ".join(dict.fromkeys(ends)), _histogram(numbers)
        return Description(self.names[position], kind, column.null_count, values, counts)


def _plain(dtype: pa.DataType) -> pa.DataType:
    """A type that all of Arrow's functions take, and whose cells Python can hold."""
    if dtype == pa.string_view():
        return pa.large_string()
    if pa.types.is_floating(dtype) or pa.types.is_decimal(dtype):
        return pa.float64()
    if pa.types.is_timestamp(dtype):
        return pa.timestamp("us", dtype.tz)
    return pa.duration("us") if pa.types.is_duration(dtype) else dtype


def _as_numbers(column: pa.Array, kind: str) -> NDArray[np.float64]:
    if kind != "category" and pa.types.is_temporal(column.type):
        column = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    elif kind == "category" or not pa.types.is_primitive(column.type):
        return np.full(len(column), np.nan)
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _histogram(numbers: NDArray[np.float64]) -> list[int]:
    # Halved, so that the span of any finite values is finite.
    above = numbers / 2 - numbers.min() / 2
    span = above.max()
    is_few_whole = span < _BINS / 2 and (numbers == np.round(numbers)).all()
    bins = above * 2 if is_few_whole or span == 0 else np.minimum(above / span * _BINS, _BINS - 1)
    return [int(n) for n in np.bincount(bins.astype(np.intp))]


def _levels(cells: pa.Array) -> tuple[str, list[int]]:
    if isinstance(cells.type, pa.BaseExtensionType):
        cells = pa.array(map(str, cells.to_pandas()), pa.string())
    levels, counts = pc.value_counts(cells).flatten()
    order = np.argsort(-counts.to_numpy(), kind="stable")[:_BINS]
    named = [shortened(cell(level), 24) for level in levels.take(order[:_LEVELS_NAMED]).to_pylist()]
    more = f" and {len(levels) - len(named):,} more" if len(levels) > len(named) else ""
    return ", ".join(named) + more, counts.take(order).to_pylist()
