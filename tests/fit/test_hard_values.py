"""Numbers and labels that have broken other forests."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor

import gapforest as gf
from helpers import CLASSIFIERS, FORESTS, REGRESSORS, SUPERVISED, full_tree, outputs
from paths import code_paths


def column(x):
    return np.asarray(x)[:, None]


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize(
    "x", [np.float32([1 + 2**-23, 1 + 2**-22]), [1 + 2**-52, 1 + 2**-51], [0, 5e-324]], ids=str
)
def test_adjacent_values_are_separated(kind, x):
    assert_array_equal(full_tree(kind).fit(column(x), [0, 1]).predict(column(x)), [0, 1])


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize(
    "x", [np.float32([-3e38, 2e38, 3e38]), [-1.7e308, 1e308, 1.7e308]], ids=str
)
def test_huge_values_are_separated_by_finite_thresholds(kind, x):
    forest = full_tree(kind) if kind in SUPERVISED else kind(n_estimators=1, random_state=0)
    forest.fit(column(x), [0, 1, 0])
    assert forest[0].get_n_leaves() == 3
    assert np.isfinite(forest[0].tree_.threshold).all()
    assert np.isfinite(outputs(forest, column(x))).all()
    if kind in SUPERVISED:
        assert_array_equal(forest.predict(column(x)), [0, 1, 0])


@pytest.mark.parametrize("kind", SUPERVISED)
def test_timestamps_keep_their_precision(kind):
    X, y = column(1.7e9 + np.arange(60.0)), np.arange(60) >= 30
    assert full_tree(kind).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("splitter", ["histogram", "exact"])
@pytest.mark.parametrize(("offset", "step"), [(1e9, 1), (0, 1e-30), (-1e90, 1e80)])
def test_a_small_step_in_the_target_is_one_split(splitter, offset, step):
    x = np.arange(200.0)
    forest = full_tree(gf.RandomForestRegressor, splitter=splitter)
    tree = forest.fit(column(x), offset + step * (x >= 70))[0].tree_
    assert (tree.n_leaves, tree.threshold[0]) == (2, 69.5)


def test_a_skewed_feature_keeps_its_resolution():
    x, new = np.split(np.random.default_rng(0).lognormal(0, 2, 60_000).astype(np.float32), [50_000])
    assert_array_equal(full_tree(gf.RandomForestRegressor).fit(column(x), x).predict(column(x)), x)
    ours, theirs = (
        np.abs(
            kind(n_estimators=5, random_state=0).fit(column(x), x).predict(column(new)) / new - 1
        ).mean()
        for kind in (gf.RandomForestRegressor, RandomForestRegressor)
    )
    assert ours <= 1.2 * theirs


@pytest.mark.slow
def test_stripes_far_finer_than_the_screen_are_found():
    r = np.random.default_rng(0)
    X = r.random((200_000, 3))
    y = X[:, 0].argsort().argsort() // 50 % 2
    forest = full_tree(gf.RandomForestClassifier).fit(X, y)
    assert forest[0].get_n_leaves() <= 1.1 * 4000
    X[:, 1:] = r.random((200_000, 2))
    assert forest.score(X, y) >= 0.995


def test_a_threshold_lies_midway():
    x = np.repeat([0.0, 10.0], 20)
    forest = gf.RandomForestRegressor(random_state=0).fit(column(x), x)
    assert_array_equal(forest.predict([[4], [6]]), [0, 10])


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_drawing_goes_on_until_a_feature_varies(kind):
    X = np.zeros((200, 300))
    X[:, 217] = np.arange(200)
    y = X[:, 217] >= 90
    assert kind(max_features=1, random_state=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("bootstrap", [True, False])
def test_only_rows_with_weight_count(kind, bootstrap):
    x, weights = np.arange(60.0), np.zeros(60)
    weights[[20, 30]] = 1e-9, 1e9
    predicted = (
        kind(n_estimators=20, bootstrap=bootstrap).fit(column(x), x, weights).predict(column(x))
    )
    assert ((predicted >= 20) & (predicted <= 30)).all()


@pytest.mark.parametrize("kind", SUPERVISED)
def test_at_least_one_row_is_drawn(kind):
    forest = kind(n_estimators=3, bootstrap=True, max_samples=0.001)
    with pytest.warns(UserWarning, match="low number"):
        forest.fit(column(np.arange(30)), np.arange(30) % 2)
    assert [len(rows) for rows in forest.estimators_samples_] == [1, 1, 1]


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("labels", [[900, 3, -7], ["z", "$a$", "é"], [True, False, True]], ids=str)
def test_columns_follow_the_classes(kind, labels):
    X, y = column(np.arange(81)), np.repeat(labels, [40, 1, 40])
    forest = kind(n_estimators=30, random_state=0).fit(X, y)
    shares = forest.predict_proba(X)
    assert_array_equal(forest.classes_, sorted(set(labels)))
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(forest.classes_[shares.argmax(axis=1)], y)
    assert forest.predict(X).dtype == y.dtype


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("n_classes", [2, 16, 17, 90])
def test_every_node_weighs_the_classes_of_its_rows(n_classes, bootstrap):
    r = np.random.default_rng(0)
    X, y = r.random((900, 4)), r.permutation(900) % n_classes
    forest = gf.RandomForestClassifier(1, bootstrap=bootstrap, min_samples_leaf=2, random_state=0)
    with code_paths() as taken:
        tree = forest.fit(X, y)[0].tree_
    assert taken["task.labels_by_row"] == (n_classes > 16)
    draws = np.bincount(forest.estimators_samples_[0], minlength=len(y))
    weights = forest.decision_path(X)[0].T @ (draws[:, None] * np.eye(n_classes)[y])
    assert_array_equal(tree.weighted_n_node_samples, weights.sum(axis=1))
    assert_allclose(tree.value[:, 0], weights / weights.sum(axis=1, keepdims=True), atol=1e-12)


def test_a_thousand_classes_cost_no_more_than_their_leaves():
    y = np.arange(4000) // 4
    X = column(y * 1.0)
    forest = gf.RandomForestClassifier(3, bootstrap=False, store_leaf_samples=False).fit(X, y)
    assert_array_equal(forest.predict(X), y)
    assert len(pickle.dumps(forest)) < 3 * 2000 * 60
