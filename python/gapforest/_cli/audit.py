"""``gapforest audit``: the rows of a table that are most likely to be wrong."""

from argparse import Namespace
from typing import Any

import pyarrow as pa

from gapforest._cli.arguments import DEFAULT_TOP
from gapforest._cli.dataset import read_dataset
from gapforest._cli.output import as_json, check_destinations, records, write_table
from gapforest._cli.summary import print_summary, summary, write_report
from gapforest._cli.terminal import count, print_table, printable
from gapforest._cli.training import Training, parameters_of, train
from gapforest._report.findings import Findings
from gapforest._report.warning_log import WarningLog
from gapforest._report.wording import cell, first_few


def run(options: Namespace, log: WarningLog) -> None:
    if options.json and options.output == "-":
        raise ValueError("--json and --output - would both print; give one.")
    check_destinations([options.table], output=options.output, report=options.report)
    parameters = parameters_of(options)
    training = train(read_dataset(options), parameters, tune=not options.no_tune)
    table = _worst_first(training)[: options.top]
    if options.output:
        write_table(iter([table]), options.output)
    if options.report:
        write_report(training, options.report, log)

    listed = table[: options.top or DEFAULT_TOP]
    files = {"output": options.output, "report": options.report}
    if options.json:
        found = _label_summary(training.findings) | {"outliers": records(listed)}
        print(as_json(summary(training, log) | found | files, indent=2))
    elif options.output != "-":
        print_summary(training)
        _print_label_summary(training.findings)
        _print_rows(listed, training.findings)
        saved = [f"Saved the {what} to {printable(path)}" for what, path in files.items() if path]
        if saved:
            print("", *saved, sep="\n")


def _worst_first(training: Training) -> pa.Table:
    findings = training.findings
    columns = training.audit_columns()
    if findings.label_issues is not None:
        columns["suspect_label"] = findings.is_suspect
    return pa.table(columns).take(findings.most_doubtful)


def _label_summary(findings: Findings) -> dict[str, Any]:
    issues = findings.label_issues
    if issues is None:
        return {}
    return {"n_suspect_labels": len(issues.rows), "unaudited_classes": issues.unaudited.tolist()}


def _print_label_summary(findings: Findings) -> None:
    issues = findings.label_issues
    if issues is None:
        return
    n_audited = int(findings.is_audited.sum())
    if findings.can_audit or len(issues.rows):
        print(f"\nSuspect labels: {len(issues.rows):,} of {count(n_audited, 'audited row')}")
    else:
        print("\nSuspect labels: unknown, since the labels cannot be audited")
    if len(issues.unaudited):
        names = printable(first_few([repr(label) for label in issues.unaudited.tolist()]))
        print(
            f"Cannot be audited: {names}. The forest hardly recognises such rows; none is listed."
        )


def _print_rows(listed: pa.Table, findings: Findings) -> None:
    if len(listed) == 0:
        return
    print("\nThe most outlying rows (row 0 is the first below the header):\n")
    lines = [[cell(value) for value in row.values()] for row in listed.to_pylist()]
    right = [i for i, column in enumerate(listed.columns) if column.type != pa.string()]
    print_table([listed.column_names, *lines], right)
    if findings.confirms(findings.most_doubtful[: len(listed)]):
        print("\nThe forest predicts the given label for each of these, so none looks mislabelled.")
