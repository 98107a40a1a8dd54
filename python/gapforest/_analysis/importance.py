"""Breiman's permutation importance, measured on each tree's out-of-bag rows."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from gapforest import _core
from gapforest._analysis.oob import training_targets
from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._fit.counts import draw_seed
from gapforest._fit.loop import leaves_of
from gapforest._fit.oob import warn_never_out_of_bag
from gapforest._model import FittedForest
from gapforest._runtime import Runtime, require_memory

# The first of each is the default.
_CLASS_SCORINGS = ("accuracy", "balanced_accuracy", "neg_brier_score")
_NUMBER_SCORINGS = ("neg_mean_squared_error", "neg_mean_absolute_error")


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
    training = model.bagged_training("oob_permutation_importance")
    score = _scoring(scoring, model, who)
    names, rounds = _plan(feature_groups, model.columns)
    require_memory(
        8 * len(names) * len(model.forest),
        f"The importances of {len(names):,} features in {len(model.forest):,} trees",
        "Name fewer in feature_groups.",
    )
    training.check_features(X, runtime)
    y = training_targets(model, y, who, runtime)
    targets, leaves = training.with_targets(y).targets(), leaves_of(model, X, runtime)
    seed = draw_seed(random_state)
    always_in_bag = np.flatnonzero(np.bitwise_and.reduce(leaves, axis=0) & 1)
    warn_never_out_of_bag(model, always_in_bag, "the importances leave them out", y)

    drops = np.zeros((len(model.forest), len(names)))
    with runtime.bar("Shuffling features") as bar:
        for number, group_of in enumerate(rounds):
            execution = runtime.step(bar, number / len(rounds), (number + 1) / len(rounds))
            # A group's column is zero in every round but its own.
            drops += _core.permutation_importances(
                model.forest, X, targets, leaves, score, group_of, len(names), seed, execution
            )
    return _summarise(drops.T, names)


def _scoring(name: Any, model: FittedForest, who: str) -> _core.Scoring:
    choices = _NUMBER_SCORINGS if model.classes is None else _CLASS_SCORINGS
    if name is not None and not (isinstance(name, str) and name in choices):
        raise ValueError(
            f"The scoring of {who}'s oob_permutation_importance must be None or one of "
            f"{', '.join(map(repr, choices))}; got {name!r}. For any other scorer, use "
            "sklearn.inspection.permutation_importance on held-out rows."
        )
    return _core.Scoring[name or choices[0]]


def _plan(groups: Any, columns: Columns) -> tuple[list[Any], list[NDArray[np.int32]]]:
    """The groups' names, and rounds: by column, the number of its group or -1.

    Groups that share a column go into different rounds, which all use the same shuffle.
    """
    if groups is None:
        names = columns.names or (f"x{column}" for column in range(columns.n_features))
        return list(names), [np.arange(columns.n_features, dtype=np.int32)]
    if not isinstance(groups, Mapping) or not groups:
        raise ValueError(
            "feature_groups must map at least one name to the columns that are shuffled together, "
            f"as in {{'size': ['height', 'width']}} or {{'size': [0, 1]}}; got {groups!r}."
        )
    by_name = {name: column for column, name in enumerate(columns.names or ())}
    rounds: list[NDArray[np.int32]] = []
    for number, (name, given) in enumerate(groups.items()):
        is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
        members = [
            _position(each, name, by_name, columns) for each in ([given] if is_one else given)
        ]
        if not members:
            raise ValueError(f"feature_groups[{name!r}] has no columns.")
        group_of = next((each for each in rounds if (each[members] < 0).all()), None)
        if group_of is None:
            rounds.append(group_of := np.full(columns.n_features, -1, np.int32))
        group_of[members] = number
    return list(groups), rounds


def _position(column: Any, group: Any, by_name: dict[str, int], columns: Columns) -> int:
    if isinstance(column, str):
        if column in by_name:
            return by_name[column]
        fault = (
            "the forest has no column of that name"
            if by_name
            else "the forest was fitted without column names; give positions"
        )
    elif isinstance(column, Integral) and not isinstance(column, bool):
        if -columns.n_features <= int(column) < columns.n_features:
            return int(column)
        fault = f"the positions of the columns run from 0 to {columns.n_features - 1}"
    else:
        fault = "a column must be given by its name or its position"
    raise ValueError(f"feature_groups[{group!r}] holds {column!r}, but {fault}.")


def _summarise(importances: NDArray[np.float64], names: list[Any]) -> Bunch:
    mean, std = importances.mean(axis=1), importances.std(axis=1)
    error = std / np.sqrt(importances.shape[1])
    positive = np.maximum(mean, 0)
    return Bunch(
        importances=importances,
        importances_mean=mean,
        importances_std=std,
        z_scores=np.divide(mean, error, out=np.zeros_like(mean), where=error > 0),
        normalized=positive / (positive.sum() or 1),
        feature_names=np.fromiter(names, object, len(names)),
    )
