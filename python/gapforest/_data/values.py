"""The way back from numbers to values of a column's own type."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from gapforest._data.cells import EPOCH, SECONDS_A_DAY, Family, family_of, parse_number
from gapforest._data.levels import Level
from gapforest._data.tables import FrameTable, Table

# Python's times end at microseconds.
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**6}
_MAX_DIGITS = 38
# From a type of object, and the cells, to the narwhals type. Subclasses come first.
_OBJECT_TYPES: list[tuple[Any, Callable[[list[Any]], Any]]] = [
    (bool | np.bool_, lambda _: nw.Boolean()),
    (timedelta | np.timedelta64, lambda _: nw.Duration()),
    (Integral, lambda _: nw.Int64()),
    (Decimal, lambda cells: nw.Decimal(_MAX_DIGITS, _decimal_places(cells))),
    (datetime, lambda cells: nw.Datetime("us", "UTC" if cells[0].tzinfo else None)),
    (date, lambda _: nw.Date()),
    (time, lambda _: nw.Time()),
    (str, lambda _: nw.String()),
]


def _decimal_places(cells: list[Any]) -> int:
    return int(np.clip(max(-cell.as_tuple().exponent for cell in cells), 0, _MAX_DIGITS))


def declared_type(table: Table, column: int) -> Any:
    """The narwhals type of a column, or None if only its values can tell."""
    if not isinstance(table, FrameTable):
        by_kind = {"b": nw.Boolean(), "i": nw.Int64(), "u": nw.UInt64(), "f": nw.Float64()}
        return by_kind.get(table.native.dtype.kind)
    if table.holds_objects(column):
        return None
    series = table.series(column)
    native = getattr(series.to_native(), "dtype", None)
    # Before 2.30, narwhals does not know pandas' zones with names such as "America/New_York".
    if native is not None and hasattr(native, "tz"):
        return nw.Datetime(native.unit, str(native.tz))
    dtype = series.dtype
    return None if dtype in (nw.Unknown, nw.Categorical, nw.Enum) else dtype


def value_type(table: Table, column: int) -> Any:
    """The narwhals type that the column declares or all its values share; else Unknown."""
    if (declared := declared_type(table, column)) is not None:
        return declared
    present = [value for value in table.coded(column).values if family_of(value) != "missing"]
    for kind, describe in _OBJECT_TYPES:
        if present and all(isinstance(value, kind) for value in present):
            return describe(present)
    return nw.Unknown()


def family_of_type(dtype: Any) -> Family:
    if dtype.is_numeric() or dtype == nw.Boolean:
        return "number"
    if dtype.is_temporal():
        return "date" if dtype in (nw.Date, nw.Datetime) else "duration"
    return "text" if dtype in (nw.String, nw.Categorical, nw.Enum) else "other"


def nearest_values(numbers: NDArray[np.float64], dtype: Any) -> list[Any]:
    """Python's objects for a column of this type. Times are given in seconds."""
    floats: list[float] = numbers.tolist()
    if dtype == nw.Boolean:
        return [number > 0.5 for number in floats]
    if dtype.is_integer():
        # The largest integers of 64 bits round up as floats.
        return [round(number) - (number in (2**63, 2**64)) for number in floats]
    if dtype == nw.Decimal:
        return [Decimal(f"{number:.{dtype.scale}f}") for number in floats]
    if dtype == nw.String:
        return list(map(str, floats))
    if dtype == nw.Date:
        return [EPOCH.date() + timedelta(round(number / SECONDS_A_DAY)) for number in floats]
    if not dtype.is_temporal():
        return floats
    ticks = _TICKS_A_SECOND[getattr(dtype, "time_unit", "us")]
    spans = [timedelta(microseconds=round(number * ticks) * (10**6 // ticks)) for number in floats]
    if dtype == nw.Duration:
        return spans
    if dtype == nw.Time:
        return [(EPOCH + span).time() for span in spans]
    epoch = EPOCH if dtype.time_zone else EPOCH.replace(tzinfo=None)
    return [epoch + span for span in spans]


def level_as_value(level: Level, dtype: Any) -> Any:
    """The level as a column of this type would hold it, or as it is if the column cannot."""
    family = family_of_type(dtype)
    if family == "text":
        return str(level)
    if not isinstance(level, str):
        is_span = family == "duration"
        return nearest_values(np.array([level], np.float64), dtype)[0] if is_span else level
    if family == "date":
        since = np.datetime64(level, "us") - np.datetime64(0, "us")
        return nearest_values(np.array([since / np.timedelta64(1, "s")]), dtype)[0]
    number = parse_number(level) if family == "number" else None
    return level if number is None else number
