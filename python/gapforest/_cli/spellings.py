"""Which texts are one name or one level, although they were typed differently."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gapforest._cli.cells import Column, is_ascii, is_text, kind_of, once_each
from gapforest._cli.numbers import ANSWERS, booleans, numbers

# Beyond this many, levels are not words that someone typed.
_MAX_WORDS = 10_000
# A spelling is a slip if another is this many times as common.
_SLIP = 4
_KEYBOARD = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--", "\0\u200b\ufeff")


def typed(text: str) -> str:
    """The text with plain spaces, quotes, dashes and letters."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_KEYBOARD).split())


def folded(text: str) -> str:
    return typed(text).casefold()


def _word(text: str) -> str:
    """Also without a full stop, or the .0 of a code that has been a float."""
    return re.sub(r"(?<=\w)\.$|(?<=^\d)\.0$|(?<=\d\d)\.0$", "", folded(text))


def composed(text: Column) -> Column:
    """Accents joined to their letters, so that text which looks the same is the same."""

    def compose(distinct: Column) -> Column:
        cells = [each and unicodedata.normalize("NFC", each) for each in distinct.to_pylist()]
        return pa.chunked_array([cells], pa.string())

    return text if is_ascii(text) else once_each(compose, text)


def mended(name: str, text: Column) -> tuple[Column, list[str]]:
    """The column with each slip respelt as the word that it stands for, and what to say of it."""
    counts = pc.value_counts(text.drop_null())
    by_word = defaultdict(list)
    for each in counts.to_pylist() if len(counts) <= _MAX_WORDS else ():
        by_word[_word(each["values"])].append((-each["counts"], each["values"]))
    slips, rivals = {}, []
    for word, spellings in by_word.items():
        (most, usual), *others = sorted(spellings)
        # In short codes, such as the genotypes AA and Aa, case has a meaning.
        is_word = len(word) > 2 or word == "no"
        for n, other in others:
            if typed(other) == typed(usual) or (is_word and most <= _SLIP * n):
                slips[other] = usual
            else:
                rivals.append((usual, other))
    notes = [
        f"Column {name!r} holds both {usual!r} and {other!r}, which count as different values. "
        "If they mean the same, spell them alike."
        for usual, other in rivals[:1]
    ]
    if slips:
        other, usual = next(iter(slips.items()))
        more = f", and {len(slips) - 1:,} more spellings likewise" if len(slips) > 1 else ""
        notes.append(f"In column {name!r}, {other!r} is read as {usual!r}{more}.")
        respelt = pa.chunked_array([list(slips.values())])
        text = pc.coalesce(respelt.take(pc.index_in(text, pa.array(list(slips)))), text)
    return text, notes


class Levels:
    """Matches cells to the levels of a fitted column, whichever way either was read."""

    def __init__(self, levels: Sequence[Any], decimal: str) -> None:
        if len({isinstance(level, str) for level in levels}) > 1:
            # Arrow holds one type a column, and a forest knows a number by its text too.
            levels = [str(level) for level in levels]
        self._levels = pa.chunked_array([pa.array(levels, None if levels else pa.string())])
        self._decimal = decimal
        texts = {level: place for place, level in enumerate(levels) if isinstance(level, str)}
        # Text from a file is trimmed, and a model fitted in Python may know it untrimmed.
        self._place = {unicodedata.normalize("NFC", t.strip()): place for t, place in texts.items()}
        self._place |= {level: place for place, level in enumerate(levels)}
        # A word that the model knows in two spellings stands for neither.
        self._by_word: dict[str, int | None] = {}
        for text, place in texts.items():
            word = _word(text)
            self._by_word[word] = None if word in self._by_word else place
        answers = {ANSWERS.get(word): place for word, place in self._by_word.items()}
        if len(texts) == 2 and answers.keys() == {True, False}:
            self._by_word = {word: answers[truth] for word, truth in ANSWERS.items()}

    def __contains__(self, text: object) -> bool:
        return text in self._place

    def match(self, cells: Column) -> Column:
        """The level of each cell, or null."""
        if kind_of(cells) == "category" or is_text(self._levels):
            cells = cells.cast(pa.string())
        return once_each(self._match, cells)

    def _match(self, cells: Column) -> Column:
        if is_text(cells) and pa.types.is_boolean(self._levels.type):
            cells = booleans(cells, ANSWERS | {"1": True, "0": False})
        elif is_text(cells) and not is_text(self._levels):
            cells, _ = numbers(cells, self._decimal)
        return self._levels.take(pa.array(map(self._find, cells.to_pylist()), pa.int32()))

    def _find(self, cell: Any) -> int | None:
        if cell in self._place or not isinstance(cell, str):
            return self._place.get(cell)
        return self._by_word.get(_word(cell))
