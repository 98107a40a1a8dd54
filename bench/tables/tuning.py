"""What the default search gains on the real tables and costs, and what any search could gain."""

from collections.abc import Iterator
from itertools import product
from math import isqrt

from sklearn.base import clone

from bench.harness.ledger import Ledger
from bench.harness.measure import Figures
from bench.harness.peers import Task, library
from bench.harness.report import Row
from bench.harness.results import divide
from bench.tables.peers import OURS, Frame
from bench.tables.real import TABLES
from bench.tables.suite import relative_error

TUNED = "gapforest-tuned"
FEATURE_SHARES, LEAF_SIZES = (0.1, 0.2, 1 / 3, 0.5, 0.75, 1), (1, 3, 8, 20, 50, 125)
# From this many rows on, a point of the grid is judged by two forests of a few trees.
MANY_ROWS, FEW_TREES = 10_000, 8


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


def held_out_error(peer: Frame, n_features: int, leaf_size: int) -> float:
    data, task = peer.data, peer.task
    forest = clone(peer.model).set_params(max_features=n_features, min_samples_leaf=leaf_size)
    if len(data.y) < MANY_ROWS:
        return relative_error([forest.fit(data.X, data.y)], data.X_test, data.y_test)
    halves = [
        clone(forest).set_params(n_estimators=FEW_TREES, random_state=seed).fit(data.X, data.y)
        for seed in (task.seed, task.seed + 1)
    ]
    both, first, second = (
        relative_error(each, data.X_test, data.y_test) for each in (halves, halves[:1], halves[1:])
    )
    # The squared error of k trees is linear in 1 / k.
    return both - ((first + second) / 2 - both) * (1 - 2 * FEW_TREES / task.trees)


def best_of_grid(peer: Frame) -> Iterator[Figures]:
    width = peer.data.X.shape[1]
    own = width if peer.task.dataset.regression else isqrt(width)
    counts = {own} | {max(1, round(width * share)) for share in FEATURE_SHARES}
    errors = {point: held_out_error(peer, *point) for point in product(counts, LEAF_SIZES)}
    yield {"grid": 100 * (1 - min(errors.values()) / errors[own, 1]), "grid points": len(errors)}


def ceiling(ledger: Ledger) -> Iterator[Row]:
    """The gain of the best point of a grid, picked with hindsight on the held-out rows."""
    for name in ledger.chosen(*TABLES):
        job = ledger.job(name, OURS)
        yield {
            "data": name,
            "points": ledger.get(job, "grid", "grid points"),
            "gain %": ledger.get(job, "grid"),
        }
