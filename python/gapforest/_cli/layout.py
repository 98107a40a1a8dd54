"""Where the table stands in a text: below titles and units, and above totals and notes."""

import csv
import re
import unicodedata
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapforest._cli.cells import Column, as_floats
from gapforest._cli.numbers import numbers
from gapforest._cli.spellings import folded
from gapforest._cli.terminal import count
from gapforest._data.notation import DECIMAL_MARKS, MISSING_MARKS

# Of separators that split a text equally well, the first is taken.
_SEPARATORS = "\t;|, "
# Roughly a number or a time. It only tells the table from the words around it.
_FIGURE = re.compile(r"\W{0,3}\d[\d\W]*([eET][-+]?\d[\d\W]*)?[^\W\d]{0,3}\W?").fullmatch
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt\w*|average|mean|all|合计|合計|итого)"
    r"( .*|\W*)"
).fullmatch
_PROSE = re.compile(r"^[#*(`©=-]|: |\w+ \w+ \w+").search
_MAX_FOOTER = 50


class _Record(NamedTuple):
    # The lines that it takes, counted from 0.
    start: int
    stop: int
    cells: list[str]
    is_quoted: bool


@dataclass
class Layout:
    separator: str
    names: list[str]
    # The lines above the first row.
    n_lines: int
    # The most fields in any of the first rows.
    widest: int
    header: Sequence[str] = ()
    # The names that were made up for blanks in the header.
    unnamed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_layout(
    lines: Sequence[str], wanted: Collection[str], separator: str | None, options: Namespace
) -> Layout:
    """From the first lines. The header is the first that holds the `wanted` names, if any does."""
    first = next(number for number, line in enumerate(lines) if line.strip())
    if stated := re.fullmatch(r'"?sep=(.)"?\W*', lines[first], re.IGNORECASE):
        separator, first = separator or stated[1], first + 1
    words = set(map(folded, wanted))
    is_fixed = options.skip is not None or options.no_header
    splits = []
    for each in separator or _SEPARATORS:
        records = _records(lines, first, each)
        if not records:
            continue
        at = 0 if is_fixed else _header_place(records, words, each)
        header, below = records[at].cells, records[at + 1 :]
        has_labels = not options.no_header and _has_row_labels(records[at:], each)
        n_held = len(words.intersection(map(folded, header)))
        width = len(header) + has_labels
        regular = np.mean([len(row.cells) == width for row in below] or [True])
        # Any title has spaces.
        if each != " " or separator or (regular > 0.9 and (n_held or has_labels)):
            score = (n_held, width > 1 and (n_held > 0 or regular > 0.5), regular, -at)
            splits.append((score, each, records, at, has_labels))
    if not splits:
        raise ValueError("it has no rows, or a quotation mark that is never closed.")
    _, separator, records, at, has_labels = max(splits, key=lambda split: split[0])
    head, rows = records[at], [record.cells for record in records[at + 1 :]]
    widest = max(map(len, rows), default=0)
    if options.no_header:
        width = max(len(head.cells), _usual_width([head.cells, *rows]))
        return Layout(separator, _names([""] * width), head.start, widest)

    header = [""] * has_labels + head.cells
    layout = Layout(separator, _names(header), head.stop, widest, header)
    layout.unnamed = [name for name, cell in zip(layout.names, header, strict=True) if not cell]
    for name, cell in zip(layout.names, header, strict=True):
        if cell and name != unicodedata.normalize("NFC", cell):
            if words == {folded(cell)}:
                raise ValueError(f"several columns are named {cell!r}. Rename all but one.")
            layout.notes.append(f"A further column named {cell!r} is called {name!r}.")
    if at:
        above = count(head.start - first, "line")
        layout.notes.append(f"Skipped {above} above the header, from {_shown(records[0].cells)}.")
    is_known = len(words) > 1 and words <= set(map(folded, header))
    if options.skip is None and not is_known and _is_data(header, rows):
        raise ValueError(
            f"line {head.start + 1} ({_shown(header)}) looks like a row, and not like a header. "
            f"Give --no-header, or --skip {head.start} if it is one."
        )
    if len(rows) > 2 and _is_units(rows[0], rows[1:]):
        layout.n_lines = records[at + 1].stop
        layout.notes.append(f"Skipped the line of units below the header: {_shown(rows[0])}.")
    return layout


def _records(lines: Sequence[str], first: int, separator: str) -> list[_Record]:
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=separator != " ")
    records, start = [], first
    # Whatever is wrong with a line is reported when the whole text is split.
    with suppress(csv.Error):
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                is_quoted = lines[start].startswith('"')
                records.append(_Record(start, first + reader.line_num, stripped, is_quoted))
            start = first + reader.line_num
    return records


def _usual_width(rows: Iterable[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width] * width, width))


def _header_place(records: Sequence[_Record], words: set[str], separator: str) -> int:
    held = [len(words.intersection(map(folded, record.cells))) for record in records]
    most = max(held)
    places = [place for place, n_held in enumerate(held) if n_held == most]
    # A title may hold the target's name too, but does not span the table.
    width = _usual_width(_filled(record.cells) for record in records[places[0] :])
    for place in places:
        cells = records[place].cells
        spans = len(cells) >= width or _has_row_labels(records[place:], separator)
        if spans and 2 * sum(map(bool, cells)) > width - (cells[0] == ""):
            return place
    return places[0]


def _filled(cells: list[str]) -> list[str]:
    """Up to the last cell that is not empty."""
    return cells[: max(place for place, cell in enumerate(cells) if cell) + 1]


def _has_row_labels(records: Sequence[_Record], separator: str) -> bool:
    """Whether, as R's write.table has it, each row starts with a label that the header lacks."""
    head, rows = records[0], [record.cells for record in records[1:]]
    is_r = head.is_quoted or (separator in "\t " and len(head.cells) > 1)
    return (
        is_r
        and all(len(row) == len(head.cells) + 1 for row in rows)
        and any(row[-1] for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def _names(header: Sequence[str]) -> list[str]:
    """The header's own, with one made up for each blank and each repeat."""
    digits = len(str(len(header) - 1))
    own = [unicodedata.normalize("NFC", cell) for cell in header]
    names: dict[str, None] = {}
    taken = set(own)
    for place, cell in enumerate(own):
        name = stem = cell or f"column{place:0{digits}}"
        repeat = 0
        while name in names or (name != cell and name in taken):
            name = f"{stem}_{(repeat := repeat + 1)}"
        names[name] = None
    return list(names)


def _values(rows: Sequence[Sequence[str | None]], place: int) -> list[str]:
    cells = (row[place] for row in rows if place < len(row))
    return [cell for cell in cells if cell and cell.lower() not in MISSING_MARKS]


def _are_figures(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(_FIGURE(cell)) for cell in cells) > len(cells)


def _is_data(header: Sequence[str], rows: Sequence[list[str]]) -> bool:
    rows = [row for row in rows if row != header]
    n_alike = 0
    for place, name in enumerate(header):
        cells = _values(rows, place)
        if not _are_figures(cells):
            n_alike += name in cells
        elif _FIGURE(name):
            n_alike += 1
        elif name.lower() not in MISSING_MARKS:
            return False
    # Columns may be named by their positions, by years or by wavelengths.
    figures = [float(name) for name in header if re.fullmatch(r"[0-9]+(\.[0-9]+)?", name)]
    steps = [b - a for a, b in pairwise(figures)]
    is_even = steps == [1] or (len(steps) == 2 and steps[0] == steps[1] > 0)
    is_scale = is_even or (len(steps) > 2 and (min(steps) > 0 or max(steps) < 0))
    return not is_scale and n_alike >= max(2, len(header) / 2)


def _is_units(row: Sequence[str], below: Sequence[list[str]]) -> bool:
    """Whether the row has words above the columns of figures, and no value of any column."""
    n_words = n_texts = 0
    for place, cell in enumerate(row):
        cells = _values(below, place)
        if cell in cells or re.search(r"(?<![\w^-])-?\d(?!/)", cell):
            return False
        if _are_figures(cells):
            n_words += cell.lower() not in MISSING_MARKS
        else:
            n_texts += cell != ""
    # Otherwise it is more likely a row with a faulty cell.
    return n_words > n_texts and len(row) > 1


def _shown(cells: Sequence[str | None]) -> str:
    text = " ".join(filter(None, cells))
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def without_footer(last: pa.Table, is_whole: bool) -> tuple[pa.Table, list[str]]:
    """The last batch without the totals and notes below the table, and what to say of them.

    The cells that a short line lacks are null. `is_whole` if no batch came before.
    """
    end, notes = len(last), []
    tail = last[max(0, end - 2 * _MAX_FOOTER) :]
    rows = list(zip(*(pc.utf8_trim_whitespace(c).to_pylist() for c in tail.columns), strict=True))
    for back in range(1, min(_MAX_FOOTER, len(rows) - 1) + 1 if last.num_columns > 1 else 0):
        row, place = rows[-back], len(last) - back
        if not any(row):
            continue
        if _is_note(row, _values(rows[:-back], 0)):
            notes.append(f"Skipped a note below the table: {_shown(row)}.")
        elif _is_total(row, last[: place + 1], is_whole):
            notes.append(f"Left out a row of totals: {_shown(row)}.")
        else:
            break
        end = place
        # Empty rows that only set the footer apart go with it.
        while end > len(last) - len(rows) and not any(rows[end - len(last) - 1]):
            end -= 1
    return last[:end], notes


def _is_note(row: Sequence[str | None], above: Sequence[str]) -> bool:
    first = row[0]
    if not first or _FIGURE(first) or first in above or first.lower() in MISSING_MARKS:
        return False
    is_odd = _are_figures(above) or (
        bool(_PROSE(first)) and 2 * sum(bool(_PROSE(cell)) for cell in above) < len(above)
    )
    is_alone = not any(row[1:])
    return is_odd and (is_alone or (row[-1] is None and not _are_figures(list(filter(None, row)))))


def _is_total(row: Sequence[str | None], table: pa.Table, is_whole: bool) -> bool:
    """Whether `row`, the table's last, has a total's label or blanks, and the figures to match."""
    cells = [(cell, column) for cell, column in zip(row, table.columns, strict=True) if cell]
    figures = [column for cell, column in cells if _FIGURE(cell)]
    has_blanks = len(cells) < len(row)
    for cell, column in cells:
        if _TOTAL(label := folded(cell)) and pc.sum(pc.equal(column, cell)).as_py() <= 1:
            is_bare = has_blanks and label.rstrip(":") in ("total", "totals", "grand total")
            summary = np.mean if label.startswith(("average", "mean")) else np.sum
            # The row above may be another summary.
            tries = (_sums_up(each, summary, is_whole, n) for each in figures for n in (1, 2))
            return is_bare or any(tries)
    is_unlabelled = len(figures) == len(cells) and len(figures) + has_blanks > 1
    sums = (_sums_up(each, np.sum, is_whole, 1) for each in figures)
    return is_whole and len(table) > 4 and is_unlabelled and all(sums)


def _sums_up(column: Column, summary: Callable[..., Any], is_whole: bool, n_last: int) -> bool:
    """Whether the last cell is, but for rounding, the summary of all except the `n_last`."""
    for decimal in DECIMAL_MARKS:
        values, _ = numbers(pc.utf8_trim_whitespace(column), decimal)
        floats = as_floats(values).to_numpy()
        above, total = floats[:-n_last][np.isfinite(floats[:-n_last])], floats[-1]
        if np.count_nonzero(above) > 1 and total != 0:
            rounding = 0.002 * abs(total)
            # Any row is near the mean of a column that hardly varies, such as a year.
            is_telling = summary is np.sum or np.ptp(above) > 10 * rounding
            if is_telling and abs(total - summary(above)) <= rounding:
                return True
            # The earlier batches are gone, and would only add to a sum.
            if not is_whole and summary is np.sum and total > above.sum() > 0:
                return True
    return False
