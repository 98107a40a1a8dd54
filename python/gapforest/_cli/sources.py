"""A table file as batches of cells: text from CSV, and typed values from Parquet and ``.npz``."""

import difflib
import errno
import io
import re
import sys
import tempfile
import unicodedata
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from gapforest._cli.arguments import USUAL_NA
from gapforest._cli.arrays import read_arrays
from gapforest._cli.notation import connect
from gapforest._cli.terminal import count

# Enough to keep every thread busy, in some tens of megabytes.
_CELLS_A_BATCH = 1 << 20
# DuckDB's own unit of work.
_MIN_ROWS_A_BATCH = 2048
# How far down a file its real header is looked for, to say where it stands.
_HEAD_LINES = 50
_NAMES_LISTED = 12
_MARKS = r'[,;\t|"]'
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".feather", ".npy")
# Left to guess these, DuckDB drops rows that start with "#", and lines that it takes for titles.
_FIXED_DIALECT: dict[str, Any] = {"quote": '"', "comment": "", "skip": 0}


@dataclass(frozen=True)
class Source:
    path: str
    names: Sequence[str]
    # Yields the named columns. It can be called once.
    batches: Callable[[Sequence[str]], Iterator[pa.Table]]
    # The rest is known of text files only. `head` has the first lines, and their numbers.
    separator: str | None = None
    date_formats: Sequence[str] = ()
    head: Sequence[tuple[int, str]] = ()

    @property
    def is_text(self) -> bool:
        return self.separator is not None

    def find(self, wanted: str) -> str:
        """The column of that name, give or take case, accents' encoding and outer spaces."""
        if wanted in self.names:
            return wanted
        alike = [name for name in self.names if _folded(name) == _folded(wanted)]
        if len(alike) == 1:
            return alike[0]
        raise ValueError(f"{self.path} has no column {wanted!r}. {self._hint(_folded(wanted))}")

    def _hint(self, wanted: str) -> str:
        lines = [n for n, line in self.head if wanted in map(_folded, re.split(_MARKS, line))]
        if lines and lines[0] > self.head[0][0]:
            return (
                f"That name stands on line {lines[0]}; if that is the header, "
                f"give --skip {lines[0] - 1}."
            )
        by_folded = {_folded(name): name for name in self.names}
        if len(self.names) == 1 and self.is_text and wanted in next(iter(by_folded)):
            return (
                f"Its header is read as one name, {self.names[0]!r}: give --separator, or look "
                "for a quotation mark that is never closed."
            )
        if nearest := difflib.get_close_matches(wanted, by_folded, n=1):
            return f"Did you mean {by_folded[nearest[0]]!r}?"
        more = ", ..." if len(self.names) > _NAMES_LISTED else "."
        return f"Its columns are {', '.join(map(repr, self.names[:_NAMES_LISTED]))}{more}"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


@contextmanager
def open_source(options: Namespace) -> Iterator[Source]:
    path: str = options.table
    suffix = Path(path).suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{path}: cannot read {suffix} files. Save the table as CSV or Parquet.")
    if suffix not in (".parquet", ".pq", ".npz"):
        with tempfile.TemporaryDirectory(prefix="gapforest-") as folder:
            yield _text(path, Path(folder, "table.csv"), options)
        return
    for name in ("encoding", "skip", "no_header", "separator", "no_usual_na"):
        if getattr(options, name):
            raise ValueError(
                f"--{name.replace('_', '-')} is for text files, and {path} is not one."
            )
    with _blaming(path):
        source = _arrays(path) if suffix == ".npz" else _parquet(path)
    yield source


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _rows_a_batch(names: Sequence[str]) -> int:
    return max(_MIN_ROWS_A_BATCH, _CELLS_A_BATCH // len(names))


def _arrays(path: str) -> Source:
    X, y = read_arrays(path)
    if X is None:
        raise ValueError("the archive must hold an array named X")
    columns = {f"x{i}": column for i, column in enumerate(X.T)} | ({} if y is None else {"y": y})
    table = pa.table(columns)
    return Source(path, table.column_names, lambda names: iter([table.select(names)]))


def _parquet(path: str) -> Source:
    # Opened here, since pyarrow would take a name such as s3://... for an address.
    file = pq.ParquetFile(pa.OSFile(path), pre_buffer=False, buffer_size=1 << 16)

    def batches(names: Sequence[str]) -> Iterator[pa.Table]:
        with _blaming(path), file:
            for batch in file.iter_batches(_rows_a_batch(names), columns=names):
                yield pa.table(batch)

    # pandas saves an index without a name as such a column.
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    return Source(path, names, batches)


def _text(path: str, copy: Path, options: Namespace) -> Source:
    head = _decode(path, copy, options)
    database = connect(options.jobs)
    dialect = _FIXED_DIALECT | {"header": not options.no_header}
    try:
        separator, escape, columns, *formats = _sniff(database, copy, dialect, options)
    except duckdb.Error as error:
        raise ValueError(
            f"{path} cannot be split into columns. Look for a quotation mark that is never "
            "closed, or give --separator or --skip."
        ) from error
    header = [unicodedata.normalize("NFC", column["name"]) for column in columns]
    dialect |= {"delimiter": separator, "escape": "\\" if escape == "\\" else '"'}

    def batches(names: Sequence[str]) -> Iterator[pa.Table]:
        # Columns go by number, so that no name of the user's enters the query.
        numbered = {name: f"c{i}" for i, name in enumerate(header)}
        settings = dialect | {"columns": dict.fromkeys(numbered.values(), "VARCHAR")}
        query = (
            f"SELECT {', '.join(numbered[name] for name in names)} FROM read_csv($path, "
            f"auto_detect=false, hive_partitioning=false, {_placeholders(settings)})"
        )
        try:
            rows = database.sql(query, params=settings | {"path": str(copy)})
            for batch in rows.to_arrow_reader(_rows_a_batch(names)):
                yield pa.table(batch.columns, names=names)
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise ValueError(f"{path}: {_broken_line(str(error), head)}") from error

    return Source(path, header, batches, separator, [each for each in formats if each], head)


def _decode(path: str, copy: Path, options: Namespace) -> list[tuple[int, str]]:
    """Copy the table as UTF-8 with one kind of line end, and return its first lines by number.

    DuckDB knows three encodings, refuses mixed line ends, cannot read a pipe twice, and silently
    skips a header that it cannot decode.
    """
    encoding = "utf-8-sig" if options.encoding in (None, "utf-8") else options.encoding
    try:
        with (
            io.TextIOWrapper(_bytes(path), encoding) as text,
            copy.open("w", encoding="utf-8") as out,
        ):
            lines = islice(enumerate(text, 1), options.skip, None)
            head = list(islice(dropwhile(lambda line: line[1].isspace(), lines), _HEAD_LINES))
            for part in (head, lines):
                out.writelines("\n" if line.lstrip(" ") in "\n" else line for _, line in part)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {options.encoding or 'UTF-8'} text. Give its --encoding: Excel's CSV "
            'is often cp1252, and its "Unicode text" is utf-16.'
        ) from error
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise ValueError(
                f"No room for a copy of {path}; set TMPDIR to a larger folder."
            ) from error
        raise ValueError(f"{path}: {error.strerror or error}") from error
    if not head:
        raise ValueError(f"{path} is empty{' after --skip' if options.skip else ''}.")
    if "\0" in head[0][1]:
        raise ValueError(f"{path} is not text, or needs an --encoding such as utf-16-le.")
    return head


def _bytes(path: str) -> Any:
    if path == "-":
        return sys.stdin.buffer
    # pyarrow undoes the compression that a name's suffix states.
    if Path(path).suffix in (".gz", ".bz2", ".zst"):
        return pa.input_stream(path)
    return open(path, "rb")


def _placeholders(settings: Iterable[str]) -> str:
    return ", ".join(f"{name}=${name}" for name in settings)


def _sniff(
    database: duckdb.DuckDBPyConnection, copy: Path, dialect: dict[str, Any], options: Namespace
) -> tuple[Any, ...]:
    settings = dialect | {"nullstr": ["", *USUAL_NA, *options.na]}
    if options.separator:
        settings["delimiter"] = options.separator
    # Without ignore_errors, one ragged line makes the whole file a single column.
    query = (
        "SELECT Delimiter, Escape, Columns, DateFormat, TimestampFormat "
        f"FROM sniff_csv($path, ignore_errors=true, {_placeholders(settings)})"
    )
    return database.sql(query, params=settings | {"path": str(copy)}).fetchall()[0]


def _broken_line(message: str, head: Sequence[tuple[int, str]]) -> str:
    """DuckDB's page about a line that it cannot read, as one sentence."""
    place = re.search(r"Error on Line: (\d+)\nOriginal Line: \s*(.{0,60})", message)
    if place is None:
        return message
    line = f"line {int(place[1]) + head[0][0] - 1} ({place[2]!r})"
    widths = re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message)
    if widths is None:
        return f"{line} has a quotation mark out of place, or is too long."
    expected, found = int(widths[1]), int(widths[2])
    return (
        f"{line} has {'more' if found > expected else 'fewer'} than the {count(expected, 'field')} "
        f"of line {head[0][0]}. Mend it, or give --skip if the header is further down, or "
        "--separator."
    )
