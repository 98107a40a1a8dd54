"""Prediction, against scikit-learn and the engines that people deploy, all on the same trees."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from itertools import cycle
from pathlib import Path
from shutil import move, which
from typing import Any

import numpy as np

from bench.fit.datasets import DATASETS, clusters
from bench.fit.peers import RIVALS
from bench.harness.catalog import register
from bench.harness.data import Array, Data, Dataset, Unavailable
from bench.harness.ledger import Ledger
from bench.harness.measure import Figures, measure
from bench.harness.peers import Gapforest, Peer, Task, library
from bench.harness.report import Cell, Row

BATCHES = (1, 100, 10_000)
# By data set, the number of trees. Converting and compiling take far longer than growing.
AGAINST_SCIKIT_LEARN = {"mnist": 200, "tall": 50, "20-columns": 50, "sparse": 100}
AGAINST_ONNX = {"mnist": 32, "tall": 8}
# gcc needs more than half a minute for one tree of all of MNIST.
AGAINST_COMPILED = {"mnist-3k": 20, "tall-3k": 20}

# From rows to the shares of their classes.
Predictor = Callable[[Any], Array]


class SameTrees(Gapforest):
    """Grows gapforest's trees, and has scikit-learn predict with them."""

    caveat = "predicts with gapforest's trees"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model.set_params(random_state=0)  # so that what was compiled can be used again

    def installed_version(self) -> str:
        return version("scikit-learn")

    def predictor(self) -> Predictor:
        export = self.model.to_sklearn()

        def shares(X: Any) -> Array:
            # Its thread pool takes 10 ms to answer.
            export.n_jobs = self.task.threads if X.shape[0] > 100 else 1
            return np.asarray(export.predict_proba(X))

        return shares

    def compiled(self, suffix: str, compile_to: Callable[[Path], object]) -> str:
        """The file that `compile_to` writes for these trees, from the cache if it is there."""
        digest = sha256(self.version.encode())
        for array in self.model._model.forest.to_arrays().values():
            digest.update(array)
        path = self.task.cache / f"{digest.hexdigest()[:16]}{suffix}"
        if not path.exists():
            compile_to(draft := self.task.scratch / path.name)
            move(draft, path)
        return str(path)


class OnnxRuntime(SameTrees):
    caveat = "predicts with gapforest's trees in float32, as skl2onnx converts them"

    def installed_version(self) -> str:
        library("skl2onnx")
        return str(library("onnxruntime").__version__)

    def predictor(self) -> Predictor:
        def convert(path: Path) -> None:
            model = library("skl2onnx").to_onnx(
                self.model.to_sklearn(), self.data.X[:1], options={"zipmap": False}
            )
            path.write_bytes(model.SerializeToString())

        onnxruntime = library("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.task.threads
        session = onnxruntime.InferenceSession(self.compiled(".onnx", convert), options)
        return lambda X: session.run(["probabilities"], {"X": X})[0]


class Tl2cgen(SameTrees):
    caveat = "predicts with gapforest's trees, compiled by gcc -O3"

    def installed_version(self) -> str:
        if not which("gcc"):
            raise Unavailable("gcc is not installed")
        return str(library("tl2cgen").__version__)

    def predictor(self) -> Predictor:
        tl2cgen, threads = library("tl2cgen"), self.task.threads

        def compile_to(path: Path) -> None:
            model = library("treelite").sklearn.import_model(self.model.to_sklearn())
            params = {"parallel_comp": self.task.trees}
            tl2cgen.export_lib(model, "gcc", path, params=params, nthread=threads)

        path = self.compiled(".so", compile_to)
        alone, team = (tl2cgen.Predictor(path, nthread=count) for count in (1, threads))

        def shares(X: Any) -> Array:
            compiled = alone if len(X) == 1 else team  # its threads share out the rows
            return np.reshape(compiled.predict(tl2cgen.DMatrix(X)), (len(X), -1))

        return shares


def batches(peer: Gapforest) -> Iterator[Figures]:
    """Other rows each time, so that their paths are not already in the cache."""
    predict = peer.predictor() if isinstance(peer, SameTrees) else peer.model.predict_proba
    X = peer.data.X_test[: max(BATCHES)]

    def timed(size: int) -> Figures:
        parts = cycle([X[first : first + size] for first in range(0, X.shape[0], size)])
        predict(next(parts))
        return measure(f"{size} rows", peer, lambda: predict(next(parts)))

    yield from map(timed, BATCHES)
    labels = peer.model.classes_[predict(X).argmax(axis=1)]
    yield {"batch error": float(np.mean(labels != peer.data.y_test[: len(labels)]))}


def predict(peer: Peer) -> Iterator[Figures]:
    peer.predict()  # some libraries compile the model on first use
    yield measure("predict", peer, peer.predict)


def race(ledger: Ledger, trees: dict[str, int], rivals: list[str]) -> Iterator[Row]:
    for dataset in ledger.chosen(*trees):
        for peer in (job.peer for job in ledger.race(dataset, rivals)):
            job = ledger.job(dataset, peer, trees[dataset])
            cells: dict[str, Cell] = {}
            for figure in (f"{size} rows" for size in BATCHES):
                cells[f"{figure}, µs"] = 1e6 * ledger.get(job, "batches", figure)
                cells[f"{figure}, ratio"] = ledger.ratio(job, "batches", figure)
            yield ledger.row(job, cells | {"error": ledger.get(job, "batches", "batch error")})


def against_scikit_learn(ledger: Ledger) -> Iterator[Row]:
    """`predict_proba` of a batch, checks included. The sparse set has only 5,000 test rows."""
    return race(ledger, AGAINST_SCIKIT_LEARN, ["scikit-learn-export"])


def against_engines(ledger: Ledger) -> Iterator[Row]:
    """Class shares of a batch, from the engines; the 3k sets have 3,000 training rows."""
    yield from race(ledger, AGAINST_ONNX, ["onnxruntime"])
    yield from race(ledger, AGAINST_COMPILED, ["onnxruntime", "tl2cgen"])


def own_trees(ledger: Ledger) -> Iterator[Row]:
    """Prediction of 10,000 rows, by each library with the trees that it grew."""
    for dataset in ledger.chosen("mnist"):
        for job in ledger.race(dataset, RIVALS):
            yield ledger.row(job, ledger.timing(job, "predict"))


def with_fewer_rows(dataset: Dataset, rows: int) -> Dataset:
    def make() -> Data:
        data = dataset.make()
        return replace(data, X=data.X[:rows], y=data.y[:rows])

    return replace(dataset, make=make)


register(
    datasets={
        "20-columns": Dataset(partial(clusters, 20_000), 50),
        "mnist-3k": with_fewer_rows(DATASETS["mnist"], 3_000),
        "tall-3k": with_fewer_rows(DATASETS["tall"], 3_000),
    },
    peers={"scikit-learn-export": SameTrees, "onnxruntime": OnnxRuntime, "tl2cgen": Tl2cgen},
    probes={"predict": predict, "batches": batches},
    suites={
        "predict": [against_scikit_learn],
        "predict-engines": [against_engines],
        "predict-own-trees": [own_trees],
    },
)
