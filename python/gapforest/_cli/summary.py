"""The account that ``fit`` and ``audit`` give of a table and its forest: text, JSON and a page."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from gapforest._cli.output import records
from gapforest._cli.terminal import count, is_watched, print_table, printable
from gapforest._cli.training import Training
from gapforest._report.columns import describe
from gapforest._report.findings import Findings
from gapforest._report.page import Origin, Subject, render
from gapforest._report.tasks import TwoClasses
from gapforest._report.warning_log import WarningLog
from gapforest._report.wording import percent_with_error

# A terminal lists this many columns; --json lists them all.
_COLUMNS_LISTED = 40
_GAINS_LISTED = 10
# These say how the command ran, and do not change the model.
_NOT_OF_THE_MODEL = ("n_jobs", "verbose")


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
        "parameters": {k: v for k, v in forest.get_params().items() if k not in _NOT_OF_THE_MODEL},
        "tuned": list(training.tuned),
        "oob_error": training.oob_error,
        "oob_score": training.oob_score,
        **_further_scores(training),
        "verdicts": training.checks.verdicts,
        "importances": _importances(training.findings),
    }
    if data.task == "classify":
        entries["classes"] = forest.classes_.tolist()
    if data.event is not None and data.y is not None:
        entries |= {"event": data.event, "n_events": int(data.y["event"].sum())}
    return entries | {"warnings": list(log.so_far())}


def _further_scores(training: Training) -> dict[str, Any]:
    """The entries that only some tables have; null where too few rows are left to tell."""
    findings, later = training.findings, training.checks.later
    task, entries = findings.task, dict[str, Any]()
    has_dates = task is not None and "time" in findings.table.kinds
    if isinstance(task, TwoClasses):
        entries["oob_auc"] = training.oob_auc and training.oob_auc.value
        if has_dates:
            area = later and task.auc(later.rows)
            entries["later_auc"] = area and area.value
    if task is not None and has_dates:
        entries["later_score"] = later and task.score(later.rows)
    return entries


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
    _print_later(training)
    for verdict in filter(None, [*training.checks.verdicts, training.checks.overlooked]):
        print(f"\n{_plain(verdict)}")
    _print_importances(training.findings)


def _plain(text: str) -> str:
    """Not every terminal's encoding has a superscript."""
    return printable(text.replace("R\N{SUPERSCRIPT TWO}", "R^2"))


def _print_later(training: Training) -> None:
    later = training.checks.later
    if later is None:
        return
    figure = later.figures[0]
    beside = f"; out of bag, {later.oob_figures[0].text}" if later.oob_figures else ""
    print(
        _plain(
            f"Later rows: {figure.name} {figure.text} ({figure.meaning}{beside}), on the "
            f"{count(len(later.rows), 'row')} with {later.column!r} from {later.start}, by a "
            "forest of the earlier ones"
        )
    )


def _print_importances(findings: Findings) -> None:
    gains = findings.gains
    if gains is None:
        return
    n_telling = int(gains.beats_chance.sum())
    if n_telling == 0:
        print("\nNo column's OOB gain beats chance")
        return
    print(f"\nOOB gain beats chance in {n_telling:,} of {count(len(gains.z_scores), 'column')}:\n")
    lines = [("column", "share of gain", "standard error")]
    for position in findings.ranked_features[: min(n_telling, _GAINS_LISTED)]:
        figures = percent_with_error(gains.shares[position], gains.share_errors[position])
        lines.append((findings.table.names[position], *figures))
    print_table(lines, right={1, 2})
    if n_telling > _GAINS_LISTED:
        print(f"  and {n_telling - _GAINS_LISTED:,} more, which --json lists")


def _purpose(training: Training) -> str:
    data = training.data
    if data.y is None:
        return "tell the table from a copy with shuffled columns"
    if data.event is not None:
        n_events = int(data.y["event"].sum())
        counts = f"{count(n_events, 'event')}, {len(data.y) - n_events:,} censored"
        return f"predict the time {data.target!r} until {data.event!r} ({counts})"
    if data.task == "regress":
        return f"predict the number {data.target!r}"
    n_classes = len(training.forest.classes_)
    is_numeric = data.y.dtype.kind in "iuf" and n_classes > 2
    purpose = f"classify {data.target!r} into {n_classes:,} class{'es' * (n_classes > 1)}"
    return purpose + (" (if it is a quantity, give --task regress)" if is_numeric else "")


def write_report(training: Training, path: str, log: WarningLog) -> None:
    data = training.data
    origin = Origin(Path(data.path).name, data.target, data.rows, data.warnings)
    subject = Subject(training.findings, training.checks, origin)
    render(subject, log, show_progress=is_watched()).save(path)
