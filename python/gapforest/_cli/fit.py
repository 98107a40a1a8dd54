"""``gapforest fit``: a table to a model and a report."""

from argparse import Namespace

from gapforest._cli.dataset import read_dataset
from gapforest._cli.output import as_json, check_destinations
from gapforest._cli.summary import print_summary, summary, write_report
from gapforest._cli.terminal import printable
from gapforest._cli.training import parameters_of, train


def run(options: Namespace) -> None:
    check_destinations([options.table], model=options.model, report=options.report)
    parameters = parameters_of(options)
    training = train(read_dataset(options), parameters)
    if not options.json:
        print_summary(training)
    # Whoever loads the model has other threads, and perhaps no terminal.
    training.forest.set_params(verbose=0, n_jobs=None)
    if options.model:
        training.forest.save(options.model)
    if options.report:
        training.forest.set_params(n_jobs=options.jobs)
        write_report(training, options.report)

    files = {"model": options.model, "report": options.report}
    if options.json:
        print(as_json(summary(training) | files, indent=2))
        return
    print()
    for what, path in files.items():
        if path:
            print(f"Saved the {what} to {printable(path)}")
    if not options.model:
        print("To keep the model, give --model FILE")
