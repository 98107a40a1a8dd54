"""The parameters that shape whole trees and forests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gapforest as gf
from helpers import REGRESSORS, SUPERVISED, full_tree, oob_outputs, outputs, same_partition, table


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 4},
        {"min_samples_split": 0.1},
        {"max_leaf_nodes": 17},
        {"min_impurity_decrease": 0.004},
        {"min_weight_fraction_leaf": 0.04},
        {"ccp_alpha": 0.01},
        {"monotonic_cst": [1, 0, -1, 0, 0]},
        {"criterion": "absolute_error", "max_depth": 2},
        {"criterion": "poisson"},
    ],
    ids=str,
)
def test_an_exact_tree_obeys_each_parameter_as_scikit_learns(parameters):
    X, y = table(gf.RandomForestRegressor, 600)
    y, w = y + 5, np.random.default_rng(0).uniform(0.5, 2, 600)
    parameters = {"min_samples_leaf": 8, **parameters}
    ours = full_tree(gf.RandomForestRegressor, splitter="exact", **parameters).fit(X, y, w)
    theirs = DecisionTreeRegressor(**parameters).fit(X, y, w)
    assert same_partition(ours.apply(X)[:, 0], theirs.apply(X))
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert ours[0].tree_.impurity[0] == pytest.approx(theirs.tree_.impurity[0])


@pytest.mark.parametrize("criterion", ["gini", "entropy", "log_loss"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 1: 1, 2: 0.5}], ids=str)
def test_an_exact_classifier_equals_scikit_learns(criterion, class_weight):
    X, y = table(gf.RandomForestClassifier, 600)
    parameters = {"criterion": criterion, "class_weight": class_weight, "max_depth": 2}
    ours = full_tree(gf.RandomForestClassifier, splitter="exact", **parameters).fit(X, y)
    theirs = DecisionTreeClassifier(**parameters).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters", [{"max_depth": 4}, {"min_samples_leaf": 50}, {"max_features": 1}], ids=str
)
def test_the_default_search_is_as_accurate_as_scikit_learns(parameters):
    X, y = make_friedman1(6000, noise=1, random_state=0)
    parameters = {"n_estimators": 300, "max_features": 3, "random_state": 0, **parameters}
    ours, theirs = (
        np.mean((kind(**parameters).fit(X[:2000], y[:2000]).predict(X[2000:]) - y[2000:]) ** 2)
        for kind in (gf.RandomForestRegressor, RandomForestRegressor)
    )
    assert ours <= 1.03 * theirs


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize("sign", [1, -1])
def test_monotonic_constraints_hold_everywhere(kind, sign):
    X, y = table(gf.RandomForestRegressor, 400)
    forest = kind(10, monotonic_cst=[0, sign, 0, 0, 0], random_state=0).fit(X, y > 1)
    rows = np.repeat(X[:20], 40, axis=0)
    rows[:, 1] = np.tile(np.linspace(-3, 3, 40), 20)
    curves = outputs(forest, rows).reshape(20, 40, -1)[:, :, -1]
    assert (sign * np.diff(curves) >= -1e-12).all()
    assert np.ptp(curves, axis=1).max() > 0.1


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize("n_rows", [40, 1500])
def test_without_bootstrap_a_whole_weight_is_a_repeated_row(kind, n_rows):
    X, y = table(kind, n_rows)
    repeats = np.random.default_rng(1).integers(0, 4, n_rows)
    forest = kind(4, bootstrap=False, max_features=2, random_state=0)
    weighted = outputs(clone(forest).fit(X, y, repeats), X)
    assert_allclose(weighted, outputs(forest.fit(X.repeat(repeats, 0), y.repeat(repeats)), X))


def test_with_bootstrap_weights_are_chances_of_being_drawn():
    X, y = table(gf.RandomForestRegressor, 40)
    weights = np.repeat([0, 1, 3, 4], 10)
    forest = gf.RandomForestRegressor(500, random_state=0).fit(X, y, weights)
    shares = np.bincount(np.concatenate(forest.estimators_samples_) // 10) / (500 * 40)
    assert_allclose(shares, [0, 1 / 8, 3 / 8, 4 / 8], atol=0.01)


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize("size", [3, 0.3])
def test_each_tree_keeps_to_its_subspace(kind, size):
    X, y = table(kind, 200, 10)
    forest = kind(30, max_features_per_tree=size, random_state=0).fit(X, y)
    used = [set(tree.tree_.feature[tree.tree_.feature >= 0]) for tree in forest]
    assert {len(features) for features in used} == {3}
    assert set.union(*used) == set(range(10))


def test_hard_voting_gives_each_tree_one_vote():
    X, y = table(gf.RandomForestClassifier)
    forest = gf.RandomForestClassifier(9, max_depth=2, random_state=0).fit(X, y)
    votes = np.mean([np.eye(3)[tree.predict(X).astype(int)] for tree in forest], axis=0)
    assert_allclose(forest.set_params(voting="hard").fit(X, y).predict_proba(X), votes)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_several_outputs_are_each_fitted(kind):
    X, y = table(kind)
    Y = np.column_stack([y, X[:, 2] > 0])
    assert_allclose(kind(3, bootstrap=False).fit(X, Y).predict(X), Y)


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize("store", [True, False])
def test_a_warm_start_equals_one_fit(kind, store):
    X, y = table(kind)
    whole = kind(40, bootstrap=True, oob_score=True, store_leaf_samples=store, random_state=0)
    grown = clone(whole).set_params(n_estimators=3, oob_score=False, warm_start=True).fit(X, y)
    grown.set_params(n_estimators=40, oob_score=True).fit(X, y)
    assert_array_equal(outputs(grown, X), outputs(whole.fit(X, y), X))
    assert_array_equal(oob_outputs(grown), oob_outputs(whole))
    assert_array_equal(grown.oob_error_curve_, whole.oob_error_curve_)


def test_a_warm_start_on_other_data_adds_trees_and_ends_proximities():
    X, y = table(gf.RandomForestClassifier)
    forest = gf.RandomForestClassifier(30, oob_score=True, warm_start=True, random_state=0).fit(
        X, y
    )
    with pytest.raises(ValueError, match="other data"):
        forest.set_params(n_estimators=35).fit(X[:50], y[:50])
    with pytest.raises(ValueError, match="class 7"):
        forest.set_params(oob_score=False).fit(X, np.where(y == 0, 7, y))
    forest.fit(X[y > 0], y[y > 0])
    assert (len(forest), forest.predict_proba(X).shape) == (35, (120, 3))
    assert not hasattr(forest, "oob_score_")
    for method in (forest.proximity, forest.outlier_scores, forest.label_issues):
        with pytest.raises(ValueError, match="other data"):
            method()


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"max_features_per_tree": 6}, "got 6 for 5"),
        ({"monotonic_cst": [1, 0, 0, 0, 0], "splitter": "oblique"}, "oblique"),
        ({"monotonic_cst": [1, 0, 0, 0, 0], "categorical_features": [0]}, "categorical"),
        ({"bootstrap": False, "oob_target_error": 3}, "bootstrap=True"),
        ({"splitter": "random"}, "splitter"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
    ids=str,
)
def test_parameters_that_cannot_be_met_are_refused(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        gf.RandomForestRegressor(2, **parameters).fit(*table(REGRESSORS[0]))
