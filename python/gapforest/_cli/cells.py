"""Small questions about Arrow columns, and the database that splits text and parses times."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeAlias

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapforest._runtime import Runtime

Column: TypeAlias = pa.ChunkedArray


def connect(n_jobs: int | None) -> duckdb.DuckDBPyConnection:
    """A connection of its own, so that queries can run while another streams its rows."""
    connection = _database(Runtime(n_jobs, 0).threads).cursor()
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


@cache
def _database(threads: int) -> duckdb.DuckDBPyConnection:
    """A database in memory that fetches no extension and writes no file."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",
            "threads": threads,
        }
    )


def is_text(column: Column) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def kind_of(column: Column) -> str | None:
    """None if a forest cannot use the column."""
    types = pa.types
    if is_text(column) or types.is_dictionary(column.type):
        return "category"
    if types.is_temporal(column.type):
        return "time"
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null)
    return "number" if any(test(column.type) for test in tests) else None


def is_missing(column: Column) -> Column:
    # The oldest supported pyarrow finds no NaN among half floats.
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    return pc.is_null(column, nan_is_null=True)


def is_empty(table: pa.Table) -> Column:
    """For each row, whether all of its cells are missing."""
    empty = is_missing(table.column(0))
    for column in table.columns[1:]:
        if not pc.any(empty).as_py():
            break
        empty = pc.and_(empty, is_missing(column))
    return empty


def as_floats(column: Column) -> Column:
    return column.cast(pa.float64(), safe=False)


def n_distinct(column: Column) -> int:
    return int(pc.count_distinct(column).as_py())


def is_ascii(text: Column) -> bool:
    return bool(pc.all(pc.string_is_ascii(text), min_count=0).as_py())


def is_among(text: Column, words: Iterable[str]) -> Column:
    return pc.is_in(text, pa.array(list(words), text.type))


def has(text: Column, pattern: str) -> bool:
    """Whether any cell holds a match."""
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def has_bytes_within(text: Column, low: str, high: str) -> bool:
    """True only if no byte lies outside that range. Far quicker than a look at each cell."""
    buffers = (np.frombuffer(chunk.buffers()[2] or b"", np.uint8) for chunk in text.chunks)
    return all(ord(low) <= each.min() and each.max() <= ord(high) for each in buffers if len(each))


def without(column: Column, is_dropped: Column) -> Column:
    """The column with null in those cells."""
    return pc.if_else(is_dropped, None, column) if pc.any(is_dropped).as_py() else column


def strays(values: Column, text: Column) -> Column:
    """The cells of `text` that have not become one of `values`."""
    return text.filter(pc.is_null(values)).drop_null()


def once_each(convert: Callable[[Column], Column], text: Column) -> Column:
    """`convert(text)`, computed on the distinct cells only."""
    distinct = pc.unique(text)
    return convert(pa.chunked_array([distinct])).take(pc.index_in(text, distinct))


def fields(text: Column, pattern: str) -> dict[str, Column]:
    """The pattern's groups by name: null where it does not match, and empty where one is unused."""
    found = pc.extract_regex(text, pattern)
    return {field.name: pc.struct_field(found, field.name) for field in found.type}
