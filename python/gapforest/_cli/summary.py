"""The account that ``fit`` and ``audit`` give of a table and its forest: text, JSON and a page."""

from pathlib import Path
from typing import Any

from gapforest._cli.terminal import count, is_watched, print_table, printable
from gapforest._cli.training import Training
from gapforest._report.columns import describe
from gapforest._report.page import Origin, render
from gapforest._report.table import Table

# A terminal lists this many columns; --json lists them all.
_COLUMNS_LISTED = 40


def summary(training: Training) -> dict[str, Any]:
    data, forest = training.data, training.forest
    entries = {
        "task": data.task,
        "target": data.target,
        "n_rows": len(data.X),
        "n_rows_without_target": data.n_without_target,
        "columns": dict(zip(data.X.column_names, map(str, forest.feature_kinds_), strict=True)),
        "n_trees": int(forest.n_estimators_),
        "oob_error": training.oob_error,
        "oob_score": training.oob_score,
        "warnings": [message for _, message in data.warnings],
    }
    if data.task == "classify":
        entries["classes"] = forest.classes_.tolist()
    return entries


def print_summary(training: Training) -> None:
    data = training.data
    print(f"Read {count(len(data.X), 'row')} of {printable(data.path)}\n")
    table = Table(data.X, training.forest)
    lines = [("column", "read as", "missing", "values")]
    for position in range(min(len(table.names), _COLUMNS_LISTED)):
        column = describe(table, position)
        lines.append((column.name, column.kind, f"{column.n_missing:,}", column.values))
    print_table(lines, right={2})
    if len(table.names) > _COLUMNS_LISTED:
        print(f"  and {len(table.names) - _COLUMNS_LISTED:,} more, which --json lists")
    print(f"\nTask: {printable(_purpose(training))}")
    training.print_outcome()


def _purpose(training: Training) -> str:
    data = training.data
    if data.y is None:
        return "tell the table from a copy with shuffled columns"
    if data.task == "regress":
        return f"predict the number {data.target!r}"
    n_classes = len(training.forest.classes_)
    is_numeric = data.y.dtype.kind in "iuf" and n_classes > 2
    purpose = f"classify {data.target!r} into {n_classes:,} classes"
    return purpose + (" (if it is a quantity, give --task regress)" if is_numeric else "")


def write_report(training: Training, path: str) -> None:
    data = training.data
    origin = Origin(Path(data.path).name, data.target, data.rows, data.warnings)
    render(training.findings, origin, show_progress=is_watched()).save(path)
