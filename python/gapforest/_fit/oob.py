"""Out-of-bag predictions, the figures made of them, and the rows that have none."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from gapforest import _core
from gapforest._model import FittedForest, OutOfBag
from gapforest._model.figures import margins
from gapforest._runtime import Runtime, warn

_MAX_NAMED_CLASSES = 10


def oob_means(model: FittedForest, hard_voting: bool, runtime: Runtime) -> NDArray[np.float64]:
    """Rows x slots, from the leaf samples; NaN for rows that were in every bag."""
    assert model.leaves is not None
    tracker = _core.OobTracker(model.training.targets(), hard_voting)
    tracker.add(model.forest, model.leaves, runtime.step())
    return tracker.predictions()


def score_oob(
    model: FittedForest, means: NDArray[np.float64], scorer: Callable[..., Any] | None
) -> OutOfBag:
    """The model's figures, and those of `oob_score`. The model must still hold its targets."""
    assert model.training.y is not None
    given = model.drop_single_output(model.training.y)
    is_covered = ~np.isnan(means[:, 0])
    consequence = "their OOB predictions are NaN and count in no OOB figure"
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
    if not is_covered.any():
        return replace(figures, score=float("nan"))
    scorer = scorer or (r2_score if model.classes is None else _accuracy)
    return replace(figures, score=scorer(given[is_covered], predicted[is_covered]))


def _padded_shares(model: FittedForest, means: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows x classes (x outputs)."""
    by_output = model.split_slots(means)
    shares = np.zeros((len(means), max(each.shape[1] for each in by_output), len(by_output)))
    for output, each in enumerate(by_output):
        shares[:, : each.shape[1], output] = each
    return model.drop_single_output(shares)


def _accuracy(given: NDArray[Any], predicted: NDArray[Any]) -> float:
    """The share of rows whose every output is right."""
    return float((given == predicted).reshape(len(given), -1).all(axis=1).mean())


def warn_never_out_of_bag(
    model: FittedForest,
    rows: NDArray[np.integer[Any]],
    consequence: str,
    y: NDArray[Any] | None = None,
) -> None:
    """One warning about these training rows, if any. `y` stands in for targets not held."""
    if not rows.size:
        return
    y, bags = model.training.y if y is None else y, model.training.bags
    by_class = ""
    if y is not None and model.classes is not None and len(model.classes) == 1:
        numbers, counts = np.unique(y[rows, 0].astype(np.intp), return_counts=True)
        worst = np.argsort(-counts, kind="stable")[:_MAX_NAMED_CLASSES]
        parts = [f"{counts[i]} of class {model.classes[0][numbers[i]]}" for i in worst]
        by_class = f" ({', '.join(parts)}{', ...' if len(counts) > len(worst) else ''})"
    if not bags.leave_rows_out:
        advice = "Fit with bootstrap=True, or use kind='original'."
    elif model.classes is not None and bags.weights is not None and bags.groups is None:
        advice = (
            "Heavy weights, as a rare class has under class_weight='balanced', put a row in every "
            "bag; use 'balanced_subsample', a lower max_samples or more trees."
        )
    else:
        advice = "Grow more trees, or lower max_samples."
    warn(
        f"Some inputs do not have OOB scores: {len(rows)} of {bags.n_rows} rows were never out "
        f"of bag{by_class}, so {consequence}. {advice}"
    )
