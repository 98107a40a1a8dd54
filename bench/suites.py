"""The tables. Each function yields the rows of one, and asks a Ledger for the figures in them.

A table is built twice: first to learn which measurements it needs, then to show them. Tables that
need the same forest therefore share one fit.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from bench.datasets import DATASETS, RACES
from bench.peers import RIVALS
from bench.report import Cell, Row
from bench.results import Job, Results, divide

HEADLINE_SETS = ["mnist", "tall", "friedman"]
# Four trees, as in the race on 2,000,000 rows, would mostly measure the encoding.
GROWTH_TREES = 10


@dataclass
class Ledger:
    """The user's choices, the results so far, and the probes that each job was asked for."""

    results: Results
    threads: int
    trees: int | None = None
    rows: int | None = None
    sets: Collection[str] | None = None
    peers: Collection[str] | None = None
    plan: defaultdict[Job, set[str]] = field(default_factory=lambda: defaultdict(set))

    def chosen(self, *usual: str) -> list[str]:
        return [name for name in usual if self.sets is None or name in self.sets]

    def job(self, dataset: str, peer: str = "gapforest", trees: int | None = None) -> Job:
        trees = self.trees or trees or DATASETS[dataset].trees
        return Job(dataset, peer, trees, self.threads, self.rows)

    def race(self, dataset: str, rivals: Iterable[str]) -> list[Job]:
        chosen = [peer for peer in rivals if self.peers is None or peer in self.peers]
        return [self.job(dataset, peer) for peer in ["gapforest", *chosen]]

    def get(self, job: Job, probe: str, figure: str | None = None) -> float:
        if self.peers is None or job.peer in self.peers or job.peer.startswith("gapforest"):
            self.plan[job].add(probe)
        return self.results.median(job, figure or probe)

    def ratio(self, job: Job, probe: str, figure: str | None = None) -> float:
        """The job's figure over gapforest's for the same forest."""
        ours = replace(job, peer="gapforest")
        return divide(self.get(job, probe, figure), self.get(ours, probe, figure))

    def row(self, job: Job, cells: dict[str, Cell]) -> Row:
        name = {"data": job.dataset, "library": job.peer}
        return {**name, "trees": job.trees, **cells, "note": self.results.note(job)}

    def timing(self, job: Job, probe: str) -> dict[str, Cell]:
        return {
            "seconds": self.get(job, probe),
            "time ratio": self.ratio(job, probe),
            "peak MB added": self.get(job, probe, f"{probe} memory"),
            "runs": len(self.results.values(job, probe)) or float("nan"),
        }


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


def predict(ledger: Ledger) -> Iterator[Row]:
    """Prediction of 10,000 rows."""
    for dataset in ledger.chosen("mnist"):
        for job in ledger.race(dataset, RIVALS):
            yield ledger.row(job, ledger.timing(job, "predict"))


def predict_row(ledger: Ledger) -> Iterator[Row]:
    """Prediction of a single row on one thread, validation included."""
    for dataset in ledger.chosen("mnist"):
        for job in ledger.race(dataset, ["scikit-learn"]):
            time, ratio = ledger.get(job, "predict_row"), ledger.ratio(job, "predict_row")
            yield ledger.row(job, {"microseconds": time * 1e6, "time ratio": ratio})


def proximity(ledger: Ledger) -> Iterator[Row]:
    """RF-GAP of the training rows from a fitted forest; forestgeom uses scikit-learn's forest."""
    for dataset in ledger.chosen("mnist"):
        for result in ("outliers", "matrix"):
            for job in ledger.race(dataset, ["scikit-learn"]):
                ours = job.peer == "gapforest"
                probe = result if ours else "forestgeom"
                time = ledger.get(job, probe, result)
                cells: dict[str, Cell] = {
                    "library": job.peer if ours else "forestgeom",
                    "result": result,
                    "seconds": time,
                    "time ratio": divide(time, ledger.get(ledger.job(dataset), result)),
                    "peak MB added": ledger.get(job, probe, f"{result} memory"),
                }
                yield ledger.row(job, cells)


def growth(ledger: Ledger, sets: list[str], probes: list[str], trees: int | None) -> Iterator[Row]:
    jobs = [ledger.job(dataset, trees=trees) for dataset in ledger.chosen(*sets)]
    for probe in probes:
        for job in jobs:
            time, memory = ledger.get(job, probe), ledger.get(job, probe, f"{probe} memory")
            cells: dict[str, Cell] = {
                "call": probe,
                "seconds": time,
                "share of the fit": divide(time, ledger.get(job, "fit")),
                "time growth": divide(time, ledger.get(jobs[0], probe)),
                "peak MB added": memory,
                "memory growth": divide(memory, ledger.get(jobs[0], probe, f"{probe} memory")),
            }
            yield ledger.row(job, cells)


def proximity_growth(ledger: Ledger) -> Iterator[Row]:
    """Outlier scores and the ten nearest rows, on ten times the rows."""
    return growth(ledger, ["100k-rows", "1m-rows"], ["fit", "outliers", "nearest"], None)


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


def size(ledger: Ledger) -> Iterator[Row]:
    """Saved model, against scikit-learn's pickle; gapforest-lean stores no leaf samples."""
    for dataset in ledger.chosen("mnist"):
        reference = ledger.get(ledger.job(dataset, "scikit-learn"), "size")
        for job in ledger.race(dataset, ["gapforest-lean", "scikit-learn"]):
            megabytes = ledger.get(job, "size")
            yield ledger.row(job, {"MB": megabytes, "times smaller": reference / megabytes})


SUITES: dict[str, list[Callable[[Ledger], Iterator[Row]]]] = {
    "fit": [fit],
    "predict": [predict, predict_row],
    "proximity": [proximity],
    "proximity-growth": [proximity_growth],
    "unsupervised": [isolation, embedding],
    "scaling": [threads, fit_growth, instruction_sets],
    "importance": [importance],
    "size": [size],
}
