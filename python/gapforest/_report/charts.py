"""Where things go in a chart. Places are percentages, so that a chart fits any width."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata

# Steps of the colour scale in report.css, which also has this many colours for classes.
SHADES = 7
CLASS_COLOURS = 10
_MARGIN = 0.03
_MAX_TICKS, _MAX_DATE_TICKS = 6, 4
_SWARM_BINS = 80


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    is_share: bool = False

    @classmethod
    def around(cls, *values: ArrayLike, is_share: bool = False) -> Self:
        cells = np.concatenate([np.ravel(each) for each in values]).astype(np.float64)
        low, high = float(np.nanmin(cells)), float(np.nanmax(cells))
        # A span that rounding would swallow is no span.
        margin = max(_MARGIN * (high - low), 1e-9 * abs(high)) or _MARGIN
        return cls(low - margin, high + margin, is_share)

    def place(self, values: ArrayLike) -> Any:
        """From 0 at the low end to 100 at the high one."""
        return np.round(
            100 * (np.asarray(values, np.float64) - self.low) / (self.high - self.low), 1
        )

    def ticks(self, least_step: float = 0) -> list[tuple[float, str]]:
        """The places and names of a few round values."""
        rough = max((self.high - self.low) / _MAX_TICKS, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(float(self.place(value)), self._name(value, step)) for value in values]

    def _name(self, value: float, step: float) -> str:
        if self.is_share:
            return f"{100 * value:.6g}%"
        for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
            if unit <= 2 * step < 1000 * unit and unit * 10 <= max(-self.low, self.high) and value:
                return f"{value / unit:,.12g}{suffix}"
        return f"{value:,.12g}"


class DateAxis(Axis):
    """Of seconds since 1970."""

    def ticks(self, least_step: float = 0) -> list[tuple[float, str]]:
        """The starts of a few years, or else months, days, and so on."""
        ends = np.array([self.low, self.high]).astype("datetime64[s]")
        for unit in ("Y", "M", "D", "m", "s"):
            first, last = ends.astype(f"datetime64[{unit}]")
            if (n_steps := int((last - first).astype(np.int64))) >= 2:
                break
        steps = np.arange(1, n_steps + 1, max(1, math.ceil(n_steps / _MAX_DATE_TICKS)))
        starts = first + steps.astype(f"timedelta64[{unit}]")
        places = self.place(starts.astype("datetime64[s]").astype(np.int64)).tolist()
        names = [str(start).rpartition("T")[2] for start in starts]
        return list(zip(places, names, strict=True))


def dots(across: Axis, up: Axis, x: ArrayLike, y: ArrayLike) -> list[tuple[float, float]]:
    """Places from the left and from the top."""
    return list(zip(across.place(x).tolist(), np.round(100 - up.place(y), 1).tolist(), strict=True))


def shades(values: NDArray[np.float64]) -> list[str]:
    """A style for each value, by its rank, so that one extreme cannot wash out the rest."""
    ranks = (rankdata(values, nan_policy="omit") - 0.5) / max(1, np.sum(~np.isnan(values)))
    if not np.isnan(ranks).all() and np.nanmax(ranks) > np.nanmin(ranks):
        ranks = (ranks - np.nanmin(ranks)) / (np.nanmax(ranks) - np.nanmin(ranks))
    return ["none" if math.isnan(r) else f"shade{min(int(r * SHADES), SHADES - 1)}" for r in ranks]


def swarm(places: NDArray[np.float64]) -> NDArray[np.float64]:
    """A height for each dot that spreads the crowded ones about the middle."""
    bins = (places * _SWARM_BINS / 100).astype(np.intp)
    order = np.argsort(bins, kind="stable")
    layers = np.empty(len(bins))
    layers[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(layers / 2) * np.where(layers % 2, -1, 1)
    # Sparse swarms stay thin.
    return np.asarray(np.round(50 + 38 * offsets / max(np.abs(offsets).max(), 5)))
