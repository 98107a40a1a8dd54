"""SHAP values and partial dependence, against other exact methods on the very same trees."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from time import perf_counter
from typing import Any, ClassVar

import numpy as np

from bench.harness.catalog import register
from bench.harness.data import Array
from bench.harness.ledger import Ledger
from bench.harness.measure import Figures, measure
from bench.harness.peers import Gapforest, Task, library
from bench.harness.report import Cell, Row
from bench.harness.results import divide

# Time is proportional to the trees, and the peers would need hours for the usual 200.
TREES = {"friedman": 10, "spambase": 100, "mnist": 10}
ROWS = 1000
DEPENDENCE_ROWS = 5000


class Shap(Gapforest):
    """Grows gapforest's forest, and explains its export. Reading the export is not timed."""

    explainer: ClassVar[str] = "shap"
    optional = True
    # It takes the rows one by one, with nothing to set up, so a few tell its rate.
    rows: ClassVar[int] = 16

    def installed_version(self) -> str:
        library(self.explainer)
        return version(self.explainer)

    def prepare(self) -> None:
        self.reader = library("shap").TreeExplainer(self.model.to_sklearn())

    def explain(self, X: Array) -> Array:
        """Shaped as `explain` shapes them, or with only the last classes."""
        return np.asarray(self.reader.shap_values(X, check_additivity=False))


class FastTreeShap(Shap):
    """It pins an old shap, and its wheel needs NumPy 1: build it with --no-deps --no-binary."""

    explainer = "fasttreeshap"
    caveat = "its algorithm v1; v2 needs memory for 2^depth numbers a leaf"

    def __init__(self, task: Task) -> None:
        # Importing it runs plotting code that needs this name, which NumPy 2 has removed.
        vars(np).setdefault(
            "obj2sctype", lambda kind: np.dtype(np.float64 if kind is np.floating else kind).type
        )
        super().__init__(task)

    def prepare(self) -> None:
        self.reader = library("fasttreeshap").TreeExplainer(
            self.model.to_sklearn(), algorithm="v1", n_jobs=self.task.threads, shortcut=False
        )

    def explain(self, X: Array) -> Array:
        values = self.reader.shap_values(X, check_additivity=False)
        return np.stack(values, axis=-1) if isinstance(values, list) else np.asarray(values)


class XgboostShap(Shap):
    caveat = "in float32, and of one class only, since its leaves hold one number"
    # Each call first reads all the trees.
    rows = 128

    def installed_version(self) -> str:
        return str(library("xgboost").__version__)

    def prepare(self) -> None:
        """Puts our trees in the place of those in a saved booster of as many."""
        xgboost = library("xgboost")
        trees = [tree.tree_ for tree in self.model.estimators_]
        row = xgboost.DMatrix(self.data.X[:1], [0])
        stand_in = xgboost.train({"base_score": 0}, row, len(trees))
        saved = json.loads(stand_in.save_raw("json"))
        model = saved["learner"]["gradient_booster"]["model"]
        for entry, tree in zip(model["trees"], trees, strict=True):
            entry["tree_param"]["num_nodes"] = str(tree.node_count)
            entry |= {name: cells.tolist() for name, cells in nodes_of(tree, len(trees)).items()}
        self.reader = xgboost.Booster(
            {"nthread": self.task.threads}, model_file=bytearray(json.dumps(saved), "ascii")
        )

    def explain(self, X: Array) -> Array:
        values = self.reader.predict(library("xgboost").DMatrix(X), pred_contribs=True)
        return np.asarray(values[:, :-1])


def nodes_of(tree: Any, n_trees: int) -> dict[str, Array]:
    """A scikit-learn tree in XGBoost's JSON schema, where rows go left if strictly below."""
    splits, values = np.flatnonzero(tree.children_left >= 0), tree.value[:, 0, -1] / n_trees
    parents = np.full(tree.node_count, 2**31 - 1)
    parents[tree.children_left[splits]] = parents[tree.children_right[splits]] = splits
    cuts = tree.threshold.astype(np.float32)
    cuts = np.where(cuts > tree.threshold, cuts, np.nextafter(cuts, np.inf))
    return {
        "left_children": tree.children_left,
        "right_children": tree.children_right,
        "parents": parents,
        "split_indices": tree.feature.clip(min=0),
        "split_conditions": np.where(tree.children_left >= 0, cuts, values),
        "split_type": np.zeros(tree.node_count, int),
        "default_left": tree.missing_go_to_left,
        "base_weights": values,
        "loss_changes": np.zeros(tree.node_count),
        "sum_hessian": tree.weighted_n_node_samples,
    }


def explain_rows(peer: Gapforest) -> Iterator[Figures]:
    if not isinstance(peer, Shap):
        X = peer.data.X_test[:ROWS]
        seconds = measure("explain", peer, lambda: peer.model.explain(X))["explain"]
        yield {"explain": seconds / len(X), "explain difference": 0.0}
        return
    X, kept = peer.data.X_test[: peer.rows], []
    peer.prepare()
    seconds = measure("explain", peer, lambda: kept.append(peer.explain(X)))["explain"]
    theirs, ours = np.atleast_3d(kept[0], peer.model.explain(X).values)
    difference = np.abs(theirs - ours[:, :, -theirs.shape[2] :]).max()
    yield {"explain": seconds / len(X), "explain difference": float(difference)}


def shap_values(ledger: Ledger) -> Iterator[Row]:
    """SHAP values of test rows, from the same trees. On one thread, which is all that shap uses."""
    for dataset in ledger.chosen(*TREES):
        for entrant in ledger.race(dataset, ["shap", "fasttreeshap", "xgboost-shap"]):
            job = replace(entrant, trees=ledger.trees or TREES[dataset], threads=1)
            cells: dict[str, Cell] = {
                "leaves": ledger.get(job, "fit", "leaves"),
                "ms a row": 1000 * ledger.get(job, "explain"),
                "time ratio": ledger.ratio(job, "explain"),
                "largest difference": ledger.get(job, "explain", "explain difference"),
            }
            yield ledger.row(job, cells)


def dependence(peer: Gapforest) -> Iterator[Figures]:
    """Of the leading column, which forks the most walks, and of the two that lead."""
    theirs = library("sklearn.inspection").partial_dependence
    forest, X = peer.model, peer.data.X[:DEPENDENCE_ROWS].astype(np.float64)
    leading = np.argsort(-forest.feature_importances_).tolist()
    for name, features, points in (("column", leading[:1], 50), ("pair", leading[:2], 25)):
        ours = partial(forest.partial_dependence, X, features, grid_resolution=points)
        start = perf_counter()
        brute = theirs(forest, X, features, method="brute", grid_resolution=points)
        yield {f"{name} brute": perf_counter() - start}
        yield {f"{name} difference": float(np.abs(brute.average - ours().average).max())}
        yield measure(name, peer, ours)


def partial_dependence(ledger: Ledger) -> Iterator[Row]:
    """Partial dependence, against scikit-learn's brute force on gapforest's own forest."""
    for dataset in ledger.chosen("power_plant", "elevators", "spambase", "pendigits"):
        job = ledger.job(dataset, trees=100)
        for name in ("column", "pair"):
            ours, brute, difference = (
                ledger.get(job, "dependence", name + figure)
                for figure in ("", " brute", " difference")
            )
            cells: dict[str, Cell] = {
                "of a": name,
                "ms": 1000 * ours,
                "brute force ratio": divide(brute, ours),
                "largest difference": difference,
            }
            yield ledger.row(job, cells)


register(
    peers={"shap": Shap, "fasttreeshap": FastTreeShap, "xgboost-shap": XgboostShap},
    probes={"explain": explain_rows, "dependence": dependence},
    suites={"explain": [shap_values], "dependence": [partial_dependence]},
)
