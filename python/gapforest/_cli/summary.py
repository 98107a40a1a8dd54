"""The account that ``fit`` and ``audit`` give of a table and its forest: text, JSON and a page."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from gapforest._cli.output import records
from gapforest._cli.terminal import count, is_watched, print_table, printable
from gapforest._cli.training import Training
from gapforest._report.columns import describe
from gapforest._report.findings import Findings
from gapforest._report.page import Origin, render
from gapforest._report.warning_log import WarningLog
from gapforest._report.wording import with_error

# A terminal lists this many columns; --json lists them all.
_COLUMNS_LISTED = 40
_GAINS_LISTED = 10


def summary(training: Training, log: WarningLog) -> dict[str, Any]:
    data, forest = training.data, training.forest
    entries = {
        "task": data.task,
        "target": data.target,
        "n_rows": len(data.X),
        "n_rows_without_target": data.n_without_target,
        "columns": dict(zip(data.X.column_names, map(str, forest.feature_kinds_), strict=True)),
        "left_out": dict(data.left_out),
        "n_trees": int(forest.n_estimators_),
        "oob_error": training.oob_error,
        "oob_score": training.oob_score,
        "importances": _importances(training.findings),
    }
    if data.task == "classify":
        entries["classes"] = forest.classes_.tolist()
    return entries | {"warnings": list(log.so_far())}


def _importances(findings: Findings) -> list[dict[str, Any]] | None:
    gains = findings.gains
    if gains is None:
        return None
    table = {
        "column": findings.table.names,
        "importance": gains.importances_mean,
        "standard_error": gains.standard_errors,
        "z_score": gains.z_scores,
        "beats_chance": gains.beats_chance,
    }
    return records(pa.table(table).take(findings.ranked_features))


def print_summary(training: Training) -> None:
    data = training.data
    print(f"Read {count(len(data.X), 'row')} of {printable(data.path)}\n")
    table = training.findings.table
    lines = [("column", "read as", "missing", "values")]
    for position in range(min(len(table.names), _COLUMNS_LISTED)):
        column = describe(table, position)
        lines.append((column.name, column.kind, f"{column.n_missing:,}", column.values))
    print_table(lines, right={2})
    if len(table.names) > _COLUMNS_LISTED:
        print(f"  and {len(table.names) - _COLUMNS_LISTED:,} more, which --json lists")
    print(f"\nTask: {printable(_purpose(training))}")
    training.print_outcome()
    _print_importances(training.findings)


def _print_importances(findings: Findings) -> None:
    gains = findings.gains
    if gains is None:
        return
    n_telling = int(gains.beats_chance.sum())
    if n_telling == 0:
        print("\nNo column's OOB gain beats chance")
        return
    print(f"\nOOB gain beats chance in {n_telling:,} of {count(len(gains.z_scores), 'column')}:\n")
    lines = [("column", "gain", "standard error")]
    for position in findings.ranked_features[: min(n_telling, _GAINS_LISTED)]:
        figures = with_error(gains.importances_mean[position], gains.standard_errors[position])
        lines.append((findings.table.names[position], *figures))
    print_table(lines, right={1, 2})
    if n_telling > _GAINS_LISTED:
        print(f"  and {n_telling - _GAINS_LISTED:,} more, which --json lists")


def _purpose(training: Training) -> str:
    data = training.data
    if data.y is None:
        return "tell the table from a copy with shuffled columns"
    if data.task == "regress":
        return f"predict the number {data.target!r}"
    n_classes = len(training.forest.classes_)
    is_numeric = data.y.dtype.kind in "iuf" and n_classes > 2
    purpose = f"classify {data.target!r} into {n_classes:,} class{'es' * (n_classes > 1)}"
    return purpose + (" (if it is a quantity, give --task regress)" if is_numeric else "")


def write_report(training: Training, path: str, log: WarningLog) -> None:
    data = training.data
    origin = Origin(Path(data.path).name, data.target, data.rows, data.warnings)
    render(training.findings, origin, log, show_progress=is_watched()).save(path)
