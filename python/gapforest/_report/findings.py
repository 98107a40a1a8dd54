"""What a fitted forest knows about its training data, asked through its public methods.

Each finding is computed on first use, and is None for a forest that it does not apply to.
"""

import copy
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import Bunch

from gapforest import AmbiguousColumnWarning, RandomTreesEmbedding
from gapforest._report.table import Table

ROWS_LISTED = 8
_NEIGHBOURS = 3
# More dots than these only hide each other. With fewer rows, a map says nothing.
MAX_DOTS = 2000
_MIN_MAP_ROWS = 20
_MAP_TREES = 100
# Explaining one row visits every node, and full trees have about as many nodes as rows.
_EXPLAINED_ROWS = (20, 300)
_EXPLAINED_NODES = 2_000_000_000
_EXPLAINED_VALUES = 20_000_000
# What the forest of a sample must not inherit: these count rows, name classes or stop early.
_FOR_A_SAMPLE = {
    "max_samples": None,
    "class_weight": None,
    "oob_score": False,
    "oob_target_error": None,
    "n_iter_no_change": None,
    "store_leaf_samples": True,
    "random_state": 0,
    "verbose": 0,
}


def ambiguities(X: Any, categorical_features: Any = "from_dtype") -> list[AmbiguousColumnWarning]:
    """The warnings about X's columns. All forests read a table alike, so a stump will do."""
    stump = RandomTreesEmbedding(
        1, max_depth=1, categorical_features=categorical_features, random_state=0, n_jobs=1
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        stump.fit(X)
    return [each.message for each in caught if isinstance(each.message, AmbiguousColumnWarning)]


def with_leaf_samples(forest: Any, X: Any, y: Any) -> Any:
    """A copy that has proximities. Refuses data that the forest was not fitted on."""
    twin = copy.copy(forest)
    return twin.rebuild_leaf_samples(X, y) if hasattr(twin, "rebuild_leaf_samples") else twin


@dataclass(frozen=True)
class Importances:
    values: NDArray[np.float64]
    # Standard errors of permutation importances; None for impurity importances.
    errors: NDArray[np.float64] | None


class Findings:
    def __init__(self, forest: Any, X: Any, y: Any) -> None:
        self.forest = forest
        self.table = Table(X, forest)
        self._X, self._y = X, y
        self._parameters = forest.get_params()
        self.is_classifier: bool = is_classifier(forest)
        self.is_supervised = self.is_classifier or is_regressor(forest)
        # Sections on single rows need one target.
        self.y = np.asarray(y).ravel() if self.is_supervised and forest.n_outputs_ == 1 else None
        self._has_proximities = hasattr(forest, "proximity")
        self._has_oob = self._has_proximities and bool(
            self._parameters.get("bootstrap", hasattr(forest, "oob_score_"))
        )
        self._kind = "gap" if self._has_oob else "original"

    def sample(self, size: int) -> NDArray[np.intp]:
        """At most that many rows, in order; always the same ones."""
        n_rows = len(self.table)
        return np.sort(np.random.default_rng(0).choice(n_rows, min(size, n_rows), replace=False))

    @cached_property
    def codes(self) -> NDArray[np.intp]:
        """The place of each row's label in `classes_`."""
        return np.searchsorted(self.forest.classes_, np.asarray(self.y))

    @cached_property
    def oob_values(self) -> NDArray[np.float64] | None:
        """Rows x classes of shares, or one number a row; NaN if never out of bag."""
        if self.y is None or not self._has_oob:
            return None
        name = "oob_decision_function_" if self.is_classifier else "oob_prediction_"
        if hasattr(self.forest, name):
            return np.asarray(getattr(self.forest, name), dtype=np.float64)
        # RF-GAP weights give the OOB predictions, if those are means of the leaves' rows.
        settings = self._parameters
        if settings.get("voting") == "hard" or settings["criterion"] == "absolute_error":
            return None
        if settings["monotonic_cst"] is not None:
            return None
        weights = self.forest.proximity_operator()
        is_covered = weights @ np.ones(len(self.y)) > 0
        if self.is_classifier:
            is_class = self.codes[:, None] == np.arange(len(self.forest.classes_))
            return np.where(is_covered[:, None], weights @ is_class.astype(np.float64), np.nan)
        return np.where(is_covered, weights @ self.y.astype(np.float64), np.nan)

    @cached_property
    def judged(self) -> NDArray[np.intp]:
        """The rows that have an OOB prediction."""
        if self.oob_values is None:
            return np.array([], np.intp)
        return np.flatnonzero(~np.isnan(self.oob_values.reshape(len(self.table), -1)[:, 0]))

    @cached_property
    def oob_predictions(self) -> NDArray[Any] | None:
        """Meaningful for the `judged` rows."""
        if self.oob_values is None or not self.is_classifier:
            return self.oob_values
        return np.asarray(self.forest.classes_[self.oob_values.argmax(axis=1)])

    @cached_property
    def importances(self) -> Importances | None:
        if not self.is_supervised:
            return None
        if not self._has_oob:
            return Importances(self.forest.feature_importances_, None)
        # Absolute errors are in the target's own unit.
        scoring = "accuracy" if self.is_classifier else "neg_mean_absolute_error"
        result = self.forest.oob_permutation_importance(
            self._X, self._y, scoring=scoring, random_state=0
        )
        errors = result.importances_std / np.sqrt(result.importances.shape[1])
        return Importances(np.nan_to_num(result.importances_mean), np.nan_to_num(errors))

    @cached_property
    def ranked_features(self) -> list[int]:
        """The most telling first."""
        weights = np.zeros(len(self.table.names))
        if self.importances is not None:
            weights = self.importances.values
        elif self.explanation is not None:
            weights = np.abs(self.explanation.shap).mean(axis=(0, 2))
        return [int(position) for position in np.argsort(-weights, kind="stable")]

    @cached_property
    def explanation(self) -> Bunch | None:
        """`shap`, rows x features x outputs, for the sampled `rows`."""
        if not hasattr(self.forest, "explain") or self._parameters.get("splitter") == "oblique":
            return None
        if self.is_supervised and self.y is None:
            return None
        n_outputs = len(self.forest.classes_) if self.is_classifier else 1
        affordable = np.clip(
            _EXPLAINED_NODES // (len(self.table) * self.forest.n_estimators_), *_EXPLAINED_ROWS
        )
        rows = self.sample(
            min(affordable, _EXPLAINED_VALUES // (len(self.table.names) * n_outputs))
        )
        if len(rows) == 0:
            return None
        values = self.forest.explain(self.table.take(rows))["values"]
        return Bunch(rows=rows, shap=values.reshape(len(rows), len(self.table.names), -1))

    @cached_property
    def label_issues(self) -> Bunch | None:
        if not self.is_classifier or self.y is None or not self._has_oob:
            return None
        issues: Bunch = self.forest.label_issues(method="confident")
        return issues

    @cached_property
    def is_suspect(self) -> NDArray[np.bool_]:
        rows = [] if self.label_issues is None else self.label_issues.rows
        return np.isin(np.arange(len(self.table)), rows)

    @cached_property
    def outlier_scores(self) -> NDArray[np.float64] | None:
        if hasattr(self.forest, "score_samples"):
            return np.asarray(-self.forest.score_samples(self._X))
        if not hasattr(self.forest, "outlier_scores") or (self.is_supervised and self.y is None):
            return None
        if self._has_oob:
            return np.asarray(self.forest.outlier_scores())
        return None if is_regressor(self.forest) else self.forest.outlier_scores(kind="original")

    @cached_property
    def most_outlying(self) -> NDArray[np.intp]:
        if self.outlier_scores is None:
            return np.array([], np.intp)
        if not self._has_proximities:
            return np.argsort(-self.outlier_scores, kind="stable")
        return np.asarray(self.forest._most_outlying(self.outlier_scores))

    def nearest(self, rows: NDArray[np.intp]) -> list[list[int]]:
        """For each row, the other training rows closest to it, the closest first."""
        if not self._has_proximities:
            return [[] for _ in rows]
        # One more, since a row may be among its own nearest.
        found = self.forest.proximity(rows=rows, kind=self._kind, top_k=_NEIGHBOURS + 1).tolil()
        ordered = [
            [others[i] for i in np.argsort(np.negative(weights), kind="stable") if others[i] != row]
            for row, others, weights in zip(rows, found.rows, found.data, strict=True)
        ]
        return [others[:_NEIGHBOURS] for others in ordered]

    @cached_property
    def map(self) -> Bunch | None:
        """The `coordinates` of some `rows`, among them the listed outliers."""
        if not self._has_proximities or len(self.table) < _MIN_MAP_ROWS:
            return None
        forest, rows = self.forest, self.sample(MAX_DOTS)
        is_sampled = len(rows) < len(self.table)
        if is_sampled:
            # Too few of a sample's rows share the leaves of the whole, so it gets its own forest.
            rows = np.union1d(rows, self.most_outlying[:ROWS_LISTED])
            changes = {k: v for k, v in _FOR_A_SAMPLE.items() if k in self._parameters}
            forest = clone(forest).set_params(n_estimators=_MAP_TREES, **changes)
            with warnings.catch_warnings():
                # They would speak of a table and a forest that the user never made.
                warnings.simplefilter("ignore", UserWarning)
                y = np.asarray(self._y)[rows] if self.is_supervised else None
                forest.fit(self.table.take(rows), y)
        try:
            coordinates = forest.proximity_embedding(kind=self._kind, random_state=0)
        except ValueError:  # No two rows share a leaf, as in full regression trees without bags.
            return None
        is_placed = ~np.isnan(coordinates[:, 0])
        return Bunch(
            rows=rows[is_placed], coordinates=coordinates[is_placed], is_sampled=is_sampled
        )
