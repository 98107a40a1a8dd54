"""``gapforest audit``: the rows of a table that are most likely to be wrong."""

from argparse import Namespace
from typing import Any

import pyarrow as pa

from gapforest._cli.arguments import DEFAULT_TOP
from gapforest._cli.output import as_json, check_destinations, records, write_table
from gapforest._cli.terminal import print_table, printable
from gapforest._cli.training import Training, train
from gapforest._report.findings import Findings
from gapforest._report.wording import cell


def run(options: Namespace) -> None:
    if options.json and options.output == "-":
        raise ValueError("--json and --output - would both print; give one.")
    check_destinations([options.table], output=options.output, report=options.report)
    training = train(options)
    findings = training.findings()
    table = _worst_first(training, findings)[: options.top]
    if options.output:
        write_table(iter([table]), options.output)
    if options.report:
        training.write_report(findings, options.report)

    listed = table[: options.top or DEFAULT_TOP]
    files = {"output": options.output, "report": options.report}
    if options.json:
        print(as_json(training.summary() | {"outliers": records(listed)} | files, indent=2))
    elif options.output != "-":
        training.print_summary()
        print("\nThe most outlying rows (row 0 is the first below the header):\n")
        lines = [[cell(value) for value in row.values()] for row in listed.to_pylist()]
        right = [i for i, column in enumerate(listed.columns) if column.type != pa.string()]
        print_table([listed.column_names, *lines], right)
        saved = [f"Saved the {what} to {printable(path)}" for what, path in files.items() if path]
        if saved:
            print("", *saved, sep="\n")


def _worst_first(training: Training, findings: Findings) -> pa.Table:
    scores = findings.outlier_scores
    if scores is None:
        raise ValueError("An audit needs rows that are out of bag; do not --set bootstrap=False.")
    columns: dict[str, Any] = {"row": training.data.rows, "outlier_score": scores}
    if findings.oob_predictions is not None:
        columns |= {"given": training.data.y, "predicted": findings.oob_predictions}
    if findings.label_issues is not None:
        columns["suspect_label"] = findings.is_suspect
    return pa.table(columns).take(findings.most_outlying)
