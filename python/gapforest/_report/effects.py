"""How a column moves the predictions: its partial dependence, in the parts that a page draws."""

import calendar
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gapforest._analysis import dependence, prediction
from gapforest._data.cycles import PERIODS
from gapforest._data.tables import as_table
from gapforest._report.columns import column_of
from gapforest._report.findings import Findings
from gapforest._report.measures import Floats
from gapforest._report.wording import cell

# One sample gives the grids, and a smaller one the rows that are averaged.
_GRID_ROWS, _GRID_CELLS, _AVERAGED_ROWS = 5_000, 5_000_000, 500
_POINTS, _PERCENTILES = 30, np.array([0.025, 0.975])
# The effect of a missing value is given if this share of the column is missing.
_OFTEN_MISSING = 0.01
# A date with cycles is computed at this many of its values.
_DATES = 1_500
_BACKFITS = 10
# A part of a date's effect is shown if its range is this share of the largest part's.
_MATERIAL_PART = 0.1
_DAY, _WEEK, _YEAR = PERIODS


@dataclass(frozen=True, eq=False)
class Effect:
    title: str
    # "curve" for numbers, "dates" for seconds since 1970, "levels", or "cycle" for ordered levels.
    form: str
    # Numbers, or names.
    grid: NDArray[np.generic]
    # Slots x grid.
    values: Floats
    # By slot, if the column is missing.
    missing: Floats | None = None


class Effects:
    def __init__(self, findings: Findings) -> None:
        forest, self._findings = findings.forest, findings
        self._model, self._how = forest._fitted(), (forest._votes_hard(), forest._runtime())
        affordable = max(_GRID_CELLS // len(findings.table.names), _AVERAGED_ROWS)
        self._rows = findings.sample(min(_GRID_ROWS, affordable))
        self._table = as_table(findings.table.take(self._rows), type(forest).__name__)
        self._X = forest._read(self._table)
        # Systematic sampling by weight, so that a plain mean over these rows is the weighted one.
        order = np.random.default_rng(0).permutation(len(self._rows))
        reach = np.cumsum(findings.weights[self._rows[order]])
        self.n_averaged = min(_AVERAGED_ROWS, len(self._rows))
        marks = (np.arange(self.n_averaged) + 0.5) * reach[-1] / self.n_averaged
        self._averaged = self._X[order[np.searchsorted(reach, marks)]]
        # By slot, the mean prediction of those rows.
        self.mean = prediction.means(self._model, self._averaged, *self._how).mean(axis=0)

    def of(self, position: int) -> list[Effect]:
        """One, but several for a date with cycles, and none if the sample has no value."""
        columns, name = self._model.columns, self._findings.table.names[position]
        numbers = self._findings.encoded(position, self._rows)
        if np.isnan(numbers).all():
            return []
        axis = dependence.axis_of(columns, self._table, self._X, position, _POINTS, _PERCENTILES)
        if position in columns.derived_from:
            effects = self._of_date(axis, numbers)
        elif position in columns.levels or axis.values.dtype == bool:
            names = np.array([cell(value) for value in axis.values], object)
            effects = [Effect(name, "levels", names, self._average(axis, axis.numbers))]
        else:
            family = columns.times.get(position)
            title = f"{name}, in seconds" if family == "duration" else name
            form = "dates" if family == "date" else "curve"
            effects = [Effect(title, form, axis.numbers, self._average(axis, axis.numbers))]
        if np.isnan(numbers).mean() >= _OFTEN_MISSING:
            missing = self._average(axis, np.array([np.nan]))[:, 0]
            effects[0] = replace(effects[0], missing=missing)
        return effects

    def _average(self, axis: dependence.GridAxis, numbers: Floats) -> Floats:
        axis = replace(axis, values=numbers, numbers=numbers)
        return dependence.average(self._model, self._averaged, [axis], *self._how)

    def _of_date(self, axis: dependence.GridAxis, seconds: Floats) -> list[Effect]:
        """Its effect as a sum: of a trend, and of its hour, weekday and month."""
        known = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(seconds)))[:_DATES]
        known = known[np.argsort(seconds[known])]
        seconds = seconds[known]
        times, places = np.unique(seconds, return_inverse=True)
        values = self._average(axis, times)[:, places]

        clock = self._wall_clock(axis.feature, self._rows[known], seconds)
        n_spans = int(np.clip(len(times) // 20, 2, _POINTS))
        keys = {"trend": places * n_spans // len(times)}
        for feature, period in self._model.columns.cycles:
            if feature == axis.feature:
                keys[_CYCLES[period][0]] = _CYCLES[period][1](clock).to_numpy()
        groupings = [np.unique(each, return_inverse=True) for each in keys.values()]
        parts = _additive_parts(values, [members for _, members in groupings])

        effects = []
        for key, (present, members), part in zip(keys, groupings, parts, strict=True):
            title = f"{axis.name}: {key}"
            if key == "trend":
                middles = np.bincount(members, seconds) / np.bincount(members)
                effects.append(Effect(title, "dates", middles, part))
            elif key == "hour":
                effects.append(Effect(title, "curve", present, part))
            else:
                names = calendar.day_name if key == "weekday" else calendar.month_name
                effects.append(Effect(title, "cycle", np.array(list(names))[present], part))
        sizes = np.array([np.ptp(part, axis=1).max() for part in parts])
        largest_first = np.argsort(-sizes, kind="stable")
        return [effects[i] for i in largest_first if sizes[i] >= _MATERIAL_PART * sizes.max()]

    def _wall_clock(self, position: int, rows: NDArray[np.intp], seconds: Floats) -> pa.Array:
        """In the column's own zone, where midnight may be another day than in UTC."""
        column = column_of(self._findings.table, position)
        if pa.types.is_timestamp(column.type):
            return column.take(rows)
        return pa.array(seconds.astype(np.int64), pa.timestamp("s"))


_CYCLES = {_DAY: ("hour", pc.hour), _WEEK: ("weekday", pc.day_of_week), _YEAR: ("month", pc.month)}


def _additive_parts(values: Floats, groupings: list[NDArray[np.intp]]) -> list[Floats]:
    """For each grouping, slots x groups of means with the other groupings' effects taken out.

    This is backfitting. Plain means would show a month's chance excess of Sundays as a season.
    """
    centre = values.mean(axis=1, keepdims=True)
    rest = values - centre
    parts = [np.zeros((len(values), members.max() + 1)) for members in groupings]
    for _ in range(_BACKFITS):
        for part, members in zip(parts, groupings, strict=True):
            indicators = np.eye(part.shape[1])[members]
            step = rest @ indicators / indicators.sum(axis=0)
            part += step
            rest -= step[:, members]
    return [centre + part for part in parts]
