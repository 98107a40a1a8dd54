"""What a table asks for its figures.

A table is built twice: first to learn which measurements it needs, then to show them. Tables that
need the same forest therefore share one fit.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from bench.harness.catalog import DATASETS
from bench.harness.report import Cell, Row
from bench.harness.results import Job, Results, divide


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
