"""Breiman's outlier scores, for classes, and the order in which outliers are listed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._analysis import prediction, proximity
from gapforest._data.features import Features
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
    runtime: Runtime,
) -> NDArray[np.float64]:
    """Breiman's scores of the training rows, or of new rows `X` as members of `classes`."""
    model.leaf_samples("outlier_scores")
    model.require_single_output("outlier_scores")
    assert model.training.y is not None
    own = model.training.y[: model.n_real_rows, 0].astype(np.intp)
    if X is None or classes is None:
        classes = own
    raw = _raw_scores(model, X, classes, kind, runtime)
    if not normalize:
        return raw
    # New rows come one batch after another, and all need the training rows' scale.
    key = f"outlier scale, {kind}"
    if key not in model.cache:
        known = raw if X is None else _raw_scores(model, None, own, kind, runtime)
        assert model.classes is not None
        model.cache[key] = _scale_by_class(known, own, len(model.classes[0]))
    medians, deviations = model.cache[key]
    scores: NDArray[np.float64] = (raw - medians[classes]) / (_EPSILON + deviations[classes])
    return np.maximum(scores, 0)


def _raw_scores(
    model: FittedForest,
    X: "Features | None",
    classes: NDArray[np.intp],
    kind: str,
    runtime: Runtime,
) -> NDArray[np.float64]:
    if model.n_real_rows is not None and kind == "gap":
        return _weight_on_shuffled_rows(model, X, runtime)
    closeness = proximity.closeness_to_class(model, X, classes, kind, runtime)
    return (model.n_real_rows or model.training.n_rows) / (_EPSILON + closeness)


def _weight_on_shuffled_rows(
    model: FittedForest, X: "Features | None", runtime: Runtime
) -> NDArray[np.float64]:
    """What RF-GAP loses before it is rescaled.

    Breiman's sum would rank backwards: rescaling heaps an odd row's weight on its few neighbours.
    """
    if X is not None:
        return prediction.means(model, X, False, runtime)[:, 0]
    weights = oob_means(model, False, runtime)[: model.n_real_rows, 0]
    warn_never_out_of_bag(model, np.flatnonzero(np.isnan(weights)), "they have no score")
    return weights


def _scale_by_class(
    raw: NDArray[np.float64], classes: NDArray[np.intp], n_classes: int
) -> NDArray[np.float64]:
    """Each class's median and mean absolute deviation; NaN if none of its rows has a score."""
    scale = np.full((2, n_classes), np.nan)
    scored = np.flatnonzero(~np.isnan(raw))
    by_class = scored[np.argsort(classes[scored], kind="stable")]
    for rows in np.split(by_class, np.flatnonzero(np.diff(classes[by_class])) + 1):
        if rows.size:
            median = np.median(raw[rows])
            scale[:, classes[rows[0]]] = median, np.abs(raw[rows] - median).mean()
    return scale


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
