"""Many cores. On a large machine, run `python -m bench threads --threads 64`."""

from collections.abc import Iterator
from dataclasses import replace
from math import nan

from bench.fit.suites import HEADLINE_SETS
from bench.harness.catalog import register
from bench.harness.ledger import Ledger
from bench.harness.report import Cell, Row
from bench.harness.results import Job, divide


def thread_counts(most: int) -> list[int]:
    return sorted({2**power for power in range(most.bit_length())} | {most})


def serial_share(ledger: Ledger, job: Job, probe: str) -> float:
    """The calling thread's CPU time beyond a helper's, as a share of all threads' CPU time.

    The caller works in every parallel loop, and alone between them; an idle helper sleeps. Chance
    decides who gets a loop's last task, so this is good to about one tree's share of the fit.
    """
    total, caller = (ledger.get(job, probe, f"{probe} {clock}") for clock in ("cpu", "caller cpu"))
    if job.threads == 1:
        return nan
    return max(divide(caller - (total - caller) / (job.threads - 1), total), 0.0)


def speed_up(ledger: Ledger, sets: list[str], probe: str) -> Iterator[Row]:
    for alone in (replace(ledger.job(name), threads=1) for name in ledger.chosen(*sets)):
        for job in (replace(alone, threads=count) for count in thread_counts(ledger.threads)):
            seconds, cpu = ledger.get(job, probe), ledger.get(job, probe, f"{probe} cpu")
            cells: dict[str, Cell] = {
                "threads": job.threads,
                "seconds": seconds,
                "times as fast": divide(ledger.get(alone, probe), seconds),
                "serial %": 100 * serial_share(ledger, job, probe),
                "busy %": 100 * divide(cpu, seconds * job.threads),
                "CPU time growth": divide(cpu, ledger.get(alone, probe, f"{probe} cpu")),
            }
            yield ledger.row(job, cells)


def fit(ledger: Ledger) -> Iterator[Row]:
    """Fit, by threads. Waiting makes them less busy; shared caches and memory add CPU time."""
    return speed_up(ledger, HEADLINE_SETS, "fit")


def predict(ledger: Ledger) -> Iterator[Row]:
    """Prediction of the test rows, by threads."""
    return speed_up(ledger, HEADLINE_SETS, "predict")


def outliers(ledger: Ledger) -> Iterator[Row]:
    """Outlier scores of the training rows, by threads."""
    return speed_up(ledger, ["mnist"], "outliers")


register(suites={"threads": [fit, predict, outliers]})
