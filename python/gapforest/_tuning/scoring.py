"""Scoring out-of-bag predictions, by a forest's own measure or by a scorer of scikit-learn's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from gapforest._data.targets import without_bytes
from gapforest._fit.magnify import Magnifier
from gapforest._fit.oob import oob_means
from gapforest._fit.strata import Strata
from gapforest._model import FittedForest, Training
from gapforest._runtime import Runtime
from gapforest._tuning.examples import Examples, unjudged_classes

Floats: TypeAlias = NDArray[np.float64]
# Scores rows x slots of predictions for the training rows, with a weight for each; higher is
# better. A row without a prediction has weight 0.
Score: TypeAlias = Callable[[Floats, Floats], float]


def neg_squared_error(training: Training) -> Score:
    """As scikit-learn's "neg_mean_squared_error" or "neg_brier_score", averaged over outputs.

    Tiny targets are magnified, so that their candidates do not all tie at 0.
    """
    assert training.y is not None
    magnifier, y = Magnifier.of(training), training.y
    n_rows, n_outputs = y.shape
    if training.n_classes is not None:
        slots = y.astype(np.intp) + np.cumsum([0, *training.n_classes[:-1]])
        cells = np.arange(n_rows)[:, None], slots
    # scikit-learn counts only one of two classes.
    scale = n_outputs * (2 if set(training.n_classes or ()) == {2} else 1)

    def score(means: Floats, weights: Floats) -> float:
        if training.n_classes is None:
            errors = magnifier.values(means - y)
        else:
            errors = means.copy()
            errors[cells] -= 1
        losses = np.where(weights > 0, np.einsum("ij,ij->i", errors, errors), 0)
        return -float((losses * weights).sum() / weights.sum() / scale)

    return score


def read_scoring(scoring: Any) -> Callable[..., Any] | None:
    """A scorer, or None for the forest's own measure."""
    if scoring is None or callable(scoring):
        return scoring  # type: ignore[no-any-return]
    if not isinstance(scoring, str):
        raise ValueError(
            "scoring must be None, the name of one of scikit-learn's scorers, or a callable "
            f"scorer(estimator, X, y); got {scoring!r}."
        )
    scorer: Callable[..., Any] = get_scorer(scoring)
    return scorer


def by_scorer(
    scorer: Callable[..., Any], estimator: BaseEstimator, examples: Examples, *, is_named: bool
) -> Score:
    """The scorer sees the targets as the user wrote them."""
    y, tags = without_bytes(examples.targets), get_tags(estimator)
    y = y[:, 0] if y.shape[1] == 1 else y
    classes = examples.classes and [without_bytes(each) for each in examples.classes]
    # A scorer's errors name the class of its estimator.
    stand_in = type(type(estimator).__name__, (_Answers,), {})
    takes_weights = is_named or examples.sample_weight is not None

    def score(means: Floats, weights: Floats) -> float:
        rows, extra = np.flatnonzero(weights), {}
        if np.ptp(weights[rows]) and takes_weights:
            extra["sample_weight"] = weights[rows]
        elif np.ptp(weights[rows]):
            # These weights only make up for rows that were never out of bag. The user gave none,
            # so their own scorer need not take any, and gets some rows repeated instead.
            rows = rows[np.argsort(weights[rows], kind="stable")]
            ends = np.rint(np.cumsum(weights[rows] / weights[rows[0]])).astype(np.intp)
            rows = np.sort(np.repeat(rows, np.diff(ends, prepend=0)))
        return float(scorer(stand_in(tags, classes, means), rows[:, None], y[rows], **extra))

    return score


class _Answers:
    """Stands in for the forest before a scorer. Its X is a column of training rows' numbers."""

    def __init__(self, tags: Tags, classes: list[NDArray[Any]] | None, means: Floats) -> None:
        self._tags, self._classes, self._means = tags, classes, means
        if classes is not None:
            self.classes_ = classes[0] if len(classes) == 1 else classes

    def __sklearn_tags__(self) -> Tags:
        return self._tags

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"In a search, a scorer gets a stand-in for the forest, which has no {name!r}: only "
            "predict and, for classes, predict_proba, with the out-of-bag predictions."
        )

    def _shares(self, X: NDArray[np.intp]) -> list[Floats]:
        ends = np.cumsum([len(each) for each in self._classes or []])
        return np.split(self._means[X[:, 0]], ends[:-1], axis=1)

    @available_if(lambda self: self._classes is not None)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: NDArray[np.intp]) -> Any:
        shares = self._shares(X)
        return shares[0] if len(shares) == 1 else shares

    def predict(self, X: NDArray[np.intp]) -> NDArray[Any]:
        table = self._means[X[:, 0]]
        if self._classes is not None:
            outputs = zip(self._classes, self._shares(X), strict=True)
            table = np.column_stack([labels[each.argmax(axis=1)] for labels, each in outputs])
        return table[:, 0] if table.shape[1] == 1 else table


@dataclass(frozen=True, eq=False)
class Predictions:
    """A forest's OOB predictions, rows x slots, and what each row counts for."""

    means: Floats
    weights: Floats

    @classmethod
    def of(cls, model: FittedForest, hard_voting: bool, runtime: Runtime) -> "Predictions":
        recorded = model.oob.prediction if model.classes is None else model.oob.decision_function
        if recorded is not None and model.n_outputs == 1:
            means = recorded.reshape(len(recorded), -1)
        else:
            means = oob_means(model, hard_voting, runtime)
        return cls.weighed(means, model.training, Strata.of(model.training))

    @classmethod
    def weighed(cls, means: Floats, training: Training, strata: Strata) -> "Predictions":
        """If a whole class has no prediction, no row counts, and the score is NaN."""
        is_covered = ~np.isnan(means[:, 0])
        if unjudged_classes(training, is_covered).size:
            return cls(means, np.zeros(len(means)))
        return cls(means, strata.row_weights(is_covered))

    def scored(self, score: Score) -> float:
        return score(self.means, self.weights) if self.weights.any() else np.nan
