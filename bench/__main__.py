"""Race gapforest against other forests, and print the results as Markdown tables.

Real data sets are read from the folder that GAPFOREST_DATA names. Sets and peers that are not
there are skipped with a note. Needs Linux.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.fit.chart import chart
from bench.fit.suites import fit
from bench.harness import report
from bench.harness.catalog import DATASETS, PEERS, SUITES
from bench.harness.ledger import Ledger
from bench.harness.results import Results, Run
from bench.harness.runner import Schedule, run_all


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="suite", help=f"{', '.join(SUITES)} (default: all)")
    add("--sets", nargs="+", choices=DATASETS, metavar="SET", help=", ".join(DATASETS))
    add("--peers", nargs="+", choices=PEERS, metavar="PEER", help=", ".join(PEERS))
    add("--threads", type=positive, default=2, help="for every library (default: 2)")
    add("--trees", type=positive, help="for every set and peer (default: each set's own)")
    add("--rows", type=positive, help="use only each set's first rows, for a trial")
    add("--repeats", type=int, default=3, help="runs of each job; 0 only reports (default: 3)")
    add("--patience", type=float, default=2, help="repeat no slower fit of a peer (default: 2 s)")
    add("--limit", type=float, help="seconds for an optional peer's fit (default: each set's own)")
    add("--json", type=Path, help="append results to this JSON Lines file, and reuse those in it")
    add("--again", nargs="+", choices=PEERS, default=[], metavar="PEER", help="do not reuse these")
    add("--cache", type=Path, help="keep the prepared data sets in this folder for later runs")
    add("--chart", type=Path, help="draw the fit table into this PNG or SVG file")
    options = parser.parse_args(arguments)
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is called {min(unknown)}; choose from {', '.join(SUITES)}")
    return options


def reusable(run: Run, options: argparse.Namespace) -> bool:
    """A run that measured nothing is tried again: the data or the library may be there now."""
    measured = bool(run.figures or run.bounds) and not run.failed
    return measured and run.job.peer not in options.again


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    results = Results(options.json)
    ledger = Ledger(
        results, options.threads, options.trees, options.rows, options.sets, options.peers
    )
    tables = [table for suite in options.suites or SUITES for table in SUITES[suite]]
    if not [row for table in tables for row in table(ledger)]:
        sys.exit("These suites use none of these sets.")

    if options.repeats > 0:
        results.keep(
            [run for run in results.runs if run.job not in ledger.plan or reusable(run, options)]
        )
    with TemporaryDirectory() as scratch:
        cache = options.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        run_all(
            ledger.plan, results, Schedule(options.repeats, options.patience, options.limit, cache)
        )

    runs = [run for run in results.runs if run.job in ledger.plan]
    print(report.preamble(runs))
    for table in tables:
        if rows := list(table(ledger)):
            print(f"\n{table.__doc__}\n\n{report.table(rows)}")
    if options.chart:
        chart(fit(ledger), options.chart)
    return int(any(run.failed for run in runs))


if __name__ == "__main__":
    sys.exit(main())
