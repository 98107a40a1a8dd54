"""``gapforest fit``: a table to a model and a report."""

from argparse import Namespace

from gapforest._cli.dataset import read_dataset
from gapforest._cli.output import as_json, check_destinations
from gapforest._cli.summary import print_summary, summary, write_report
from gapforest._cli.terminal import printable
from gapforest._cli.training import parameters_of, train
from gapforest._report.warning_log import WarningLog


def run(options: Namespace, log: WarningLog) -> None:
    check_destinations([options.table], model=options.model, report=options.report)
    parameters = parameters_of(options)
    training = train(read_dataset(options), parameters, tune=not options.no_tune)
    if options.model:
        training.save(options.model)
    # Files come first, since printing ends the command if its reader, such as `head`, has gone.
    if options.report:
        write_report(training, options.report, log)

    files = {"model": options.model, "report": options.report}
    if options.json:
        print(as_json(summary(training, log) | files, indent=2))
        return
    print_summary(training)
    print()
    for what, path in files.items():
        if path:
            print(f"Saved the {what} to {printable(path)}")
    if not options.model:
        print("To keep the model, give --model FILE")
