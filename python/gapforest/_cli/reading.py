"""Finds the notation of each column, and reads it so.

A column is tried against families of styles, such as the two decimal marks. If the styles that read
every cell disagree, the first of these decides: an option, the notation that a model remembers, and
what the file's other columns show. If none does, the user is asked.
"""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapforest._cli import times
from gapforest._cli.cells import (
    Column,
    as_floats,
    has,
    has_bytes_within,
    is_among,
    is_text,
    kind_of,
    n_distinct,
    strays,
    without,
)
from gapforest._cli.numbers import ANSWERS, TRUTHS, booleans, is_money, numbers, plain_numbers
from gapforest._cli.sources import Source
from gapforest._cli.spellings import composed
from gapforest._cli.terminal import flag
from gapforest._data.levels import NEARLY_ALL
from gapforest._data.notation import DATE_ORDERS, DECIMAL_MARKS, MISSING_MARKS, USUAL_NA, Notation

# Most styles fail, and this many cells are enough to show it.
_FIRST = 100
# Text that no style reads is judged by this many cells, evenly spread.
_SAMPLE = 1000
# Numbers or dates among other text may well be levels if they have at most this many values.
_FEW_VALUES, _MANY_VALUES = 5, 20
_FLAGS = {".": "--decimal .", ",": "--decimal ,", "ymd": "--date-format %y/%m/%d"}
_FLAGS |= {"dmy": "--date-format %d/%m/%Y", "mdy": "--date-format %m/%d/%Y"}
# By the kind that is asked for, in the order in which they are tried.
_FAMILIES: dict[str | None, list[Sequence[str]]] = {
    None: [DECIMAL_MARKS, ["boolean"], DATE_ORDERS, ["clock"]],
    "number": [DECIMAL_MARKS, ["boolean"]],
    "time": [DATE_ORDERS, ["clock"], ["serial"]],
}
_TYPES = {"number": pa.float64(), "time": pa.timestamp("us")}


class _Reading(NamedTuple):
    notation: Notation
    values: Column


def sample(column: Column, size: int = _SAMPLE) -> Column:
    """At most `size` of the cells that have a value, evenly spread."""
    cells = column.drop_null()
    return cells.take(np.linspace(0, len(cells) - 1, min(len(cells), size)).astype(np.int64))


class Reader:
    """Reads the batches of one source alike. `saved` has the notations of a model's columns."""

    def __init__(
        self, source: Source, options: Namespace, saved: Mapping[str, Notation] | None = None
    ) -> None:
        if options.thousands and options.thousands == options.decimal:
            raise ValueError(f"--thousands and --decimal are both {options.decimal!r}.")
        # By column, what the user should be told.
        self.notes: defaultdict[str, list[str]] = defaultdict(list)
        self._source, self._options, self._saved = source, options, saved or {}
        self._is_predicting = saved is not None
        decimal = options.decimal or {".": ",", ",": "."}.get(options.thousands)
        self._given = [decimal, *map(times.order_of, options.date_format)]
        self._used: dict[str, Notation] = {}
        # The styles that alone fit some column, and the saved ones that failed one.
        self._shown: set[str] = set()
        self._outdated: set[str] = set()

    def notation(self, name: str) -> Notation:
        """How the column was read. Where it showed no style, it has that of the other columns."""
        used = self._used.get(name, self._stated(name))
        shown = self._shown.intersection(DECIMAL_MARKS)
        marks = [mark for mark in self._given[:1] if mark] or list(shown)
        if name in self._used and not used.style and len(marks) == 1:
            return replace(used, style=marks[0])
        return used

    def _stated(self, name: str) -> Notation:
        """What the options and the model say."""
        saved, options = self._saved.get(name, Notation()), self._options
        return replace(
            saved,
            thousands=options.thousands or saved.thousands,
            formats=tuple(options.date_format) or saved.formats,
            na=tuple(dict.fromkeys([*saved.na, *map(str.strip, options.na)])),
            usual_na=saved.usual_na and not options.no_usual_na,
        )

    def tidy(self, name: str, cells: Column, levels: Container[str] = ()) -> Column:
        """The cells with null for missing values. A usual mark is none if it is among `levels`."""
        if cells.type in (pa.binary(), pa.large_binary()):
            with suppress(pa.ArrowInvalid):
                cells = cells.cast(pa.string())
        if not is_text(cells):
            return cells
        text, stated = cells.cast(pa.string()), self._stated(name)
        marks = list(stated.na)
        if self._source.separator:
            # Most columns have only digits, points and minus signs, and need no more than this.
            if not marks and has_bytes_within(text, "-", "9"):
                return without(text, pc.equal(pc.binary_length(text), 0))
            text = composed(pc.utf8_trim_whitespace(text))
            marks += ["", *(each for each in USUAL_NA if stated.usual_na and each not in levels)]
        return without(text, is_among(text, marks))

    def read(self, cells: Mapping[str, Column], kinds: Mapping[str, str]) -> dict[str, Column]:
        """Tidy cells as the kind that is asked for, or else as the one that they suggest."""
        # All columns are tried first, as any of them may show the style of the others.
        tried = {name: self._try(name, column, kinds.get(name)) for name, column in cells.items()}
        return {
            name: self._checked(name, self._choose(name, text, readings), text)
            for name, (text, readings) in tried.items()
        }

    def _try(self, name: str, cells: Column, kind: str | None) -> tuple[Column, list[_Reading]]:
        """The cells that count, and their distinct readings."""
        stated = self._stated(name)
        if kind_of(cells) is None:
            raise ValueError(
                f"Column {name!r} holds {cells.type}, which a forest cannot use. "
                f"Give {flag('drop', name)}"
            )
        if kind_of(cells) == kind or not (kind or is_text(cells)):
            return cells, [_Reading(replace(stated, unit=""), cells)]
        text = cells.cast(pa.string())
        if kind == "category":
            return text, [_Reading(stated, text)]

        plain = None if kind == "time" else plain_numbers(text)
        marked = text
        if plain is None and stated.usual_na:
            text = without(text, is_among(pc.ascii_lower(text), MISSING_MARKS))
        if (text if kind else marked).null_count == len(text):
            nulls = pa.chunked_array([pa.nulls(len(text), _TYPES[kind or "number"])])
            return text, [_Reading(stated, nulls)]
        readings = self._fitting(name, text, kind, plain)
        if not readings:
            self._explain(name, text, kind)
        is_typed = not self._source.separator
        if not readings or (not kind and _are_codes(readings[0], text, is_typed)):
            return marked, [_Reading(stated, marked)]
        if is_typed and not kind:
            self.notes[name].append(
                f"Column {name!r} is stored as text, and read as {kind_of(readings[0].values)}s. "
                f"For levels, give {self._option_for_levels(name)}"
            )
        if text is not marked:
            marks = ", ".join(map(repr, pc.unique(strays(text, marked)).to_pylist()))
            self.notes[name].append(f"In column {name!r}, {marks} counts as missing.")
        return text, readings

    def _families(self, name: str, kind: str | None) -> Iterator[list[Notation]]:
        stated = self._stated(name)
        used = self._used.get(name, Notation())
        if used.style:
            # No later batch may swap day and month.
            yield [used]
            return
        if kind != "number":
            for formats in dict.fromkeys([*((each,) for each in stated.formats), stated.formats]):
                if formats:
                    yield [replace(stated, style="formats", formats=formats)]
        for styles in _FAMILIES[kind]:
            yield [replace(stated, style=style, formats=()) for style in styles]

    def _parse(self, name: str, text: Column, notation: Notation) -> _Reading:
        style = notation.style
        if style in DECIMAL_MARKS:
            values, unit = numbers(text, style, notation.thousands)
            return _Reading(replace(notation, unit=unit), values)
        if style == "boolean":
            # Without a model that holds truths, yes and no are levels.
            is_truth = self._is_predicting and self._stated(name).style in ("", "boolean")
            values = booleans(text, ANSWERS if is_truth else TRUTHS)
        elif style == "formats":
            values = times.formatted(text, notation.formats)
        elif style == "serial":
            values = times.from_serials(numbers(pc.replace_substring(text, ",", "."), ".")[0])
        else:
            values = times.durations(text) if style == "clock" else times.dates(text, style)
        return _Reading(notation, values)

    def _fitting(
        self, name: str, text: Column, kind: str | None, plain: Column | None
    ) -> list[_Reading]:
        """The readings of the first family that has any. One has no style if all agree."""
        first = text[: _FIRST * _FIRST].drop_null()[:_FIRST]
        is_wordy = plain is None and len(first) > 0 and not has(first, r"\p{Nd}")

        def attempt(notation: Notation) -> _Reading | None:
            style = notation.style
            if is_wordy and style not in ("boolean", "formats"):
                return None
            # Plain numbers need no second parse, and whole ones are the same under either mark.
            if plain is not None and (style == "." or (style == "," and plain.type == pa.int64())):
                return _Reading(replace(notation, unit=""), plain)
            if len(text) > _FIRST and self._parse(name, first, notation).values.null_count:
                return None
            reading = self._parse(name, text, notation)
            return reading if reading.values.null_count == text.null_count else None

        for family in self._families(name, kind) if text.null_count < len(text) else ():
            if readings := list(filter(None, map(attempt, family))):
                return self._distinct(name, readings, family)
        return []

    def _distinct(
        self, name: str, readings: list[_Reading], family: list[Notation]
    ) -> list[_Reading]:
        """The readings that differ. If only one style fits, the file has shown it."""
        (notation, values), *others = readings
        if others and all(each.values.equals(values) for each in others):
            return [_Reading(replace(notation, style=""), values)]
        saved = self._stated(name).style
        # 29/08/24 is in 2029 only if that brings the column's dates closer together.
        has_ymd = others and others[-1].notation.style == "ymd"
        is_meant = "ymd" in (*self._given, saved)
        if has_ymd and not is_meant and _span(others[-1].values) >= _span(values):
            readings = readings[:-1]
        if len(readings) == 1:
            self._shown.add(notation.style)
            if saved != notation.style and any(saved == each.style for each in family):
                self._outdated.add(saved)
        return readings

    def _choose(self, name: str, text: Column, readings: list[_Reading]) -> _Reading:
        if len(readings) == 1:
            return readings[0]
        by_style = {each.notation.style: each for each in readings}
        saved, shown = self._stated(name).style, self._shown & by_style.keys()
        choices = [*self._given, None if saved in self._outdated else saved]
        # Between commas, "1,2" may be a list, and is too little to make 1234 of 1.234.
        if len(shown) == 1 and (*shown, self._source.separator) != (",", ","):
            choices += shown
        elif not shown and self._source.separator != ";" and not _points_group(text):
            choices.append(".")
        for style in choices:
            if style in by_style:
                return by_style[style]
        values = [each.values for each in readings]
        if pa.types.is_timestamp(values[0].type):
            noun, differs = "date", pc.not_equal(values[0], values[-1])
        else:
            noun, differs = "number", pc.match_substring_regex(text, "[.,]")
        example = [*text.filter(differs)[:1], *text.drop_null()[:1]][0].as_py()
        raise ValueError(
            f"In column {name!r}, {example!r} can be read as more than one {noun}. "
            f"Give {', or '.join(_FLAGS[style] for style in by_style)}"
        )

    def _checked(self, name: str, reading: _Reading, text: Column) -> Column:
        notation, values = reading
        if values.null_count < len(values):
            self._check_unit(name, reading, text)
            if values is not text:
                self._used[name] = notation
        if pa.types.is_integer(values.type) or values.type in (pa.float32(), pa.float64()):
            # --na=-999 also stands for -999.0.
            for mark in notation.na:
                if (number := plain_numbers(pa.chunked_array([[mark]]))) is not None:
                    floats = as_floats(values)
                    values = without(values, pc.equal(floats, float(number[0].as_py())))
            if pc.any(is_infinite := pc.is_inf(values)).as_py():
                spelling = str(text.filter(is_infinite)[0].as_py())
                raise ValueError(
                    f"Column {name!r} holds infinity. To count it as missing, give "
                    f"{flag('na', spelling)}"
                )
        return values

    def _check_unit(self, name: str, reading: _Reading, text: Column) -> None:
        known = self._used.get(name, self._stated(name))
        unit = reading.notation.unit
        if not self._is_predicting or known.unit == unit or kind_of(reading.values) != "number":
            return
        sizes = pc.abs(as_floats(reading.values))
        # 5% may be 5 or 0.05, but a bare number over 1 is hardly a share.
        may_be_share = known.unit == "%" and 0 < pc.max(sizes).as_py() <= 1
        # Only money may come with a sign that the fit lacked: 5k is not 5.
        if may_be_share or (unit and (known.unit or not is_money(unit))):
            earlier = f"in {known.unit!r}" if known.unit else "without a unit"
            raise ValueError(
                f"Column {name!r} holds {text.drop_null()[0].as_py()!r}, but the model knows its "
                f"numbers {earlier}. Write them as in the fit."
            )

    def _explain(self, name: str, text: Column, kind: str | None) -> None:
        """Refuse or note text that no style reads, if it has to be read or largely can be."""
        cells = sample(text)
        if not (kind or has(cells, r"\d")):
            return
        styles = [notation for family in self._families(name, kind) for notation in family]
        tried = [self._parse(name, cells, notation) for notation in styles]
        notation, values = min(tried, key=lambda each: each.values.null_count)
        share, n_values = 1 - values.null_count / len(cells), n_distinct(values)
        zone = None if kind == "number" else times.unknown_zone(cells)
        if not (kind or zone or (share >= 0.4 and n_values > _FEW_VALUES)):
            return
        wanted = kind or ("time" if zone else kind_of(values))
        unread = pc.unique(strays(self._parse(name, text, notation).values, text))
        cause = f"{unread[0].as_py()!r} is not one like the others. Mend it"
        if zone:
            cause = (
                f"the zone {zone!r} has no one meaning. Write an offset such as +01:00, or end "
                f"a --date-format with {zone} to take the clock as it stands"
            )
        elif len(unread) <= 3 and (share or kind):
            marks = " ".join(flag("na", each) for each in unread.to_pylist())
            cause += f" or, if it marks a missing value, give {marks}"
        elif wanted == "time":
            cause += ", or give --date-format"
        if kind:
            raise ValueError(f"Column {name!r} must hold {kind}s, but {cause}")
        if zone or (share >= NEARLY_ALL and n_values > _MANY_VALUES):
            raise ValueError(
                f"Column {name!r} seems to hold {wanted}s, but {cause}; for levels, give "
                f"{self._option_for_levels(name)}"
            )
        self.notes[name].append(
            f"Column {name!r} is read as categories. If it holds {wanted}s, {cause}"
        )

    def _option_for_levels(self, name: str) -> str:
        is_target = self._options.target and name == self._source.find(self._options.target)
        return "--task classify" if is_target else flag("read-as", f"{name}=category")


def _are_codes(reading: _Reading, text: Column, is_typed: bool) -> bool:
    """Whether text that reads as numbers is still meant as levels."""
    notation, values = reading
    is_whole = pa.types.is_integer(values.type) and not (notation.style or notation.unit)
    # In a file that has types, text that holds whole numbers or truths is so on purpose.
    if is_typed and (is_whole or notation.style == "boolean"):
        return True
    # As numbers, 1.1 and 1.10 would be one code, and so would 1E5 and 10E4.
    may_merge = kind_of(values) == "number" and (is_typed or has(text[:_SAMPLE], r"^\d+E\d"))
    return may_merge and n_distinct(values) < n_distinct(text)


def _span(stamps: Column) -> int:
    ends = pc.min_max(stamps.cast(pa.int64())).as_py()
    return int(ends["max"] - ends["min"])


def _points_group(text: Column) -> bool:
    """Whether 1.200 stands beside 850: what keeps a fraction's last zeros would write 850.000."""
    return has(text, r"\.\d\d0\b") and has(text, r"^\D*[1-9]\d*\D*$")
