"""The other libraries that grow forests. To add one, derive from Peer and add it to PEERS."""

from dataclasses import replace
from importlib.metadata import version
from typing import Any, ClassVar

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder

from bench.fit.datasets import categorical_columns
from bench.fit.sessions import Ranger
from bench.harness.data import Array, Unavailable
from bench.harness.peers import Gapforest, Peer, ScikitLearn, Task, library


class Exact(Gapforest):
    caveat = 'with `splitter="exact"`'

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model.set_params(splitter="exact")


class Levels(Gapforest):
    caveat = "is told which columns are categorical; plain gapforest gets level numbers"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model.set_params(categorical_features=categorical_columns(task.dataset))


class OneHot(ScikitLearn):
    caveat = "gets one-hot columns, and draws the same share of them"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
        columns = make_column_transformer(
            (encoder, categorical_columns(task.dataset)), remainder="passthrough"
        )
        X = columns.fit_transform(self.data.X)
        self.model.set_params(max_features=self.settings["max_features"] / self.data.X.shape[1])
        self.data = replace(self.data, X=X, X_test=columns.transform(self.data.X_test))


class SnapMl(Peer):
    lacks: ClassVar = {"sparse input", "NaN", "entropy", "extra trees"}
    caveat = (
        "cuts only between 256 global bins, its faster mode, and has leaves of at least 2 rows in"
        " place of a smallest split"
    )

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.model = self.forest(task.trees)
        self.version = version("snapml")

    def forest(self, trees: int) -> Any:
        return getattr(library("snapml"), self.task.dataset.estimator)(
            n_estimators=trees,
            max_depth=self.settings["max_depth"],
            max_features=self.settings["max_features"],
            min_samples_leaf=2,
            use_histograms=True,
            n_jobs=self.task.threads,
            random_state=self.task.seed,
        )

    def fit(self) -> None:
        self.model.fit(self.data.X, self.data.y, self.data.weights)

    def predict(self) -> Array:
        return np.asarray(self.model.predict(self.data.X_test))

    def leaves(self) -> int:
        if not self.task.dataset.regression and self.data.y.max() > 1:
            raise Unavailable("shows no trees of more than two classes")
        # Nodes show only in XML, of which a whole forest would take gigabytes: one tree stands in.
        path = self.task.scratch / "tree.xml"
        self.forest(1).fit(self.data.X, self.data.y, self.data.weights).export_model(str(path))
        return (path.read_bytes().count(b"<Node") + 1) // 2 * self.task.trees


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
        self.table = self.features(self.data.X) | {"y": self.data.y}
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

    def features(self, X: Array) -> dict[str, Array]:
        """It takes text to be categorical."""
        columns = categorical_columns(self.task.dataset)
        levels = {
            f"level{j}": np.char.add(b"L", X[:, j].astype(int).astype(bytes)) for j in columns
        }
        return {"x": np.delete(X, columns, axis=1) if columns else X, **levels}

    def fit(self) -> None:
        self.model = self.learner.train(self.table)

    def predict(self) -> Array:
        scores: Array = self.model.predict(
            self.features(self.data.X_test), num_threads=self.task.threads
        )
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


# Those that race gapforest and scikit-learn in classification and regression.
OTHER_FORESTS: dict[str, type[Peer]] = {
    "intelex": Intelex,
    "snapml": SnapMl,
    "ydf": Ydf,
    "opencv": OpenCV,
    "ranger": Ranger,
}
RIVALS = ["scikit-learn", *OTHER_FORESTS]

PEERS: dict[str, type[Peer]] = {
    "gapforest-exact": Exact,
    "gapforest-levels": Levels,
    "scikit-learn-one-hot": OneHot,
    **OTHER_FORESTS,
    "isotree": Isotree,
}
