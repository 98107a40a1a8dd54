"""The cycles of a date: its seconds modulo a day, a week and a year."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapforest._data.cells import SECONDS_A_DAY

# In seconds. The year is the Gregorian mean, so a date keeps its phase to within two days.
PERIODS = (SECONDS_A_DAY, 7 * SECONDS_A_DAY, 31_556_952)

# The least and the greatest of some seconds.
Range: TypeAlias = tuple[float, float]
# Pairs of a feature and a period, in rising order.
Cycles: TypeAlias = tuple[tuple[int, int], ...]


def phases(seconds: Any, period: int) -> NDArray[np.float64]:
    """From 0 up to `period`, before 1970 too. A missing date has missing phases."""
    found: NDArray[np.float64] = np.mod(seconds, period, dtype=np.float64)
    return found


@dataclass(frozen=True)
class Extent:
    """Where some times lie: on the time line, and within each of the `PERIODS`."""

    seconds: Range
    phases: tuple[Range, ...]

    @classmethod
    def of(cls, seconds: NDArray[Any]) -> Self | None:
        """None if all are missing."""
        known = seconds[np.isfinite(seconds)]
        if not known.size:
            return None
        return cls(_range(known), tuple(_range(phases(known, period)) for period in PERIODS))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self | None:
        if not parts:
            return None
        by_period = zip(*(part.phases for part in parts), strict=True)
        return cls(_range([part.seconds for part in parts]), tuple(map(_range, by_period)))

    @property
    def periods(self) -> list[int]:
        """Those that the times differ within, and span more than one of."""
        first, last = self.seconds
        by_period = zip(PERIODS, self.phases, strict=True)
        return [period for period, (low, high) in by_period if low < high and last - first > period]


def find_cycles(extents: Iterable[tuple[int, Extent | None]]) -> Cycles:
    """From rising columns of dates, each with its extent."""
    known = ((column, extent) for column, extent in extents if extent is not None)
    return tuple((column, period) for column, extent in known for period in extent.periods)


def _range(values: Any) -> Range:
    return float(np.min(values)), float(np.max(values))
