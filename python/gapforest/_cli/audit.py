"""``gapforest audit``: the rows of a table that are most likely to be wrong."""

from argparse import Namespace

import pyarrow as pa

from gapforest._cli.arguments import DEFAULT_TOP
from gapforest._cli.dataset import read_dataset
from gapforest._cli.output import as_json, check_destinations, records, write_table
from gapforest._cli.summary import print_summary, summary, write_report
from gapforest._cli.terminal import print_table, printable
from gapforest._cli.training import Training, parameters_of, train
from gapforest._report.wording import cell


def run(options: Namespace) -> None:
    if options.json and options.output == "-":
        raise ValueError("--json and --output - would both print; give one.")
    check_destinations([options.table], output=options.output, report=options.report)
    parameters = parameters_of(options)
    training = train(read_dataset(options), parameters)
    table = _worst_first(training)[: options.top]
    if options.output:
        write_table(iter([table]), options.output)
    if options.report:
        write_report(training, options.report)

    listed = table[: options.top or DEFAULT_TOP]
    files = {"output": options.output, "report": options.report}
    if options.json:
        print(as_json(summary(training) | {"outliers": records(listed)} | files, indent=2))
    elif options.output != "-":
        print_summary(training)
        print("\nThe most outlying rows (row 0 is the first below the header):\n")
        lines = [[cell(value) for value in row.values()] for row in listed.to_pylist()]
        right = [i for i, column in enumerate(listed.columns) if column.type != pa.string()]
        print_table([listed.column_names, *lines], right)
        saved = [f"Saved the {what} to {printable(path)}" for what, path in files.items() if path]
        if saved:
            print("", *saved, sep="\n")


def _worst_first(training: Training) -> pa.Table:
    columns, findings = training.worst_first(), training.findings
    if findings.label_issues is not None:
        columns["suspect_label"] = findings.is_suspect[findings.most_outlying]
    return pa.table(columns)
