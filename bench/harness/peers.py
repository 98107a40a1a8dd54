"""The interface of a library in the race, and the two libraries that every area uses.

Each imports its library only when it is built, in a process of its own.
"""

import os
import pickle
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

from bench.harness.data import Array, Data, Dataset, Unavailable


@dataclass(frozen=True)
class Task:
    dataset: Dataset
    data: Data
    trees: int
    threads: int
    seed: int
    scratch: Path  # is emptied after the run
    cache: Path  # is kept between runs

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
        return f"{library('gapforest').__version__} ({self.instruction_set()})"

    @staticmethod
    def instruction_set() -> str:
        return str(library("gapforest._core").instruction_set())

    @classmethod
    def cap_instruction_set(cls, widest: str) -> str:
        """Returns the set that is used from now on."""
        library("gapforest._core").cap_instruction_set(widest)
        return cls.instruction_set()

    def leaves(self) -> int:
        # Not through estimators_, which would export every tree.
        return int(((self.model._model.forest.node_counts + 1) // 2).sum())

    def save(self, path: Path) -> None:
        self.model.save(path)

    def cold_model(self) -> Any:
        """A copy without the index that an earlier proximity call has built."""
        return deepcopy(self.model)
