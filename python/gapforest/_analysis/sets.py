"""Prediction sets: the classes whose share reaches a conformal limit, calibrated out of bag.

The limit is the share of their own class that `coverage` of the training rows reach.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gapforest._analysis import conformal, prediction
from gapforest._analysis.oob import ClassShares, own_shares, rows_by_class
from gapforest._data.features import Features
from gapforest._fit.oob import name_classes, oob_means
from gapforest._model import FittedForest
from gapforest._runtime import Runtime, warn

# Equal shares may differ by this much when their trees are summed in another order.
_ROUNDING = 1e-12


def predict_set(
    model: FittedForest,
    X: "Features | None",
    coverage: float,
    per_class: bool,
    hard_voting: bool,
    runtime: Runtime,
) -> NDArray[np.bool_]:
    """Rows x classes, for new rows `X` or else for the training rows out of bag."""
    conformal.check_coverage(coverage)
    consequence = "they calibrate nothing" + (", and their sets are full" if X is None else "")
    known = ClassShares.of(model, "predict_set", consequence, hard_voting, runtime)
    limits = _limits(model, known, coverage, per_class, runtime)
    if X is None:
        shares = votes = known.shares
    else:
        model.columns.warn_if_later(X, "sets")
        shares = votes = prediction.means(model, X, known.hard_voting, runtime)
        if hard_voting != known.hard_voting:
            votes = prediction.means(model, X, hard_voting, runtime)
    members: NDArray[np.bool_] = ~(shares < limits - _ROUNDING)
    members[np.arange(len(members)), votes.argmax(axis=1)] = True
    return members


def _limits(
    model: FittedForest, known: ClassShares, coverage: float, per_class: bool, runtime: Runtime
) -> NDArray[np.float64]:
    """By class, the least share that puts it in a set."""
    # Negated, so that the worse a row is predicted, the larger its score.
    scores = [-own_shares(known.shares, known.given)]
    if model.leaves is not None:
        scores.append(-_own_shares_as_new_rows(model, known, runtime))
    weights, n_classes = known.weights, known.shares.shape[1]
    pooled = max(conformal.finite_conformal_quantile(each, weights, coverage) for each in scores)
    quantiles = np.full(n_classes, pooled)
    has_weight = np.bincount(known.given, model.training.sample_weight, n_classes) > 0
    if per_class:
        for number, rows in enumerate(rows_by_class(known.given, n_classes)):
            quantiles[number] = max(
                conformal.conformal_quantile(each[rows], weights[rows], coverage) for each in scores
            )
        _warn_too_small(model, np.flatnonzero(np.isinf(quantiles) & has_weight), coverage)
        quantiles[np.isinf(quantiles)] = pooled
    return np.where(has_weight, -quantiles, np.inf)


def _own_shares_as_new_rows(
    model: FittedForest, known: ClassShares, runtime: Runtime
) -> NDArray[np.float64]:
    """By training row, the share of its class from all trees. The limit must cover these too.

    They are nearly always higher than the OOB shares, and change nothing. But rows that reach the
    same leaves, as with discrete features or shallow trees, get one share as new rows, while their
    OOB shares scatter around it. A limit within that scatter would shut all of them out.
    """

    def build() -> NDArray[np.float64]:
        assert model.leaves is not None
        all_out_of_bag = replace(model, leaves=model.leaves & ~np.uint32(1))
        return own_shares(oob_means(all_out_of_bag, known.hard_voting, runtime), known.given)

    return model.cache.get_or_build("own shares", build, variant=known.hard_voting)


def _warn_too_small(model: FittedForest, numbers: NDArray[np.intp], coverage: float) -> None:
    if numbers.size:
        warn(
            f"There are too few out-of-bag rows of {name_classes(model, numbers)}: "
            f"coverage={coverage} needs {conformal.rows_needed(coverage):,} of equal weight in a "
            "class. Such a class takes the limit pooled over all classes, so the sets may hold it "
            "less often. Add rows of it, or ask for a lower coverage."
        )
