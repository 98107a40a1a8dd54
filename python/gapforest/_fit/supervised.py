"""Fitting a forest to labels, numbers or lifetimes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import type_of_target

from gapforest._data import targets
from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._data.lifetimes import Timeline, as_lifetimes
from gapforest._data.targets import Classes
from gapforest._data.weights import as_groups, as_weights, with_class_weight
from gapforest._fit.copies import warn_if_flattered
from gapforest._fit.counts import draw_count
from gapforest._fit.grower import GrowerFactory, LocalGrower, Plan
from gapforest._fit.loop import NO_NEW_TREES, add_trees, read_table, without_leaf_samples
from gapforest._fit.oob import oob_means, score_oob
from gapforest._fit.options import ClassifierOptions, SupervisedOptions, SurvivalOptions
from gapforest._fit.stopping import OutOfBagRun
from gapforest._model import Bags, FittedForest, OutOfBag, Training
from gapforest._runtime import warn


def fit_supervised(
    options: SupervisedOptions,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    earlier: FittedForest | None = None,
    make_grower: GrowerFactory = LocalGrower,
) -> FittedForest:
    """A new forest, or `earlier` with more trees."""
    check_sampling(options, groups)
    is_complete = earlier is not None and len(earlier.forest) == options.n_estimators
    if earlier is not None and is_complete and not options.needs_oob:
        warn(NO_NEW_TREES)
        return earlier
    columns, features = read_table(options, X, earlier)
    table = read_targets(options, y, features.shape[0])
    if earlier is not None and table.shape[1] != earlier.n_outputs:
        raise ValueError(
            f"y has {table.shape[1]} outputs, but the earlier trees have {earlier.n_outputs}."
        )
    classes = classes_of(options, table) if earlier is None else earlier.classes
    training = describe(
        options, features, table, classes, sample_weight, groups, n_features=columns.n_features
    )
    return grow(options, columns, features, training, classes, earlier, make_grower)


def check_sampling(options: SupervisedOptions, groups: Any) -> None:
    if options.bootstrap:
        return
    if options.max_samples is not None:
        # scikit-learn's tests look for all of this, misspelling included.
        raise ValueError(
            "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
            "`bootstrap=True` or set `max_sample=None`."
        )
    if options.oob_score or options.oob_target_error is not None:
        raise ValueError(
            "Out of bag estimation only available if bootstrap=True; oob_score and "
            "oob_target_error need it."
        )
    if groups is not None:
        raise ValueError("groups needs bootstrap=True; without it every tree sees every group.")
    # No error, because scikit-learn's checks set this on any estimator that has it.
    if options.n_iter_no_change is not None:
        warn(
            "n_iter_no_change needs bootstrap=True. No row is out of bag, so the rule cannot "
            "fire and all trees are grown."
        )


def read_targets(options: SupervisedOptions, y: Any, n_rows: int) -> NDArray[Any]:
    """Rows x outputs of labels, numbers or lifetimes that suit the options."""
    if isinstance(options, SurvivalOptions):
        return as_lifetimes(y, n_rows, options.who)[:, None]
    read = targets.as_labels if isinstance(options, ClassifierOptions) else targets.as_numbers
    table = read(y, n_rows, options.who)
    if table.shape[1:] == (1,):
        warn(
            "A column-vector y was passed when a 1d array was expected; it is read as a single "
            "target. Pass y.ravel().",
            DataConversionWarning,
        )
    table = table.reshape(n_rows, -1)
    # scikit-learn's tests look for the first sentence of each error.
    if options.criterion == "poisson" and table.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression. The "
            f"least is {table.min():g}; use another criterion."
        )
    if options.criterion == "poisson" and not table.any():
        raise ValueError(
            "Sum of y is not strictly positive which is necessary for Poisson regression. Every "
            "target is 0."
        )
    return table


def classes_of(options: SupervisedOptions, table: NDArray[Any]) -> Classes | None:
    return targets.find_classes(table) if isinstance(options, ClassifierOptions) else None


def describe(
    options: SupervisedOptions,
    X: Features,
    table: NDArray[Any],
    classes: Classes | None,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    n_features: int | None = None,
) -> Training:
    """The record of a fit on the targets in `table`, which is from `read_targets`.

    `n_features` is for an X that has derived columns after its features.
    """
    n_rows = len(table)
    sample_weight = as_weights(sample_weight, n_rows)
    is_survival = isinstance(options, SurvivalOptions)
    timeline = Timeline.of(table[:, 0], sample_weight) if is_survival else None
    y = targets.encode(table, classes) if timeline is None else timeline.stages(table[:, 0])
    weights, balance = sample_weight, False
    if isinstance(options, ClassifierOptions) and classes is not None:
        _check_classification(options, table)
        balance = bool(options.bootstrap) and options.class_weight == "balanced_subsample"
        if options.class_weight is not None and not balance:
            weights = with_class_weight(weights, options.class_weight, y, classes)

    if not options.bootstrap:
        bags = Bags("all_rows", n_rows, n_rows, weights)
    else:
        numbers = as_groups(groups, n_rows)
        if numbers is None:
            n_draws = draw_count(options.max_samples, n_rows, weights)
        else:
            n_draws = draw_count(options.max_samples, int(numbers.max()) + 1, None)
        bags = Bags("with_replacement", n_rows, n_draws, weights, balance, numbers)
    n_classes = None if classes is None else [len(each) for each in classes]
    training = Training.describe(X, y, n_classes, bags, options.runtime, sample_weight, n_features)
    return replace(training, timeline=timeline)


def _check_classification(options: ClassifierOptions, labels: NDArray[Any]) -> None:
    has_outputs = options.oob_score and labels.shape[1] > 1
    if has_outputs and type_of_target(targets.without_bytes(labels)) == "multiclass-multioutput":
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates: oob_score takes "
            "several outputs only if each is binary."
        )
    if isinstance(options.class_weight, str) and options.warm_start:
        warn(
            "class_weight presets are computed anew from the y of each warm start, so trees grown "
            "on other data would weigh the classes differently. Pass a dict of weights."
        )


def grow(
    options: SupervisedOptions,
    columns: Columns,
    X: Features,
    training: Training,
    classes: Classes | None,
    earlier: FittedForest | None = None,
    make_grower: GrowerFactory = LocalGrower,
    *,
    n_real_rows: int | None = None,
) -> FittedForest:
    """The trees and the out-of-bag figures, from data that has been read."""
    plan = Plan.draw(options, columns, training)
    run = OutOfBagRun(options, training) if options.needs_oob else None
    has_changed = earlier is not None and not training.continues(earlier.training)
    if has_changed and training.timeline is not None:
        raise ValueError(
            "The trees of a survival forest must share one training table, whose event times "
            "define the risk, but this warm start has other data, weights or sampling parameters. "
            "Set warm_start=False."
        )
    if has_changed and run is not None:
        raise ValueError(
            "Out-of-bag figures need all trees to share one training table, but this warm start "
            "has other data, weights or sampling parameters. Set warm_start=False, or switch off "
            "oob_score and the stopping rules."
        )
    with_leaves = options.store_leaf_samples or run is not None
    model = add_trees(plan, X, earlier, with_leaves=with_leaves, run=run, make_grower=make_grower)
    model = replace(model, classes=classes, n_real_rows=n_real_rows)
    if run is not None:
        # A risk has no error of its own, row by row.
        errors = np.array(run.errors) if training.timeline is None else None
        model = replace(model, oob=OutOfBag(errors, hard_voting=options.votes_hard))
        warn_if_flattered(model, options.runtime)
    if run is not None and options.oob_score:
        means = run.means()
        if means is None:
            means = oob_means(model, options.votes_hard, options.runtime)
        scorer = options.oob_score if callable(options.oob_score) else None
        model = replace(model, oob=score_oob(model, means, scorer))
    return model if options.store_leaf_samples else without_leaf_samples(model)
