"""What each column of a table means: learnt once, in `fit`, and applied to every later table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from operator import add
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from gapforest import _core, _runtime
from gapforest._data.ambiguity import judge
from gapforest._data.cells import Coded, as_floats
from gapforest._data.checks import require
from gapforest._data.features import Features, as_features, core_dtype, is_ready
from gapforest._data.levels import (
    Categories,
    LevelIndex,
    as_level,
    check_level_count,
    sort_levels,
)
from gapforest._data.ranges import Ranges, later_dates, ranges_of, union
from gapforest._data.survey import Survey, grounds, listed_columns
from gapforest._data.tables import PandasTable, Table, as_table, is_frame

Kind: TypeAlias = Literal["number", "time", "category"]
Times: TypeAlias = dict[int, Literal["date", "duration"]]
# By column, the cells that have already been taken from a table.
Taken: TypeAlias = dict[int, NDArray[Any] | Coded]

_NUMBERS = Survey("none", frozenset(["number"]), None)


@dataclass(frozen=True)
class Columns:
    """The one reading of a table: numbers as they are, times as seconds, levels by their number."""

    n_features: int
    names: tuple[str, ...] | None = None
    # By feature, its levels in the order of their numbers, or None. None if no feature has any.
    categories: Categories | None = None
    # The columns of dates and of durations. None for a model of format version 1 or from
    # scikit-learn, which took a time as the count of whatever unit it came in.
    times: Times | None = None
    # For `merge`, by column that is not just numbers. Never saved.
    surveys: dict[int, Survey] = field(default_factory=dict, compare=False, repr=False)
    # Of the time columns whose training values are known.
    time_ranges: Ranges = field(default_factory=dict)

    # Learning

    @classmethod
    def learn(
        cls, X: Any, categorical_features: Any, who: str, *, warn: bool = True
    ) -> tuple[Self, Features]:
        """The reading of a training table, and the table as read.

        With `warn=False`, X is one block of a table, and ambiguous columns are left to `merge`.
        """
        is_listing = not (categorical_features is None or isinstance(categorical_features, str))
        if is_listing and bool(issparse(X)):
            is_listing = bool(listed_columns(categorical_features, X.shape[-1], None))
        if not is_listing and _is_matrix(X):
            features = as_features(X, who)
            return cls(features.shape[1], times={}), features

        table = as_table(X)
        names = _names_of(X, who) if is_frame(X) else None
        taken: Taken = {}
        surveys = {}
        for column, ground in grounds(table, categorical_features).items():
            taken[column] = table.coded(column) if ground == "listed" else table.cells(column)
            survey = Survey.of(taken[column], ground)
            surveys[column] = survey if warn else survey.counted(table, column)
        columns = cls._decide(table.shape[1], names, surveys, warn)
        features = columns._encode(table, taken, who)
        if not warn and isinstance(features, np.ndarray):
            # A block with nothing in a column may have any type there.
            for column in np.flatnonzero(np.isnan(features).all(axis=0)).tolist():
                surveys.setdefault(column, Survey.of(features[:, column], "none"))
        return replace(columns, time_ranges=ranges_of(features, columns.times or {})), features

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """The reading of a table whose blocks of rows were learnt apart."""
        first = parts[0]
        if any((part.n_features, part.names) != (first.n_features, first.names) for part in parts):
            raise ValueError("The blocks of X do not all have the same columns.")
        surveys = {
            column: reduce(add, (part.surveys.get(column, _NUMBERS) for part in parts))
            for column in sorted({column for part in parts for column in part.surveys})
        }
        columns = cls._decide(first.n_features, first.names, surveys, warn=True)
        return replace(columns, time_ranges=union(part.time_ranges for part in parts))

    @classmethod
    def _decide(
        cls, n_features: int, names: tuple[str, ...] | None, surveys: dict[int, Survey], warn: bool
    ) -> Self:
        categories: Categories = [None] * n_features
        times: Times = {}
        for column, survey in sorted(surveys.items()):
            label, reading = column if names is None else names[column], survey.reading
            if reading == "date" or reading == "duration":
                times[column] = reading
            elif reading == "category":
                if survey.counts is None:
                    raise ValueError(
                        f"Column {label!r} holds categories in some blocks of X and not in others; "
                        "give it one type."
                    )
                check_level_count(len(survey.counts), label)
                categories[column] = sort_levels(survey.counts)
                is_judged = warn and survey.ground != "listed"
                if is_judged and (
                    doubt := judge(survey.counts, label, survey.ground == "category")
                ):
                    _runtime.warn(doubt)
        has_levels = any(levels is not None for levels in categories)
        return cls(n_features, names, categories if has_levels else None, times, surveys)

    @classmethod
    def numbered(cls, n_levels: list[int]) -> Self:
        """The reading of an array whose categorical columns already hold level numbers."""
        categories: Categories = [list(range(n)) if n else None for n in n_levels]
        return cls(len(n_levels), None, categories if any(n_levels) else None, {})

    def extend(self, X: Any, who: str) -> tuple[Self, Features]:
        """The reading for a warm start on X, and X as read.

        New levels are numbered after the old. A tree sends a number that it never saw the way of
        a gap, which is what such a level was before, so the earlier trees do not change.
        """
        if self.categories is None:
            return self._widened(self.read(X, who))
        table = self._checked_table(X, who)
        categories = list(self.categories)
        taken: Taken = {}
        for column, index in self.indexes.items():
            label, taken[column] = table.label(column), (coded := table.coded(column))
            unseen = {as_level(each) for each in coded.values if index.find(each, label) is None}
            new = sort_levels(level for level in unseen if level is not None)
            categories[column] = levels = [*(categories[column] or []), *new]
            check_level_count(len(levels), label)
        extended = replace(self, categories=categories)
        return extended._widened(extended._encode(table, taken, who))

    def _widened(self, features: Features) -> tuple[Self, Features]:
        ranges = union([self.time_ranges, ranges_of(features, self.time_ranges)])
        return replace(self, time_ranges=ranges), features

    # What was learnt

    @property
    def kinds(self) -> tuple[Kind, ...]:
        times = self.times or {}
        return tuple(
            "category" if column in self.indexes else "time" if column in times else "number"
            for column in range(self.n_features)
        )

    @property
    def is_categorical(self) -> NDArray[np.bool_] | None:
        if self.categories is None:
            return None
        return np.array([levels is not None for levels in self.categories])

    @property
    def n_levels(self) -> list[int]:
        """By column; 0 if it is numeric."""
        return [len(levels or []) for levels in self.categories or [None] * self.n_features]

    @property
    def level_arrays(self) -> list[NDArray[Any] | None]:
        """By column, None or its levels: as numbers if they are all of one type, else objects."""
        return [
            None if levels is None else np.array(levels, _common_type(levels))
            for levels in self.categories or [None] * self.n_features
        ]

    @cached_property
    def indexes(self) -> dict[int, LevelIndex]:
        """By categorical column."""
        by_column = enumerate(self.categories or [])
        return {column: LevelIndex(levels) for column, levels in by_column if levels is not None}

    @cached_property
    def _number_columns(self) -> list[int]:
        return [column for column, kind in enumerate(self.kinds) if kind == "number"]

    # Reading

    def read(self, X: Any, who: str) -> Features:
        """Check new data against the training table, and return it as the core takes it."""
        is_numeric = self.categories is None and not self.times
        if is_numeric and self.names is None and is_ready(X, self.n_features):
            ready: Features = X
            return ready
        if is_numeric and _is_matrix(X):
            features = as_features(X, who)
            self._check(features, None, who)
            return features
        given = self._checked_table(X, who)
        table = given.by_value(exact=self.categories is not None)
        return self._encode(table, {}, who, given)

    def warn_if_later(self, X: Features, what: str) -> None:
        """Warn once if most of these new rows are dated after all training rows.

        `what` is the plural noun for the results that this puts in doubt, such as "intervals".
        """
        for column, (_, last) in self.time_ranges.items():
            label = column if self.names is None else self.names[column]
            is_date = (self.times or {})[column] == "date"
            if is_date and (message := later_dates(np.asarray(X[:, column]), last, label, what)):
                _runtime.warn(message)
                return

    def _checked_table(self, X: Any, who: str) -> Table:
        table = as_table(X)
        self._check(table.native, table.labels, who)
        return table

    def _check(self, X: Any, labels: list[Any] | None, who: str) -> None:
        """Leave any doubt about names or width to scikit-learn, which is slower."""
        if self.names is not None:
            is_as_in_fit = labels is not None and tuple(labels) == self.names
        else:
            is_as_in_fit = X.shape[1] == self.n_features and str not in map(type, labels or [])
        if not is_as_in_fit:
            fitted = _stand_in(who)()
            fitted.n_features_in_ = self.n_features
            if self.names is not None:
                fitted.feature_names_in_ = np.array(self.names, dtype=object)
            validate_data(fitted, X, reset=False, skip_check_array=True)

    def _encode(self, table: Table, taken: Taken, who: str, given: Table | None = None) -> Features:
        """`given` is the table with its types, if `table` has only its values."""
        numeric = self._number_columns
        if len(numeric) == self.n_features and isinstance(table, PandasTable) and table.is_sparse:
            return as_features(table.native, who)
        wanted = [column for column in numeric if column not in taken] if taken else numeric
        bulk, block = table.block(wanted) if wanted else (wanted, None)
        if self.times is None and len(bulk) < len(numeric):
            part = as_features((given or table).subset(numeric), who)
            bulk, block = numeric, part if isinstance(part, np.ndarray) else part.toarray()
        if block is not None and len(bulk) == self.n_features:
            return np.require(block, core_dtype(block.dtype), "A")

        times = self.times or {}
        singles = {
            column: as_floats(
                taken[column] if column in taken else table.cells(column),
                times.get(column, "number"),
                table.label(column),
            )
            for column in sorted({*numeric, *times}.difference(bulk))
        }
        # float32 holds every level number, so only the other columns can ask for more.
        dtypes = {each.dtype for each in (block, *singles.values()) if each is not None}
        encoded = np.empty(table.shape, core_dtype(np.result_type(np.float32, *dtypes)), order="F")
        if block is not None:
            encoded[:, bulk] = block
        for column, floats in singles.items():
            encoded[:, column] = floats
        for column, index in self.indexes.items():
            coded, label = taken.get(column), table.label(column)
            coded = coded if isinstance(coded, Coded) else table.coded(column)
            numbers = [index.find(value, label) for value in coded.values]
            encoded[:, column] = coded.spread(numbers, encoded.dtype)
        return encoded

    # Saving

    def entries(self) -> dict[str, Any]:
        """What a model file holds."""
        times = self.times
        return {
            "n_features": self.n_features,
            "feature_names": None if self.names is None else list(self.names),
            "categories": self.categories,
            "times": None if times is None else [[column, times[column]] for column in times],
            "time_ranges": [[column, *ends] for column, ends in self.time_ranges.items()],
        }

    @classmethod
    def from_entries(cls, entries: dict[str, Any]) -> Self:
        """The inverse of `entries`. Raises unless they are consistent."""
        n, names, categories = (entries[k] for k in ("n_features", "feature_names", "categories"))
        require(type(n) is int and 1 <= n <= _core.MAX_FEATURES, "n_features")
        if names is not None:
            require(_is_list(names, str) and len(names) == n, "feature_names")
        if categories is not None:
            require(_is_list(categories, list | None) and len(categories) == n, "categories")
            require(all(each is None or _are_levels(each) for each in categories), "categories")
        times = entries.get("times")
        if times is not None:
            require(_is_list(times, list) and all(len(pair) == 2 for pair in times), "times")
            for column, family in times:
                require(type(column) is int and 0 <= column < n, "times")
                require(family in ("date", "duration"), "times")
                require(categories is None or categories[column] is None, "times")
            times = dict(times)
        ranges = {column: (low, high) for column, low, high in entries.get("time_ranges", [])}
        names = None if names is None else tuple(names)
        return cls(n, names, categories, times, time_ranges=ranges)


def _is_matrix(X: Any) -> bool:
    """Whether X can only be a table of numbers."""
    return X.dtype.kind not in "OMm" if isinstance(X, np.ndarray) else not is_frame(X)


@cache
def _stand_in(who: str) -> type[Any]:
    """An empty estimator of that name, for scikit-learn's checks to fill and to name."""
    return type(who, (BaseEstimator,), {})


def _names_of(frame: Any, who: str) -> tuple[str, ...] | None:
    seen = _stand_in(who)()
    validate_data(seen, frame, skip_check_array=True)
    return tuple(seen.feature_names_in_) if hasattr(seen, "feature_names_in_") else None


def _common_type(levels: list[Any]) -> Any:
    types = set(map(type, levels))
    is_exact = types in ({bool}, {float}) or (types == {int} and max(map(abs, levels)) < 2**63)
    return types.pop() if is_exact else object


def _is_list(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _are_levels(values: list[Any]) -> bool:
    is_plain = _is_list(values, str | int | float)
    return is_plain and len(set(values)) == len(values) <= _core.MAX_LEVELS
