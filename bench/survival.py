"""Survival forests: time, growth and size on generated data, and accuracy on real data too.

Its peers, scikit-survival and comprisk, pin versions of scikit-learn and numba, so they are not in
the extra `bench`. The first also supplies the real data and the scores.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bench.harness.catalog import register
from bench.harness.data import Array, Data, Dataset, split
from bench.harness.ledger import Ledger
from bench.harness.measure import Figures
from bench.harness.peers import Peer, Task, library
from bench.harness.report import Cell, Row
from bench.harness.results import Job, divide

OURS = "gapforest-survival"
LIFETIME = [("event", bool), ("time", float)]
TEST_ROWS = 1500
# By name, the training rows of the sets on which fits are timed, with leaves of 15 rows.
TIMED = {
    "lifetimes-4k": 4000,
    "lifetimes-10k": 10**4,
    "lifetimes-100k": 10**5,
    "lifetimes-1m": 10**6,
}


def generated(train_rows: int, n_features: int) -> Data:
    """Exponential lifetimes with two interactions. Times are distinct, and a third are censored."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((train_rows + TEST_ROWS, n_features), np.float32)
    log_hazards = X[:, 0] * X[:, 1] + 0.7 * X[:, 2] + (X[:, 3] > 0) * X[:, 4]
    lives, ends = generator.exponential(np.exp(-log_hazards)), generator.exponential(2, len(X))
    return split(
        X, np.rec.fromarrays([lives <= ends, np.minimum(lives, ends)], LIFETIME), train_rows
    )


def real(loader: str, train_rows: int) -> Data:
    frame, y = getattr(library("sksurv.datasets"), loader)()
    # flchain's `chapter` is the cause of death.
    frame = frame.drop(columns="chapter", errors="ignore")
    X = library("pandas").get_dummies(frame, drop_first=True).to_numpy(np.float32)
    return split(X, y.astype(LIFETIME), train_rows)


def split_anew(data: Data, seed: int) -> Data:
    X, y = np.concatenate([data.X, data.X_test]), np.concatenate([data.y, data.y_test])
    rows = np.random.default_rng(seed).permutation(len(y))[: len(data.y) + TEST_ROWS]
    return split(X[rows], y[rows], len(data.y))


class SurvivalPeer(Peer):
    """Each seed has a split of its own."""

    distribution: ClassVar[str]
    model: Any

    def __init__(self, task: Task) -> None:
        super().__init__(replace(task, data=split_anew(task.data, task.seed)))
        is_timed = any(task.dataset is DATASETS[name] for name in TIMED)
        self.model = self.estimator()(
            n_estimators=task.trees,
            min_samples_leaf=15 if is_timed else 3,
            max_features="sqrt",
            n_jobs=task.threads,
            random_state=task.seed,
        )
        self.version = self.installed_version()

    def installed_version(self) -> str:
        return version(self.distribution)

    @abstractmethod
    def estimator(self) -> Any: ...

    def fit(self) -> None:
        self.model.fit(self.data.X, self.data.y)

    def predict(self) -> Array:
        return np.asarray(self.model.predict(self.data.X_test))


class Gapforest(SurvivalPeer):
    optional = False

    def installed_version(self) -> str:
        return str(library("gapforest").__version__)

    def estimator(self) -> Any:
        return library("gapforest").RandomSurvivalForest

    def leaves(self) -> int:
        return int(self.model._model.n_leaves)

    def save(self, path: Path) -> None:
        self.model.save(path)


class ScikitSurvival(SurvivalPeer):
    distribution = "scikit-survival"
    optional = False

    def estimator(self) -> Any:
        return library("sksurv.ensemble").RandomSurvivalForest

    def leaves(self) -> int:
        return sum(int(tree.tree_.n_leaves) for tree in self.model.estimators_)


class Comprisk(SurvivalPeer):
    distribution = "comprisk"
    lacks: ClassVar[set[str]] = {"NaN"}
    caveat = "keeps its defaults: 256 bins, coarse times, and bags drawn without replacement"

    def estimator(self) -> Any:
        # Its default stops at depth 15.
        return partial(library("comprisk").CompetingRiskForest, max_depth=40)

    def fit(self) -> None:
        self.model.fit(self.data.X, self.data.y["time"], self.data.y["event"].astype(int))

    def predict(self) -> Array:
        return np.asarray(self.model.predict_risk(self.data.X_test))

    def leaves(self) -> int:
        return sum(int(tree.is_leaf_flags.sum()) for tree in self.model.trees_)


def concordance(peer: SurvivalPeer) -> Iterator[Figures]:
    y, measure = peer.data.y_test, library("sksurv.metrics").concordance_index_censored
    yield {
        "concordance": float(measure(y["event"], y["time"], peer.predict())[0]),
        "leaves": peer.leaves() / peer.task.trees,
    }


def brier(peer: SurvivalPeer) -> Iterator[Figures]:
    """Integrated from the 10th to the 80th percentile of the test times."""
    data = peer.data
    # The chance of censoring is known only while some training row is followed.
    rows = data.y_test["time"] < data.y["time"].max()
    times = np.linspace(*np.percentile(data.y_test["time"][rows], [10, 80]), 20)
    curves = [curve(times) for curve in peer.model.predict_survival_function(data.X_test[rows])]
    measure = library("sksurv.metrics").integrated_brier_score
    yield {"brier": float(measure(data.y, data.y_test[rows], curves, times))}


def oob_concordance(peer: Gapforest) -> Iterator[Figures]:
    model = library("sklearn").clone(peer.model).set_params(oob_score=True)
    yield {"oob_concordance": model.fit(peer.data.X, peer.data.y).oob_score_}


def mean(ledger: Ledger, job: Job, probe: str) -> float:
    """Over the splits."""
    blank = ledger.get(job, probe)
    return float(np.mean(ledger.results.values(job, probe) or blank))


def survival(ledger: Ledger) -> Iterator[Row]:
    """Survival forests: the fit, and Harrell's C and the integrated Brier score on new rows."""
    for name in ledger.chosen(*DATASETS):
        ours = ledger.job(name, OURS)
        for peer in [OURS, *RIVALS.get(name, [])]:
            if peer != OURS and ledger.peers is not None and peer not in ledger.peers:
                continue
            job, blank = ledger.job(name, peer), float("nan")
            seconds = ledger.get(job, "fit")
            has_curves, has_size = name not in TIMED, name == "lifetimes-100k"
            has_oob = peer == OURS and has_curves
            cells: dict[str, Cell] = {
                "seconds": seconds,
                "time ratio": divide(seconds, ledger.get(ours, "fit")),
                "concordance": mean(ledger, job, "concordance"),
                "out of bag": mean(ledger, job, "oob_concordance") if has_oob else blank,
                "Brier score": mean(ledger, job, "brier") if has_curves else blank,
                "leaves a tree": ledger.get(job, "concordance", "leaves"),
                "saved MB": ledger.get(job, "size") if has_size else blank,
            }
            yield ledger.row(job, cells)


RECIPES = {
    "veterans": partial(real, "load_veterans_lung_cancer", 100),
    "flchain": partial(real, "load_flchain", 1200),
    "interactions": partial(generated, 600, 10),
    **{name: partial(generated, rows, 20) for name, rows in TIMED.items()},
}
RIVALS = {name: ["scikit-survival"] for name in RECIPES if name not in TIMED}
RIVALS["lifetimes-4k"] = ["scikit-survival", "comprisk"]
DATASETS = {name: Dataset(make, 100, "RandomSurvivalForest", 60) for name, make in RECIPES.items()}

register(
    datasets=DATASETS,
    peers={OURS: Gapforest, "scikit-survival": ScikitSurvival, "comprisk": Comprisk},
    probes={"concordance": concordance, "brier": brier, "oob_concordance": oob_concordance},
    suites={"survival": [survival]},
)
