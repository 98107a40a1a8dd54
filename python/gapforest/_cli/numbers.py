"""The one grammar of numbers. Each function gives null for a cell that it cannot read."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from gapforest._cli.cells import Column, fields, has, is_among, is_ascii, without

TRUTHS = {"true": True, "false": False}
ANSWERS = TRUTHS | {"yes": True, "no": False, "y": True, "n": False, "t": True, "f": False}

_CURRENCY_CODES = ("USD", "EUR", "GBP", "CHF", "JPY", "CAD", "AUD", "INR", "Rs", "kr")
# Only money may stand before the digits: A11 is a code.
_BEFORE = rf"[A-Z]{{0,2}}\p{{Sc}}|{'|'.join(_CURRENCY_CODES)}"
# Not \pL, which takes RE2 long to compile.
_AFTER = r"[%$]|[A-Za-z\x{a1}-\x{ffff}][A-Za-z\x{a1}-\x{ffff}/]*[23]?"


def plain_numbers(text: Column) -> Column | None:
    """None unless every cell is a number as programs write it. Integers if all are written so."""
    try:
        # A cast fails slowly, so a few cells go first.
        first, numbers = text[:100].cast(pa.float64()), text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if all(
        pc.all(pc.equal(each, pc.floor(each)), min_count=0).as_py() for each in (first, numbers)
    ):
        try:
            return text.cast(pa.int64())
        except pa.ArrowInvalid:
            pass
    return numbers


def numbers(text: Column, decimal: str, thousands: str = "") -> tuple[Column, str]:
    """The numbers, and the unit that stood beside them."""
    if decimal == "." or not has(text, r"\."):
        pointed = text if decimal == "." else pc.replace_substring(text, decimal, ".")
        if (values := plain_numbers(pointed)) is not None:
            return values, ""
    marks = {".", ",", " ", "'", thousands} - {decimal, ""}
    found = fields(_in_ascii(text), _pattern(decimal, marks))
    digits = found["digits"]
    for mark in marks:
        digits = pc.replace_substring(digits, mark, "")
    digits = pc.replace_substring(digits, decimal, ".")

    signs = pc.binary_join_element_wise(*(found[name] for name in "abcd"), "")
    digits = pc.if_else(is_among(signs, ["", "+", "-", "()"]), digits, None)
    minus = pc.if_else(is_among(signs, ["-", "()"]), "-", "")
    units = pc.binary_join_element_wise(found["before"], found["after"], "")
    # 1 year, 2 years.
    units = pc.replace_substring_regex(units, r"([a-z]{3})s$", r"\1")
    is_zero = pc.equal(digits.cast(pa.float64()), 0)
    unit, allowed = _one_unit(units.filter(pc.invert(is_zero)))
    digits = pc.if_else(pc.or_(is_among(units, allowed), is_zero), digits, None)
    return plain_numbers(pc.binary_join_element_wise(minus, digits, "")), unit


def _in_ascii(text: Column) -> Column:
    """Full-width digits, no-break spaces and typographic marks as a keyboard has them."""
    if is_ascii(text):
        return text
    # NFKC would also make 102 of ten squared.
    text = pc.utf8_normalize(without(text, pc.match_substring_regex(text, r"\d\p{No}")), "NFKC")
    text = pc.replace_substring_regex(text, "[\N{MINUS SIGN}\N{EN DASH}]", "-")
    return pc.replace_substring(text, "\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _pattern(decimal: str, marks: set[str]) -> str:
    point = re.escape(decimal)
    # Only whole groups, so that 12,5 never becomes 125. India's have two digits, and commas.
    groups = "|".join(
        rf"(?:{mark}\d{{{'2,3' if mark == ',' else '3'}}})*{mark}\d{{3}}"
        for mark in map(re.escape, sorted(marks))
    )
    digits = (
        rf"[1-9]\d{{0,2}}(?:{groups})(?:{point}\d*)?"
        rf"|(?:\d+(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    )
    return (
        rf"^(?P<a>[-+(]?) ?(?:(?P<before>{_BEFORE}) ?)?(?P<b>[-+(]?) *(?P<digits>{digits})"
        rf"(?P<c>\)?) ?(?P<after>{_AFTER})?(?P<d>[-)]?)$"
    )


def _one_unit(units: Column) -> tuple[str, list[str]]:
    """The column's unit, and what its cells may have. Only money may go without: 5k is not 5."""
    counts = sorted(pc.value_counts(units).to_pylist(), key=lambda each: -each["counts"])
    ranked = [each["values"] for each in counts] or [""]
    named = next(filter(None, ranked), "")
    return (named, [named, ""]) if named and is_money(named) else (ranked[0], ranked[:1])


def is_money(unit: str) -> bool:
    return unit in _CURRENCY_CODES or unicodedata.category(unit[-1]) == "Sc"


def booleans(text: Column, words: dict[str, bool]) -> Column:
    places = pc.index_in(pc.ascii_lower(text), pa.array(list(words), text.type))
    return pa.chunked_array([list(words.values())]).take(places)
