"""The one grammar of times. Each function gives null for a cell that it cannot read."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gapforest._cli.cells import (
    Column,
    as_floats,
    connect,
    fields,
    has,
    is_among,
    once_each,
    without,
)

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?"
)
_NTH = "(?:st|nd|rd|th)?"
_CLOCK = r"(?P<hour>\d+)(?P<rest>:[0-5]\d(?::\d\d(?:[.,]\d+)?)?) ?(?:(?P<half>[ap])\.?m\.?)?"
_STAMP = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* )?"
    rf"(?P<a>\d{{1,4}}|{_MONTH}){_NTH}(?P<mark>[-/.]|[.,]? (?:of )?)(?P<b>\d{{1,4}}|{_MONTH}){_NTH}"
    rf"(?:(?:[-/.]|[.,]* )(?P<c>\d{{1,4}}))?"
    rf"(?:(?:t|,? +(?:at )?){_CLOCK} ?(?P<zone>z|(?:utc|gmt)?[-+]\d\d:?(?:\d\d)?|[a-z/_]{{3,}})?)?$"
)
# Abbreviations with one meaning. BST, CST and IST have several.
_ZONES = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
_ZONES |= {"EEST": 3, "JST": 9, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
# Years of two digits run from 1940 to 2039.
_FIRST_SHORT_YEAR = 40
# The number of 1 January 1970 in a spreadsheet.
_SERIAL_EPOCH = 25_569

# In these expressions a, b and c are the fields of a date, in the order of the text.
_NAME = f"list_position({list(_MONTHS)}, lower(left({{0}}, 3)))"
_NUMBER = "try_cast({0} AS INT)"
_YEAR = (
    f"CASE length({{0}}) WHEN 4 THEN {_NUMBER} "
    f"WHEN 2 THEN {_NUMBER} + if({_NUMBER} < {_FIRST_SHORT_YEAR}, 2000, 1900) END"
)
_HOUR = (
    "CASE WHEN half = '' THEN try_cast(hour AS INT) WHEN try_cast(hour AS INT) <= 12 "
    "THEN try_cast(hour AS INT) % 12 + if(lower(half) = 'p', 12, 0) END"
)
_TIME = f"({_HOUR}) || replace(rest, ',', '.') || if(length(rest) = 3, ':00', '')"


def _day(order: str) -> str:
    """ISO text of the fields, which stand for "y", "m" and "d" in that order."""
    at = dict(zip(order, "abc", strict=False))
    month = f"coalesce({_NAME}, {_NUMBER})".format(at["m"])
    day = _NUMBER.format(at["d"]) if "d" in at else "1"
    return f"({_YEAR.format(at['y'])}) || '-' || {month} || '-' || {day}"


def dates(text: Column, order: str) -> Column:
    """Time stamps in UTC. `order` decides only where a cell does not show its own."""
    # pyarrow is far quicker, where all cells are ISO 8601 without a zone.
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.timestamp("us"))
    return once_each(lambda distinct: _dates(distinct, order), text)


def _dates(text: Column, order: str) -> Column:
    found = fields(text, _STAMP)
    if found["a"].null_count == len(text):
        return pa.chunked_array([pa.nulls(len(text), pa.timestamp("us"))])
    is_a_named, is_b_named = (f"{_NAME.format(field)} IS NOT NULL" for field in "ab")
    day = f"""CASE
        WHEN c = '' THEN CASE
            WHEN length(a) = 4 AND length(b) IN (2, 3) AND mark IN ('-', '/') THEN {_day("ym")}
            WHEN {is_a_named} AND (length(b) = 4 OR mark = '-') THEN {_day("my")}
            WHEN length(b) = 4 AND mark = '/' THEN {_day("my")} END
        WHEN {is_a_named} THEN {_day("mdy")}
        WHEN length(a) = 4 THEN {_day("ymd")}
        WHEN {is_b_named} THEN {_day("dmy")}
        -- 1.2.10 is a version, and 10 11 12 a list.
        WHEN length(c) = 4 OR mark IN ('-', '/') OR (mark = '.' AND length(a || b) = 4)
            THEN {_day(order)} END"""
    offsets = " ".join(f"WHEN '{name}' THEN '{hours:+03}'" for name, hours in _ZONES.items())
    zone = f"""CASE upper(zone) {offsets} ELSE CASE
        WHEN contains(zone, '/') THEN ' ' || zone
        ELSE nullif(regexp_extract(zone, '[-+].*'), '') END END"""
    stamp = f"({day}) || ' ' || if(hour = '', '00:00:00', {_TIME}) || ({zone})"
    return _select(f"try(try_cast({stamp} AS TIMESTAMPTZ)::TIMESTAMP)", found)


def unknown_zone(text: Column) -> str | None:
    """An abbreviation that keeps these cells from being time stamps."""
    zones = fields(text, _STAMP)["zone"].drop_null()
    zones = zones.filter(pc.match_substring_regex(zones, "^[A-Z]{3,5}$"))
    unknown = zones.filter(pc.invert(is_among(zones, _ZONES)))
    return unknown[0].as_py() if len(unknown) else None


def formatted(text: Column, formats: Sequence[str]) -> Column:
    """Time stamps in UTC, from the first of the formats that fits, or else from ISO 8601."""
    attempts = []
    for number, each in enumerate(formats, 1):
        cell = "text"
        if re.fullmatch("(%[dmyYHMS])+", each):
            # Digits alone need their full width, but for a first 0 that a spreadsheet has dropped.
            width = len(datetime(2000, 1, 1).strftime(each))
            cell = f"CASE WHEN {width} - length(text) IN (0, 1) THEN lpad(text, {width}, '0') END"
        elif "%Z" in each:
            # DuckDB takes BST for Bangladesh.
            cell = "CASE WHEN regexp_matches(text, 'UTC|GMT|[a-z]/[A-Z]') THEN text END"
        parsed = f"try_strptime({cell}, ${number})"
        # %Y also takes two digits, as a year of the first century.
        attempts.append(f"CASE WHEN year({parsed}) >= 1000 THEN {parsed}::TIMESTAMP END")

    def parse(distinct: Column) -> Column:
        values = _select(f"coalesce({', '.join(attempts)})", {"text": distinct}, formats)
        iso = pc.if_else(pc.match_substring_regex(distinct, r"^\d{4}-\d\d-\d\d"), distinct, None)
        return pc.coalesce(values, _dates(iso, "ymd"))

    try:
        return once_each(parse, text)
    except duckdb.InvalidInputException as error:
        raise ValueError(f"--date-format: {str(error).partition(': ')[2]}") from error


def order_of(date_format: str) -> str:
    """Such as "dmy", for a format that writes the month as a number."""
    return "".join(re.findall("%-?([dmyY])", date_format)).lower()


def durations(text: Column) -> Column:
    """Hours, minutes and perhaps seconds, whether of a day or of a stopwatch."""

    def parse(distinct: Column) -> Column:
        found = fields(distinct, f"(?i)^{_CLOCK}$")
        return _select(f"epoch_us(try_cast({_TIME} AS INTERVAL))", found).cast(pa.duration("us"))

    if not has(text, ":"):
        return pa.chunked_array([pa.nulls(len(text), pa.duration("us"))])
    if has(text, ":.*:"):
        # Beside 1:02:03, 59:10 may well be minutes and seconds.
        text = without(text, pc.match_substring_regex(text, r"^(2[5-9]|[3-5]\d):\d\d$"))
    return once_each(parse, text)


def from_serials(days: Column) -> Column:
    """A spreadsheet's numbers for the days from 1927 to 2119, to the second."""
    days = as_floats(days)
    days = pc.if_else(pc.and_(pc.greater(days, 10_000), pc.less(days, 80_000)), days, None)
    seconds = pc.round(pc.multiply(pc.subtract(days, _SERIAL_EPOCH), 86_400))
    return seconds.cast(pa.int64()).cast(pa.timestamp("s")).cast(pa.timestamp("us"))


def _select(expression: str, columns: dict[str, Column], parameters: Sequence[str] = ()) -> Column:
    with connect(n_jobs=1) as database:
        database.register("cells", pa.table(columns))
        values = database.sql(f"SELECT {expression} FROM cells", params=list(parameters))
        return values.to_arrow_table().column(0)
