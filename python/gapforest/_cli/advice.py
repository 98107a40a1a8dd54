"""What is amiss in a column, and the option that mends it. Nothing here changes a reading."""

import re
import shlex
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gapforest._cli.notation import Column, Notation, strays, times

# A column is judged by this many of its cells, evenly spread.
_SAMPLE = 1000
# An option is suggested if it would read this share of them.
_MOST = 0.6
_MANY = 0.2
# Beyond this many, levels are not keywords that someone typed.
_MAX_KEYWORDS = 200
# Decimal and thousands marks, those that take fewer options first.
_MARKS = ((",", None), (".", ","), (".", " "), (".", "'"), (",", "."), (",", " "))
_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y")
_NAMED_DAYS = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y")
_DATE_FORMATS = (
    *(day + clock for day in _DAYS for clock in ("", " %H:%M", " %H:%M:%S")),
    *_NAMED_DAYS,
)
_GROUPED_BY_POINTS = r"^-?(0|[1-9]\d{0,2}(\.\d{3})*)$"


def flag(name: str, value: str) -> str:
    """An option as it must be typed in a shell."""
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def spread(n_rows: int, size: int) -> NDArray[np.int64]:
    """At most `size` row numbers, evenly spaced."""
    return np.linspace(0, n_rows - 1, min(n_rows, size)).round().astype(np.int64)


def sample(text: Column) -> Column:
    cells = text.drop_null()
    return cells.take(spread(len(cells), _SAMPLE))


def _share_read(values: Column) -> float:
    return float(1 - values.null_count / max(len(values), 1))


def has_many_numbers(text: Column, notation: Notation) -> bool:
    """As a column has whose negative numbers alone are written in some other way."""
    return _share_read(notation.numbers(sample(text))) >= _MANY


def on_numbers(text: Column, notation: Notation) -> str | None:
    """Why some of `text` is not numbers, and what to do."""
    unread = strays(notation.numbers(text), text)
    if len(unread) == 0:
        return None
    first, cells = unread[0].as_py(), sample(text)
    readings = [replace(notation, decimal=point, thousands=mark) for point, mark in _MARKS]
    shares = [_share_read(reading.numbers(cells)) for reading in readings]
    fitting = [
        reading
        for reading, share in zip(readings, shares, strict=True)
        if share >= max(*shares, _MOST) and reading.numbers(unread[:1]).null_count == 0
    ]
    if not fitting:
        return f"{first!r} is not a number. {_on_strays(unread, 'plain numbers')}"
    # One suggestion for each number that it may be: 1,234 can be two.
    options: dict[float, str] = {}
    for reading in fitting:
        options.setdefault(reading.numbers(unread[:1])[0].as_py(), _marks_as_flags(reading))
    return f"{first!r} is not a plain number. Give {', or '.join(options.values())}"


def _marks_as_flags(notation: Notation) -> str:
    flags = ["--decimal ','"] if notation.decimal == "," else []
    if notation.thousands:
        flags.append(f"--thousands {notation.thousands!r}")
    return " ".join(flags)


def on_times(text: Column, formats: Sequence[str]) -> str | None:
    """Why some of `text` is not times, and what to do."""
    unread = strays(times(text, formats), text)
    if len(unread) == 0:
        return None
    first, cells = unread[0].as_py(), sample(unread)
    shares = {each: _share_read(times(cells, [each])) for each in _DATE_FORMATS}
    fitting = [each for each, share in shares.items() if share >= max(*shares.values(), _MOST)]
    if fitting:
        options = ", or ".join(flag("date-format", each) for each in fitting)
        return f"{first!r} is in no known format of dates. Give {options}"
    return f"{first!r} is not a date. {_on_strays(unread, 'ISO dates, or give --date-format')}"


def _on_strays(unread: Column, proper: str) -> str:
    spellings = pc.unique(unread).to_pylist()
    if len(spellings) > 3:
        return f"Write its values as {proper}"
    flags = " ".join(flag("na", each) for each in spellings)
    return f"Mend it or, if it marks a missing value, give {flags}"


def on_spellings(name: str, text: Column) -> str | None:
    """A warning about levels that seem to be one word typed in two ways."""
    levels = pc.unique(text).drop_null()
    seen: dict[str, str] = {}
    for level in levels.to_pylist() if len(levels) <= _MAX_KEYWORDS else ():
        word = " ".join(unicodedata.normalize("NFKC", level).casefold().rstrip(".").split())
        if (other := seen.setdefault(word, level)) != level:
            return (
                f"Column {name!r} holds both {other!r} and {level!r}, which count as different "
                "values. If they mean the same, spell them alike."
            )
    return None


def on_points(name: str, text: Column) -> str | None:
    """A warning about numbers from a file with semicolons, where 1.234 is often 1234."""
    pointed = text.filter(pc.match_substring(text, "."))
    if len(pointed) == 0 or not pc.all(pc.match_substring_regex(text, _GROUPED_BY_POINTS)).as_py():
        return None
    return (
        f"In column {name!r}, {pointed[0].as_py()!r} is read as a fraction. If the point marks "
        "thousands, give --decimal ',' --thousands '.'"
    )


def on_feature(name: str, values: Column) -> str | None:
    """A warning about a column that no forest should learn from."""
    if values.null_count == len(values):
        return f"Column {name!r} has no values. Leave it out with {flag('drop', name)}"
    if pa.types.is_integer(values.type) and values.null_count == 0 and len(values) > 20:
        numbers = values.to_numpy()
        if numbers[0] in (0, 1) and (np.diff(numbers) == 1).all():
            return (
                f"Column {name!r} counts the rows, so the forest can learn their order. "
                f"If that means nothing, give {flag('drop', name)}"
            )
    return None


def on_header(names: Sequence[str]) -> Iterator[str]:
    """Warnings about a first line that seems not to be the header."""
    if sum(map(is_unnamed, names)) > len(names) / 2:
        yield "Most columns have no name. If the first line is a title, give --skip."
    if sum(bool(re.fullmatch(r"-?\d+[.,]\d+", name)) for name in names) >= len(names) / 2:
        yield "The first line is taken for the header, but holds numbers. Give --no-header."


def is_unnamed(name: str) -> bool:
    """Whether the name is one that DuckDB gives to a blank in the header."""
    return re.fullmatch(r"column\d+", name) is not None
