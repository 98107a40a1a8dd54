"""What a forest predicts, and so how its predictions are judged.

All that a summary or a page knows of one kind of target is here, and in the sections that are
registered for that `Task`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor

from gapforest._data.lifetimes import as_lifetimes
from gapforest._fit.magnify import r_squared
from gapforest._report import measures, survival
from gapforest._report.measures import Floats, Scored
from gapforest._report.wording import cell, number, percent, shortened

_MAX_SHOWN_CLASSES = 6
# The share of the baseline's squared error that a column must remove to give the target away.
_NEARLY_ALL_OF_CLASSES, _NEARLY_ALL_OF_NUMBERS = 0.9, 0.95
# The concordance that does so.
_NEARLY_ALL_PAIRS = 0.95


class Figure(NamedTuple):
    name: str
    value: float
    text: str
    # What to compare it with, on the same rows.
    meaning: str


class Output(NamedTuple):
    """A column of the predictions that charts show."""

    slot: int
    # The class, if it is the probability of one.
    label: str | None


@dataclass(frozen=True, eq=False)
class Task(ABC):
    # By training row, as in `Scored`.
    given: NDArray[Any]
    # The one that is shown by default comes first.
    outputs: list[Output]

    def predict(self, forest: Any, X: Any) -> Floats:
        """As in `Scored`, by a forest that was fitted on some of the training rows."""
        return np.asarray(forest.predict(X), np.float64)

    @abstractmethod
    def score(self, rows: Scored) -> float:
        """What the forest's own `score` measures."""

    @abstractmethod
    def figures(self, rows: Scored) -> list[Figure]:
        """The headline first, which is at most 1, and is higher for better predictions."""

    @abstractmethod
    def skill(self, rows: Scored) -> float:
        """1 for perfect predictions, and 0 for the best constant one."""

    @abstractmethod
    def evidence(self, rows: Scored) -> list[float]:
        """Z-scores, each of one way in which the predictions may beat chance."""

    @abstractmethod
    def is_nearly_perfect(self, rows: Scored) -> bool: ...


class Regression(Task):
    def score(self, rows: Scored) -> float:
        if not np.ptp(rows.given):
            return 0.0  # The formula would give a ratio of rounding errors.
        return r_squared(rows.given, rows.predicted, sample_weight=rows.weights)

    def figures(self, rows: Scored) -> list[Figure]:
        errors, deviations = rows.given - rows.predicted, rows.given - rows.weights @ rows.given
        rms, usual = (
            float(np.hypot.reduce(np.sqrt(rows.weights) * each)) for each in (errors, deviations)
        )
        score, median = self.score(rows), measures.weighted_median(np.abs(errors), rows.weights)
        return [
            Figure("R\N{SUPERSCRIPT TWO}", score, f"{score:.3f}", "the mean alone gives 0"),
            Figure("RMS error", rms, number(rms), f"the mean alone gives {number(usual)}"),
            Figure("median error", median, number(median), "half of the rows are closer"),
        ]

    def skill(self, rows: Scored) -> float:
        return self.score(rows)

    def evidence(self, rows: Scored) -> list[float]:
        return [measures.rank_evidence(rows, rows.given, rows.predicted)]

    def is_nearly_perfect(self, rows: Scored) -> bool:
        # Ranks too: no forest reaches the last rows of a long tail, even from the target's copy.
        by_rank = measures.rank_correlation(rows.given, rows.predicted, rows.weights)
        return max(self.skill(rows), by_rank * abs(by_rank)) >= _NEARLY_ALL_OF_NUMBERS


@dataclass(frozen=True, eq=False)
class Classification(Task):
    classes: NDArray[Any]

    def predict(self, forest: Any, X: Any) -> Floats:
        known = forest.predict_proba(X)
        shares = np.zeros((len(known), len(self.classes)))
        shares[:, np.searchsorted(self.classes, forest.classes_)] = known
        return shares

    def score(self, rows: Scored) -> float:
        return float(np.average(rows.predicted.argmax(axis=1) == rows.given, weights=rows.weights))

    def commonest(self, rows: Scored) -> tuple[str, float]:
        """That class's name, and its share of the rows."""
        sizes = np.bincount(rows.given, rows.weights)
        return cell(self.classes[sizes.argmax()]), float(sizes.max() / sizes.sum())

    def figures(self, rows: Scored) -> list[Figure]:
        sizes = np.bincount(rows.given, rows.weights)
        hits = np.bincount(rows.given, rows.weights * (rows.predicted.argmax(axis=1) == rows.given))
        recalls = hits[sizes > 0] / sizes[sizes > 0]
        score, balanced = self.score(rows), float(recalls.mean())
        name, share = self.commonest(rows)
        always = f"always saying {shortened(name, 24)!r} gives {percent(share)}"
        chance = f"chance gives {percent(1 / len(recalls))}"
        return [
            Figure("accuracy", score, percent(score), always),
            Figure("balanced accuracy", balanced, percent(balanced), chance),
        ]

    def skill(self, rows: Scored) -> float:
        """Brier's skill score."""
        shares, sizes = rows.predicted, np.bincount(rows.given, rows.weights)
        own = shares[np.arange(len(rows)), rows.given]
        loss = rows.weights @ (np.einsum("ij,ij->i", shares, shares) - 2 * own + 1)
        return float(1 - loss / (1 - sizes @ sizes)) if np.count_nonzero(sizes) > 1 else 0.0

    def evidence(self, rows: Scored) -> list[float]:
        return [
            measures.rank_evidence(rows, rows.given == slot, rows.predicted[:, slot])
            for slot, _ in self.outputs
        ]

    def is_nearly_perfect(self, rows: Scored) -> bool:
        return self.skill(rows) >= _NEARLY_ALL_OF_CLASSES


class TwoClasses(Classification):
    def auc(self, rows: Scored) -> Figure | None:
        """None if the rows hold only one class."""
        if not np.ptp(rows.given):
            return None
        area, error = measures.auc(rows, self.outputs[0].slot)
        return Figure("AUC", area, f"{area:.3f}", f"standard error {error:.3f}; chance is 0.5")

    def figures(self, rows: Scored) -> list[Figure]:
        accuracy, area = super().figures(rows)[0], self.auc(rows)
        return [accuracy] if area is None else [area, accuracy]


class Survival(Task):
    def score(self, rows: Scored) -> float:
        return survival.concordance(rows)

    def figures(self, rows: Scored) -> list[Figure]:
        score = self.score(rows)
        text = "unknown" if np.isnan(score) else f"{score:.3f}"
        return [Figure("concordance", score, text, "pairs in the right order; chance is 0.5")]

    def skill(self, rows: Scored) -> float:
        return float(np.nan_to_num(2 * self.score(rows) - 1))

    def evidence(self, rows: Scored) -> list[float]:
        return [measures.rank_evidence(rows, survival.log_rank_scores(rows), rows.predicted)]

    def is_nearly_perfect(self, rows: Scored) -> bool:
        return self.score(rows) >= _NEARLY_ALL_PAIRS


def task_of(forest: Any, y: Any, weights: Floats) -> Task | None:
    """None without a target, or with several."""
    if hasattr(forest, "predict_survival_function"):
        return Survival(as_lifetimes(y, len(weights), type(forest).__name__), [Output(0, None)])
    if is_regressor(forest) and forest.n_outputs_ == 1:
        return Regression(np.asarray(y, np.float64).ravel(), [Output(0, None)])
    if not is_classifier(forest) or forest.n_outputs_ != 1:
        return None
    classes = forest.classes_
    given = np.searchsorted(classes, np.asarray(y).ravel())
    # The commonest few, of which the rarest comes first. Of two, each mirrors the other.
    by_size = np.argsort(-np.bincount(given, weights, len(classes)), kind="stable")
    outputs = [Output(int(i), cell(classes[i])) for i in by_size[:_MAX_SHOWN_CLASSES][::-1]]
    if len(classes) == 2:
        return TwoClasses(given, outputs[:1], classes)
    return Classification(given, outputs, classes)
