"""Saved models."""

from collections.abc import Iterator

from bench.harness.catalog import register
from bench.harness.ledger import Ledger
from bench.harness.measure import Figures, measure
from bench.harness.peers import Gapforest, ScikitLearn, Task, library
from bench.harness.report import Row


class LeanGapforest(Gapforest):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model.set_params(store_leaf_samples=False)


def size(peer: ScikitLearn) -> Iterator[Figures]:
    path = peer.task.scratch / "model"
    peer.save(path)
    yield {"size": path.stat().st_size / 1e6}


def save_and_load(peer: Gapforest) -> Iterator[Figures]:
    path = peer.task.scratch / "model"
    yield measure("save", peer, lambda: peer.save(path), repeat=False)
    yield measure("load", peer, lambda: library("gapforest").load(path), repeat=False)


def saving(ledger: Ledger) -> Iterator[Row]:
    """Saving and loading, with leaf samples."""
    for dataset in ledger.chosen("tall"):
        job = ledger.job(dataset, trees=50)
        fit, save, load = (
            ledger.get(job, *names) for names in [["fit"], ["save"], ["save", "load"]]
        )
        times = {"fit seconds": fit, "save seconds": save, "load seconds": load}
        yield ledger.row(job, {**times, "save over fit": save / fit})


def sizes(ledger: Ledger) -> Iterator[Row]:
    """Saved model, against scikit-learn's pickle; gapforest-lean stores no leaf samples."""
    for dataset in ledger.chosen("mnist"):
        reference = ledger.get(ledger.job(dataset, "scikit-learn"), "size")
        for job in ledger.race(dataset, ["gapforest-lean", "scikit-learn"]):
            megabytes = ledger.get(job, "size")
            yield ledger.row(job, {"MB": megabytes, "times smaller": reference / megabytes})


register(
    peers={"gapforest-lean": LeanGapforest},
    probes={"size": size, "save": save_and_load},
    suites={"size": [sizes], "saving": [saving]},
)
