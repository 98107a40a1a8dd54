"""What a training table's columns hold, in a form that adds up over blocks of rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data.cells import Coded, array_family, as_floats, family_of, parse_number
from gapforest._data.cycles import Extent
from gapforest._data.integers import Collisions, find_collisions
from gapforest._data.levels import Tally
from gapforest._data.names import listed_columns, names_of
from gapforest._data.tables import Table

Reading: TypeAlias = Literal["number", "date", "duration", "category"]
# Why a column is, or may be, categorical: the user lists it; its type is categorical; its type is
# text; it holds objects, in a frame or in an array; or it may not be.
Ground: TypeAlias = Literal["listed", "category", "text", "frame", "array", "none"]

_CERTAIN = ("listed", "category", "text")


@dataclass(frozen=True)
class ColumnSurvey:
    """What some rows of one column hold."""

    ground: Ground
    # The families of the values present. Text that spells a number is a "numeral".
    families: frozenset[str]
    # None if the levels were not counted.
    tally: Tally | None = None
    # None unless it holds times.
    extent: Extent | None = None

    @classmethod
    def of(cls, cells: NDArray[Any] | Coded, ground: Ground, label: Any) -> Self:
        if isinstance(cells, Coded):
            families = frozenset(() if ground in _CERTAIN else map(_family, cells.values))
        else:
            is_empty = array_family(cells) == "number" and np.isnan(cells).all()
            families = frozenset(() if is_empty else [array_family(cells)])
        survey = cls(ground, families - {"missing"})
        reading = survey.reading
        if reading == "date" or reading == "duration":
            return replace(survey, extent=Extent.of(as_floats(cells, reading, label)))
        if reading == "category" and isinstance(cells, Coded):
            return replace(survey, tally=Tally.of(cells))
        return survey if survey.families else replace(survey, tally=Tally(Counter(), {}))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        grounds: list[Ground] = [part.ground for part in parts if part.ground != "none"]
        ground = max(grounds, key=_CERTAIN.__contains__) if grounds else "none"
        tallies = [part.tally for part in parts if part.tally is not None]
        return cls(
            ground,
            frozenset().union(*(part.families for part in parts)),
            Tally.merge(tallies) if len(tallies) == len(parts) else None,
            Extent.merge([part.extent for part in parts if part.extent is not None]),
        )

    @property
    def reading(self) -> Reading:
        families = self.families
        if self.ground in _CERTAIN:
            return "category"
        if self.ground == "frame" and ("text" in families or families == {"numeral"}):
            return "category"
        # An array says less than a frame, so its column must be wholly of words, or of objects
        # that are known by their text, such as intervals.
        words = families - {"numeral"}
        if self.ground != "none" and words and words <= {"text", "other"}:
            return "category"
        if families == {"date"}:
            return "date"
        return "duration" if families == {"duration"} else "number"


_NUMBERS = ColumnSurvey("none", frozenset(["number"]))
_EMPTY = ColumnSurvey("none", frozenset(), Tally(Counter(), {}))


@dataclass(frozen=True)
class Survey:
    """What some rows of a table hold. It has every level, so it is never saved."""

    n_features: int
    names: tuple[str, ...] | None
    # Of the columns that are not plain numbers.
    columns: dict[int, ColumnSurvey]
    collisions: Collisions = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, categorical_features: Any, *, is_part: bool = False) -> Self:
        """With `is_part`, the table is one block of rows, and the survey is ready for `merge`."""
        n_features, names = table.shape[1], names_of(table)
        listed = set(listed_columns(categorical_features, n_features, table.labels))
        every: Sequence[int] = range(n_features)
        bulk, block = table.block(
            [each for each in every if each not in listed] if listed else every
        )
        columns: dict[int, ColumnSurvey] = {}
        for column in sorted(set(every).difference(bulk)) if len(bulk) < n_features else ():
            ground = "listed" if column in listed else _ground(table, column, categorical_features)
            cells = table.coded(column) if ground == "listed" else table.cells(column)
            survey = ColumnSurvey.of(cells, ground, table.label(column))
            columns[column] = _with_tally(survey, table, column) if is_part else survey
        singles = [column for column, survey in columns.items() if survey.reading == "number"]
        collisions = find_collisions(table, bulk, block, singles)
        if is_part and isinstance(block, np.ndarray):
            # A block with nothing in a column may have any type there.
            empty = np.flatnonzero(np.isnan(block).all(axis=0)).tolist()
            columns |= {bulk[place]: _EMPTY for place in empty}
        return cls(n_features, names, columns, collisions)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """The survey of a table whose blocks of rows were surveyed apart."""
        first = parts[0]
        if any((part.n_features, part.names) != (first.n_features, first.names) for part in parts):
            raise ValueError("The blocks of X do not all have the same columns.")
        columns = {
            column: ColumnSurvey.merge([part.columns.get(column, _NUMBERS) for part in parts])
            for column in sorted({column for part in parts for column in part.columns})
        }
        collisions = {column: pair for part in parts for column, pair in part.collisions.items()}
        return cls(first.n_features, first.names, columns, collisions)


def _ground(table: Table, column: int, categorical_features: Any) -> Ground:
    storage = table.storage[column]
    if not isinstance(categorical_features, str) or storage == "plain":
        return "none"
    return table.objects_ground if storage == "other" else storage


def _with_tally(survey: ColumnSurvey, table: Table, column: int) -> ColumnSurvey:
    """Counts the levels of objects, in case the text of another block makes them categories."""
    if survey.tally is not None or survey.ground == "none" or not table.holds_objects(column):
        return survey
    coded = table.coded(column)
    is_few = len(coded.values) <= _core.MAX_LEVELS + 1
    return replace(survey, tally=Tally.of(coded)) if is_few else survey


def _family(value: Any) -> str:
    family = family_of(value)
    return "numeral" if family == "text" and parse_number(value) is not None else family
