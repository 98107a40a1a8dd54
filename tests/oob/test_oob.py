"""Out-of-bag figures, the stopping rules, and margins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error, r2_score

import gapforest as gf
import reference
from helpers import CLASSIFIERS, SUPERVISED, oob_outputs, outputs, table


def per_tree_outputs(forest, X):
    """Trees x rows x slots."""
    if type(forest) not in CLASSIFIERS:
        return np.array([tree.predict(X).reshape(len(X), -1) for tree in forest])
    return np.array([tree.predict_proba(X) for tree in forest])


def error(means, y, kind):
    covered = ~np.isnan(means[:, 0])
    if kind in CLASSIFIERS:
        counts = reference.oob_weights(np.ones(len(y)), covered, y, 0 * y)
        return np.average(means.argmax(axis=1) != y, weights=counts)
    return np.mean((means[covered] - y.reshape(len(y), -1)[covered]) ** 2)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_predictions_and_the_curve_equal_the_reference(kind):
    X, y = table(kind)
    forest = kind(30, bootstrap=True, oob_score=True, min_samples_leaf=3, random_state=0).fit(X, y)
    trees, weights = per_tree_outputs(forest, X), reference.bag_weights(forest, y)
    means = [reference.oob_means(trees[:k], weights[:k]) for k in range(1, 31)]
    assert_allclose(oob_outputs(forest).reshape(len(X), -1), means[-1])
    assert_allclose(forest.oob_error_curve_, [error(each, y, kind) for each in means])
    score = 1 - error(means[-1], y, kind) / (1 if kind in CLASSIFIERS else y.var())
    assert forest.oob_score_ == pytest.approx(score)


def test_the_error_of_several_targets_is_their_average():
    X, y = table(gf.RandomForestRegressor)
    Y = np.column_stack([y, 10 * X[:, 2]])
    forest = gf.RandomForestRegressor(30, oob_score=mean_absolute_error, random_state=0).fit(X, Y)
    assert forest.oob_error_curve_[-1] == pytest.approx(np.mean((forest.oob_prediction_ - Y) ** 2))
    assert forest.oob_score_ == pytest.approx(np.abs(forest.oob_prediction_ - Y).mean())


def test_hard_votes_count_out_of_bag_too():
    X, y = table(gf.RandomForestClassifier)
    soft = gf.RandomForestClassifier(30, max_depth=2, oob_score=True, random_state=0).fit(X, y)
    votes = np.eye(3)[per_tree_outputs(soft, X).argmax(axis=2)]
    expected = reference.oob_means(votes, reference.bag_weights(soft, y))
    assert_allclose(soft.set_params(voting="hard").fit(X, y).oob_decision_function_, expected)


def test_rows_that_are_never_out_of_bag_count_in_no_figure():
    x = np.arange(50.0)
    y = 500 + x
    with pytest.warns(UserWarning, match="never out of bag") as caught:
        forest = gf.RandomForestRegressor(2, oob_score=True, random_state=0).fit(x[:, None], y)
    covered = (reference.bag_weights(forest, y) == 0).any(axis=0)
    assert len(caught) == 1
    assert f"{(~covered).sum()} of 50 rows" in str(caught[0].message)
    assert_array_equal(np.isnan(forest.oob_prediction_), ~covered)
    assert forest.oob_score_ == r2_score(y[covered], forest.oob_prediction_[covered])


def test_a_balanced_rare_class_is_reported_and_does_not_block_stopping():
    X = np.random.default_rng(0).normal(size=(1000, 4))
    y = np.where(np.arange(1000) < 10, "rare", "common")
    forest = gf.RandomForestClassifier(
        500, class_weight="balanced", oob_score=True, n_iter_no_change=5, random_state=0
    )
    with pytest.warns(UserWarning, match="10 of class rare.*balanced_subsample"):
        forest.fit(X, y)
    assert forest.n_estimators_ < 500
    with pytest.warns(UserWarning, match="10 of class rare"):
        assert_array_equal(np.isnan(forest.outlier_scores()), y == "rare")


def first_judged_count(forest, y):
    """The number of trees after which 99% of the rows have been out of a bag."""
    covered = np.maximum.accumulate(reference.bag_weights(forest, y) == 0).mean(axis=1)
    return np.argmax(covered >= 0.99) + 1


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize("slack", [1.02, 100])
def test_a_target_error_stops_at_the_first_count_below_it(kind, slack):
    X, y = table(kind, 300)
    whole = kind(80, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    target = slack * whole.oob_error_curve_[-1]
    counts = np.flatnonzero(whole.oob_error_curve_ < target) + 1
    expected = counts[counts >= first_judged_count(whole, y)][0]
    stopped = clone(whole).set_params(oob_target_error=target).fit(X, y)
    assert stopped.n_estimators_ == expected < 80
    whole.set_params(n_estimators=expected).fit(X, y)
    assert_array_equal(stopped.oob_error_curve_, whole.oob_error_curve_)
    assert_array_equal(oob_outputs(stopped), oob_outputs(whole))
    assert_array_equal(outputs(stopped, X), outputs(whole, X))


@pytest.mark.parametrize(("patience", "tol"), [(1, 0), (6, 1e-4), (6, 0.05)])
def test_patience_runs_out_when_the_best_error_stands(patience, tol):
    X, y = table(gf.RandomForestRegressor, 300)
    whole = gf.RandomForestRegressor(200, oob_score=True, random_state=0).fit(X, y)
    count = best = first_judged_count(whole, y)
    while count - best < patience:
        count += 1
        if whole.oob_error_curve_[count - 1] < whole.oob_error_curve_[best - 1] * (1 - tol):
            best = count
    stopped = clone(whole).set_params(oob_score=False, n_iter_no_change=patience, tol=tol).fit(X, y)
    assert_array_equal(stopped.oob_error_curve_, whole.oob_error_curve_[:count])
    assert not hasattr(stopped, "oob_score_")


def test_patience_without_bootstrap_warns_and_grows_every_tree():
    with pytest.warns(UserWarning, match="n_iter_no_change needs bootstrap=True"):
        forest = gf.ExtraTreesRegressor(30, n_iter_no_change=1).fit(*table(gf.ExtraTreesRegressor))
    assert forest.n_estimators_ == 30


@pytest.mark.parametrize("store", [True, False])
def test_label_issues_are_the_negative_margins_worst_first(store):
    X, numbers = table(gf.RandomForestClassifier)
    y = np.array(["a", "b", "c"])[numbers]
    forest = gf.RandomForestClassifier(40, oob_score=True, store_leaf_samples=store, random_state=0)
    shares = forest.fit(X, y).oob_decision_function_
    is_own = np.eye(3, dtype=bool)[numbers]
    margin = shares[is_own] - np.where(is_own, -1, shares).max(axis=1)
    assert_allclose(forest.oob_margin_, margin)
    issues = forest.label_issues(method="margin")
    assert_array_equal(issues.rows, np.argsort(margin, kind="stable")[: (margin < 0).sum()])
    assert_array_equal(issues.given, y[issues.rows])
    assert_array_equal(issues.suggested, forest.classes_[shares[issues.rows].argmax(axis=1)])
    assert_allclose(issues.margin, margin[issues.rows])
    if store:
        unscored = forest.set_params(oob_score=False).fit(X, y)
        assert_array_equal(unscored.label_issues(method="margin").rows, issues.rows)
