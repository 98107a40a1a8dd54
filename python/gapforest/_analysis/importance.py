"""Importances of features: by impurity, by OOB gain, and by Breiman's permutation."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.utils import Bunch

from gapforest import _core
from gapforest._analysis.feature_groups import FeatureGroups
from gapforest._analysis.folds import Folds
from gapforest._analysis.oob import training_targets, with_leaf_samples
from gapforest._data.features import Features
from gapforest._fit.copies import warn_if_flattered
from gapforest._fit.counts import draw_seed
from gapforest._fit.oob import oob_counts, warn_never_out_of_bag
from gapforest._fit.strata import Strata
from gapforest._fit.survival import numeric_targets
from gapforest._model import FittedForest
from gapforest._runtime import Runtime, require_memory

# The first of each is the default.
_CLASS_SCORINGS = ("neg_brier_score", "accuracy", "balanced_accuracy")
_NUMBER_SCORINGS = ("neg_mean_squared_error", "neg_mean_absolute_error")


def impurity_importances(model: FittedForest) -> NDArray[np.float64]:
    """Each feature's share of the fall in impurity, with that of its derived columns."""
    shares = np.bincount(model.columns.sources, _core.impurity_importances(model.forest))
    return np.asarray(shares, np.float64)


def oob_gain(
    model: FittedForest, runtime: Runtime, feature_groups: Mapping[Any, Any] | None = None
) -> Bunch:
    """The covariance, over rows, of each feature's OOB credit with the target."""
    training = model.bagged_training("oob_importance")
    leaves, y = model.leaf_samples("oob_importance"), numeric_targets(training)
    groups = FeatureGroups.read(feature_groups, model.columns)
    features = _core.split_features(model.forest)
    shares, n_trees = _row_shares(model, runtime)
    folds = Folds.deal(shares, training.bags.groups, len(features))
    scale = _target_scale(model, y, shares)
    entries, centre = _sparse_targets(model, y, shares, scale)
    require_memory(
        8 * (folds.count + len(centre)) * len(features) * (runtime.threads + 2),
        f"The importances of {len(features):,} features for {len(centre):,} classes or targets",
        "Lower n_jobs.",
    )

    with runtime.running("Crediting features") as execution:
        # A row has one entry for each output, and must lose the centre only once.
        offset, core_folds = centre / model.n_outputs, folds.for_core(shares / n_trees)
        sums = _core.gain_sums(model.forest, leaves, entries, offset, core_folds, execution)
    products, mean_credits, (drifts,) = np.split(sums * scale, [folds.count, -1])
    # Centre the credits too: a fold loses its summed residuals times the mean credits.
    fold_rows = csr_array((shares, (folds.of_row, np.arange(len(y)))), (folds.count, len(y)))
    terms = products - (fold_rows @ entries.T) @ mean_credits
    terms += np.outer(folds.shares, centre @ mean_credits)

    measured, members = _measured(groups, model.columns.sources[features])
    terms, drifts = terms @ members.T, members @ drifts
    gains = terms.sum(axis=0)
    # Drift (see cpp/oob/importance_gain.hpp) is a bias, and does not shrink with more rows. As a
    # floor under the error, it keeps a gain that it accounts for at a z-score near 1.
    errors = np.maximum(folds.standard_errors(terms), drifts * np.sign(gains))
    return _summarise(gains, errors, groups, measured, scale, power=2)


def permutation_importance(
    model: FittedForest,
    X: Features,
    y: Any,
    random_state: Any,
    who: str,
    runtime: Runtime,
    scoring: str | None = None,
    feature_groups: Mapping[Any, Any] | None = None,
) -> Bunch:
    purpose = "oob_permutation_importance"
    training = model.bagged_training(purpose)
    score = _scoring(scoring, model, who)
    groups = FeatureGroups.read(feature_groups, model.columns)
    n_groups, forest = len(groups.names), model.forest
    require_memory(
        8 * n_groups * len(forest),
        f"The importances of {n_groups:,} features in {len(forest):,} trees",
        "Name fewer in feature_groups.",
    )
    training.check_features(X, runtime)
    y = training_targets(model, y, who, runtime)
    if model.leaves is None:
        model = with_leaf_samples(model, X, y, runtime)
    targets, leaves = model.training.targets(), model.leaf_samples(purpose)
    seed = draw_seed(random_state)

    shares, n_trees = _row_shares(model, runtime)
    if all(w is None or np.ptp(w) == 0 for w in (training.sample_weight, training.bags.weights)):
        # Each tree's OOB rows are a fair sample, so its score is their plain mean.
        shares = _as_shares(np.where(shares > 0, n_trees, 0.0))
    features = _core.split_features(forest)
    folds = Folds.deal(shares, training.bags.groups, len(features))
    core_folds, scale = folds.for_core(shares / n_trees), _target_scale(model, y, shares)
    measured, members = _measured(groups, model.columns.sources[features])
    rounds = _rounds(members, features, forest.n_features)

    drops, terms = np.zeros((n_groups, len(forest))), np.zeros((folds.count, len(measured)))
    with runtime.bar("Shuffling features") as bar:
        for number, group_of in enumerate(rounds):
            execution = runtime.step(bar, number / len(rounds), (number + 1) / len(rounds))
            shuffle = (score, scale, group_of, len(measured), seed)
            by_tree, by_fold = _core.permutation_importances(
                forest, X, targets, leaves, core_folds, *shuffle, execution
            )
            # A group's column is zero in every round but its own.
            drops[measured] += by_tree.T
            terms += by_fold / len(forest)

    power = 2 if score == _core.Scoring.neg_mean_squared_error else 1
    return Bunch(
        importances=_unscaled(drops, scale, power),
        importances_std=_unscaled(drops.std(axis=1), scale, power),
        **_summarise(
            terms.sum(axis=0), folds.standard_errors(terms), groups, measured, scale, power
        ),
    )


def _scoring(name: Any, model: FittedForest, who: str) -> _core.Scoring:
    choices = _NUMBER_SCORINGS if model.classes is None else _CLASS_SCORINGS
    if name is not None and not (isinstance(name, str) and name in choices):
        raise ValueError(
            f"The scoring of {who}'s oob_permutation_importance must be None or one of "
            f"{', '.join(map(repr, choices))}; got {name!r}. For any other scorer, use "
            "sklearn.inspection.permutation_importance on held-out rows."
        )
    return _core.Scoring[name or choices[0]]


def _row_shares(
    model: FittedForest, runtime: Runtime
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """By row, its share of the weight; and its number of OOB trees, or 1 if it has none.

    Heavy rows are drawn more often, and so are out of bag less often. Dividing the share by the
    number of trees makes up for that. Warns of what makes these rows a poor test.
    """
    assert model.leaves is not None
    n_trees = oob_counts(model.leaves)
    warn_never_out_of_bag(model, np.flatnonzero(n_trees == 0), "the importances leave them out")
    warn_if_flattered(model, runtime)
    weights = Strata.of(model.training).row_weights(n_trees > 0)
    return _as_shares(weights), np.maximum(n_trees, 1)


def _as_shares(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scaled to sum to 1, unless all are 0."""
    shares: NDArray[np.float64] = weights / (weights.sum() or 1)
    return shares


def _target_scale(
    model: FittedForest, y: NDArray[np.float64], shares: NDArray[np.float64]
) -> float:
    """A power of two that brings the range of numeric targets near 1, so that squares are safe."""
    if model.classes is not None or not shares.any():
        return 1.0
    _, exponent = math.frexp(np.ptp(y[shares > 0], axis=0).max())
    return math.ldexp(1, -max(exponent, np.finfo(float).minexp))


def _unscaled(values: NDArray[np.float64], scale: float, power: int) -> NDArray[np.float64]:
    # Not a division by scale**power, which may overflow where the result does not.
    return np.ldexp(values, -power * round(math.log2(scale)))


def _sparse_targets(
    model: FittedForest, y: NDArray[np.float64], shares: NDArray[np.float64], scale: float
) -> tuple[csr_array, NDArray[np.float64]]:
    """The targets as slots x rows, and their weighted mean. Rows without a share are empty."""
    rows = np.flatnonzero(shares)
    counted = y[rows]
    if model.training.n_classes is None:
        n_slots, slots = model.n_outputs, np.broadcast_to(np.arange(model.n_outputs), counted.shape)
        # Centred here, since a mean that is far from 0 would cancel the digits of later sums.
        values = (counted - shares[rows] @ counted) * scale
    else:
        *first_slots, n_slots = np.cumsum([0, *model.training.n_classes])
        slots, values = counted.astype(np.intp) + first_slots, np.ones(counted.shape)
    places = slots.ravel(), np.repeat(rows, model.n_outputs)
    entries = csr_array((values.ravel(), places), (n_slots, len(y)))
    return entries, np.asarray(entries @ shares)


def _measured(
    groups: FeatureGroups, features: NDArray[np.intp]
) -> tuple[NDArray[np.intp], csr_array]:
    """The groups that hold any of `features`, and their members among those.

    `features` has an entry for each column that is split, so a date repeats for its cycles.
    """
    members = groups.members[:, features]
    measured = np.flatnonzero(np.diff(members.indptr))
    return measured, members[measured]


def _rounds(
    members: csr_array, features: NDArray[np.int32], n_features: int
) -> list[NDArray[np.int32]]:
    """For each round of shuffling, by feature, the number of its group or -1.

    Groups that share a feature go into different rounds, which all use the same shuffle.
    """
    rounds: list[NDArray[np.int32]] = []
    for number, (start, stop) in enumerate(pairwise(members.indptr)):
        held = features[members.indices[start:stop]]
        group_of = next((each for each in rounds if (each[held] < 0).all()), None)
        if group_of is None:
            rounds.append(group_of := np.full(n_features, -1, np.int32))
        group_of[held] = number
    return rounds


def _summarise(
    measured_means: NDArray[np.float64],
    measured_errors: NDArray[np.float64],
    groups: FeatureGroups,
    measured: NDArray[np.intp],
    scale: float,
    power: int,
) -> Bunch:
    """From the figures of the `measured` groups, which are multiplied by scale**power."""
    means, errors = np.zeros((2, len(groups.names)))
    means[measured], errors[measured] = measured_means, measured_errors
    return Bunch(
        importances_mean=_unscaled(means, scale, power),
        standard_errors=_unscaled(errors, scale, power),
        z_scores=np.divide(means, errors, out=np.zeros_like(means), where=errors > 0),
        normalized=_as_shares(np.maximum(means, 0)),
        feature_names=groups.names,
    )
