"""What the default search gains on the real tables, and what it costs."""

from collections.abc import Iterator

from bench.harness.ledger import Ledger
from bench.harness.measure import Figures
from bench.harness.peers import Task, library
from bench.harness.report import Row
from bench.harness.results import divide
from bench.tables.peers import OURS, Frame
from bench.tables.real import TABLES

TUNED = "gapforest-tuned"


class Tuned(Frame):
    caveat = "is `OOBSearch` with its defaults, and its time includes the winner's fit"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model = self.search = library("gapforest").OOBSearch(self.model)

    def fit(self) -> None:
        self.model = self.search.fit(self.data.X, self.data.y).best_estimator_


def choice(peer: Tuned) -> Iterator[Figures]:
    yield {"candidates": len(peer.search.results_["params"])}


def tuning(ledger: Ledger) -> Iterator[Row]:
    """The default search. The error is 1 - R², and the cost is CPU time, in default fits."""
    for name in ledger.chosen(*TABLES):
        plain, tuned, boosted = (ledger.job(name, peer) for peer in (OURS, TUNED, "lightgbm"))
        before, after = ledger.get(plain, "loss"), ledger.get(tuned, "loss")
        yield {
            "data": name,
            "candidates": ledger.get(tuned, "choice", "candidates"),
            "cost": divide(*(ledger.get(job, "fit", "fit cpu") for job in (tuned, plain))),
            "error: default": before,
            "tuned": after,
            "LightGBM": ledger.get(boosted, "loss"),
            "gain %": 100 * (1 - divide(after, before)),
        }
