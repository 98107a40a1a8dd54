"""What a fitted forest knows about its training data.

Each finding is computed on first use, and is None for a forest that it does not apply to.
"""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import Bunch

from gapforest import AmbiguousColumnWarning, RandomTreesEmbedding
from gapforest._analysis.labels import UnauditedClassesWarning
from gapforest._estimators.supervised import SupervisedForest
from gapforest._fit.oob import oob_means
from gapforest._fit.strata import Strata
from gapforest._report.measures import Scored
from gapforest._report.survival import deviances
from gapforest._report.table import Table
from gapforest._report.tasks import Survival, task_of
from gapforest._report.warning_log import holding_warnings

_ROWS_LISTED = 8
_NEIGHBOURS = 3
# Rows are encoded in blocks of about this many cells.
_BLOCK_CELLS = 4_000_000
# A gain beats chance if its z-score passes this, and if idle columns reach it in at most this share
# of tables of that width (Bonferroni's bound).
_MIN_Z_SCORE = 3.0
_FALSE_ALARMS = 0.01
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
    "low_memory": False,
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


@contextmanager
def quietly() -> Iterator[None]:
    """For a fit of our own, whose warnings would speak of a forest that the user never made."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def with_leaf_samples(forest: Any, X: Any, y: Any) -> Any:
    """A copy that has proximities. Refuses data that the forest was not fitted on."""
    twin = copy.copy(forest)
    return twin.rebuild_leaf_samples(X, y) if hasattr(twin, "rebuild_leaf_samples") else twin


class Findings:
    def __init__(self, forest: Any, X: Any, y: Any) -> None:
        self.forest = forest
        self.table = Table(X, forest)
        self._X, self._y = X, y
        self._parameters = forest.get_params()
        self.is_classifier: bool = is_classifier(forest)
        self.is_supervised = isinstance(forest, SupervisedForest)
        self._has_proximities = hasattr(forest, "proximity")
        self._has_oob = self._has_proximities and bool(
            self._parameters.get("bootstrap", hasattr(forest, "oob_score_"))
        )
        self._training = forest._fitted().training
        self.sample_weight: NDArray[np.float64] | None = self._training.sample_weight
        self.weights: NDArray[np.float64] = self._training.row_weights()
        self.groups: NDArray[np.int32] | None = self._training.bags.groups
        self.task = task_of(forest, y, self.weights)
        self.is_survival = isinstance(self.task, Survival)
        # Sections on single rows need one target.
        self.y: NDArray[Any] | None = None
        if self.task is not None:
            self.y = self.task.given if self.is_survival else np.asarray(y).ravel()
        self._kind = "gap" if self._has_oob else "original"

    @cached_property
    def counted(self) -> NDArray[np.intp]:
        """The rows whose sample weight is not 0."""
        weights = self.sample_weight
        return np.arange(len(self.table)) if weights is None else np.flatnonzero(weights)

    def sample(self, size: int) -> NDArray[np.intp]:
        """At most that many of the `counted` rows, in order; always the same ones."""
        rows = self.counted
        return np.sort(np.random.default_rng(0).choice(rows, min(size, len(rows)), replace=False))

    def lacks_events(self, rows: NDArray[np.intp]) -> bool:
        """Whether the forest is a survival forest, and could not be fitted on these rows."""
        return self.y is not None and self.is_survival and not self.y["event"][rows].any()

    def encoded(self, position: int, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """One column as the trees read it: times as seconds, and levels by their number."""
        n_blocks = 1 + len(rows) * len(self.table.names) // _BLOCK_CELLS
        parts = []
        for block in np.array_split(rows, min(n_blocks, len(rows))):
            cells = self.forest._read(self.table.take(block))[:, [position]]
            parts.append(cells if isinstance(cells, np.ndarray) else cells.toarray())
        return np.concatenate(parts).ravel().astype(np.float64)

    @property
    def codes(self) -> NDArray[np.intp]:
        """The place of each row's label in `classes_`."""
        assert self.task is not None
        return self.task.given

    def commonest_classes(self, limit: int) -> NDArray[np.intp]:
        """Their places in `classes_`, the commonest first."""
        return np.argsort(-np.bincount(self.codes), kind="stable")[:limit]

    @cached_property
    def oob_values(self) -> NDArray[np.float64] | None:
        """Rows x classes of shares, or one number a row; NaN if never out of bag."""
        if self.y is None or not self._has_oob:
            return None
        name = "oob_decision_function_" if self.is_classifier else "oob_prediction_"
        if hasattr(self.forest, name):
            return np.asarray(getattr(self.forest, name), dtype=np.float64)
        means = oob_means(self.forest._fitted(), self.forest._votes_hard(), self.forest._runtime())
        return means if self.is_classifier else means[:, 0]

    @cached_property
    def judged(self) -> NDArray[np.intp]:
        """The `counted` rows that have an OOB prediction."""
        if self.oob_values is None:
            return np.array([], np.intp)
        firsts = self.oob_values.reshape(len(self.table), -1)[:, 0]
        return self.counted[~np.isnan(firsts[self.counted])]

    @cached_property
    def judges_one_class(self) -> bool:
        """Whether only one of several classes was ever out of bag, so that no score means much."""
        if not self.is_classifier or self.y is None:
            return False
        return len(np.unique(self.codes[self.judged])) == 1 and bool(
            np.ptp(self.codes[self.counted])
        )

    @cached_property
    def oob(self) -> Scored | None:
        """The `judged` rows, each weighted as in `oob_score_`."""
        rows = self.judged
        if self.oob_values is None or len(rows) < 2 or self.judges_one_class:
            return None
        weights = Strata.of(self._training).row_weights(np.isin(np.arange(len(self.table)), rows))
        return self.scored(rows, self.oob_values[rows], weights)

    def scored(
        self,
        rows: NDArray[np.intp],
        predicted: NDArray[np.float64],
        weights: NDArray[np.float64] | None = None,
    ) -> Scored:
        """`weights` are by training row, and default to the sample weights."""
        assert self.task is not None
        weights = (self.weights if weights is None else weights)[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Scored(self.task.given[rows], predicted, weights / weights.sum(), groups)

    @cached_property
    def oob_predictions(self) -> NDArray[Any] | None:
        """Meaningful for the `judged` rows."""
        if self.oob_values is None or not self.is_classifier:
            return self.oob_values
        return np.asarray(self.forest.classes_[self.oob_values.argmax(axis=1)])

    def confirms(self, rows: NDArray[np.intp]) -> bool:
        """Whether the forest is a classifier, and predicts each row's own label out of bag.

        That means nothing if it recognises only one class, and so predicts it for any row.
        """
        if not self.is_classifier or self.y is None or self.oob_predictions is None:
            return False
        return self.can_audit and bool((self.oob_predictions[rows] == self.y[rows]).all())

    @cached_property
    def gains(self) -> Bunch | None:
        """The result of `oob_importance`, and for each column whether it `beats_chance`.

        A gain is in the target's unit squared, so people are shown `shares` of the whole gain.
        """
        if not self.is_supervised or not self._has_oob:
            return None
        gains = self.forest.oob_importance()
        least = max(_MIN_Z_SCORE, norm.isf(_FALSE_ALARMS / len(self.table.names)))
        whole = np.abs(gains.importances_mean).sum() or 1
        return Bunch(
            **gains,
            beats_chance=gains.z_scores > least,
            shares=gains.importances_mean / whole,
            share_errors=gains.standard_errors / whole,
        )

    @cached_property
    def is_at_chance(self) -> NDArray[np.bool_]:
        """By column; false if that is not known."""
        if self.gains is None:
            return np.zeros(len(self.table.names), np.bool_)
        return np.asarray(~self.gains.beats_chance)

    def ranked(self, sizes: NDArray[np.float64]) -> list[int]:
        """The columns from the largest size down, with those at chance after all others."""
        return [int(position) for position in np.lexsort((-sizes, self.is_at_chance))]

    @cached_property
    def ranked_features(self) -> list[int]:
        """The most telling first."""
        if self.gains is not None:
            return self.ranked(self.gains.importances_mean)
        if self.is_supervised:
            return self.ranked(self.forest.feature_importances_)
        if self.explanation is not None:
            return self.ranked(np.abs(self.explanation.shap).mean(axis=(0, 2)))
        return list(range(len(self.table.names)))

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
        """The result of that method, and the classes that it left `unaudited`."""
        if not self.is_classifier or self.y is None or not self._has_oob:
            return None
        with holding_warnings() as log:
            issues = self.forest.label_issues()
        log.release()
        refusals = [w for w in log.so_far().values() if isinstance(w, UnauditedClassesWarning)]
        unaudited = refusals[0].classes if refusals else self.forest.classes_[:0]
        return Bunch(**issues, unaudited=unaudited)

    @cached_property
    def is_audited(self) -> NDArray[np.bool_]:
        """By row. If the forest hardly recognises a class, right labels of it look wrong too."""
        if self.label_issues is None:
            return np.ones(len(self.table), np.bool_)
        is_judged = np.isin(np.arange(len(self.table)), self.judged)
        return is_judged & ~np.isin(self.forest.classes_, self.label_issues.unaudited)[self.codes]

    @cached_property
    def can_audit(self) -> bool:
        """False for a classifier that recognises at most one class out of bag.

        A wrong label shows only if its class and the true one are both recognised.
        """
        return self.label_issues is None or len(np.unique(self.codes[self.is_audited])) > 1

    @cached_property
    def is_suspect(self) -> NDArray[np.bool_]:
        rows = [] if self.label_issues is None else self.label_issues.rows
        return np.isin(np.arange(len(self.table)), rows)

    @cached_property
    def outlier_scores(self) -> NDArray[np.float64] | None:
        if hasattr(self.forest, "score_samples"):
            return np.asarray(-self.forest.score_samples(self._X))
        if self.is_survival:
            return deviances(self.forest) if self._has_oob else None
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
            return self.counted[np.argsort(-self.outlier_scores[self.counted], kind="stable")]
        return np.asarray(self.forest._most_outlying(self.outlier_scores))

    @cached_property
    def most_doubtful(self) -> NDArray[np.intp]:
        """`most_outlying`, without the rows that cannot be audited."""
        return self.most_outlying[self.is_audited[self.most_outlying]]

    @cached_property
    def listed_suspects(self) -> NDArray[np.intp]:
        issues = self.label_issues
        return np.array([] if issues is None else issues.rows[:_ROWS_LISTED], np.intp)

    @cached_property
    def listed_outliers(self) -> NDArray[np.intp]:
        """The worst of the rows that are not `listed_suspects`."""
        worst = self.most_doubtful[: 2 * _ROWS_LISTED if self.can_audit else 0]
        return worst[~np.isin(worst, self.listed_suspects)][:_ROWS_LISTED]

    @cached_property
    def listed(self) -> NDArray[np.intp]:
        return np.append(self.listed_suspects, self.listed_outliers)

    @cached_property
    def nearest(self) -> dict[int, list[int]]:
        """For each `listed` row, the closest training rows that are shown nowhere else."""
        rows = self.listed.tolist()
        if not self._has_proximities or not rows:
            return {row: [] for row in rows}
        n_shown = len(rows) * (_NEIGHBOURS + 1)
        found = self.forest.proximity(rows=rows, kind=self._kind, top_k=n_shown).tolil()
        shown, nearest = set(rows), {}
        for row, others, weights in zip(rows, found.rows, found.data, strict=True):
            ordered = (others[i] for i in np.argsort(np.negative(weights), kind="stable"))
            nearest[row] = [other for other in ordered if other not in shown][:_NEIGHBOURS]
            shown.update(nearest[row])
        return nearest

    @cached_property
    def map(self) -> Bunch | None:
        """The `coordinates` of some `rows`, among them the `listed` ones."""
        if not self._has_proximities or len(self.table) < _MIN_MAP_ROWS:
            return None
        rows = self.sample(MAX_DOTS)
        is_sampled = len(rows) < len(self.counted)
        if is_sampled:
            rows = np.union1d(rows, self.listed)
            coordinates = self._sample_coordinates(rows)
        else:
            coordinates = self._coordinates(self.forest)
            coordinates = None if coordinates is None else coordinates[rows]
        if coordinates is None:
            return None
        is_placed = ~np.isnan(coordinates[:, 0])
        return Bunch(
            rows=rows[is_placed], coordinates=coordinates[is_placed], is_sampled=is_sampled
        )

    def _sample_coordinates(self, rows: NDArray[np.intp]) -> NDArray[np.float64] | None:
        """Too few of a sample's rows share the leaves of the whole, so it gets its own forest."""
        changes = {k: v for k, v in _FOR_A_SAMPLE.items() if k in self._parameters}
        forest = clone(self.forest).set_params(n_estimators=_MAP_TREES, **changes)
        y = np.asarray(self._y if self.y is None else self.y)[rows] if self.is_supervised else None
        if self.lacks_events(rows):
            return None
        with quietly():
            return self._coordinates(forest.fit(self.table.take(rows), y))

    def _coordinates(self, forest: Any) -> NDArray[np.float64] | None:
        try:
            return np.asarray(forest.proximity_embedding(kind=self._kind, random_state=0))
        except ValueError:  # No two rows share a leaf, as in full regression trees without bags.
            return None
