"""The tables. Each function yields the rows of one, and asks a Ledger for the figures in them."""

from collections.abc import Iterator
from dataclasses import replace

from bench.fit.datasets import RACES
from bench.fit.peers import RIVALS
from bench.harness.ledger import Ledger, growth
from bench.harness.report import Cell, Row
from bench.harness.results import divide

HEADLINE_SETS = ["mnist", "tall", "friedman"]
# Four trees, as in the race on 2,000,000 rows, would mostly measure the encoding.
GROWTH_TREES = 10


def fit(ledger: Ledger) -> Iterator[Row]:
    """Fit. Ratios are to gapforest; the error is the held-out rate or MSE."""
    for dataset in ledger.chosen(*RACES):
        for job in ledger.race(dataset, RIVALS):
            quality: dict[str, Cell] = {
                "error": ledger.get(job, "quality", "error"),
                "error ratio": ledger.ratio(job, "quality", "error"),
                "leaves a tree": ledger.get(job, "quality", "leaves"),
            }
            yield ledger.row(job, ledger.timing(job, "fit") | quality)


def fit_growth(ledger: Ledger) -> Iterator[Row]:
    """Fit, on ten times the rows."""
    return growth(ledger, ["200k-rows", "2m-rows"], ["fit"], GROWTH_TREES)


def isolation(ledger: Ledger) -> Iterator[Row]:
    """Isolation forest: fitting and scoring 500,000 x 20 rows, with 256 rows a tree."""
    for dataset in ledger.chosen("isolation"):
        for job in ledger.race(dataset, ["scikit-learn", "isotree"]):
            quality: dict[str, Cell] = {
                "AUROC": ledger.get(job, "isolate", "auroc"),
                "leaves a tree": ledger.get(job, "isolate", "leaves"),
            }
            yield ledger.row(job, ledger.timing(job, "isolate") | quality)


def embedding(ledger: Ledger) -> Iterator[Row]:
    """Random trees embedding: `fit_transform` of 200,000 x 20 rows."""
    for dataset in ledger.chosen("embedding"):
        for job in ledger.race(dataset, ["scikit-learn"]):
            leaves = ledger.get(job, "embed", "leaves")
            yield ledger.row(job, ledger.timing(job, "embed") | {"leaves a tree": leaves})


def threads(ledger: Ledger) -> Iterator[Row]:
    """One threaded fit, against as many one-thread processes that each fit the whole forest."""
    for job in map(ledger.job, ledger.chosen(*HEADLINE_SETS)):
        threaded = ledger.get(job, "fit")
        separate = ledger.get(replace(job, threads=1, copies=job.threads), "fit")
        cells: dict[str, Cell] = {
            "threads": job.threads,
            "threaded seconds": threaded,
            "separate seconds": separate,
            "share of their throughput": divide(separate, threaded) / job.threads,
        }
        yield ledger.row(job, cells)


def instruction_sets(ledger: Ledger) -> Iterator[Row]:
    """Fit with each instruction set; the widest here is named beside gapforest's version."""
    for dataset in ledger.chosen(*HEADLINE_SETS):
        reference = ledger.get(ledger.job(dataset, "scikit-learn"), "fit")
        for isa in (None, "avx2", "baseline"):
            job = replace(ledger.job(dataset), isa=isa)
            time = ledger.get(job, "fit")
            ratio = {"times as fast as scikit-learn": divide(reference, time)}
            yield ledger.row(job, {"instructions": isa or "widest", "seconds": time, **ratio})


def importance(ledger: Ledger) -> Iterator[Row]:
    """Out-of-bag permutation importance of every feature."""
    for job in map(ledger.job, ledger.chosen("mnist")):
        time, fit = ledger.get(job, "importance"), ledger.get(job, "fit")
        yield ledger.row(job, {"seconds": time, "fit seconds": fit, "share of the fit": time / fit})


SUITES = {
    "fit": [fit],
    "unsupervised": [isolation, embedding],
    "scaling": [threads, fit_growth, instruction_sets],
    "importance": [importance],
}
