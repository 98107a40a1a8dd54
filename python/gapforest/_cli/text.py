"""Lines of text as batches of cells. DuckDB splits them."""

import re
from argparse import Namespace
from collections.abc import Collection, Generator, Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import IO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gapforest._cli.cells import Column, connect, has_bytes_within
from gapforest._cli.layout import find_layout, without_footer
from gapforest._cli.terminal import count

# The header is looked for in this many lines.
_HEAD_LINES = 200
_BLOCK = 1 << 20
# Ends the copy. Where it pads rows, DuckDB silently drops all that follows an unclosed quote.
_END = "\x04end"


class Text:
    """Copies the rows to `copy`, as UTF-8 with one kind of line end.

    DuckDB knows three encodings, refuses mixed line ends, and cannot read a pipe.
    """

    def __init__(
        self,
        file: IO[str],
        copy: Path,
        wanted: Collection[str],
        separator: str | None,
        options: Namespace,
    ) -> None:
        skip = options.skip or 0
        numbered = dropwhile(lambda line: line[1].isspace(), islice(enumerate(file), skip, None))
        head = list(islice(numbered, _HEAD_LINES))
        if not head:
            raise ValueError(f"it is empty{' after --skip' if skip else ''}.")
        if "\0" in head[0][1]:
            raise ValueError("it is not text, or needs an --encoding such as utf-16-le.")
        # Blanks stand in for what was skipped, so that lines keep their numbers.
        lines = ["\n"] * head[0][0] + [line for _, line in head]
        self.layout = layout = find_layout(lines, wanted, separator, options)
        self._copy, self._jobs = copy, options.jobs
        self._has_quotes, self._escape = False, '"'
        backslashed = re.compile(rf'\\"[^"\n{re.escape(layout.separator)}]')
        rest = iter(lambda: file.read(_BLOCK) + file.readline(), "")
        blocks = chain(["".join(lines[layout.n_lines :])], rest)
        # Columns past the header's take what follows the separators at the end of a line.
        self._width = max(len(layout.names) + 1, layout.widest)
        with copy.open("w", encoding="utf-8", newline="") as out:
            for block in blocks:
                # In a single column, a blank line is a missing value.
                out.write(re.sub("(?m)^\n", " \n", block) if len(layout.names) == 1 else block)
                if '"' in block:
                    self._has_quotes = True
                    self._escape = "\\" if backslashed.search(block) else self._escape
            out.write(f"\n{layout.separator * (self._width - 1)}{_END}\n")

    def batches(self, n_rows: int) -> Generator[pa.Table]:
        """Of all columns. What was padded or left out is added to the layout's notes."""
        n_short, notes = 0, self.layout.notes
        for batch in self._above_footer(n_rows):
            n_short += batch.columns[-1].null_count * (batch.num_columns > 1)
            yield self._without_headers(batch)
        if n_short:
            notes.append(
                f"Padded {count(n_short, 'row')} of fewer than {len(self.layout.names):,} fields "
                "with missing values at the end."
            )

    def _above_footer(self, n_rows: int) -> Iterator[pa.Table]:
        held, is_whole = None, True
        for batch in self._split(n_rows):
            if held is not None and 2 * len(batch) > n_rows:
                yield held
                held, is_whole = None, False
            # A short batch joins the one before, since a footer may begin there.
            held = batch if held is None else pa.concat_tables([held, batch])
        if held is not None:
            rows, notes = without_footer(held, is_whole)
            self.layout.notes += notes
            yield rows

    def _split(self, n_rows: int) -> Iterator[pa.Table]:
        is_ended = False
        try:
            with connect(self._jobs) as database:
                rows = database.read_csv(
                    str(self._copy),
                    auto_detect=False,
                    header=False,
                    hive_partitioning=False,
                    columns={f"c{i}": "VARCHAR" for i in range(self._width)},
                    delimiter=self.layout.separator,
                    quotechar='"',
                    escapechar=self._escape,
                    comment="",
                    # No cell is a carriage return, so only those that a line lacks are null.
                    na_values="\r",
                    null_padding=True,
                    # DuckDB cannot both pad rows and find line ends inside quotes in parallel.
                    parallel=not self._has_quotes,
                )
                with rows.to_arrow_reader(n_rows) as batches:
                    for batch in batches:
                        is_ended = batch.columns[-1][-1].as_py() == _END
                        yield self._checked(pa.table(batch[: len(batch) - is_ended]))
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise ValueError(self._broken_line(str(error))) from error
        if not is_ended:
            raise ValueError("a quotation mark is never closed.")

    def _checked(self, batch: pa.Table) -> pa.Table:
        columns = batch.columns[: len(self.layout.names)]
        for surplus in batch.columns[len(columns) :]:
            if pc.any(is_long := pc.not_equal(pc.utf8_trim_whitespace(surplus), "")).as_py():
                cells = batch.filter(is_long)[:1].to_pylist()[0].values()
                line = self.layout.separator.join(cell for cell in cells if cell is not None)
                raise ValueError(self._too_long(f"the line {line[:60]!r}"))
        for place, column in enumerate(columns if self._has_quotes else ()):
            self._check_quotes(place, column)
        table = pa.table(columns, names=self.layout.names)
        if len(columns) > 1 and columns[1].null_count:
            is_blank = pc.equal(pc.utf8_trim_whitespace(columns[0]).fill_null(""), "")
            table = table.filter(pc.invert(pc.and_(is_blank, pc.is_null(columns[1]))))
        return table

    def _check_quotes(self, place: int, column: Column) -> None:
        """Refuse a column whose cells of several lines all have the shape of whole rows."""
        separator, last = self.layout.separator, len(self.layout.names) - 1
        if last < (1 if separator == "\t" else 2) or has_bytes_within(column, " ", "\xff"):
            return
        cells = column.filter(pc.match_substring(column, "\n"))[:100].to_pylist()
        shapes = [[line.count(separator) for line in cell.split("\n")] for cell in cells]
        if cells and all(
            shape[0] == last - place and set(shape[1:-1]) <= {last} and shape[-1] == place
            for shape in shapes
        ):
            raise ValueError(
                f"a quotation mark before {cells[0][:30]!r} joins {len(shapes[0]):,} rows into one "
                "cell. Remove it, or save the table with its quotation marks doubled."
            )

    def _without_headers(self, batch: pa.Table) -> pa.Table:
        """Files that were joined repeat their header. It becomes an empty row."""
        if len(self.layout.header) < 2:
            return batch
        is_header = pa.scalar(True)
        for column, name in zip(batch.columns[::-1], self.layout.header[::-1], strict=True):
            is_header = pc.and_(is_header, pc.equal(pc.utf8_trim(column, " \ufeff"), name))
            if not pc.any(is_header).as_py():
                return batch
        self.layout.notes.append("The header is repeated further down, and counts as an empty row.")
        blanked = [pc.if_else(is_header.fill_null(False), "", each) for each in batch.columns]
        return pa.table(blanked, names=batch.column_names)

    def _too_long(self, line: str) -> str:
        return (
            f"{line} has more than the {count(len(self.layout.names), 'field')} of the header. "
            "Mend it, or give --skip if the header is further down, or --separator."
        )

    def _broken_line(self, message: str) -> str:
        """DuckDB's page about a line that it cannot read, as one sentence."""
        place = re.search(r"Error on Line: (\d+)\nOriginal Line: \s*(.{0,60})", message)
        if place is None:
            return message
        line = f"line {int(place[1]) + self.layout.n_lines} ({place[2]!r})"
        if "Expected Number of Columns" in message:
            return self._too_long(line)
        return f"{line} has a quotation mark out of place, or is too long."
