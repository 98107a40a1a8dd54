"""Out-of-bag predictions, the figures made of them, and the rows that have none."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._fit.magnify import Magnifier, r_squared
from gapforest._fit.strata import Strata
from gapforest._fit.survival import concordance
from gapforest._model import FittedForest, Leaves, OutOfBag, Training
from gapforest._model.figures import margins
from gapforest._runtime import Runtime, warn

_MAX_NAMED_CLASSES = 10
# For a scorer without `sample_weight`, rows are repeated at most this many times on average.
_MAX_MEAN_REPEATS = 16


class Tracker:
    """The OOB predictions and the weighted OOB error of a forest, as it gains trees."""

    def __init__(self, training: Training, hard_voting: bool, strata: Strata | None = None) -> None:
        assert training.y is not None
        self._n_outputs = training.y.shape[1]
        self._strata = strata = strata or Strata.of(training)
        self.magnifier = Magnifier.of(training)
        self._core = _core.OobTracker(
            self.magnifier.targets(training), hard_voting, strata.weights, strata.numbers
        )
        self.trees_to_cover = self._core.trees_to_cover

    def add(self, forest: _core.Forest, leaves: Leaves, runtime: Runtime) -> NDArray[np.float64]:
        """The error after each of these trees, averaged over outputs."""
        errors: NDArray[np.float64] = self.magnifier.inverse.values(
            self.add_magnified(forest, leaves, runtime), power=2
        )
        return errors

    def add_magnified(
        self, forest: _core.Forest, leaves: Leaves, runtime: Runtime
    ) -> NDArray[np.float64]:
        """The same for the magnified targets, whose errors do not underflow."""
        losses, covered = self._core.add(self.magnifier.leaves(forest), leaves, runtime.step())
        return self._strata.mean_losses(losses / self._n_outputs, covered)

    def predictions(self) -> NDArray[np.float64]:
        means: NDArray[np.float64] = self.magnifier.inverse.values(self._core.predictions())
        return means


def oob_counts(leaves: Leaves) -> NDArray[np.int64]:
    """By training row, the number of trees that left it out."""
    counts = np.full(leaves.shape[1], len(leaves), np.int64)
    for cells in leaves:
        counts -= cells & 1
    return counts


def oob_means(model: FittedForest, hard_voting: bool, runtime: Runtime) -> NDArray[np.float64]:
    """Rows x slots, from the leaf samples; NaN for rows that were in every bag."""
    assert model.leaves is not None
    tracker = Tracker(model.training, hard_voting)
    tracker.add(model.forest, model.leaves, runtime)
    return tracker.predictions()


def score_oob(
    model: FittedForest, means: NDArray[np.float64], scorer: Callable[..., Any] | None
) -> OutOfBag:
    """The model's figures, and those of `oob_score`. The model must still hold its targets."""
    assert model.training.y is not None
    given = model.drop_single_output(model.training.y)
    is_covered = ~np.isnan(means[:, 0])
    consequence = "their OOB predictions are NaN, and the OOB score rests on the other rows"
    warn_never_out_of_bag(model, np.flatnonzero(~is_covered), consequence)

    if model.classes is None:
        predicted = model.drop_single_output(means)
        figures = replace(model.oob, prediction=predicted)
    else:
        shares = _padded_shares(model, means)
        shares[~is_covered] = np.nan
        given, predicted = given.astype(np.intp), shares.argmax(axis=1)
        margin = margins(shares, given)
        untold = given[~(margin > 0)].astype(np.int32) if model.n_outputs == 1 else None
        figures = replace(model.oob, decision_function=shares, margin=margin, untold_classes=untold)
    weights = Strata.of(model.training).row_weights(is_covered)
    counts = weights > 0
    if not counts.any():
        return replace(figures, score=float("nan"))
    if model.training.timeline is not None:
        return replace(figures, score=concordance(given, predicted, weights))
    scorer = scorer or (r_squared if model.classes is None else _accuracy)
    score = _weighted_score(scorer, given[counts], predicted[counts], weights[counts])
    return replace(figures, score=score)


def _weighted_score(
    scorer: Callable[..., Any],
    given: NDArray[Any],
    predicted: NDArray[Any],
    weights: NDArray[np.float64],
) -> Any:
    if weights.min() == weights.max():
        return scorer(given, predicted)
    if "sample_weight" in inspect.signature(scorer).parameters:
        return scorer(given, predicted, sample_weight=weights)
    # Systematic resampling: each row is repeated in proportion to its weight, to within one.
    unit = max(weights.min(), weights.mean() / _MAX_MEAN_REPEATS)
    repeats = np.diff(np.rint(np.cumsum(weights / unit)).astype(np.intp), prepend=0)
    return scorer(given.repeat(repeats, axis=0), predicted.repeat(repeats, axis=0))


def _padded_shares(model: FittedForest, means: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows x classes (x outputs)."""
    by_output = model.split_slots(means)
    shares = np.zeros((len(means), max(each.shape[1] for each in by_output), len(by_output)))
    for output, each in enumerate(by_output):
        shares[:, : each.shape[1], output] = each
    return model.drop_single_output(shares)


def _accuracy(
    given: NDArray[Any], predicted: NDArray[Any], sample_weight: NDArray[np.float64] | None = None
) -> float:
    """The share of rows whose every output is right."""
    is_right = (given == predicted).reshape(len(given), -1).all(axis=1)
    return float(np.average(is_right, weights=sample_weight))


def name_classes(model: FittedForest, numbers: NDArray[np.intp]) -> str:
    """For a message: "class a", or "classes a, b"."""
    assert model.classes is not None
    names = ", ".join(str(label) for label in model.classes[0][numbers[:_MAX_NAMED_CLASSES]])
    n_more = len(numbers) - _MAX_NAMED_CLASSES
    more = f" and {n_more:,} more" if n_more > 0 else ""
    return f"class {names}" if len(numbers) == 1 else f"classes {names}{more}"


def warn_never_out_of_bag(
    model: FittedForest,
    rows: NDArray[np.integer[Any]],
    consequence: str,
    y: NDArray[Any] | None = None,
) -> None:
    """One warning about these training rows, if any. `y` stands in for targets not held."""
    weights, n_rows = model.training.sample_weight, model.n_real_rows or model.training.n_rows
    # An unsupervised forest's shuffled rows and its two classes are none of the user's.
    has_classes = model.n_real_rows is None and len(model.classes or ()) == 1
    rows = rows[rows < n_rows]
    rows = rows if weights is None else rows[weights[rows] > 0]
    if not rows.size:
        return
    y, bags = model.training.y if y is None else y, model.training.bags
    by_class = ""
    if has_classes and y is not None and model.classes is not None:
        numbers, counts = np.unique(y[rows, 0].astype(np.intp), return_counts=True)
        worst = np.argsort(-counts, kind="stable")[:_MAX_NAMED_CLASSES]
        parts = [f"{counts[i]} of class {model.classes[0][numbers[i]]}" for i in worst]
        by_class = f" ({', '.join(parts)}{', ...' if len(counts) > len(worst) else ''})"
    if weights is not None:
        by_class += f", with {weights[rows].sum() / weights.sum():.0%} of the weight"
    if not bags.leave_rows_out:
        advice = "Fit with bootstrap=True, or use kind='original'."
    elif bags.weights is None or bags.groups is not None:
        advice = "Grow more trees, or lower max_samples."
    elif weights is not None and np.array_equal(bags.weights, weights):
        advice = "A heavy sample weight puts a row in every bag; lower max_samples or add trees."
    else:
        advice = (
            "Heavy weights, as a rare class has under class_weight='balanced', put a row in every "
            "bag; use 'balanced_subsample', a lower max_samples or more trees."
        )
    warn(
        f"Some inputs do not have OOB scores: {len(rows)} of {n_rows} rows were never out "
        f"of bag{by_class}, so {consequence}. {advice}"
    )
