"""How a file writes its values: the one definition of which text is missing, a number or a time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gapforest._runtime import Runtime

Column: TypeAlias = pa.ChunkedArray

_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
# Spreadsheets group digits with no-break spaces, which nobody can type.
_SPACES = "[ \u00a0\u202f\u2009]"
# DuckDB's cast alone would also take "1-2-3" and "epoch".
_ISO_TIME = (
    r"CASE WHEN regexp_matches(text, '^\d{4}-\d\d-\d\d') THEN try_cast(text AS TIMESTAMPTZ) END"
)
_CLOCK = (
    r"CASE WHEN regexp_matches(text, '^\d+:\d\d:\d\d[.\d]*$') THEN try_cast(text AS INTERVAL) END"
)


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


def holds_all(values: Column, text: Column) -> bool:
    """Whether every cell of `text` has become one of `values`."""
    return bool(values.null_count == text.null_count)


def strays(values: Column, text: Column) -> Column:
    """The cells of `text` that have not become one of `values`."""
    return text.filter(pc.is_null(values)).drop_null()


@dataclass(frozen=True)
class Notation:
    """Each conversion gives null for a cell that it cannot read."""

    na: Sequence[str] = ()
    decimal: str = "."
    thousands: str | None = None

    def __post_init__(self) -> None:
        if self.thousands == self.decimal:
            raise ValueError(
                f"--thousands and --decimal are both {self.decimal!r}. For 1.234,5 give "
                "--thousands . --decimal ,"
            )

    def with_nulls(self, text: Column) -> Column:
        is_missing = pc.is_in(text, pa.array(self.na, text.type))
        return pc.if_else(is_missing, None, text) if pc.any(is_missing).as_py() else text

    def numbers(self, text: Column) -> Column:
        """Integers if all are written so, or else floats."""
        if self.thousands is not None:
            text = self._ungrouped(text, self.thousands)
        if self.decimal != ".":
            text = pc.if_else(pc.match_substring(text, "."), None, text)
            text = pc.replace_substring(text, self.decimal, ".")
        try:
            numbers = text.cast(pa.float64())
        except pa.ArrowInvalid:
            text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
            text = pc.if_else(pc.match_substring_regex(text, _NUMBER, ignore_case=True), text, None)
            numbers = text.cast(pa.float64())
        if pc.all(pc.equal(numbers, pc.floor(numbers))).as_py():
            try:
                return text.cast(pa.int64())
            except pa.ArrowInvalid:
                pass
        return numbers

    def _ungrouped(self, text: Column, thousands: str) -> Column:
        # Only where the groups are whole, so that 12,5 never becomes 125. India's have two digits.
        mark = _SPACES if thousands.isspace() else re.escape(thousands)
        grouped = (
            rf"^\D?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}({re.escape(self.decimal)}\d*)?$"
        )
        is_grouped = pc.match_substring_regex(text, grouped)
        return pc.if_else(is_grouped, pc.replace_substring_regex(text, mark, ""), text)


def booleans(text: Column) -> Column:
    place = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"], text.type))
    return place.cast(pa.bool_())


def times(text: Column, formats: Sequence[str] = ()) -> Column:
    """Time stamps in UTC, from the first of the formats that fits, or else from ISO 8601."""
    # %Y also takes two digits, as a year of the first century.
    attempts = [
        f"CASE WHEN year(try_strptime(text, ${i})) >= 100 THEN try_strptime(text, ${i}) END"
        for i in range(1, len(formats) + 1)
    ]
    try:
        return _select(f"coalesce({', '.join([*attempts, _ISO_TIME])})::TIMESTAMP", text, formats)
    except duckdb.InvalidInputException as error:
        raise ValueError(f"--date-format: {str(error).partition(': ')[2]}") from error


def durations(text: Column) -> Column:
    """Hours, minutes and seconds, whether of a day or of a stopwatch."""
    return _select(f"epoch_us({_CLOCK})", text).cast(pa.duration("us"))


def other_orders(date_format: str) -> list[str]:
    """The format, and the formats that put its day, month and year in the other usual orders."""
    fields = re.match(r"%[dmy](\W)%[dm]\W%[dyY]", date_format)
    if fields is None:
        return [date_format]
    year = "Y" if "%Y" in date_format else "y"
    orders = [f"dm{year}", f"md{year}", *(["ymd"] if year == "y" else [])]
    rest = date_format[fields.end() :]
    return [fields[1].join(f"%{field}" for field in order) + rest for order in orders]


def _select(expression: str, text: Column, parameters: Sequence[str] = ()) -> Column:
    # Dates repeat, so each is parsed once.
    distinct = pc.unique(text)
    with connect(n_jobs=1) as database:
        database.register("cells", pa.table({"text": distinct}))
        values = database.sql(f"SELECT {expression} FROM cells", params=list(parameters))
        return values.to_arrow_table().column(0).take(pc.index_in(text, distinct))
