"""Breiman's outlier scores, for classes, and the order in which outliers are listed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._analysis import prediction, proximity
from gapforest._analysis.audited_rows import AuditedRows
from gapforest._analysis.oob import rows_by_class
from gapforest._data.features import Features
from gapforest._fit.copies import warn_if_flattered
from gapforest._fit.oob import oob_means, warn_never_out_of_bag
from gapforest._model import FittedForest
from gapforest._model.figures import margins
from gapforest._runtime import Runtime

# Keeps Breiman's outlier score finite.
_EPSILON = 1e-5


def outlier_scores(
    model: FittedForest,
    X: "Features | None",
    classes: NDArray[np.intp] | None,
    kind: str,
    normalize: bool,
    hard_voting: bool,
    runtime: Runtime,
) -> NDArray[np.float64]:
    """Breiman's scores of the rows `X`, or else of the training rows, as members of `classes`.

    By default a training row is of its own class, and a new row of the predicted one.
    """
    model.leaf_samples("outlier_scores")
    model.require_single_output("outlier_scores")
    assert model.training.y is not None
    own = model.training.y[: model.n_real_rows, 0].astype(np.intp)
    rows = AuditedRows.of(model, X, runtime)
    if rows.known.size or normalize:
        warn_if_flattered(model, runtime)
    given = _usual_classes(model, rows, own, hard_voting, runtime) if classes is None else classes
    raw = rows.join(
        lambda known: _raw_scores(model, None, known, given[rows.is_known], kind, runtime),
        lambda new: _raw_scores(model, new, None, given[~rows.is_known], kind, runtime),
    )
    raw[rows.weighs_nothing(model)] = np.nan
    if not normalize:
        return raw

    def training_scale() -> NDArray[np.float64]:
        assert model.classes is not None
        every = np.arange(len(own))
        is_at_hand = np.array_equal(rows.known, every) and np.array_equal(given, own)
        known = raw if is_at_hand else _raw_scores(model, None, every, own, kind, runtime)
        return _scale_by_class(known, own, model.training.row_weights(), len(model.classes[0]))

    # New rows come one batch after another, and all need the training rows' scale.
    medians, deviations = model.cache.get_or_build(f"outlier scale, {kind}", training_scale)
    scores: NDArray[np.float64] = (raw - medians[given]) / (_EPSILON + deviations[given])
    return np.maximum(scores, 0)


def _usual_classes(
    model: FittedForest,
    rows: AuditedRows,
    own: NDArray[np.intp],
    hard_voting: bool,
    runtime: Runtime,
) -> NDArray[np.intp]:
    # To an unsupervised forest, every row is of class 1: real.
    classes = np.ones(len(rows.is_known), np.intp)
    classes[rows.is_known] = own[rows.known]
    if rows.new is not None and model.n_real_rows is None:
        classes[~rows.is_known] = prediction.likeliest(model, rows.new, hard_voting, runtime)[0]
    return classes


def _raw_scores(
    model: FittedForest,
    X: "Features | None",
    rows: NDArray[np.intp] | None,
    classes: NDArray[np.intp],
    kind: str,
    runtime: Runtime,
) -> NDArray[np.float64]:
    """Of the new rows `X`, or else of these training `rows`."""
    if model.n_real_rows is not None and kind == "gap":
        return _weight_on_shuffled_rows(model, X, rows, runtime)
    closeness = proximity.closeness_to_class(model, X, rows, classes, kind, runtime)
    n_rows = np.count_nonzero(model.training.row_weights()[: model.n_real_rows])
    return int(n_rows) / (_EPSILON + closeness)


def _weight_on_shuffled_rows(
    model: FittedForest, X: "Features | None", rows: NDArray[np.intp] | None, runtime: Runtime
) -> NDArray[np.float64]:
    """What RF-GAP loses before it is rescaled.

    Breiman's sum would rank backwards: rescaling heaps an odd row's weight on its few neighbours.
    """
    if X is not None:
        return prediction.means(model, X, False, runtime)[:, 0]
    assert rows is not None
    weights: NDArray[np.float64] = oob_means(model, False, runtime)[rows, 0]
    warn_never_out_of_bag(model, np.unique(rows[np.isnan(weights)]), "they have no score")
    return weights


def _scale_by_class(
    raw: NDArray[np.float64],
    classes: NDArray[np.intp],
    weights: NDArray[np.float64],
    n_classes: int,
) -> NDArray[np.float64]:
    """Each class's median and mean absolute deviation; NaN if none of its rows has a score."""
    scale = np.full((2, n_classes), np.nan)
    for number, members in enumerate(rows_by_class(classes, n_classes)):
        rows = members[~np.isnan(raw[members]) & (weights[members] > 0)]
        if rows.size:
            median = _weighted_median(raw[rows], weights[rows])
            scale[:, number] = median, np.average(np.abs(raw[rows] - median), weights=weights[rows])
    return scale


def _weighted_median(values: NDArray[np.float64], weights: NDArray[np.float64]) -> float:
    """With whole weights, the median of the values repeated that many times."""
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    # Where a total is the half but for rounding, the values on both sides are averaged.
    middle = np.searchsorted(totals, totals[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())


def most_outlying(
    model: FittedForest, scores: NDArray[np.float64], hard_voting: bool, runtime: Runtime
) -> NDArray[np.intp]:
    """The training rows that have a score, worst first. Equal scores go by the OOB margin."""
    margin: Any = model.oob.margin
    y, is_bagged = model.training.y, model.training.bags.leave_rows_out
    if margin is None and model.classes is not None and y is not None and is_bagged:
        margin = margins(oob_means(model, hard_voting, runtime), y[:, 0].astype(np.intp))
    keys = (-scores,) if margin is None else (margin[: len(scores)], -scores)
    return np.lexsort(keys)[: np.count_nonzero(~np.isnan(scores))]
