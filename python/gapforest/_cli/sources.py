"""A table file as batches of cells: text from CSV and workbooks, and typed values from the rest."""

import bz2
import difflib
import errno
import gzip
import io
import lzma
import re
import sys
import tempfile
import zlib
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gapforest._cli.arrays import read_arrays
from gapforest._cli.numbers import plain_numbers
from gapforest._cli.spellings import folded
from gapforest._cli.text import Text

# Enough to keep every thread busy, in some tens of megabytes.
_CELLS_A_BATCH = 1 << 20
# DuckDB's own unit of work.
_MIN_ROWS_A_BATCH = 2048
_NAMES_LISTED = 12
# An ending such as .gzip tells how the pages inside are compressed.
_is_named_parquet = re.compile(
    r"(?i)\.(parquet|parq|pq)(\.(gz|gzip|zst|zstd|snappy|br|lz4))?$"
).search
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OTHER_FORMATS = (".json", ".jsonl", ".zip", ".7z", ".tar", ".tgz", ".feather", ".npy")
_OPENERS: dict[str, Callable[[str], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(pa.OSFile(path), "zstd"),
}
# The options that only some kinds of file take.
_OPTIONS = {
    "text": ("encoding", "separator", "skip", "no_header", "no_usual_na"),
    "a workbook": ("sheet", "skip", "no_header", "no_usual_na"),
}


@dataclass(frozen=True)
class Source:
    path: str
    names: Sequence[str]
    # Yields the named columns. It can be called once.
    batches: Callable[[Sequence[str]], Iterator[pa.Table]]
    # None if the file has types of its own.
    separator: str | None = None
    # The names that were made up for blanks in the header.
    unnamed: Collection[str] = ()
    # What was skipped or padded. It is complete once all batches are read.
    notes: list[str] = field(default_factory=list)

    def find(self, wanted: str) -> str:
        """The column of that name, give or take case, accents' encoding and spaces."""
        if wanted in self.names:
            return wanted
        alike = [name for name in self.names if folded(name) == folded(wanted)]
        if len(alike) == 1:
            return alike[0]
        raise ValueError(f"{self.path} has no column {wanted!r}. {self._hint(folded(wanted))}")

    def _hint(self, wanted: str) -> str:
        by_folded = {folded(name): name for name in self.names}
        if len(self.names) == 1 and self.separator and wanted in next(iter(by_folded)):
            return (
                f"Its header is read as one name, {self.names[0][:60]!r}: give --separator, or "
                "look for a quotation mark that is never closed."
            )
        if nearest := difflib.get_close_matches(wanted, by_folded, n=1):
            return f"Did you mean {by_folded[nearest[0]]!r}?"
        more = ", ..." if len(self.names) > _NAMES_LISTED else "."
        return f"Its columns are {', '.join(map(repr, self.names[:_NAMES_LISTED]))}{more}"


@contextmanager
def open_source(options: Namespace, wanted: Collection[str]) -> Iterator[Source]:
    """The table of `options`. `wanted` are names that its header should hold."""
    path: str = options.table
    with ExitStack() as stack:
        with _blaming(path):
            kind = _kind(Path(path))
            for name in {*_OPTIONS["text"], "sheet"}.difference(_OPTIONS.get(kind, ())):
                if getattr(options, name):
                    raise ValueError(f"it is {kind}, which takes no --{name.replace('_', '-')}.")
            if kind in _OPTIONS:
                source = _text(path, kind, stack, wanted, options)
            else:
                source = _parquet(path) if kind == "Parquet" else _arrays(path)
        yield source


def _kind(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS and not path.is_dir():
        raise ValueError(f"cannot read {suffix} files. Save the table as CSV or Parquet.")
    if path.is_dir() or _is_named_parquet(path.name):
        return "Parquet"
    return "a workbook" if suffix in _WORKBOOKS else "an archive" if suffix == ".npz" else "text"


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, EOFError, lzma.LZMAError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error
        if getattr(error, "errno", None) == errno.ENOSPC:
            cause = "no room for a copy; set TMPDIR to a larger folder."
        raise ValueError(f"{path}: {cause}") from error


def _rows_a_batch(names: Sequence[str]) -> int:
    return max(_MIN_ROWS_A_BATCH, _CELLS_A_BATCH // len(names))


def _arrays(path: str) -> Source:
    X, y = read_arrays(path)
    if X is None:
        raise ValueError("the archive must hold an array named X")
    columns = {f"x{i}": column for i, column in enumerate(X.T)} | ({} if y is None else {"y": y})
    table = pa.table(columns)
    return Source(path, table.column_names, lambda names: iter([table.select(names)]))


def _text(
    path: str, kind: str, stack: ExitStack, wanted: Collection[str], options: Namespace
) -> Source:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gapforest-")))
    file: IO[str]
    if kind == "text":
        opener = _OPENERS.get(Path(path).suffix.lower(), partial(open, mode="rb"))
        encoding = "utf-8-sig" if options.encoding in (None, "utf-8") else options.encoding
        file = io.TextIOWrapper(sys.stdin.buffer if path == "-" else opener(path), encoding)
        separator, notes = options.separator, list[str]()
    else:
        # Only workbooks load calamine, whose library for Windows does not run under Wine 8.
        from gapforest._cli.workbook import read_sheet

        separator, (file, notes) = "\t", read_sheet(path, options.sheet)
    try:
        with file:
            text = Text(file, folder / "rows.csv", wanted, separator, options)
    except UnicodeError as error:
        raise ValueError(
            f"it is not {options.encoding or 'UTF-8'} text. Give its --encoding: Excel's CSV "
            'is often cp1252, and its "Unicode text" is utf-16.'
        ) from error
    layout = text.layout
    layout.notes[:0] = notes
    # Windows deletes no file that is still being read.
    rows = stack.enter_context(closing(text.batches(_rows_a_batch(layout.names))))

    def batches(names: Sequence[str]) -> Iterator[pa.Table]:
        with _blaming(path):
            for batch in rows:
                yield batch.select(names)

    return Source(path, layout.names, batches, layout.separator, layout.unnamed, layout.notes)


def _parquet(path: str) -> Source:
    root = Path(path)
    parts = _parts(root) if root.is_dir() else [root]
    schemas = []
    for part in parts:
        with _parquet_file(part) as file:
            schemas.append(file.schema_arrow)
        for name, uses in Counter(schemas[-1].names).items():
            if uses > 1:
                raise ValueError(f"several columns are named {name!r}. Rename all but one.")
        if odd := set(schemas[0].names) ^ set(schemas[-1].names):
            raise ValueError(f"only one of {parts[0].name} and {part.name} has {min(odd)!r}.")
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    keys = {name: cells for name, cells in _keys(root, parts).items() if name not in schema.names}

    def batches(names: Sequence[str]) -> Iterator[pa.Table]:
        stored = pa.schema([schema.field(name) for name in names if name not in keys])
        for number, part in enumerate(parts):
            with _blaming(str(part)), _parquet_file(part) as file:
                for batch in file.iter_batches(_rows_a_batch(names), columns=stored.names):
                    table = pa.table(batch).select(stored.names).cast(stored)
                    columns = dict(zip(stored.names, table.columns, strict=True))
                    columns |= {n: pa.repeat(keys[n][number], len(batch)) for n in keys}
                    yield pa.table({name: columns[name] for name in names})

    # pandas saves an index without a name as such a column.
    names = [name for name in [*schema.names, *keys] if not name.startswith("__index_level_")]
    return Source(path, names, batches)


@contextmanager
def _parquet_file(path: Path) -> Iterator[pq.ParquetFile]:
    # Opened here, since pyarrow would take a name such as s3://... for an address. Nanoseconds
    # reach only to the year 2262.
    with pa.OSFile(str(path)) as file:
        yield pq.ParquetFile(
            file, pre_buffer=False, buffer_size=1 << 16, coerce_int96_timestamp_unit="us"
        )


def _parts(folder: Path) -> list[Path]:
    """The files of data, with part 2 before part 10."""
    if (folder / "_delta_log").exists():
        raise ValueError("a Delta table also holds deleted rows. Export it as Parquet.")
    parts = [
        file
        for file in folder.rglob("*")
        if file.is_file()
        and (file.suffix == "" or _is_named_parquet(file.name))
        and not any(name.startswith(("_", ".")) for name in file.relative_to(folder).parts)
    ]
    if not parts:
        raise ValueError("the folder holds no Parquet file.")
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), part.as_posix()))


def _keys(root: Path, parts: Sequence[Path]) -> dict[str, pa.ChunkedArray]:
    """The columns that are stored in folders' names, such as year=2024, with a cell a part."""
    found = [
        dict(unquote(name).split("=", 1) for name in folders if "=" in name)
        for folders in (part.relative_to(root).parts[:-1] for part in parts)
    ]
    keys = {}
    for name in dict.fromkeys(name for each in found for name in each):
        cells = [each.get(name) for each in found]
        cells = [None if cell == "__HIVE_DEFAULT_PARTITION__" else cell for cell in cells]
        text = pa.chunked_array([cells], pa.string())
        values = plain_numbers(text)
        keys[name] = text if values is None else values
    return keys
