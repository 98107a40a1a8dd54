"""Libraries that cannot be set to do scikit-learn's work, each raced at what it offers."""

import os
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from math import nan
from time import perf_counter
from typing import ClassVar

import numpy as np

from bench.fit.datasets import RACES, Variant
from bench.fit.probes import held_out_error
from bench.fit.sessions import Pyfru
from bench.fit.suites import HEADLINE_SETS, mean
from bench.harness.catalog import register
from bench.harness.data import Array, Unavailable
from bench.harness.ledger import Ledger
from bench.harness.measure import Figures, seconds
from bench.harness.peers import Peer, Task, library
from bench.harness.report import Cell, Row
from bench.harness.results import Job, divide

# The sizes of the smaller forests that are tried for an error.
LADDER = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
# The seconds after which no larger one is tried.
LADDER_LIMIT = 10
# As deep as pyfru grows them, which splits no fewer than 5 draws in regression.
UNLIMITED = {
    f"{name}-unlimited": Variant(
        **vars(RACES[name]) | {"trees": 50, "limit": 120},
        options={"max_depth": None, "min_samples_split": 3 if RACES[name].regression else 2},
    )
    for name in HEADLINE_SETS
}


class FastForest(Peer):
    lacks: ClassVar = {"sparse input", "NaN", "weights", "entropy", "extra trees"}
    caveat = (
        "has its own defaults, which sample the rows of each node, and at most 32 trees, or 8 on"
        " a wide table"
    )
    # About what it chooses for sets of this size.
    MOST_TREES = 32
    # From WIDE features on, that many would take minutes.
    WIDE, MOST_TREES_IF_WIDE = 500, 8

    def __init__(self, task: Task) -> None:
        most = self.MOST_TREES if task.data.X.shape[1] < self.WIDE else self.MOST_TREES_IF_WIDE
        super().__init__(replace(task, trees=min(task.trees, most)))
        os.environ["RAYON_NUM_THREADS"] = str(task.threads)
        name = "FastForest" if task.dataset.regression else "FastForestClassifier"
        self.model = getattr(library("fastforest"), name)(self.task.trees, seed=task.seed)
        self.version = version("fastforest")

    def fit(self) -> None:
        self.model.fit(self.data.X, self.data.y)

    def predict(self) -> Array:
        return np.asarray(self.model.predict(self.data.X_test))

    def leaves(self) -> int:
        raise Unavailable("shows no trees")


def ladder(peer: Peer) -> Iterator[Figures]:
    """The time and the error of each smaller forest, and the error of the one that is fitted."""
    yield {"trees": peer.task.trees, "full error": held_out_error(peer)}
    deadline = perf_counter() + LADDER_LIMIT
    for trees in LADDER:
        if trees < peer.task.trees and perf_counter() < deadline:
            smaller = type(peer)(replace(peer.task, trees=trees))
            time = seconds(smaller.fit)
            yield {f"{trees} trees": time, f"{trees} trees error": held_out_error(smaller)}


def first_to_reach(ledger: Ledger, job: Job, error: float) -> tuple[float, float]:
    """The fewest trees whose error is at most `error`, and the seconds that they take."""
    for trees in LADDER:
        if ledger.get(job, "ladder", f"{trees} trees error") <= error:
            return trees, ledger.get(job, "ladder", f"{trees} trees")
    if ledger.get(job, "ladder", "full error") <= error:
        return int(ledger.get(job, "ladder", "trees")), ledger.get(job, "fit")
    return nan, nan


def same_error(ledger: Ledger) -> Iterator[Row]:
    """Time to the same held-out error: the higher of the two libraries' with all their trees."""
    for dataset in ledger.chosen(*HEADLINE_SETS):
        jobs = [ledger.job(dataset, peer, 100) for peer in ("gapforest", "fastforest")]
        errors = [ledger.get(job, "ladder", "full error") for job in jobs]
        reached = [first_to_reach(ledger, job, float(np.max(errors))) for job in jobs]
        for job, error, (trees, time) in zip(jobs, errors, reached, strict=True):
            yield {
                "data": dataset,
                "library": job.peer,
                "seconds with all trees": ledger.get(job, "fit"),
                "error with all trees": error,
                "trees to the same error": trees,
                "seconds to the same error": time,
                "time ratio": divide(time, reached[0][1]),
                "note": ledger.results.note(job),
            }


def with_importance(ledger: Ledger) -> Iterator[Row]:
    """A fit with permutation importances, with no limit on the size of a tree."""
    for dataset in ledger.chosen(*UNLIMITED):
        ours, theirs = (ledger.job(dataset, peer) for peer in ("gapforest", "pyfru"))
        time = ledger.get(ours, "fit") + ledger.get(ours, "importance")
        for job, own_time in [(ours, time), (theirs, ledger.get(theirs, "fit"))]:
            cells: dict[str, Cell] = {
                "seconds": own_time,
                "time ratio": divide(own_time, time),
                "error": mean(ledger, job, "error"),
            }
            yield ledger.row(job, cells)


register(
    datasets=UNLIMITED,
    peers={"fastforest": FastForest, "pyfru": Pyfru},
    probes={"ladder": ladder},
    suites={"same-error": [same_error], "with-importance": [with_importance]},
)
