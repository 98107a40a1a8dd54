"""Columns of text that were probably not meant as categories, and the warning that says so."""

import re
from typing import Any, Literal, TypeAlias

from gapforest._data.levels import NEARLY_ALL, Tally
from gapforest._data.notation import MISSING_MARKS

Evidence: TypeAlias = Literal[
    "numbers", "thousands", "decimal_comma", "units", "dates", "identifier"
]

# What `str` makes of a whole number or of a missing one.
_CODE = re.compile(r"-?\d+(\.0)?|nan|None|<NA>").fullmatch
_DIGIT = re.compile(r"\d").search
_PLAIN = r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?"
# Digits may also be grouped by apostrophes, or by spaces of any width.
_THOUSANDS = rf"{_PLAIN}|[-+]?[1-9]\d{{0,2}}([,'\s]\d{{2,3}})*[,'\s]\d{{3}}(\.\d*)?"
_DECIMAL_COMMA = r"[-+]?(\d+|[1-9]\d{0,2}([.'\s]\d{3})+)(,\d+)?(e[-+]?\d+)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-(0[1-9]|1[0-2])|\d\d?[-/]\d\d?[-/](\d\d){1,2}"
    rf"|\d\d?\.\d\d?\.(\d{{4}}|\d\d)|\d\d?[- ]{_MONTH}[- ,]+(\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}"
)
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[-+]\d\d(:?\d\d)?))?"
# Of patterns that match equally many rows, the first is taken.
_PATTERNS: dict[Evidence, str] = {
    "numbers": _PLAIN,
    "thousands": _THOUSANDS,
    "decimal_comma": _DECIMAL_COMMA,
    "units": rf"[-+]?[$€£¥₹]?\s?({_THOUSANDS}|{_DECIMAL_COMMA})\s?[$€£¥₹%]?",
    "dates": rf"([a-z]{{3,9}},? )?({_DAY})([t ,]+{_CLOCK})?",
}
_WORDING: dict[Evidence, tuple[str, str]] = {
    "numbers": ("numbers", "pandas.to_numeric"),
    "thousands": ("numbers with separated thousands", "read_csv(..., thousands={mark!r})"),
    "decimal_comma": ("numbers with a decimal comma", "read_csv(..., decimal=',')"),
    "units": ("amounts of money or percentages", "str.strip and pandas.to_numeric"),
    "dates": ("dates", "read_csv(..., parse_dates=[{column!r}])"),
}


class AmbiguousColumnWarning(UserWarning):
    """A column is read as categories, but looks like numbers, dates or an identifier.

    Attributes
    ----------
    column : str or int
        Its name, or else its position.
    evidence : {"numbers", "thousands", "decimal_comma", "units", "dates", "identifier"}
        What it looks like.
    example : str or None
        For "numbers", the commonest value that is not one, if there is any. Else a typical value.
    finding, remedy : str
        The two halves of the message.
    """

    def __init__(
        self, column: Any, evidence: Evidence, example: str | None, finding: str, remedy: str
    ) -> None:
        super().__init__(column, evidence, example, finding, remedy)
        self.column, self.evidence, self.example = column, evidence, example
        self.finding, self.remedy = finding, remedy

    def __str__(self) -> str:
        return f"{self.finding} {self.remedy}"


def judge(tally: Tally, column: Any, is_declared: bool) -> AmbiguousColumnWarning | None:
    """The warning for a column of these levels, if it deserves one.

    A column whose type `is_declared` categorical may hold codes or days on purpose.
    """
    counts = tally.counts
    has_text = any(isinstance(level, str) for level in counts)
    if not (has_text or tally.is_nearly_distinct):
        return None
    # Commonest first, in an order that the rows' own does not change.
    texts = sorted(((str(level), n) for level, n in counts.items()), key=lambda x: (-x[1], x[0]))
    reading = "categories" if tally.is_identifier else f"{len(counts):,} categories"
    opening = f"Column {column!r} is read as {reading}, but"
    present = [(text, n) for text, n in texts if text.strip().lower() not in MISSING_MARKS]
    if has_text and (look := _best_look(present)) is not None:
        evidence, matches = look
        stray = next((text for text, _ in texts if text not in matches), None)
        # No reader takes whole numbers alone for text: someone has made codes of them.
        are_codes = not tally.is_nearly_distinct and all(_CODE(text) for text, _ in texts)
        if not are_codes and (not is_declared or (stray is not None and evidence != "dates")):
            share = sum(matches.values()) / sum(counts.values())
            return _misread(column, evidence, list(matches), stray, opening, share)
    if not tally.is_nearly_distinct:
        return None
    example = texts[0][0]
    return AmbiguousColumnWarning(
        column,
        "identifier",
        example,
        f"{opening} nearly all of its {counts.total():,} values are distinct, like an identifier's "
        f"(such as {shown(example)}). Those that occur once count as missing, and are not stored.",
        "Drop it, or list it in categorical_features.",
    )


def _best_look(texts: list[tuple[str, int]]) -> tuple[Evidence, dict[str, int]] | None:
    """The pattern that most rows match, with those texts, if it covers nearly all."""
    if not any(_DIGIT(text) for text, _ in texts):
        return None
    found: dict[Evidence, dict[str, int]] = {}
    for evidence, pattern in _PATTERNS.items():
        matches = re.compile(pattern, re.IGNORECASE).fullmatch
        found[evidence] = {text: n for text, n in texts if matches(text.strip())}
    best = max(found, key=lambda evidence: sum(found[evidence].values()))
    by_rows = sum(found[best].values()) >= NEARLY_ALL * sum(n for _, n in texts)
    by_levels = len(found[best]) >= NEARLY_ALL * len(texts)
    return (best, found[best]) if by_rows or by_levels else None


def _misread(
    column: Any, evidence: Evidence, texts: list[str], stray: str | None, opening: str, share: float
) -> AmbiguousColumnWarning:
    looks, tool = _WORDING[evidence]
    example, aside = stray, ""
    if evidence != "numbers":
        example = next((text for text in texts if not re.fullmatch(_PLAIN, text.strip())), texts[0])
        mark = re.search(r"(?<=\d)[,'\s]", example)
        tool = tool.format(column=column, mark=mark[0] if mark else ",")
        aside = f", such as {shown(example)}"
    if stray is not None:
        aside += f" (one that is not: {shown(stray)})"
        marks = f"na_values={shown(stray)}"
        tool = f"read_csv(..., {marks})" if evidence == "numbers" else f"{tool} and {marks}"
    # Rounded down, so that one stray in a million does not read as 100%.
    amount = "all" if stray is None else f"{int(share * 1000) / 10:g}%"
    return AmbiguousColumnWarning(
        column,
        evidence,
        example,
        f"{opening} {amount} of its values are {looks}{aside}.",
        f"Convert it, for example with {tool}, or list it in categorical_features.",
    )


def shown(value: Any, limit: int = 60) -> str:
    """A cell, for a message."""
    is_long = isinstance(value, str) and len(value) > limit
    return repr(f"{value[:limit]}..." if is_long else value)
