"""Gives each column of a source its kind: as its values suggest, or as a model needs it."""

import unicodedata
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gapforest._cli import advice
from gapforest._cli.arguments import USUAL_NA
from gapforest._cli.notation import (
    Column,
    Notation,
    booleans,
    durations,
    holds_all,
    is_text,
    other_orders,
    times,
)
from gapforest._cli.sources import Source


def warn(message: str | None) -> None:
    if message is not None:
        warnings.warn(message, stacklevel=2)


def kind_of(column: Column) -> str | None:
    """None if a forest cannot use the column."""
    types = pa.types
    if is_text(column) or types.is_dictionary(column.type):
        return "category"
    if types.is_temporal(column.type):
        return "time"
    numeric = (
        types.is_integer,
        types.is_floating,
        types.is_decimal,
        types.is_boolean,
        types.is_null,
    )
    return "number" if any(test(column.type) for test in numeric) else None


def is_missing(column: Column) -> Column:
    return pc.is_null(column, nan_is_null=True)


def is_empty(table: pa.Table) -> Column:
    """For each row, whether all of its cells are missing."""
    empty = is_missing(table.column(0))
    for column in table.columns[1:]:
        if not pc.any(empty).as_py():
            break
        empty = pc.and_(empty, is_missing(column))
    return empty


class Reader:
    """Reads a source's columns in the notation that the options state."""

    def __init__(self, source: Source, options: Namespace) -> None:
        self.source = source
        usual = () if options.no_usual_na else USUAL_NA
        na = [*(["", *usual] if source.is_text else []), *map(str.strip, options.na)]
        self.notation = Notation(na, options.decimal, options.thousands)
        self._given_formats: list[str] = options.date_format
        # By column. Settled once, so that no later batch swaps day and month.
        self._formats: dict[str, list[str]] = {}

    def tidy(self, batch: pa.Table) -> pa.Table:
        """The cells with every spelling of a missing value as null."""
        return pa.table([self._tidy(column) for column in batch.columns], names=batch.column_names)

    def _tidy(self, column: Column) -> Column:
        if not is_text(column):
            return column
        text = column.cast(pa.string())
        if self.source.is_text:
            text = pc.utf8_trim_whitespace(text)
            if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
                text = _composed(text)
        return self.notation.with_nulls(text)

    def infer(self, name: str, cells: Column) -> Column:
        """The cells as numbers or times if every one can be read so, or else as they are."""
        if not self.source.is_text:
            return _finite(name, cells)
        # Most attempts fail, and a few cells are enough to show it.
        first = cells.drop_null()[:100]
        if len(first) == 0:
            return cells.cast(pa.float64())
        conversions = [self.notation.numbers, booleans]
        if any(character.isdigit() for character in first[0].as_py()):
            conversions += [lambda text: times(text, self._date_formats(name, cells)), durations]
        for convert in conversions:
            if holds_all(convert(first), first) and holds_all(values := convert(cells), cells):
                return self._checked(name, values, cells)
        return cells

    def convert(self, name: str, cells: Column, kind: str) -> Column:
        """The cells as that kind, or a ValueError that names one which is not."""
        if kind_of(cells) == kind:
            return _finite(name, cells)
        if cells.null_count == len(cells):
            types = {"number": pa.float64(), "time": pa.timestamp("us"), "category": pa.string()}
            return pa.chunked_array([pa.nulls(len(cells), types[kind])])
        if kind_of(cells) is None:
            raise ValueError(f"Column {name!r} holds {cells.type}, which cannot be read as {kind}.")
        text = cells.cast(pa.string())
        if kind == "category":
            return text
        if kind == "number":
            conversions = [self.notation.numbers, booleans]
        else:
            conversions = [lambda text: times(text, self._date_formats(name, text)), durations]
        for convert in conversions:
            if holds_all(values := convert(text), text):
                return self._checked(name, values, text)
        if kind == "number":
            cause = advice.on_numbers(text, self.notation)
        else:
            cause = advice.on_times(text, self._date_formats(name, text))
        raise ValueError(f"Column {name!r} must hold {kind}s, but {cause}")

    def remedy(self, name: str, cells: Column, evidence: str) -> str | None:
        """What keeps text from being the numbers or dates that it looks like, if it does."""
        text = cells.cast(pa.string())
        if evidence == "dates":
            formats = self._date_formats(name, text)
            kind, cause = "time", advice.on_times(text, formats)
        elif evidence != "identifier" or advice.has_many_numbers(text, self.notation):
            kind, cause = "number", advice.on_numbers(text, self.notation)
        else:
            return None
        if self.source.is_text:
            return cause
        option = advice.flag("read-as", f"{name}={kind}")
        return f"it is stored as text. Give {option}" + (f"; then {cause}" if cause else "")

    def _checked(self, name: str, values: Column, text: Column) -> Column:
        if self.source.separator == ";" and self.notation.decimal == ".":
            warn(advice.on_points(name, text))
        return _finite(name, values, text)

    def _date_formats(self, name: str, text: Column) -> list[str]:
        if name not in self._formats:
            self._formats[name] = self._given_formats or self._settle_format(name, text)
        return self._formats[name]

    def _settle_format(self, name: str, text: Column) -> list[str]:
        """The order of day and month that the values allow. DuckDB picks one without a word."""
        formats = [each for found in self.source.date_formats for each in other_orders(found)]
        readings = {each: times(text, [each]) for each in formats}
        fitting = [each for each, values in readings.items() if holds_all(values, text)]
        for rival in fitting[1:]:
            differing = text.filter(pc.not_equal(readings[fitting[0]], readings[rival]))
            if len(differing):
                options = ", or ".join(advice.flag("date-format", each) for each in fitting)
                raise ValueError(
                    f"In column {name!r}, {differing[0].as_py()!r} can be read as more than one "
                    f"date. Give {options}"
                )
        return sorted(readings, key=lambda each: readings[each].null_count)[:1]


def _composed(text: Column) -> Column:
    """Accents joined to their letters, so that text which looks the same is the same."""
    # By the function that `Levels` uses, so that the two cannot disagree.
    distinct = pc.unique(text).drop_null()
    composed = [unicodedata.normalize("NFC", each) for each in distinct.to_pylist()]
    return pa.chunked_array([composed], pa.string()).take(pc.index_in(text, distinct))


def _finite(name: str, values: Column, text: Column | None = None) -> Column:
    if values.type in (pa.float32(), pa.float64()) and pc.any(pc.is_inf(values)).as_py():
        remedy = "Replace it."
        if text is not None:
            spelling = text.filter(pc.is_inf(values))[0].as_py()
            remedy = f"To count it as missing, give {advice.flag('na', spelling)}"
        raise ValueError(f"Column {name!r} holds infinity. {remedy}")
    return values


class Levels:
    """Matches cells to the levels of a fitted column, whichever way either was read."""

    def __init__(self, levels: Sequence[Any], notation: Notation) -> None:
        if len({isinstance(level, str) for level in levels}) > 1:
            # Arrow holds one type a column, and a forest knows a number by its text too.
            levels = [str(level) for level in levels]
        self._levels = pa.chunked_array([pa.array(levels, None if levels else pa.string())])
        self._notation = notation
        # Text from a file is trimmed, and a model fitted in Python may know it untrimmed.
        self._place = {_trimmed(level): place for place, level in enumerate(levels)}
        self._place |= {level: place for place, level in enumerate(levels)}

    def match(self, cells: Column) -> Column:
        """The level of each cell, or null."""
        if kind_of(cells) == "category" or is_text(self._levels):
            cells = cells.cast(pa.string())
        distinct = pa.chunked_array([pc.unique(cells)])
        values = distinct
        if is_text(cells) and not is_text(self._levels):
            is_boolean = pa.types.is_boolean(self._levels.type)
            values = booleans(distinct) if is_boolean else self._notation.numbers(distinct)
        places = pa.array(map(self._place.get, values.to_pylist()), pa.int32())
        return self._levels.take(places).take(pc.index_in(cells, distinct))


def _trimmed(level: Any) -> Any:
    return unicodedata.normalize("NFC", level.strip()) if isinstance(level, str) else level
