"""Users' (event, time) pairs, and the stages that the core takes in their place.

A row's stage is r if its event came at the r-th distinct event time, and r + 1/2 if it was censored
at or after that time, but before the next. Growing and scoring need nothing else.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from narwhals import dependencies
from numpy.typing import NDArray

from gapforest._data.cells import (
    SECONDS_A_DAY,
    Coded,
    array_family,
    as_floats,
    family_of,
    objects_as_numbers,
    parse_number,
)
from gapforest._data.features import refuse_lazy_frame
from gapforest._data.tables import as_table
from gapforest._runtime import warn

# The fields of scikit-survival's `Surv`.
LIFETIME = np.dtype([("event", np.bool_), ("time", np.float64)])

_FORMS = (
    "a structured array, a frame or an array with two columns: whether the event happened, and the "
    "time of the event or of censoring"
)
_ANSWERS = {"yes": 1, "y": 1, "true": 1, "t": 1, "no": 0, "n": 0, "false": 0, "f": 0}
_MAX_SHOWN_VALUES = 4
# Not "cens" or "censor", which in well-known tables are 1 for an event.
_NAME_OF_THE_OPPOSITE = re.compile("(?<!un)(?<!not)(?<!not[_ ])censored", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The distinct times of the training rows that have weight, rising; and which saw an event."""

    times: NDArray[np.float64]
    is_event: NDArray[np.bool_]

    @classmethod
    def of(cls, lifetimes: NDArray[Any], weights: NDArray[np.float64] | None = None) -> Self:
        counted = lifetimes if weights is None else lifetimes[weights > 0]
        if not counted["event"].any():
            which = "row" if len(counted) == len(lifetimes) else "row with a weight above 0"
            raise ValueError(
                f"y has no event: every {which} is censored, so no risk can be told from another. "
                "The event is True or 1 where it happened."
            )
        times, places = np.unique(counted["time"], return_inverse=True)
        return cls(times, np.bincount(places, counted["event"]) > 0)

    @cached_property
    def event_times(self) -> NDArray[np.float64]:
        return self.times[self.is_event]

    def count_events(self, times: NDArray[np.float64]) -> NDArray[np.intp]:
        """For each of `times`, the number of event times up to it."""
        return np.searchsorted(self.event_times, times, side="right")

    def stages(self, lifetimes: NDArray[Any]) -> NDArray[np.float64]:
        """Rows x 1. An event at none of the event times has no weight, and counts as censored."""
        # Sorted keys are found several times as quickly.
        order = np.argsort(lifetimes["time"])
        times, events = lifetimes["time"][order], lifetimes["event"][order]
        counts, stages = self.count_events(times), np.empty((len(order), 1))
        stages[order, 0] = counts + 0.5 * ~(events & (self.event_times[counts - 1] == times))
        return stages

    def equals(self, other: "Timeline | None") -> bool:
        return (
            other is not None
            and np.array_equal(self.times, other.times)
            and np.array_equal(self.is_event, other.is_event)
        )


def are_events(stages: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.equal(stages, np.floor(stages))


def looks_like_lifetimes(y: Any) -> bool:
    """Whether nothing else could be meant: two fields, or a frame of a boolean and a number."""
    if _fields(y) is not None:
        return True
    if not dependencies.is_into_dataframe(y) or y.shape[1] != 2:
        return False
    kinds = sorted(each.dtype.kind for each in _two_columns(y, "y")[1] if hasattr(each, "dtype"))
    return kinds in (["b", "f"], ["b", "i"], ["b", "u"])


def as_lifetimes(y: Any, n_rows: int, who: str, *, may_swap: bool = True) -> NDArray[Any]:
    """An array of LIFETIME. With `may_swap`, the event may come second, if its values show that."""
    names, columns = _two_columns(y, who)
    numbers = [_as_numbers(each, name) for each, name in zip(columns, names, strict=True)]
    if len(numbers[0]) != n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows and y has {len(numbers[0]):,}: inconsistent numbers of samples."
        )
    # The event is a column of booleans, or else of 0 and 1. If both qualify, it is the first.
    claims = [
        (getattr(cells, "dtype", None) == np.bool_, _is_binary(each), _has_few_values(each))
        for cells, each in zip(columns, numbers, strict=True)
    ]
    event = int(may_swap and claims[1] > claims[0])
    lifetimes = np.empty(n_rows, LIFETIME)
    lifetimes["event"] = _checked_events(numbers[event], columns[event], names[event])
    lifetimes["time"] = _checked_times(numbers[1 - event], columns[1 - event], names[1 - event])
    if _NAME_OF_THE_OPPOSITE.search(str(names[event])):
        warn(
            f"The event, column {names[event]!r} of y, is read as true where the event happened, "
            "but its name says the opposite. If it marks the censored rows, negate it; if not, "
            "rename it."
        )
    return lifetimes


def as_days(durations: NDArray[Any] | Coded, name: Any) -> NDArray[np.float64]:
    """The unit of times that come as durations, however those are stored."""
    seconds: NDArray[np.float64] = as_floats(durations, "duration", name)
    return seconds / SECONDS_A_DAY


def _fields(y: Any) -> tuple[str, ...] | None:
    return y.dtype.names if isinstance(y, np.ndarray) else None


def _two_columns(y: Any, who: str) -> tuple[list[Any], list[NDArray[Any] | Coded]]:
    """Their names for messages, and their cells."""
    if y is None:
        raise ValueError(f"{who} requires y to be passed, but the target y is None. Pass {_FORMS}.")
    refuse_lazy_frame(y, "y")
    if np.ma.isMaskedArray(y) and np.ma.flatten_mask(np.ma.getmaskarray(y)).any():
        raise ValueError("y has missing values: some are masked. Drop those rows.")
    if isinstance(y, list | tuple):
        y = np.array(y) if y and isinstance(y[0], np.void) else np.array(y, object)
    fields = _fields(y)
    shape = (*getattr(y, "shape", ()), *(() if fields is None else [len(fields)]))
    if shape[1:] != (2,) or not shape[0] or hasattr(y, "tocsr"):
        raise ValueError(f"y must be {_FORMS}, for each row. Its shape is {shape}.")
    if isinstance(y, np.ndarray):
        arrays = [np.asarray(y[name]) for name in fields] if fields else list(np.asarray(y).T)
        cells = [each if each.dtype.kind in "biufMm" else Coded.of(each) for each in arrays]
        return list(fields or (0, 1)), cells
    table = as_table(y, who)
    return [table.label(0), table.label(1)], [table.cells(0), table.cells(1)]


def _as_numbers(cells: NDArray[Any] | Coded, name: Any) -> NDArray[np.float64]:
    """NaN for a missing cell, and infinity for one that is neither a number nor yes or no."""
    if isinstance(cells, Coded):
        families = set(map(family_of, cells.values))
    else:
        families = {array_family(cells)}
    if "date" in families:
        raise ValueError(
            f"Column {name!r} of y holds dates, but a time is how long a row was followed. "
            "Subtract each row's start."
        )
    if "duration" in families:
        return as_days(cells, name)
    if not isinstance(cells, Coded):
        return cells.astype(np.float64)
    numbers = objects_as_numbers(np.fromiter(cells.values, object, len(cells.values)))
    by_value = list(map(_as_number, cells.values)) if numbers is None else numbers
    return np.asarray(by_value, np.float64).take(cells.codes)


def _as_number(value: Any) -> float:
    value = value.decode("latin-1") if isinstance(value, bytes) else value
    family = family_of(value)
    if family == "text":
        number = _ANSWERS.get(value.strip().lower(), parse_number(value.strip() or "nan"))
        return np.inf if number is None else float(number)
    return np.nan if family == "missing" else float(value) if family == "number" else np.inf


def _is_binary(numbers: NDArray[np.float64]) -> bool:
    return bool(((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all())


def _has_few_values(numbers: NDArray[np.float64]) -> bool:
    """Tells a miscoded event from a time, so that the error names the right column."""
    return len(np.unique(numbers[:1000])) <= _MAX_SHOWN_VALUES


def _require_present(numbers: NDArray[np.float64], what: str, name: Any) -> None:
    if n_missing := np.count_nonzero(np.isnan(numbers)):
        raise ValueError(
            f"The {what}, column {name!r} of y, is missing in {n_missing:,} of the rows. Drop them."
        )


def _shown(cells: NDArray[Any] | Coded, rows: NDArray[np.bool_]) -> str:
    """The first few distinct values in these rows."""
    if isinstance(cells, Coded):
        values = [cells.values[code] for code in np.unique(cells.codes[rows]).tolist()]
    else:
        values = np.unique(cells[rows]).tolist()
    more = ", ..." if len(values) > _MAX_SHOWN_VALUES else ""
    return ", ".join(map(repr, values[:_MAX_SHOWN_VALUES])) + more


def _checked_events(
    numbers: NDArray[np.float64], cells: NDArray[Any] | Coded, name: Any
) -> NDArray[np.bool_]:
    _require_present(numbers, "event", name)
    if not _is_binary(numbers):
        raise ValueError(
            f"The event, column {name!r} of y, must be yes or no (True or False, 1 or 0), but it "
            f"holds {_shown(cells, ~np.isnan(numbers))}. Compare it with the value that marks the "
            "event; competing risks are not supported."
        )
    return np.equal(numbers, 1)


def _checked_times(
    numbers: NDArray[np.float64], cells: NDArray[Any] | Coded, name: Any
) -> NDArray[np.float64]:
    _require_present(numbers, "time", name)
    if (is_wrong := (numbers < 0) | np.isinf(numbers)).any():
        raise ValueError(
            f"The time, column {name!r} of y, must be a finite number that is not negative, but it "
            f"holds {_shown(cells, is_wrong)}."
        )
    return numbers
