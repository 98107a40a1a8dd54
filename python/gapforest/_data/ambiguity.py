"""Columns of text that were probably not meant as categories, and the warning that says so."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from gapforest._data.levels import Level

Evidence: TypeAlias = Literal[
    "numbers", "thousands", "decimal_comma", "units", "dates", "identifier"
]

# The share of a column's rows, or of its levels, that counts as nearly all.
_NEARLY_ALL = 0.9
# In fewer rows, real categories may well all differ.
_IDENTIFIER_ROWS = 30
# However many rows hold these, they say nothing against a column of numbers or dates.
_GAP_MARKS = {"", "?", "-", "--", ".", "*", "na", "n/a", "#n/a", "nan", "nat", "none", "null"}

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


def judge(
    counts: Mapping[Level, int], column: Any, is_declared: bool
) -> AmbiguousColumnWarning | None:
    """The warning for a column with this many rows of each level, if it deserves one.

    A column whose type `is_declared` categorical may hold codes or days on purpose.
    """
    if not any(isinstance(level, str) for level in counts):
        return None
    # Commonest first, in an order that the rows' own does not change.
    texts = sorted(((str(level), n) for level, n in counts.items()), key=lambda x: (-x[1], x[0]))
    opening = f"Column {column!r} is read as {len(counts):,} categories, but"
    look = _best_look([(text, n) for text, n in texts if text.strip().lower() not in _GAP_MARKS])
    if look is not None:
        evidence, matches = look
        stray = next((text for text, _ in texts if text not in matches), None)
        if not is_declared or (stray is not None and evidence != "dates"):
            share = sum(matches.values()) / sum(counts.values())
            return _misread(column, evidence, list(matches), stray, opening, share)
    n_rows = sum(counts.values())
    if n_rows < _IDENTIFIER_ROWS or len(counts) < _NEARLY_ALL * n_rows:
        return None
    example = texts[0][0]
    return AmbiguousColumnWarning(
        column,
        "identifier",
        example,
        f"{opening} nearly all of its {n_rows:,} values are distinct, like an identifier's (such "
        f"as {_shown(example)}).",
        "Drop it, or list it in categorical_features.",
    )


def _best_look(texts: list[tuple[str, int]]) -> tuple[Evidence, dict[str, int]] | None:
    """The pattern that most rows match, with those texts, if it covers nearly all."""
    found: dict[Evidence, dict[str, int]] = {}
    for evidence, pattern in _PATTERNS.items():
        matches = re.compile(pattern, re.IGNORECASE).fullmatch
        found[evidence] = {text: n for text, n in texts if matches(text.strip())}
    best = max(found, key=lambda evidence: sum(found[evidence].values()))
    by_rows = sum(found[best].values()) >= _NEARLY_ALL * sum(n for _, n in texts)
    by_levels = len(found[best]) >= _NEARLY_ALL * len(texts)
    return (best, found[best]) if texts and (by_rows or by_levels) else None


def _misread(
    column: Any, evidence: Evidence, texts: list[str], stray: str | None, opening: str, share: float
) -> AmbiguousColumnWarning:
    looks, tool = _WORDING[evidence]
    example, aside = stray, ""
    if evidence != "numbers":
        example = next((text for text in texts if not re.fullmatch(_PLAIN, text.strip())), texts[0])
        mark = re.search(r"(?<=\d)[,'\s]", example)
        tool = tool.format(column=column, mark=mark[0] if mark else ",")
        aside = f", such as {_shown(example)}"
    if stray is not None:
        aside += f" (one that is not: {_shown(stray)})"
        gaps = f"na_values={_shown(stray)}"
        tool = f"read_csv(..., {gaps})" if evidence == "numbers" else f"{tool} and {gaps}"
    # Rounded down, so that one stray in a million does not read as 100%.
    amount = "all" if stray is None else f"{int(share * 1000) / 10:g}%"
    return AmbiguousColumnWarning(
        column,
        evidence,
        example,
        f"{opening} {amount} of its values are {looks}{aside}.",
        f"Convert it, for example with {tool}, or list it in categorical_features.",
    )


def _shown(text: str, limit: int = 60) -> str:
    return repr(text if len(text) <= limit else f"{text[:limit]}...")
