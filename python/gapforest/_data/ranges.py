"""The range of each time column's training values, and the warning for batches beyond it."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# By column, its least and greatest value in seconds.
Ranges: TypeAlias = dict[int, tuple[float, float]]


def ranges_of(features: Any, columns: Iterable[int]) -> Ranges:
    """Of those of these columns that have a value."""
    found = {
        column: (np.fmin.reduce(features[:, column]), np.fmax.reduce(features[:, column]))
        for column in columns
    }
    return {
        column: (float(low), float(high)) for column, (low, high) in found.items() if low <= high
    }


def union(parts: Iterable[Ranges]) -> Ranges:
    whole: Ranges = {}
    for part in parts:
        for column, (low, high) in part.items():
            least, greatest = whole.get(column, (low, high))
            whole[column] = (min(least, low), max(greatest, high))
    return whole


def later_dates(seconds: NDArray[Any], last: float, label: Any, what: str) -> str | None:
    """The warning for `what`, if most rows of a batch are dated after `last`."""
    n_later = np.count_nonzero(seconds > last)
    if 2 * n_later <= len(seconds):
        return None
    moment = np.datetime_as_string(np.datetime64(int(last // 1), "s"), unit="auto")
    return (
        f"In column {label!r}, {n_later:,} of {len(seconds):,} rows lie after the last training "
        f"date, {moment}. These {what} are calibrated within the training period, and hold the "
        "truth less often than stated if the data drifts. Measure their coverage on the latest "
        "labelled rows with a forest fitted on earlier ones, and refit as new rows arrive."
    )
