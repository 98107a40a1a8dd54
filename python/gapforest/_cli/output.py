"""Results as files, each written whole or not at all, and as JSON."""

import csv
import io
import json
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gapforest._cli.cells import Column, is_text
from gapforest._cli.terminal import printable
from gapforest._system import replacing

# Spreadsheets run a cell that starts so, unless it is a number or a sign alone.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^[+\-]?(\d+\.?\d*([eE][+\-]?\d+)?)?$"


def check_destinations(inputs: Collection[str], **outputs: str | None) -> None:
    """Refuse, before any work, a file that cannot be written or that the command also uses."""
    taken = {Path(path).resolve() for path in inputs}
    is_piped = "-" in inputs
    for option, given in outputs.items():
        if given is None or (option, given) == ("output", "-"):
            continue
        path = Path(given).resolve()
        if path in taken or (is_piped and _is_standard_input(path)):
            problem = "the command already uses that file"
        elif path.exists() and not path.is_file():
            problem = "it is not a regular file"
        elif not path.parent.is_dir():
            problem = "its folder does not exist"
        elif not os.access(path.parent, os.W_OK):
            problem = "its folder cannot be written to"
        elif option == "output" and path.suffix.lower() in (
            ".xlsx",
            ".xls",
            ".json",
            ".npz",
            ".gz",
        ):
            problem = "the formats are .csv, .tsv and .parquet"
        else:
            taken.add(path)
            continue
        raise ValueError(f"Cannot write --{option} {given}: {problem}.")


def _is_standard_input(path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    except OSError:
        return False


def write_table(batches: Iterator[pa.Table], path: str | None) -> None:
    """Write at least one batch in the format of the path's suffix, or print CSV."""
    first = next(batches)
    batches = chain([first], batches)
    if path in (None, "-"):
        _write_text(batches, sys.stdout, ",")
        return
    suffix = Path(path).suffix.lower()
    with replacing(path) as file:
        if suffix in (".parquet", ".pq"):
            with pq.ParquetWriter(file, first.schema) as writer:
                for batch in batches:
                    writer.write_table(batch)
        else:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            _write_text(batches, text, "\t" if suffix == ".tsv" else ",")
            text.detach()


def _write_text(batches: Iterable[pa.Table], file: IO[str], separator: str) -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    for number, batch in enumerate(batches):
        rows: Iterable[Iterable[Any]] = zip(*map(_cells, batch.columns), strict=True)
        if number == 0:
            rows = chain([_cells(pa.chunked_array([batch.column_names]))], rows)
        if file.isatty():
            rows = (["" if cell is None else printable(cell) for cell in row] for row in rows)
        writer.writerows(rows)


def _cells(column: Column) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if is_text(column):
        is_formula = pc.and_not(
            pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _HARMLESS)
        )
        column = pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)
        # Before Python 3.13, csv leaves a lone carriage return unquoted, where it starts a row.
        column = pc.replace_substring_regex(column, r"\r\n?", "\n")
    return list(_without_nan(column).to_pylist())


def _without_nan(column: Column) -> Column:
    return pc.if_else(pc.is_nan(column), None, column) if column.type == pa.float64() else column


def records(table: pa.Table) -> list[dict[str, Any]]:
    """The rows as JSON can hold them: what is not finite is null."""
    columns = [
        pc.if_else(pc.is_finite(column), column, None)
        if pa.types.is_floating(column.type)
        else column
        for column in table.columns
    ]
    return list(pa.table(columns, names=table.column_names).to_pylist())


def as_json(content: Mapping[str, Any] | list[Any], indent: int | None = None) -> str:
    return json.dumps(content, indent=indent, allow_nan=False, default=str)
