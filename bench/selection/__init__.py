"""Finding the five columns of Friedman's first problem among 500 idle ones."""

import os
import sys
from abc import abstractmethod
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np
from sklearn.datasets import make_friedman1

from bench.fit.sessions import Session
from bench.harness.catalog import register
from bench.harness.data import Array, Data, Dataset, Unavailable, split
from bench.harness.ledger import Ledger
from bench.harness.measure import Figures
from bench.harness.peers import Gapforest, Peer, Task, library
from bench.harness.report import Cell, Row
from bench.harness.results import divide

DATASET, OURS = "friedman-idle", "gapforest-selector"
USEFUL, IDLE, ROWS = 5, 500, 1000
# Boruta's usual limit. It takes the place of the trees, whose number each library chooses.
ROUNDS = 100


def friedman() -> Data:
    return split(*make_friedman1(ROWS + 1, USEFUL + IDLE, noise=1, random_state=0), ROWS)


class Selector(Peer):
    @abstractmethod
    def support(self) -> Array:
        """By column, whether it is kept."""

    def predict(self) -> Array:
        raise Unavailable("only selects columns")

    def leaves(self) -> int:
        raise Unavailable("shows no trees")


class ForestSelector(Selector):
    optional = False

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model = library("gapforest").ForestSelector(random_state=task.seed)
        self.version = f"{library('gapforest').__version__} ({Gapforest.instruction_set()})"

    def fit(self) -> None:
        with library("threadpoolctl").threadpool_limits(self.task.threads):
            self.model.fit(self.data.X, self.data.y)

    def support(self) -> Array:
        return np.asarray(self.model.support_)


class BorutaPy(Selector):
    caveat = 'has scikit-learn\'s forest, made quick by `max_depth=5` and `max_features="sqrt"`'

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        forest = library("sklearn.ensemble").RandomForestRegressor(
            max_depth=5, max_features="sqrt", n_jobs=task.threads
        )
        trees = "auto" if task.trees >= ROUNDS else task.trees
        self.model = library("boruta").BorutaPy(
            forest, n_estimators=trees, max_iter=task.trees + 1, random_state=task.seed
        )
        self.version = version("boruta")

    def fit(self) -> None:
        self.model.fit(self.data.X, self.data.y)

    def support(self) -> Array:
        return np.asarray(self.model.support_)


class BorutaFru(Selector, Session):
    """It needs Python 3.12 or later; PYFRU_PYTHON may name another interpreter than this one."""

    def __init__(self, task: Task) -> None:
        interpreter = os.environ.get("PYFRU_PYTHON", sys.executable)
        script = Path(__file__).with_name("boruta_fru_session.py")
        Session.__init__(self, task, interpreter, script, [task.trees, task.threads, task.seed])

    def support(self) -> Array:
        return np.fromfile(self.task.scratch / self.ask("support"), bool)


def kept(peer: Selector) -> Iterator[Figures]:
    useful, idle = np.split(peer.support(), [USEFUL])
    yield {"useful": int(useful.sum()), "idle": int(idle.sum())}


def selection(ledger: Ledger) -> Iterator[Row]:
    """Selecting among 5 useful and 500 idle columns, on 1,000 rows."""
    for dataset in ledger.chosen(DATASET):
        ours = ledger.get(ledger.job(dataset, OURS), "fit")
        for job in (ledger.job(dataset, peer) for peer in PEERS):
            cells: dict[str, Cell] = {
                "library": job.peer,
                "seconds": ledger.get(job, "fit"),
                "time ratio": divide(ledger.get(job, "fit"), ours),
                "useful columns kept": ledger.get(job, "kept", "useful"),
                "idle columns kept": ledger.get(job, "kept", "idle"),
            }
            yield {**cells, "note": ledger.results.note(job)}


PEERS: dict[str, type[Peer]] = {OURS: ForestSelector, "borutapy": BorutaPy, "boruta-fru": BorutaFru}

register(
    datasets={DATASET: Dataset(friedman, ROUNDS, "RandomForestRegressor", limit=120)},
    peers=PEERS,
    probes={"kept": kept},
    suites={"selection": [selection]},
)
