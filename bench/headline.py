"""The README's figures, with AVX2 and with the widest instruction set."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bench.fit.datasets import mnist
from bench.fit.recipes import clusters, projected
from bench.fit.suites import mean
from bench.harness.catalog import register
from bench.harness.data import Dataset
from bench.harness.ledger import Ledger
from bench.harness.report import Cell, Row
from bench.harness.results import Job, divide
from bench.predict import BATCHES

# By data set, the number of trees and the peer.
FITS = {
    "mnist": (200, "scikit-learn"),
    "mnist-projected": (100, "scikit-learn"),
    "mnist-extra": (100, "scikit-learn"),
    "mnist-regression": (100, "scikit-learn"),
    "tall": (100, "intelex"),
    "friedman": (100, "intelex"),
}
PREDICTIONS = {"mnist": 200, "10-columns": 100}


def times(ledger: Ledger, theirs: Job, probe: str, figure: str | None = None) -> dict[str, Cell]:
    their_seconds = ledger.get(theirs, probe, figure)
    cells: dict[str, Cell] = {"their seconds": their_seconds}
    for name, isa in [("AVX2", "avx2"), ("widest", None)]:
        seconds = ledger.get(replace(theirs, peer="gapforest", isa=isa), probe, figure)
        cells |= {f"{name} seconds": seconds, f"{name} ratio": divide(their_seconds, seconds)}
    return cells


def fit(ledger: Ledger) -> Iterator[Row]:
    """Fit. Ratios are times as fast as the library, which always has its widest instructions."""
    for dataset in ledger.chosen(*FITS):
        trees, peer = FITS[dataset]
        ours, theirs = (ledger.job(dataset, name, trees) for name in ("gapforest", peer))
        cells = times(ledger, theirs, "fit")
        for figure in ("error", "leaves"):
            pair = (mean(ledger, job, figure) for job in (ours, theirs))
            cells[f"{figure} over theirs"] = divide(*pair)
        cells["memory over theirs"] = divide(1, ledger.ratio(theirs, "fit", "fit memory"))
        yield ledger.row(theirs, cells)


def predict(ledger: Ledger) -> Iterator[Row]:
    """`predict_proba` of a batch, against scikit-learn with the same trees."""
    for dataset in ledger.chosen(*PREDICTIONS):
        theirs = ledger.job(dataset, "scikit-learn-export", PREDICTIONS[dataset])
        for size in BATCHES:
            cells = times(ledger, theirs, "batches", f"{size} rows")
            yield ledger.row(theirs, {"rows": size, **cells})


register(
    datasets={
        "mnist-projected": Dataset(partial(projected, mnist, 768), 100),
        "10-columns": Dataset(partial(clusters, 20_000, 10, n_informative=7), 100),
    },
    suites={"headline": [fit, predict]},
)
