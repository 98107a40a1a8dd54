"""What the cells of one column mean, whatever held them: numbers, times or text."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Family: TypeAlias = Literal["missing", "number", "text", "date", "duration", "other"]

SECONDS_A_DAY = 86_400
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONE_SECOND = np.timedelta64(1, "s")
_PLURALS = {"number": "numbers", "date": "dates", "duration": "durations"}


@dataclass(frozen=True)
class Coded:
    """Row i holds `values[codes[i]]`. Python looks at each value once, and never at a row."""

    values: list[Any]
    codes: NDArray[np.integer[Any]]

    @classmethod
    def of(cls, cells: NDArray[Any]) -> "Coded":
        if cells.dtype != object:
            values, codes = np.unique(cells, return_inverse=True)
            # `tolist` would turn nanoseconds into integers.
            return cls(list(values) if cells.dtype.kind in "Mm" else values.tolist(), codes)
        listed = cells.tolist()
        places = {value: place for place, value in enumerate(dict.fromkeys(listed))}
        return cls(list(places), np.fromiter(map(places.__getitem__, listed), np.intp, len(listed)))

    def spread(self, by_value: list[Any], dtype: Any) -> NDArray[Any]:
        """One result for each value, repeated for each row."""
        return np.array(by_value, dtype).take(self.codes)


def family_of(value: Any) -> Family:
    if isinstance(value, str):
        return "text"
    # NaN and NaT differ from themselves, and pandas.NA answers with itself.
    differs = value != value
    is_na = differs is value and not isinstance(value, bool | np.bool_)
    if value is None or differs is True or differs is np.True_ or is_na:
        return "missing"
    if _is_number_type(type(value)):
        return "number"
    # The second is a pandas period.
    if isinstance(value, date | np.datetime64) or hasattr(value, "to_timestamp"):
        return "date"
    return "duration" if isinstance(value, timedelta | np.timedelta64 | time) else "other"


def _is_number_type(kind: type) -> bool:
    return kind is not np.timedelta64 and issubclass(kind, Real | Decimal | np.bool_)


def parse_number(text: str) -> int | float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    # A long integer keeps all its digits.
    return int(Decimal(text)) if number.is_integer() else number


def objects_as_numbers(cells: NDArray[Any]) -> NDArray[np.float64] | None:
    """An array of objects as floats, or None unless each is a number or missing."""
    if cells.size and type(cells.flat[0]) is str:
        return None
    listed = cells.ravel().tolist()
    types = set(map(type, listed))
    if str in types:
        return None
    others = {kind for kind in types - {float, int, type(None)} if not _is_number_type(kind)}
    if others:
        is_other = np.fromiter(map(others.__contains__, map(type, listed)), bool, len(listed))
        is_other = is_other.reshape(cells.shape)
        if any(family_of(value) != "missing" for value in cells[is_other]):
            return None
        cells = np.where(is_other, np.nan, cells)
    try:
        return cells.astype(np.float64)
    except OverflowError:
        return None


def seconds(value: Any) -> float:
    """One date or duration, to the same bits as `array_seconds` gives."""
    if hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    if hasattr(value, "to_numpy"):
        # Those of pandas have nanoseconds.
        value = value.to_numpy()
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(array_seconds(np.asarray(value)))
    if isinstance(value, time):
        value = datetime.combine(EPOCH, value)
    elif isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time())
    if isinstance(value, datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=UTC)) - EPOCH
    return float(value.days * SECONDS_A_DAY + value.seconds + value.microseconds / 1e6)


def array_seconds(times: NDArray[Any]) -> NDArray[np.float64]:
    """Whole seconds and the rest are converted apart, so that the unit cannot change a bit."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    result: NDArray[np.float64] = whole.astype(np.int64) + (times - whole) / _ONE_SECOND
    return result


def array_family(cells: NDArray[Any]) -> Family:
    """Of an array of numbers or times."""
    kind = cells.dtype.kind
    return "date" if kind == "M" else "duration" if kind == "m" else "number"


def as_floats(cells: NDArray[Any] | Coded, wanted: Family, label: Any) -> NDArray[Any]:
    """A column of numbers, dates or durations, as `wanted` says, with NaN if missing."""
    if isinstance(cells, Coded):
        return cells.spread([_as_float(value, wanted, label) for value in cells.values], np.float64)
    family = array_family(cells)
    floats = cells if family == "number" else array_seconds(cells)
    # A column that is all missing has whatever type its library guessed.
    if family != wanted and not np.isnan(floats).all():
        raise _wrong_family(cells[np.isnan(floats).argmin()], wanted, label)
    return floats


def _as_float(value: Any, wanted: Family, label: Any) -> float:
    family = family_of(value)
    if family == "missing":
        return math.nan
    if wanted != "number" or family in ("date", "duration"):
        if family != wanted:
            raise _wrong_family(value, wanted, label)
        return seconds(value)
    try:
        return float(value)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"Column {label!r} is read as numbers, but {error}. Correct such values, or fit with "
            "the column in categorical_features."
        ) from None
    except TypeError as error:
        raise TypeError(f"Column {label!r} is read as numbers, but {error}.") from None


def _wrong_family(value: Any, wanted: Family, label: Any) -> ValueError:
    return ValueError(
        f"Column {label!r} is read as {_PLURALS[wanted]}, but holds {value!r}. Convert it to "
        f"{_PLURALS[wanted]} throughout, in fit and afterwards."
    )
