"""Four ways to learn from a frame with text columns."""

from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from bench.harness.data import Array, Data
from bench.harness.peers import Gapforest, Peer, ScikitLearn, Task, library


def text_columns(frame: Any) -> list[int]:
    return [column for column, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]


def with_level_numbers(task: Task) -> Task:
    """The frames as arrays. A level is its place in the alphabet, and NaN if training lacks it."""
    X, X_test = task.data.X.copy(), task.data.X_test.copy()
    for name in X.columns[text_columns(X)]:
        numbers = {level: number for number, level in enumerate(sorted(X[name].dropna().unique()))}
        X[name], X_test[name] = X[name].map(numbers), X_test[name].map(numbers)
    data = Data(X.to_numpy(np.float32), task.data.y, X_test.to_numpy(np.float32), task.data.y_test)
    return replace(task, data=data)


class Frame(Gapforest):
    caveat = "gets the frame as it is, and its time includes reading the text"

    def __init__(self, task: Task) -> None:
        super().__init__(with_level_numbers(task))
        self.data = task.data


class LevelNumbers(ScikitLearn):
    caveat = "gets level numbers"

    def __init__(self, task: Task) -> None:
        super().__init__(with_level_numbers(task))


class TargetEncoded(ScikitLearn):
    caveat = "has `TargetEncoder` before the forest, and its time includes that"

    def __init__(self, task: Task) -> None:
        super().__init__(with_level_numbers(task))
        self.forest = self.model
        encoder = TargetEncoder(target_type="continuous" if task.dataset.regression else "auto")
        columns = make_column_transformer(
            (encoder, text_columns(task.data.X)), remainder="passthrough"
        )
        self.model = make_pipeline(columns, self.forest)

    def fit(self) -> None:
        self.model.fit(self.data.X, self.data.y)

    def leaves(self) -> int:
        return sum(int(tree.tree_.n_leaves) for tree in self.forest.estimators_)


class LightGbm(Peer):
    caveat = "boosts, with as many rounds as the others have trees, and is told the categories"

    def __init__(self, task: Task) -> None:
        super().__init__(with_level_numbers(task))
        self.categorical = text_columns(task.data.X)
        estimator = "LGBMRegressor" if task.dataset.regression else "LGBMClassifier"
        self.model = getattr(library("lightgbm"), estimator)(
            n_estimators=task.trees, n_jobs=task.threads, random_state=task.seed, verbose=-1
        )
        self.version = version("lightgbm")

    def fit(self) -> None:
        self.model.fit(self.data.X, self.data.y, categorical_feature=self.categorical)

    def predict(self) -> Array:
        return np.asarray(self.model.predict(self.data.X_test))

    def leaves(self) -> int:
        return sum(tree["num_leaves"] for tree in self.model.booster_.dump_model()["tree_info"])


OURS = "gapforest-frame"
PEERS: dict[str, type[Peer]] = {
    OURS: Frame,
    "scikit-learn-numbers": LevelNumbers,
    "scikit-learn-target-encoder": TargetEncoded,
    "lightgbm": LightGbm,
}
