"""The training loop that all forests share: warm starts, batches and early stopping."""

from dataclasses import replace
from typing import Any

import numpy as np

from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._fit import budget
from gapforest._fit.grower import GrowerFactory, LocalGrower, Plan, route_training_rows
from gapforest._fit.options import ForestOptions, SupervisedOptions
from gapforest._fit.precision import finer_than_float32
from gapforest._fit.stopping import OutOfBagRun
from gapforest._model import FittedForest, Leaves
from gapforest._runtime import Runtime, warn

NO_NEW_TREES = "Warm-start fitting without increasing n_estimators does not fit new trees."


def read_table(
    options: ForestOptions, X: Any, earlier: FittedForest | None
) -> tuple[Columns, Features]:
    if earlier is None:
        is_supervised = isinstance(options, SupervisedOptions)
        return Columns.learn(
            X, options.categorical_features, options.who, with_cycles=is_supervised
        )
    return earlier.columns.extend(X, options.categorical_features, options.who)


def add_trees(
    plan: Plan,
    X: Features,
    earlier: FittedForest | None,
    *,
    with_leaves: bool,
    run: OutOfBagRun | None = None,
    make_grower: GrowerFactory = LocalGrower,
) -> FittedForest:
    """Grow up to `n_estimators` trees, or until `run` stops.

    `run` needs `with_leaves`, and a plan that continues any earlier forest.
    """
    trees = _missing_trees(plan.options.n_estimators, earlier)
    training, runtime = plan.training, plan.options.runtime
    if earlier is not None and not training.continues(earlier.training):
        if not trees:
            return earlier
        obstacle = "it was warm-started on other data, weights or sampling parameters"
        training, with_leaves = replace(training, obstacle=obstacle), False
    # A stopping rule may end the fit long before it has `n_estimators` trees.
    grows_all = run is None or not run.has_rule
    if with_leaves and grows_all:
        budget.require_room_for_leaves(training, trees.stop)

    forest = None if earlier is None else earlier.forest
    blocks: list[Leaves] = []
    with runtime.bar("Growing trees") as bar:
        if earlier is not None and with_leaves:
            blocks.append(leaves_of(earlier, X, runtime))
            if run is not None:
                run.add(earlier.forest, blocks[0], may_stop=False)
        grower = make_grower(plan, X, trees, runtime, bar) if trees else None
        if grower is not None and grows_all:
            budget.require_room_for_trees(grower, training, trees, forest, with_leaves)
        while grower is not None and trees and not (run is not None and run.stopped):
            size = len(trees) if run is None else run.next_batch(len(trees))
            batch, block = grower.grow(trees[:size], with_leaves)
            trees = trees[size:]
            forest = batch if forest is None else forest.join(batch)
            if block is not None:
                blocks.append(block)
                if run is not None:
                    run.add(batch, block)
    del grower  # Frees the encoded table before the blocks are joined.
    assert forest is not None

    if run is not None:
        forest = forest.head(run.n_trees)
    fine = finer_than_float32(forest, X, runtime) or (earlier.fine_features if earlier else ())
    fine = tuple(column for column in fine if column < plan.columns.n_features)
    leaves = _first_rows(blocks, len(forest))
    model = FittedForest(plan.columns, forest, training, leaves, fine_features=fine)
    return model if with_leaves else without_leaf_samples(model)


def leaves_of(model: FittedForest, X: Features, runtime: Runtime) -> Leaves:
    """The model's leaf samples, stored or found again from its training rows `X`."""
    if model.leaves is not None:
        return model.leaves
    return route_training_rows(model.forest, X, model.training, runtime)


def without_leaf_samples(model: FittedForest) -> FittedForest:
    return replace(model, leaves=None, training=model.training.without_rows())


def _missing_trees(n_estimators: int, earlier: FittedForest | None) -> range:
    n_grown = 0 if earlier is None else len(earlier.forest)
    if n_estimators < n_grown:
        raise ValueError(
            f"A warm start cannot remove trees: the forest has {n_grown}, and n_estimators is "
            f"{n_estimators}."
        )
    if n_estimators == n_grown:
        warn(NO_NEW_TREES)
    return range(n_grown, n_estimators)


def _first_rows(blocks: list[Leaves], count: int) -> Leaves | None:
    """The first `count` rows of the stacked blocks; only the last block may hold spare ones."""
    if not blocks:
        return None
    if len(blocks) == 1 and len(blocks[0]) == count:
        return blocks[0]
    *whole, last = blocks
    return np.concatenate([*whole, last[: count - sum(map(len, whole))]])
