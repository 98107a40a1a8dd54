"""The columns of a table as a page or a terminal shows them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gapforest._report.table import Table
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


def column_of(table: Table, position: int) -> pa.Array:
    """With null for every kind of missing value."""
    cells = table.cells(position)
    try:
        column = pa.chunked_array(cells) if hasattr(cells, "__arrow_c_stream__") else None
        column = pa.array(cells, from_pandas=True) if column is None else column.combine_chunks()
    except pa.ArrowException:  # Objects of several types, or of one that Arrow lacks.
        column = pa.array([cell(value) or None for value in cells], pa.string())
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(pa.int32(), _plain(column.type.value_type)))
        column = column.dictionary_decode()
    column = column.cast(_plain(column.type), safe=False)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    return column


def numbers_of(table: Table, position: int) -> NDArray[np.float64]:
    """In the column's order, with NaN for missing values; all NaN if it has no order."""
    return _as_numbers(column_of(table, position), table.kinds[position])


def describe(table: Table, position: int) -> Description:
    column, kind = column_of(table, position), table.kinds[position]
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
    if position in table.identifiers:
        values += "; those that occur once count as missing"
    return Description(table.names[position], kind, column.null_count, values, counts)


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
