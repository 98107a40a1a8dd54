"""The warning that copied rows flatter an out-of-bag figure.

A row that is out of a bag is not new to the tree if its copy is in that bag.
"""

import numpy as np
from numpy.typing import NDArray

from gapforest._fit.oob import oob_means
from gapforest._fit.survival import numeric_targets
from gapforest._model import FittedForest
from gapforest._runtime import Runtime, warn

# The copies flatter a figure if they cut the OOB loss to less than this share of its honest value.
_FLATTERED_LOSS = 0.88
# To memorise copied rows, a tree needs this many leaves for each, beyond one leaf a class.
_MIN_LEAVES_PER_ORIGINAL = 0.02
# A class needs this many rows without copies to show how hard it really is.
_MIN_SINGLE_ROWS = 10


def warn_if_flattered(model: FittedForest, runtime: Runtime) -> None:
    """Call once for each OOB figure. Without leaf samples it is silent; the fit has then warned."""
    if model.training.originals is None or model.leaves is None:
        return
    n_copied = model.cache.get_or_build("copies", lambda: _count_flattering(model, runtime))
    if not n_copied:
        return
    remedy = "Drop the copies"
    if model.n_real_rows is None:
        remedy += (
            " (to oversample, use sample_weight), or pass groups to fit, one for each original"
        )
    warn(
        f"{n_copied:,} of the {model.n_real_rows or model.training.n_rows:,} training rows have "
        "exact copies, too many for chance. Trees that left a row out have seen its copies, so "
        f"out-of-bag figures look better than new rows will. {remedy}."
    )


def _count_flattering(model: FittedForest, runtime: Runtime) -> int:
    """The rows that have a copy outside their group, if they lower the OOB loss; otherwise 0."""
    training = model.training
    assert training.originals is not None
    assert training.y is not None
    weights, originals = training.row_weights(), training.originals
    has_copy = _has_copy_elsewhere(originals, training.bags.groups, weights > 0)
    n_originals = len(np.unique(originals[has_copy]))
    spare_leaves = model.n_leaves / len(model.forest) - max(training.n_classes or [2])
    if not n_originals or spare_leaves < _MIN_LEAVES_PER_ORIGINAL * n_originals:
        return 0

    means = oob_means(model, False, runtime)
    weights = weights * ~np.isnan(means[:, 0])
    if training.timeline is not None:
        means = _as_scores(np.nan_to_num(means), numeric_targets(training), weights)
    losses, blind_losses = _squared_errors(model, np.nan_to_num(means))
    # Without its copies, a row would be as hard as the single rows of its class. If the class has
    # too few, nothing shows that the row can be predicted at all.
    is_by_class = len(training.n_classes or ()) == 1
    classes = training.y[:, 0].astype(np.intp) if is_by_class else np.zeros(len(weights), np.intp)
    single = weights * ~has_copy
    is_known = np.bincount(classes, single > 0) >= _MIN_SINGLE_ROWS
    typical = np.bincount(classes, single * losses) / np.where(
        is_known, np.bincount(classes, single), 1
    )
    honest = np.where(has_copy, np.where(is_known[classes], typical[classes], blind_losses), losses)
    is_flattered = weights @ losses < _FLATTERED_LOSS * (weights @ honest)
    return int(np.count_nonzero(has_copy[: model.n_real_rows])) if is_flattered else 0


def _as_scores(
    risks: NDArray[np.float64], scores: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The least-squares line from a survival forest's risks to its rows' log-rank scores."""
    terms, roots = np.hstack([np.ones_like(risks), risks]), np.sqrt(weights)[:, None]
    fitted: NDArray[np.float64] = terms @ np.linalg.lstsq(terms * roots, scores * roots, None)[0]
    return fitted


def _has_copy_elsewhere(
    originals: NDArray[np.int32], groups: NDArray[np.int32] | None, counts: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """By row, whether a bag can hold one of its copies without it. Only `counts` rows matter."""
    n_rows = len(originals)
    units = np.arange(n_rows) if groups is None else groups
    pairs = np.unique((originals.astype(np.int64) * n_rows + units)[counts])
    n_units = np.bincount(pairs // n_rows, minlength=n_rows)
    return counts & (n_units[originals] > 1)


def _squared_errors(
    model: FittedForest, means: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """By row, the squared error (for classes, the Brier loss) of `means` and of their average."""
    y = numeric_targets(model.training)
    if model.classes is not None:
        by_output = zip(y.T, model.classes, strict=True)
        y = np.hstack([column[:, None] == np.arange(len(labels)) for column, labels in by_output])
    average = np.average(y, axis=0, weights=model.training.sample_weight)
    return ((y - means) ** 2).sum(axis=1), ((y - average) ** 2).sum(axis=1)
