"""The levels of a categorical column, and how later values are matched to them."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from operator import countOf
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data.cells import Coded, family_of, parse_number, seconds
from gapforest._data.checks import Entries, is_list, require, typed

# Plain values, so that a model file can hold them.
Level: TypeAlias = str | int | float
# By feature: its levels in the order of their numbers, or None if it is not categorical.
Categories: TypeAlias = list[list[Level] | None]

# The share of a column's rows, or of its levels, that counts as nearly all.
NEARLY_ALL = 0.9
# In fewer rows, real categories may well all differ.
_IDENTIFIER_ROWS = 30
# Text whose form shows that it names a person or a record.
_IDENTIFYING = re.compile(
    r"""[^@\s]@[\w-]+\.\w                             # an e-mail address
    | [0-9a-f]{8}(-[0-9a-f]{4}){3}                   # a UUID
    | [0-9a-f]{16}                                   # a hash, or a card's number
    | \d{4}([ -]\d{4}){3}                            # the same in groups
    | ^\+\d[\d ().-]{8,}$ | \d{3}[ ).-]+\d{3}[ .-]\d{4}  # a telephone number
    | ^\d{3}-\d\d-\d{4}$                             # a US social security number
    | ^\d{1,3}(\.\d{1,3}){3}$                        # an IP address
    """,
    re.IGNORECASE | re.VERBOSE,
).search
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
        raise ValueError("X contains infinity in a categorical column; make it missing, or a word.")
    if type(number) in (int, float, bool):
        return number  # type: ignore[no-any-return]
    return int(number) if number == int(number) else float(number)


@dataclass(frozen=True)
class Tally:
    """The levels of some rows of a column."""

    # The rows of each level.
    counts: Counter[Level]
    # By the text that `str` gives a cell, its level, where the level's own text is another.
    spellings: dict[str, Level]

    @classmethod
    def of(cls, coded: Coded) -> Self:
        counts: Counter[Level] = Counter()
        spellings = {}
        for value, n in zip(coded.values, np.bincount(coded.codes).tolist(), strict=False):
            if n and (level := as_level(value)) is not None:
                counts[level] += n
                if value is not level and str(value) != str(level):
                    spellings[str(value)] = level
        return cls(counts, spellings)

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        whole = cls(Counter(), {})
        for part in parts:
            whole.counts.update(part.counts)
            whole.spellings.update(part.spellings)
        return whole

    @cached_property
    def n_singletons(self) -> int:
        """The levels that occur once."""
        return countOf(self.counts.values(), 1)

    @property
    def is_nearly_distinct(self) -> bool:
        n_rows = self.counts.total()
        return n_rows >= _IDENTIFIER_ROWS and len(self.counts) >= NEARLY_ALL * n_rows

    @property
    def is_identifier(self) -> bool:
        """Also if many rows share a few placeholders, such as "unknown", and the rest differ; or
        if only the levels that recur are few enough to be stored.

        Counts cannot tell returning customers from postal codes, whose single rows are worth
        keeping. So there the form of the text decides.
        """
        n_levels = len(self.counts)
        return (
            self.is_nearly_distinct
            or self.n_singletons >= max(_IDENTIFIER_ROWS, NEARLY_ALL * n_levels)
            or n_levels - self.n_singletons <= _core.MAX_LEVELS < n_levels
            or self._singletons_identify
        )

    @cached_property
    def _singletons_identify(self) -> bool:
        once = (level for level, n in self.counts.items() if n == 1 and isinstance(level, str))
        # Its start shows a text's form, and a long one would take long to search.
        return 2 * sum(bool(_IDENTIFYING(text[:100])) for text in once) > self.n_singletons


@dataclass(frozen=True)
class Levels:
    """What a model keeps of a categorical column."""

    # In the order of their numbers.
    values: list[Level]
    # If so, the levels that occurred once are not among `values`, and count as missing.
    is_identifier: bool = False
    # The share of the training values that occurred once. It is Good and Turing's estimate of the
    # share of new values that will be unseen.
    singleton_share: float = 0.0
    # As in `Tally`, but to the level's number. An ONNX model is given its levels as such text.
    spellings: dict[str, int] = field(default_factory=dict)

    @classmethod
    def learn(cls, tally: Tally, is_listed: bool, label: Any) -> Self:
        """A column that the user has listed as categorical is never taken for an identifier."""
        return cls([])._with(tally.counts, tally, is_listed, label)

    def extended(self, coded: Coded, is_listed: bool, label: Any) -> Self:
        """With the new levels of these cells after the old."""
        unseen = {as_level(value) for value in coded.values if self.find(value, label) is None}
        return self._with(unseen, Tally.of(coded), is_listed, label)

    def _with(self, new: Iterable[Level | None], tally: Tally, is_listed: bool, label: Any) -> Self:
        is_identifier = not is_listed and (self.is_identifier or tally.is_identifier)
        least = 2 if is_identifier else 1
        kept = [level for level in new if level is not None and tally.counts[level] >= least]
        if (n_levels := len(self.values) + len(kept)) > _core.MAX_LEVELS:
            raise ValueError(
                f"Categorical column {label!r} has {n_levels:,} levels; the limit is "
                f"{_core.MAX_LEVELS:,}. Group its rare levels, drop it if it is an identifier, or "
                "convert it if it holds numbers or dates as text."
            )
        # Numbers before text: an order that no container or row order changes.
        values = [*self.values, *sorted(kept, key=lambda level: (isinstance(level, str), level))]
        numbers = {level: number for number, level in enumerate(values)}
        spelt = {text: numbers[each] for text, each in tally.spellings.items() if each in numbers}
        share = tally.n_singletons / max(tally.counts.total(), 1)
        return type(self)(values, is_identifier, share, self.spellings | spelt)

    @property
    def is_mostly_left_out(self) -> bool:
        """Whether most training values occurred once, and were not stored."""
        return self.is_identifier and self.singleton_share > 0.5

    def as_array(self) -> NDArray[Any]:
        """Of numbers if they are all of one type, and else of objects."""
        types = set(map(type, self.values))
        is_short = types == {int} and all(abs(int(level)) < 2**63 for level in self.values)
        return np.array(
            self.values, types.pop() if is_short or types in ({bool}, {float}) else object
        )

    # Saving

    def entries(self) -> Entries:
        return {
            "values": self.values,
            "is_identifier": self.is_identifier,
            "singleton_share": self.singleton_share,
            "spellings": [[text, number] for text, number in sorted(self.spellings.items())],
        }

    @classmethod
    def from_entries(cls, entries: Entries) -> Self:
        values, share = entries["values"], typed(entries, "singleton_share", float)
        require(is_list(values, str | int | float), "levels")
        require(len(set(values)) == len(values) <= _core.MAX_LEVELS, "levels")
        require(0 <= share <= 1, "singleton_share")
        spellings = dict(typed(entries, "spellings", list))
        for text, number in spellings.items():
            require(type(text) is str and type(number) is int, "spellings")
            require(0 <= number < len(values), "spellings")
        return cls(values, typed(entries, "is_identifier", bool), share, spellings)

    # Matching

    def find(self, value: Any, label: Any) -> int | None:
        """The number of the value's level, or None if it is missing or new.

        The value may have changed from text to a number or date, or back. Raises if it is of
        another kind than the levels, so that it may be one of them in disguise.
        """
        if type(value) is str and value in self._numbers:
            return self._numbers[value]
        level = as_level(value)
        if level is None or not self._numbers:
            return None
        if level in self._numbers:
            return self._numbers[level]
        # A period, say, is the level that `str` made of it before the fit.
        if not isinstance(value, str | int | float | np.number) and str(value) in self._numbers:
            return self._numbers[str(value)]
        if family_of(value) == "date":
            return self._find_in_text(level, self._text_by_date, value, label)
        if not isinstance(level, str):
            if self._has_numbers:
                return self._find_number(level)
            return self._find_in_text(level, self._text_by_number, value, label)
        if not self._has_numbers:
            return None
        number = _text_as_number(level)
        if number is None and not self._texts:
            self._refuse(value, label)
        return None if number is None else self._find_number(number)

    def respelt(self, value: Any) -> str | None:
        """A level that differs from this value only in case or in spaces."""
        return self._text_by_folded.get(_folded(value)) if isinstance(value, str) else None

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
            self._refuse(value, label)
        return matches[0] if len(matches) == 1 else None

    def _refuse(self, value: Any, label: Any) -> None:
        # The few levels that are kept of an identifier do not show what kinds it held.
        if self.is_identifier:
            return
        raise ValueError(
            f"Column {label!r} had levels such as {next(iter(self._numbers))!r} in fit, but now "
            f"holds {value!r}, which matches no one level. Give it the type that it had in fit."
        )

    @cached_property
    def _numbers(self) -> dict[Level, int]:
        return {level: number for number, level in enumerate(self.values)}

    @cached_property
    def _text_by_folded(self) -> dict[str, str]:
        return {_folded(text): text for text in self._texts}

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


def _folded(text: str) -> str:
    return "".join(text.split()).casefold()


def _is_fraction(level: Level) -> bool:
    return isinstance(level, float) and not level.is_integer() and math.isfinite(level)


def _text_as_number(text: str) -> int | float | None:
    return _BOOLEANS.get(text.lower(), parse_number(text))


def _text_as_date(text: str) -> Level | None:
    try:
        return as_level(datetime.fromisoformat(text))
    except ValueError:
        return None
