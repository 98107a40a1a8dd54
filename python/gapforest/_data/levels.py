"""The levels of a categorical column, and how later values are matched to them."""

import math
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from gapforest import _core
from gapforest._data.cells import family_of, parse_number, seconds

# Plain values, so that a model file can hold them.
Level: TypeAlias = str | int | float
# By feature: its levels in the order of their numbers, or None if it is not categorical.
Categories: TypeAlias = list[list[Level] | None]

_BOOLEANS = {"true": True, "false": False}


def as_level(value: Any) -> Level | None:
    """The plain form of a cell, or None if it is missing.

    A date becomes its ISO text in UTC, a duration its seconds, and any other object its text.
    """
    family = family_of(value)
    if family == "missing":
        return None
    if family == "date":
        moment = np.datetime64(round(seconds(value) * 1e6), "us")
        return str(np.datetime_as_string(moment, unit="auto"))
    if family == "duration":
        return seconds(value)
    if family != "number":
        return str(value)
    number = value.item() if isinstance(value, np.generic) else value
    if abs(number) == math.inf:
        raise ValueError("Input X contains infinity in a categorical column.")
    if type(number) in (int, float, bool):
        return number  # type: ignore[no-any-return]
    return int(number) if number == int(number) else float(number)


def sort_levels(levels: Iterable[Level]) -> list[Level]:
    """Numbers before text: an order that no container or row order changes."""
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


def check_level_count(count: int, label: Any) -> None:
    if count > _core.MAX_LEVELS:
        raise ValueError(
            f"Categorical column {label!r} has {count:,} levels; the limit is "
            f"{_core.MAX_LEVELS:,}. Group its rare levels, drop it if it is an identifier, or "
            "convert it if it holds numbers or dates as text."
        )


class LevelIndex:
    """Finds a value's level, even if it has changed from text to a number or date, or back."""

    def __init__(self, levels: list[Level]) -> None:
        self._numbers = {level: number for number, level in enumerate(levels)}

    def find(self, value: Any, label: Any) -> int | None:
        """The number of the value's level, or None if it is missing or new.

        Raises if it is of another kind than the levels, so that it may be one of them in disguise.
        """
        if type(value) is str and value in self._numbers:
            return self._numbers[value]
        level = as_level(value)
        if level is None or not self._numbers:
            return None
        if level in self._numbers:
            return self._numbers[level]
        family = family_of(value)
        # Format version 1 knew every other object by its text.
        if not isinstance(value, str | int | float | np.number) and str(value) in self._numbers:
            return self._numbers[str(value)]
        if family == "date":
            return self._find_in_text(level, self._text_by_date, value, label)
        if not isinstance(level, str):
            if self._has_numbers:
                return self._find_number(level)
            return self._find_in_text(level, self._text_by_number, value, label)
        if not self._has_numbers:
            return None
        number = _text_as_number(level)
        if number is None and not self._texts:
            raise self._changed(value, label)
        return None if number is None else self._find_number(number)

    def _find_number(self, number: int | float) -> int | None:
        if number in self._numbers or not _is_fraction(number):
            return self._numbers.get(number)
        # 0.1 is one level, whether it was held in 32 bits in fit, or is now.
        return self._numbers.get(float(np.float32(number)), self._narrowed.get(number))

    def _find_in_text(
        self, level: Level, by_meaning: dict[Level | None, list[int]], value: Any, label: Any
    ) -> int | None:
        matches = by_meaning.get(level, [])
        if len(matches) > 1 or (not matches and (None in by_meaning or not by_meaning)):
            raise self._changed(value, label)
        return matches[0] if matches else None

    def _changed(self, value: Any, label: Any) -> ValueError:
        return ValueError(
            f"Column {label!r} had levels such as {next(iter(self._numbers))!r} in fit, but now "
            f"holds {value!r}, which matches no one level. Give it the type that it had in fit."
        )

    @cached_property
    def _texts(self) -> list[str]:
        return [level for level in self._numbers if isinstance(level, str)]

    @property
    def _has_numbers(self) -> bool:
        return len(self._texts) < len(self._numbers)

    @cached_property
    def _narrowed(self) -> dict[float, int]:
        fractions = filter(_is_fraction, self._numbers)
        return {float(np.float32(level)): self._numbers[level] for level in fractions}

    @cached_property
    def _text_by_number(self) -> dict[Level | None, list[int]]:
        return self._group_texts(map(_text_as_number, self._texts))

    @cached_property
    def _text_by_date(self) -> dict[Level | None, list[int]]:
        return self._group_texts(map(_text_as_date, self._texts))

    def _group_texts(self, meanings: Iterable[Level | None]) -> dict[Level | None, list[int]]:
        groups: dict[Level | None, list[int]] = {}
        for text, meaning in zip(self._texts, meanings, strict=True):
            groups.setdefault(meaning, []).append(self._numbers[text])
        return groups


def _is_fraction(level: Level) -> bool:
    return isinstance(level, float) and not level.is_integer() and math.isfinite(level)


def _text_as_number(text: str) -> int | float | None:
    return _BOOLEANS.get(text.lower(), parse_number(text))


def _text_as_date(text: str) -> Level | None:
    try:
        return as_level(datetime.fromisoformat(text))
    except ValueError:
        return None
