"""Columns of many levels compete fairly: they win a node only by what they know of the target."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.datasets import make_friedman1

import gapforest as gf
from helpers import CLASSIFIERS, SUPERVISED, full_tree

N_TRAIN = 2000
X, Y = make_friedman1(8000, noise=1, random_state=0)
USELESS = {
    **{k: np.random.default_rng(k).integers(0, k, len(Y)) for k in (20, 100, 500)},
    "distinct": np.random.default_rng(0).permutation(len(Y)),
    "numeric": np.random.default_rng(0).random(len(Y)),
}


def targets(y, n_classes):
    return np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y


def held_out_score(forest, features, y):
    return forest.fit(features[:N_TRAIN], y[:N_TRAIN]).score(features[N_TRAIN:], y[N_TRAIN:])


@cache
def with_useless(column, kind, n_classes, n_trees=60, **parameters):
    """The held-out score, and the column's impurity importance."""
    categorical = None if column == "numeric" else [10]
    forest = kind(n_trees, categorical_features=categorical, random_state=0, n_jobs=1, **parameters)
    score = held_out_score(forest, np.c_[X, USELESS[column]], targets(Y, n_classes))
    return score, forest.feature_importances_[10]


def assert_costs_no_more_than_noise(column, *problem, **parameters):
    score, importance = with_useless(column, *problem, **parameters)
    noise_score, noise_importance = with_useless("numeric", *problem, **parameters)
    assert score >= noise_score - 0.015
    assert importance <= noise_importance


@pytest.mark.parametrize("column", [20, 100, 500, "distinct"])
@pytest.mark.parametrize(
    ("kind", "n_classes"),
    [
        (gf.RandomForestRegressor, 0),
        (gf.RandomForestClassifier, 2),
        (gf.RandomForestClassifier, 5),
        pytest.param(gf.ExtraTreesRegressor, 0, marks=pytest.mark.slow),
        pytest.param(gf.ExtraTreesClassifier, 2, marks=pytest.mark.slow),
        pytest.param(gf.ExtraTreesClassifier, 5, marks=pytest.mark.slow),
    ],
)
def test_a_useless_column_costs_no_more_than_noise(kind, n_classes, column):
    assert_costs_no_more_than_noise(column, kind, n_classes)


@pytest.mark.slow
@pytest.mark.parametrize("column", [100, "distinct"])
@pytest.mark.parametrize(
    ("kind", "n_classes", "parameters"),
    [
        (gf.RandomForestClassifier, 5, {"criterion": "entropy"}),
        (gf.RandomForestClassifier, 2, {"max_features": 1}),
        (gf.RandomForestRegressor, 0, {"criterion": "poisson", "n_trees": 20}),
        (gf.RandomForestRegressor, 0, {"criterion": "absolute_error", "n_trees": 20}),
        (gf.RandomForestRegressor, 0, {"splitter": "exact", "bootstrap": False, "n_trees": 5}),
    ],
)
def test_that_holds_away_from_the_defaults(kind, n_classes, parameters, column):
    assert_costs_no_more_than_noise(column, kind, n_classes, **parameters)


def test_a_frame_scores_as_without_its_useless_categories_or_its_identifier():
    frame = pd.DataFrame(X).add_prefix("x")
    forest = gf.RandomForestRegressor(30, random_state=0)
    plain = held_out_score(forest, frame, Y)
    assert plain > 0.85
    with_levels = frame.assign(level=pd.Categorical(USELESS[100]))
    assert held_out_score(forest, with_levels, Y) == pytest.approx(plain, abs=0.01)
    with pytest.warns(gf.AmbiguousColumnWarning, match="name"):
        score = held_out_score(forest, frame.assign(name=[f"row {i}" for i in range(len(Y))]), Y)
    assert score == pytest.approx(plain, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SUPERVISED)
def test_a_useful_column_beats_level_numbers_and_one_hot_columns(kind):
    levels = USELESS[100]
    effects = 3 * np.random.default_rng(0).normal(size=100)
    y = targets(Y + effects[levels], 2 if kind in CLASSIFIERS else 0)
    n_trees = 100 if kind in CLASSIFIERS else 10
    ours = kind(n_trees, categorical_features=[10], random_state=0)
    score = held_out_score(ours, np.c_[X, levels], y)
    theirs = getattr(ensemble, kind.__name__)(n_trees, random_state=0)
    assert score > held_out_score(theirs, np.c_[X, levels], y)
    assert score > held_out_score(theirs, np.c_[X, np.eye(100)[levels]], y)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_a_node_with_no_other_feature_still_splits_on_the_levels(kind):
    features = np.column_stack([np.arange(200), np.ones(200)])
    y = np.random.default_rng(0).integers(0, 3, 200)
    assert_allclose(full_tree(kind, categorical_features=[0]).fit(features, y).predict(features), y)


def test_the_judgement_ignores_the_units_of_targets_and_weights():
    r = np.random.default_rng(0)
    levels, w = r.integers(0, 30, 500), r.uniform(0.5, 2, 500)
    features, y = np.c_[X[:500], levels], Y[:500] + 3 * r.normal(size=30)[levels]
    tree = full_tree(gf.RandomForestRegressor, categorical_features=[10], max_depth=4)
    leaves = tree.fit(features, y, w).apply(features)
    assert tree.feature_importances_[10] > 0.1
    assert_array_equal(tree.fit(features, y * 2.0**-60, w * 2.0**80).apply(features), leaves)


def test_random_splits_take_every_subset_of_the_levels():
    levels = np.repeat([0, 3, 4, 9], 5)[:, None]
    embedding = gf.RandomTreesEmbedding(200, max_depth=1, categorical_features=[0], random_state=0)
    leaves = embedding.fit(levels).apply(levels[::5])
    assert len({tuple(tree == tree[0]) for tree in leaves.T}) == 2**3 - 1


@pytest.mark.parametrize("rare", [0, 3, 6])
def test_a_rare_level_is_isolated_early_whatever_its_number(rare):
    r = np.random.default_rng(0)
    levels = r.choice(np.setdiff1d(np.arange(7), rare), 250)
    levels[:2] = rare
    features = np.column_stack([levels, r.random(250)])
    forest = gf.IsolationForest(categorical_features=[0], random_state=0).fit(features)
    scores = forest.score_samples(features)
    assert scores[:2].max() < np.quantile(scores, 0.03)
