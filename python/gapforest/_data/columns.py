"""What each column of a table means: learnt once, in `fit`, and applied to every later table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapforest import _core, _runtime
from gapforest._data import batches
from gapforest._data.ambiguity import judge
from gapforest._data.cells import as_floats
from gapforest._data.checks import Entries, is_list, require, typed
from gapforest._data.cycles import PERIODS, Cycles, Range, find_cycles, phases
from gapforest._data.features import Features, as_features, core_dtype, is_ready
from gapforest._data.integers import Collisions, collision_warning, find_collisions
from gapforest._data.levels import Categories, Levels
from gapforest._data.names import check_names, listed_columns
from gapforest._data.notation import Notation
from gapforest._data.survey import ColumnSurvey, Survey
from gapforest._data.tables import Table, as_table

Kind: TypeAlias = Literal["number", "time", "category"]
Times: TypeAlias = dict[int, Literal["date", "duration"]]

# NumPy counts seconds in 64 bits.
_MAX_SECONDS = 2.0**63


@dataclass(frozen=True)
class Columns:
    """The one reading of a table: numbers as they are, times as seconds, levels by their number.

    An encoded table has the features in their order, and then a derived column for each of the
    `cycles`. Trees split on all of these, but a user is only ever shown features.

    Where a method takes X, that is any container, or a `Table` that already wraps one.
    """

    n_features: int
    names: tuple[str, ...] | None = None
    # By categorical column.
    levels: dict[int, Levels] = field(default_factory=dict)
    # Which columns hold dates, and which durations.
    times: Times = field(default_factory=dict)
    # By time column, the range of its training values, where that is known.
    time_ranges: dict[int, Range] = field(default_factory=dict)
    # Whether a column of numbers takes a time as the count of whatever unit it comes in, as
    # scikit-learn's forests do. Otherwise it refuses one.
    times_as_counts: bool = False
    cycles: Cycles = ()
    # By column, how the training file wrote it. Empty unless the command line read that file.
    notations: tuple[Notation, ...] = ()

    # Learning

    @classmethod
    def learn(
        cls, X: Any, categorical_features: Any, who: str, *, with_cycles: bool = False
    ) -> tuple[Self, Features]:
        """The reading of a training table, and the table as read."""
        table = as_table(X, who)
        columns = cls.decide(Survey.of(table, categorical_features), with_cycles=with_cycles)
        return columns, columns._encode(table, table)

    @classmethod
    def decide(cls, survey: Survey, *, with_cycles: bool = False) -> Self:
        """The reading of the surveyed table. Warns of columns that it may not suit."""
        blank = cls(survey.n_features, survey.names)
        levels: dict[int, Levels] = {}
        times: Times = {}
        ranges: dict[int, Range] = {}
        for column, found in sorted(survey.columns.items()):
            reading = found.reading
            if reading == "category":
                levels[column] = _levels_of(found, blank.label(column))
            elif reading != "number":
                times[column] = reading
                if found.extent is not None:
                    ranges[column] = found.extent.seconds
        columns = replace(blank, levels=levels, times=times, time_ranges=ranges)
        columns._warn_of(survey.collisions)
        dates = columns.dates if with_cycles else []
        return replace(
            columns, cycles=find_cycles((each, survey.columns[each].extent) for each in dates)
        )

    @classmethod
    def numbered(cls, n_levels: list[int], cycles: Cycles = ()) -> Self:
        """The reading of an array that already holds level numbers, and seconds for dates."""
        levels = {column: Levels(list(range(n))) for column, n in enumerate(n_levels) if n}
        return cls(len(n_levels), None, levels, {each: "date" for each, _ in cycles}, cycles=cycles)

    def extend(self, X: Any, categorical_features: Any, who: str) -> tuple[Self, Features]:
        """The reading for a warm start on X, and X as read.

        New levels are numbered after the old. A tree sends a number that it never saw the way of
        NaN, which is what such a level was before, so the earlier trees do not change. The cycles
        stay those of the first fit.
        """
        table = self._wrap(X, who)
        listed = set(
            listed_columns(categorical_features, self.n_features, self.names or table.labels)
        )
        levels = {
            column: known.extended(table.coded(column), column in listed, self.label(column))
            for column, known in self.levels.items()
        }
        extended = replace(self, levels=levels)
        features = extended._encode(table, table)
        if not self.times_as_counts:
            numeric = self._number_columns
            bulk, block = table.block(numeric)
            singles = sorted(set(numeric).difference(bulk)) if len(bulk) < len(numeric) else []
            self._warn_of(find_collisions(table, bulk, block, singles))
        ranges = {}
        for column, ends in self.time_ranges.items():
            seconds = np.append(np.asarray(features[:, column]), ends)
            ranges[column] = float(np.nanmin(seconds)), float(np.nanmax(seconds))
        return replace(extended, time_ranges=ranges), features

    def _warn_of(self, collisions: Collisions) -> None:
        for column, pair in sorted(collisions.items()):
            if column not in self.levels:
                _runtime.warn(collision_warning(pair, self.label(column)))

    # What was learnt

    def label(self, column: int) -> Any:
        """What a message calls the column."""
        return column if self.names is None else self.names[column]

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(
            "category" if column in self.levels else "time" if column in self.times else "number"
            for column in range(self.n_features)
        )

    @property
    def dates(self) -> list[int]:
        """The time columns that hold dates, and not durations."""
        return [column for column, family in self.times.items() if family == "date"]

    @property
    def width(self) -> int:
        """Of an encoded table."""
        return self.n_features + len(self.cycles)

    @property
    def derived_from(self) -> list[int]:
        """By derived column, its feature."""
        return [feature for feature, _ in self.cycles]

    @property
    def sources(self) -> NDArray[np.intp]:
        """By column of an encoded table, the feature that it is or is derived from."""
        return np.append(np.arange(self.n_features), np.array(self.derived_from, np.intp))

    @property
    def identifiers(self) -> list[int]:
        """The columns of which most values occurred once, and were not stored."""
        return [column for column, each in self.levels.items() if each.is_mostly_left_out]

    @property
    def categories(self) -> Categories | None:
        """By column, None or its levels in the order of their numbers. None if none has any."""
        if not self.levels:
            return None
        found = map(self.levels.get, range(self.n_features))
        return [None if levels is None else levels.values for levels in found]

    @property
    def is_categorical(self) -> NDArray[np.bool_] | None:
        return np.isin(np.arange(self.n_features), list(self.levels)) if self.levels else None

    @property
    def n_levels(self) -> list[int]:
        """By column; 0 if it is numeric."""
        return [len(levels or []) for levels in self.categories or [None] * self.n_features]

    @property
    def level_arrays(self) -> list[NDArray[Any] | None]:
        """By column, None or its levels: as numbers if they are all of one type, else objects."""
        found = map(self.levels.get, range(self.n_features))
        return [None if levels is None else levels.as_array() for levels in found]

    # Reading

    def read(self, X: Any, who: str) -> Features:
        """Check new rows against the training table, and return them as the core takes them."""
        only_numbers = not (self.levels or self.times)
        if only_numbers and self.names is None and is_ready(X, self.n_features):
            ready: Features = X
            return ready
        table = self._wrap(X, who)
        return self._encode(table, table.by_value(only_numbers=only_numbers, skipped=self.times))

    def widen(self, X: Features) -> Features:
        """A table of just the encoded features, with the derived columns added."""
        if not self.cycles:
            return X
        encoded = np.empty((X.shape[0], self.width), order="F")
        encoded[:, : self.n_features] = np.asarray(X)
        self.derive(encoded)
        return encoded

    def derive(self, encoded: NDArray[Any]) -> None:
        """Set an encoded table's derived columns from its features, as after a change to those."""
        for column, (feature, period) in enumerate(self.cycles, self.n_features):
            encoded[:, column] = phases(encoded[:, feature], period)

    def warn_if_later(self, X: Features, what: str) -> None:
        """Warn once if most of these new rows are dated after all training rows.

        `what` is the plural noun for the results that this puts in doubt, such as "intervals".
        """
        for column in self.dates:
            if column in self.time_ranges:
                seconds, last = np.asarray(X[:, column]), self.time_ranges[column][1]
                if message := batches.later_dates(seconds, last, self.label(column), what):
                    _runtime.warn(message)
                    return

    def _wrap(self, X: Any, who: str) -> Table:
        table = as_table(X, who)
        check_names(table, self.n_features, self.names)
        return table

    @cached_property
    def _number_columns(self) -> Sequence[int]:
        if not (self.levels or self.times):
            return range(self.n_features)
        return [column for column, kind in enumerate(self.kinds) if kind == "number"]

    def _encode(self, table: Table, values: Table) -> Features:
        """Times come from `table`, since Python's own lack its range and resolution. Numbers and
        levels come from `values`, which is `table` or its `by_value`.
        """
        numeric = self._number_columns
        bulk, block = values.block(numeric)
        if self.times_as_counts and len(bulk) < len(numeric):
            part = as_features(table.subset(numeric), table.who)
            bulk, block = numeric, part if isinstance(part, np.ndarray) else part.toarray()
        if block is not None and len(bulk) == self.n_features:
            is_dense = isinstance(block, np.ndarray)
            return np.require(block, core_dtype(block.dtype), "A") if is_dense else block

        singles = {
            column: as_floats(values.cells(column), "number", table.label(column))
            for column in sorted(set(numeric).difference(bulk))
        } | {
            column: as_floats(table.cells(column), family, table.label(column))
            for column, family in self.times.items()
        }
        # float32 holds every level number, so only the other columns can ask for more.
        dtypes = {each.dtype for each in (block, *singles.values()) if each is not None}
        dtype = core_dtype(np.result_type(np.float32, *dtypes))
        encoded = np.empty((table.shape[0], self.width), dtype, order="F")
        if block is not None:
            encoded[:, bulk] = block
        for column, floats in singles.items():
            encoded[:, column] = floats
        self._encode_levels(values, encoded)
        self.derive(encoded)
        return encoded

    def _encode_levels(self, table: Table, encoded: NDArray[Any]) -> None:
        findings = []
        for column, levels in self.levels.items():
            coded, label = table.coded(column), table.label(column)
            numbers = [levels.find(value, label) for value in coded.values]
            encoded[:, column] = coded.spread(numbers, encoded.dtype)
            if finding := batches.unseen_levels(coded, numbers, levels, label):
                findings.append(finding)
        if findings:
            _runtime.warn(batches.unseen_warning(findings))

    # Saving

    def entries(self) -> Entries:
        """What a model file holds."""
        return {
            "n_features": self.n_features,
            "feature_names": None if self.names is None else list(self.names),
            "levels": [[column, each.entries()] for column, each in self.levels.items()],
            "times": [[column, family] for column, family in self.times.items()],
            "time_ranges": [[column, list(ends)] for column, ends in self.time_ranges.items()],
            "times_as_counts": self.times_as_counts,
            "cycles": [list(cycle) for cycle in self.cycles],
            "notations": [notation.entries() for notation in self.notations],
        }

    @classmethod
    def from_entries(cls, entries: Entries) -> Self:
        """The inverse of `entries`. Raises unless they are consistent."""
        n, names = typed(entries, "n_features", int), entries["feature_names"]
        require(1 <= n <= _core.MAX_FEATURES, "n_features")
        require(names is None or (is_list(names, str) and len(names) == n), "feature_names")
        levels, times, ranges = (
            _by_column(entries, each) for each in ("levels", "times", "time_ranges")
        )
        for column, family in times.items():
            require(family in ("date", "duration") and column not in levels, "times")
        for column, ends in ranges.items():
            require(column in times and is_list(ends, float) and len(ends) == 2, "time_ranges")
            require(-_MAX_SECONDS < ends[0] <= ends[1] < _MAX_SECONDS, "time_ranges")
        notations = entries["notations"]
        require(is_list(notations, dict) and len(notations) in (0, n), "notations")
        return cls(
            n,
            None if names is None else tuple(names),
            {column: Levels.from_entries(each) for column, each in levels.items()},
            times,
            {column: (low, high) for column, (low, high) in ranges.items()},
            typed(entries, "times_as_counts", bool),
            _cycles(entries["cycles"], times),
            tuple(map(Notation.from_entries, notations)),
        )


def _levels_of(survey: ColumnSurvey, label: Any) -> Levels:
    tally = survey.tally
    if tally is None:
        raise ValueError(
            f"Column {label!r} holds categories in some blocks of X and not in others; give it "
            "one type."
        )
    is_listed = survey.ground == "listed"
    levels = Levels.learn(tally, is_listed, label)
    if not is_listed and (doubt := judge(tally, label, survey.ground == "category")):
        _runtime.warn(doubt)
    return levels


def _cycles(pairs: Any, times: Times) -> Cycles:
    require(isinstance(pairs, list) and all(is_list(pair, int) for pair in pairs), "cycles")
    dates = sorted(column for column, family in times.items() if family == "date")
    saved = list(map(tuple, pairs))
    kept = set(saved)
    cycles = [(each, period) for each in dates for period in PERIODS if (each, period) in kept]
    require(saved == cycles, "cycles")
    return tuple(cycles)


def _by_column(entries: Entries, name: str) -> dict[int, Any]:
    """An entry that lists pairs of a column and a value."""
    pairs, n_features = entries[name], entries["n_features"]
    require(is_list(pairs, list) and all(len(pair) == 2 for pair in pairs), name)
    require(all(type(column) is int and 0 <= column < n_features for column, _ in pairs), name)
    return dict(pairs)
