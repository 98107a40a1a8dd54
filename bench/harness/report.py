"""Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence
from math import isfinite

from bench.harness.catalog import PEERS
from bench.harness.results import AtLeast, Run

Cell = str | int | float
Row = Mapping[str, Cell]


def cell(value: Cell) -> str:
    """Measurements get three significant digits; a missing one is left blank."""
    if isinstance(value, str):
        return value
    if not isfinite(value):
        return ""
    text = f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 99.95 else f"{value:#.3g}"
    return f"> {text}" if isinstance(value, AtLeast) else text


def table(rows: Sequence[Row]) -> str:
    """Columns that are blank throughout are left out."""
    columns = [name for name in rows[0] if any(cell(row[name]) for row in rows)]
    rules = ["---" if isinstance(rows[0][name], str) else "---:" for name in columns]
    lines = [columns, rules, *([cell(row[name]) for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def preamble(runs: Iterable[Run]) -> str:
    """The machine, the libraries, and where their work differs."""
    measured = [run for run in runs if run.version and not run.job.isa]
    machines = sorted({run.machine for run in measured})
    lines = [f"Measured on: {'; '.join(machines)}.", ""] if machines else []
    for name, peer in PEERS.items():
        if versions := sorted({run.version for run in measured if run.job.peer == name}):
            lines.append(f"- {name} {', '.join(versions)}{peer.caveat and ': '}{peer.caveat}")
    return "\n".join(lines)
