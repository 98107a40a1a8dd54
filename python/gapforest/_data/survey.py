"""Deciding how a training table's columns are read, in a way that adds up over blocks of rows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data.cells import Coded, array_family, family_of, parse_number
from gapforest._data.levels import Level, as_level
from gapforest._data.tables import Table

Reading: TypeAlias = Literal["number", "date", "duration", "category"]
# Why a column is, or may be, categorical: the user lists it; its type is categorical; its type is
# text; it holds objects, in a frame or in an array; or it may not be.
Ground: TypeAlias = Literal["listed", "category", "text", "frame", "array", "none"]

_CERTAIN = ("listed", "category", "text")


@dataclass(frozen=True)
class Survey:
    """What some rows of one column hold."""

    ground: Ground
    # The families of the values present. Text that spells a number is a "numeral".
    families: frozenset[str]
    # The rows of each level, or None if they were not counted.
    counts: Counter[Level] | None

    @classmethod
    def of(cls, cells: NDArray[Any] | Coded, ground: Ground) -> "Survey":
        if not isinstance(cells, Coded):
            if np.isnan(cells).all() and array_family(cells) == "number":
                return cls(ground, frozenset(), Counter())
            return cls(ground, frozenset([array_family(cells)]), None)
        families = frozenset(() if ground in _CERTAIN else map(_family, cells.values)) - {"missing"}
        is_counted = cls(ground, families, None).reading == "category" or not families
        return cls(ground, families, _count(cells) if is_counted else None)

    def counted(self, table: Table, column: int) -> "Survey":
        """With its levels, in case the text of another block makes the column categorical."""
        if self.counts is not None or self.ground == "none" or not table.holds_objects(column):
            return self
        coded = table.coded(column)
        counts = _count(coded) if len(coded.values) <= _core.MAX_LEVELS + 1 else None
        return Survey(self.ground, self.families, counts)

    def __add__(self, other: "Survey") -> "Survey":
        ground = self.ground if self.ground in _CERTAIN or other.ground == "none" else other.ground
        both = None if self.counts is None or other.counts is None else self.counts + other.counts
        return Survey(ground, self.families | other.families, both)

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


def _family(value: Any) -> str:
    family = family_of(value)
    return "numeral" if family == "text" and parse_number(value) is not None else family


def _count(cells: Coded) -> Counter[Level]:
    counts: Counter[Level] = Counter()
    for value, n in zip(cells.values, np.bincount(cells.codes).tolist(), strict=False):
        if n and (level := as_level(value)) is not None:
            counts[level] += n
    return counts


def grounds(table: Table, categorical_features: Any) -> dict[int, Ground]:
    """For each column that is not just numbers by its type, whether it may be categorical."""
    by_type = isinstance(categorical_features, str)
    objects: Ground = "frame" if table.labels is not None else "array"
    found: dict[int, Ground] = {
        column: "none" if not by_type else objects if storage == "other" else storage
        for column, storage in enumerate(table.storage)
        if storage != "plain"
    }
    listed = listed_columns(categorical_features, table.shape[1], table.labels)
    return found | dict.fromkeys(listed, "listed")


def listed_columns(choice: Any, n_features: int, labels: list[Any] | None) -> list[int]:
    """The positions of the columns that `categorical_features` gives by name, position or mask."""
    if choice is None or isinstance(choice, str) or len(choice) == 0:
        return []
    items = np.asarray(choice, dtype=object).tolist()
    if all(isinstance(item, str) for item in items):
        return _named_columns(items, labels)
    array = np.asarray(items)
    if array.dtype.kind not in "biu" or array.ndim != 1:
        types = ", ".join(sorted({type(item).__name__ for item in items}))
        raise ValueError(
            f"categorical_features must be an array-like of bool, int or str, got: {types}."
        )
    if array.dtype.kind == "b":
        if len(array) != n_features:
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), got: "
                f"{array.shape} for {n_features} features."
            )
        array = np.flatnonzero(array)
    elif array.min() < 0 or array.max() >= n_features:
        raise ValueError(
            "categorical_features set as integer indices must be in [0, n_features - 1]."
        )
    positions: list[int] = array.tolist()
    return positions


def _named_columns(names: list[str], labels: list[Any] | None) -> list[int]:
    if labels is None:
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when the model is fitted on data without feature names."
        )
    positions = {label: column for column, label in enumerate(labels)}
    for name in names:
        if name not in positions:
            raise ValueError(
                f"categorical_features has an item value {name!r} which is not a valid feature "
                f"name of the training data. Observed feature names: {labels}"
            )
    return [positions[name] for name in names]
