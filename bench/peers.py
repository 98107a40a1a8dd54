"""The libraries in the race. To add one, derive from Peer and add it to PEERS.

Each imports its library only when it is built, in a process of its own.
"""

import os
import pickle
import shutil
import subprocess
from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from math import exp
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from bench.datasets import Array, Data, Dataset, Unavailable


@dataclass(frozen=True)
class Task:
    dataset: Dataset
    data: Data
    trees: int
    threads: int
    seed: int
    scratch: Path

    @property
    def settings(self) -> dict[str, Any]:
        return self.dataset.settings(self.data.X.shape[1])

    @property
    def min_draws_split(self) -> int:
        """`min_samples_split` for a library that counts a row once for each time it was drawn.

        A bootstrap sample holds 1 - 1/e distinct rows a draw. Without this, such a library would
        grow half as many leaves again in regression.
        """
        distinct_share = 1 if self.dataset.extra_trees else 1 - exp(-1)
        return round(int(self.settings["min_samples_split"]) / distinct_share)

    @property
    def needs(self) -> set[str]:
        """What this task asks for beyond a plain random forest on dense, complete data."""
        X = self.data.X
        asked = {
            "sparse input": issparse(X),
            "NaN": not issparse(X) and np.isnan(X.sum()),
            "weights": self.data.weights is not None,
            "entropy": self.dataset.criterion == "entropy",
            "extra trees": self.dataset.extra_trees,
        }
        return {need for need, wanted in asked.items() if wanted}


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise Unavailable(f"{error.name} is not installed") from None


class Peer(ABC):
    """The constructor, which is not timed, puts the data in the form that the library takes."""

    optional: ClassVar[bool] = True  # is stopped at the data set's time limit
    lacks: ClassVar[set[str]] = set()
    # Where its work cannot be made the same as scikit-learn's.
    caveat: ClassVar[str] = ""
    version: str

    def __init__(self, task: Task) -> None:
        if lacking := task.needs & self.lacks:
            raise Unavailable(f"does not support {' or '.join(sorted(lacking))}")
        self.task, self.data, self.settings = task, task.data, task.settings
        self.pid = os.getpid()  # of the process whose memory counts

    @abstractmethod
    def fit(self) -> None: ...

    @abstractmethod
    def predict(self) -> Array:
        """For the test rows: classes, targets, or scores that are higher for anomalies."""

    @abstractmethod
    def leaves(self) -> int:
        """In all trees together."""


class ScikitLearn(Peer):
    module: ClassVar[str] = "sklearn.ensemble"
    distribution: ClassVar[str] = "scikit-learn"
    optional = False

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model = getattr(library(self.module), task.dataset.estimator)(
            n_estimators=task.trees, n_jobs=task.threads, random_state=task.seed, **self.settings
        )
        self.version = self.installed_version()

    def installed_version(self) -> str:
        return version(self.distribution)

    def fit(self) -> None:
        self.model.fit(self.data.X, self.data.y, sample_weight=self.data.weights)

    def predict(self) -> Array:
        if self.task.dataset.supervised:
            return np.asarray(self.model.predict(self.data.X_test))
        return np.asarray(-self.model.score_samples(self.data.X_test))

    def leaves(self) -> int:
        return sum(int(tree.tree_.n_leaves) for tree in self.model.estimators_)

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            pickle.dump(self.model, file)


class Gapforest(ScikitLearn):
    module = "gapforest"

    def installed_version(self) -> str:
        return f"{version('gapforest')} ({self.instruction_set()})"

    @staticmethod
    def instruction_set() -> str:
        return str(library("gapforest._core").instruction_set())

    def leaves(self) -> int:
        # Not through estimators_, which would export every tree.
        return int(((self.model._forest.node_counts + 1) // 2).sum())

    def save(self, path: Path) -> None:
        self.model.save(path)

    def cold_model(self) -> Any:
        """A copy without the index that an earlier proximity call has built."""
        return deepcopy(self.model)


class LeanGapforest(Gapforest):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model.set_params(store_leaf_samples=False)


class Intelex(ScikitLearn):
    module = "sklearnex.ensemble"
    distribution = "scikit-learn-intelex"
    optional = True
    caveat = "cuts only between 256 global bins, its default"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model.set_params(min_samples_split=task.min_draws_split)

    def fit(self) -> None:
        super().fit()
        if not hasattr(self.model, "_onedal_estimator"):
            raise Unavailable("falls back to scikit-learn instead of running oneDAL")


class Ydf(Peer):
    lacks: ClassVar = {"sparse input", "extra trees"}
    caveat = "always classifies by entropy, and replaces NaN by the column's mean"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        ydf = library("ydf")
        ydf.verbose(0)
        self.version = ydf.__version__
        self.table = {"x": self.data.X, "y": self.data.y}
        if self.data.weights is not None:
            self.table["weight"] = self.data.weights
        self.learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.REGRESSION if task.dataset.regression else ydf.Task.CLASSIFICATION,
            weights=None if self.data.weights is None else "weight",
            num_trees=task.trees,
            num_candidate_attributes=self.settings["max_features"],
            max_depth=self.settings["max_depth"] + 1,  # its root has depth 1
            min_examples=task.min_draws_split,
            in_split_min_examples_check=False,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=task.threads,
            random_seed=task.seed,
        )

    def fit(self) -> None:
        self.model = self.learner.train(self.table)

    def predict(self) -> Array:
        scores: Array = self.model.predict({"x": self.data.X_test}, num_threads=self.task.threads)
        if self.task.dataset.regression:
            return scores
        chosen = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0.5).astype(int)
        return np.array(self.model.label_classes(), dtype=int).take(chosen)

    def leaves(self) -> int:
        return int(self.model.num_nodes() + self.task.trees) // 2


class OpenCV(Peer):
    lacks: ClassVar = {"sparse input", "NaN", "entropy", "extra trees"}
    caveat = "trains on one thread, caps the depth at 25, and gives each tree one vote"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        cv2 = library("cv2")
        if not hasattr(cv2, "ml"):
            raise Unavailable("RTrees needs opencv-contrib-python-headless")
        self.version = cv2.__version__
        cv2.setNumThreads(task.threads)
        cv2.setRNGSeed(task.seed)
        y = self.data.y.astype(np.float32 if task.dataset.regression else np.int32)
        weights = None if self.data.weights is None else self.data.weights.astype(np.float32)
        self.table = cv2.ml.TrainData_create(
            self.data.X, cv2.ml.ROW_SAMPLE, y, sampleWeights=weights
        )
        self.model = cv2.ml.RTrees_create()
        self.model.setTermCriteria((cv2.TERM_CRITERIA_MAX_ITER, task.trees, 0))
        self.model.setActiveVarCount(self.settings["max_features"])
        self.model.setMaxDepth(self.settings["max_depth"])
        self.model.setMinSampleCount(task.min_draws_split - 1)  # the largest leaf
        self.model.setRegressionAccuracy(0)

    def fit(self) -> None:
        self.model.train(self.table)

    def predict(self) -> Array:
        return np.ravel(self.model.predict(self.data.X_test)[1])

    def leaves(self) -> int:
        # The Python binding shows the nodes only through a saved model.
        path = self.task.scratch / "trees.yaml"
        self.model.save(str(path))
        return (path.read_bytes().count(b" depth:") + self.task.trees) // 2


class Ranger(Peer):
    """Drives an R session that already holds the data, so that only ranger's calls are timed."""

    lacks: ClassVar = {"NaN", "entropy"}
    caveat = "gives each tree one vote"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        if not shutil.which("Rscript"):
            raise Unavailable("R is not installed")
        for name, values in vars(self.data).items():
            if issparse(values):
                cells = values.tocoo()
                triples = np.concatenate([*cells.coords, cells.data], dtype=np.float64)
                triples.tofile(task.scratch / f"{name}.cells")
            elif values is not None:
                values.T.astype(np.float64, order="C").tofile(task.scratch / name)
        arguments = [task.dataset.estimator, task.trees, task.threads, task.seed + 1]
        arguments += [self.settings["max_features"], self.settings["max_depth"]]
        arguments += [task.min_draws_split, self.data.X.shape[1]]
        self.session = subprocess.Popen(
            ["Rscript", Path(__file__).with_name("ranger.R"), *map(str, arguments)],
            cwd=task.scratch,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self.session.pid
        self.version = self.ask("version")
        if not self.version:
            raise Unavailable("the R package ranger is not installed")

    def ask(self, command: str) -> str:
        assert self.session.stdin
        assert self.session.stdout
        print(command, file=self.session.stdin, flush=True)
        if not (reply := self.session.stdout.readline()):
            raise RuntimeError(f"R stopped during {command}")
        return reply.strip()

    def fit(self) -> None:
        self.ask("fit")

    def predict(self) -> Array:
        return np.fromfile(self.task.scratch / self.ask("predict"))

    def leaves(self) -> int:
        return int(self.ask("leaves"))


class Isotree(Peer):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model = library("isotree").IsolationForest(
            ndim=1,
            ntrees=task.trees,
            sample_size=256,
            missing_action="fail",
            nthreads=task.threads,
            random_seed=task.seed,
        )
        self.version = version("isotree")

    def fit(self) -> None:
        self.model.fit(self.data.X)

    def predict(self) -> Array:
        return np.asarray(self.model.predict(self.data.X_test))

    def leaves(self) -> int:
        return int(self.model.get_num_nodes()[1].sum())


PEERS: dict[str, type[Peer]] = {
    "gapforest": Gapforest,
    "gapforest-lean": LeanGapforest,
    "scikit-learn": ScikitLearn,
    "intelex": Intelex,
    "ydf": Ydf,
    "opencv": OpenCV,
    "ranger": Ranger,
    "isotree": Isotree,
}
# Those that race gapforest in classification and regression.
RIVALS = [name for name in PEERS if name not in {"gapforest", "gapforest-lean", "isotree"}]
