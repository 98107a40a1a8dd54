"""Permutation importance, against shuffling whole columns and asking scikit-learn's metrics."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.datasets import make_friedman1

import gapforest as gf
from gapforest import _core
from gapforest._fit.counts import draw_seed
from helpers import table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs", "ignore:y_pred contains")

GAMMA, WORD = 0x9E3779B97F4A7C15, 2**64
# Of one output's targets, and a tree's class shares or predictions.
SCORES = {
    "accuracy": lambda y, shares: np.mean(y == shares.argmax(1)),
    "balanced_accuracy": lambda y, shares: metrics.balanced_accuracy_score(y, shares.argmax(1)),
    "neg_brier_score": lambda y, shares: (
        -metrics.brier_score_loss(y, shares, labels=range(shares.shape[1]))
    ),
    "neg_mean_squared_error": lambda y, values: -np.mean((y - values) ** 2),
    "neg_mean_absolute_error": lambda y, values: -np.mean(abs(y - values)),
}


def scramble(bits):
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % WORD
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % WORD
    return bits ^ bits >> 31


def shuffled(rows, seed, tree):
    """The core's shuffle: Fisher and Yates's, on SplitMix64's stream number 3 of the tree."""
    for key in (tree, 3):
        seed = scramble((scramble((seed + GAMMA) % WORD) + (key + 1) * GAMMA) % WORD)
    rows = list(rows)
    for i in range(len(rows)):
        j = i + scramble((seed + (i + 1) * GAMMA) % WORD) * (len(rows) - i) // WORD
        rows[i], rows[j] = rows[j], rows[i]
    return rows


def slow_importances(forest, X, y, scoring, groups):
    def score(tree, X, y):
        values = _core.tree_arrays(forest._model.forest, tree)["values"][forest.apply(X)[:, tree]]
        if is_classifier(forest):
            by_output = np.split(values, np.cumsum(forest.n_classes_)[:-1], axis=1)
        else:
            by_output = values.T
        return np.mean(list(map(SCORES[scoring], y.reshape(len(y), -1).T, by_output)))

    drops = np.zeros((len(groups), len(forest)))
    for tree, bag in enumerate(forest.estimators_samples_):
        rows = np.setdiff1d(np.arange(len(y)), bag)
        donors = shuffled(rows, draw_seed(0), tree)
        before = score(tree, X[rows], y[rows])
        for number, columns in enumerate(groups):
            mixed = X[rows]
            mixed[:, columns] = X[donors][:, columns]
            drops[number, tree] = before - score(tree, mixed, y[rows])
    return drops


@pytest.mark.parametrize("scoring", SCORES)
@settings(max_examples=8)
@given(
    groups=st.none() | st.lists(st.lists(st.integers(-1, 4), min_size=1), min_size=1, max_size=3),
    options=st.sampled_from(
        [{}, {"min_samples_leaf": 4}, {"splitter": "oblique"}, {"categorical_features": [4]}]
    ),
    n_outputs=st.integers(1, 2),
    has_gaps=st.booleans(),
)
def test_the_drops_are_those_of_shuffled_columns(scoring, groups, options, n_outputs, has_gaps):
    kind = gf.RandomForestRegressor if "error" in scoring else gf.RandomForestClassifier
    X, y = table(kind, 150)
    X[:, 4] = np.digitize(X[:, 4] + y, [0, 1, 2, 3])
    if has_gaps:
        X[::7, 0] = np.nan
    if n_outputs == 2:
        y = np.column_stack([y, X[:, 2] > 1])
    forest = kind(2, random_state=0, **options).fit(X, y)
    result = forest.oob_permutation_importance(
        X, y, scoring=scoring, feature_groups=groups and dict(enumerate(groups)), random_state=0
    )
    expected = slow_importances(forest, X, y, scoring, groups or range(5))
    assert_allclose(result.importances, expected, atol=1e-12)


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("has_weights", [False, True])
def test_rows_are_weighed_and_errors_are_over_rows_or_groups(has_weights, has_groups):
    X, y = table(gf.RandomForestRegressor, 90, 3)
    weights = np.random.default_rng(0).uniform(1, 3, 90) * (np.arange(90) % 9 > 0)
    units = np.arange(90) // (3 if has_groups else 1)
    forest = gf.RandomForestRegressor(6, random_state=0)
    forest.fit(X, y, weights if has_weights else None, units if has_groups else None)
    is_out = np.array([~np.isin(np.arange(90), bag) for bag in forest.estimators_samples_])
    # A weighted row divides its weight among the trees that left it out.
    in_tree = weights / np.maximum(is_out.sum(axis=0), 1) if has_weights else np.ones(90)

    rises = np.zeros((3, len(forest), 90))
    for number, tree in enumerate(forest):
        rows = np.flatnonzero(is_out[number] * in_tree)
        shares = in_tree[rows] / in_tree[rows].sum()
        drawn = np.searchsorted(shares.cumsum(), (np.arange(len(rows)) + 0.5) / len(rows))
        donors = shuffled(rows[drawn], draw_seed(0), number)
        for feature in range(3):
            mixed = X[rows]
            mixed[:, feature] = X[donors, feature]
            before, after = ((tree.predict(each) - y[rows]) ** 2 for each in (X[rows], mixed))
            rises[feature, number, rows] = shares * (after - before)
    shares = np.bincount(units, in_tree * is_out.sum(axis=0))
    terms = np.array([np.bincount(units, each) for each in rises.mean(axis=1)])
    means = terms.sum(axis=1)
    deviations = (terms - np.outer(means, shares / shares.sum()))[:, shares > 0]
    errors = np.sqrt(2 * deviations.shape[1] * deviations.var(axis=1, ddof=1))

    result = forest.oob_permutation_importance(X, y, random_state=0)
    assert_allclose(result.importances, rises.sum(axis=2), atol=1e-12)
    assert_allclose(result.importances_mean, means)
    assert_allclose(result.importances_std, rises.sum(axis=2).std(axis=1))
    assert_allclose(result.standard_errors, errors)
    assert_allclose(result.z_scores, means / errors)
    assert_allclose(result.normalized, np.maximum(means, 0) / np.maximum(means, 0).sum())


def test_classifiers_default_to_the_brier_score_and_an_unused_column_scores_zero():
    X, y = table(gf.RandomForestClassifier)
    X[:, 2] = 1
    forest = gf.RandomForestClassifier(3, min_samples_leaf=5, random_state=0).fit(X, y)
    result = forest.oob_permutation_importance(X, y, random_state=0)
    expected = slow_importances(forest, X, y, "neg_brier_score", range(5))
    assert_allclose(result.importances, expected, atol=1e-12)
    assert result.z_scores[2] == result.standard_errors[2] == 0


@pytest.mark.slow
@pytest.mark.parametrize("splitter", ["histogram", "oblique"])
def test_friedmans_five_features_stand_above_the_noise(splitter):
    X, y = make_friedman1(1500, 10, noise=1, random_state=0)
    forest = gf.RandomForestRegressor(200, splitter=splitter, random_state=0).fit(X, y)
    means = forest.oob_permutation_importance(X, y, random_state=0).importances_mean
    assert means[:5].min() > 5 * np.abs(means[5:]).max()


def test_other_data_is_refused():
    X, y = table(gf.RandomForestRegressor)
    forest = gf.RandomForestRegressor(3, store_leaf_samples=False).fit(X, y)
    assert forest.oob_permutation_importance(X.astype(float), list(y)).importances.shape == (5, 3)
    for other in [(X[::-1], y), (X, y[::-1]), (X[1:], y[1:])]:
        with pytest.raises(ValueError, match="not the training data"):
            forest.oob_permutation_importance(*other)


def test_more_rows_than_one_block_and_sparse_rows():
    X, y = table(gf.RandomForestRegressor, 70_000, 3)
    X[X < 0] = 0
    forest = gf.RandomForestRegressor(1, max_samples=2000, random_state=0).fit(X, y)
    expected = slow_importances(forest, X, y, "neg_mean_squared_error", range(3))
    for features in (X, scipy.sparse.csr_array(X)):
        result = forest.oob_permutation_importance(features, y, random_state=0)
        assert_allclose(result.importances, expected, atol=1e-12)
    assert result.feature_names.tolist() == ["x0", "x1", "x2"]


@pytest.fixture(scope="module")
def twins():
    """A forest on a frame in which two columns say the same."""
    X, y = table(gf.RandomForestClassifier, 400, 3)
    frame = pd.DataFrame({"cm": X[:, 0], "inch": X[:, 0] / 2.54, "b": X[:, 1], "noise": X[:, 2]})
    return gf.RandomForestClassifier(30, random_state=0).fit(frame, y), frame, y


def test_groups_go_by_name_or_position_and_show_what_twins_hide(twins):
    forest, frame, y = twins
    alone, by_name, by_position = (
        forest.oob_permutation_importance(frame, y, feature_groups=groups, random_state=0)
        for groups in (
            None,
            {"length": frame.columns[:2], ("other", 1): "noise"},
            {"length": np.arange(2), "other": 3},
        )
    )
    assert alone.feature_names.tolist() == list(frame)
    assert by_name.feature_names.tolist() == ["length", ("other", 1)]
    assert_array_equal(by_name.importances, by_position.importances)
    assert_array_equal(by_name.importances[1], alone.importances[3])
    assert by_name.importances_mean[0] > 1.3 * alone.importances_mean[:2].max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scoring": "neg_mean_squared_error"}, "one of 'neg_brier_score', 'accuracy'"),
        ({"scoring": len}, "For any other scorer"),
        ({"feature_groups": [[0, 1]]}, "must map"),
        ({"feature_groups": {}}, "must map"),
        ({"feature_groups": {"a": []}}, r"\['a'\] has no columns"),
        ({"feature_groups": {"a": ["cm", "mm"]}}, "'mm', but the forest has no column"),
        ({"feature_groups": {"a": [4]}}, "from 0 to 3"),
        ({"feature_groups": {"a": [True, False, True, False]}}, "by its name or its position"),
        ({"feature_groups": {"a": [1.0]}}, "by its name or its position"),
    ],
)
def test_bad_arguments_are_named(twins, arguments, message):
    forest, frame, y = twins
    with pytest.raises(ValueError, match=message):
        forest.oob_permutation_importance(frame, y, **arguments)


@pytest.mark.parametrize("keeps_leaves", [True, False])
def test_a_class_that_is_in_every_bag_is_told_of_each_time(keeps_leaves):
    r = np.random.default_rng(0)
    X = r.normal(size=(2000, 5))
    y = X[:, 0] + 0.3 * r.normal(size=2000) > 2.1
    forest = gf.RandomForestClassifier(
        30, class_weight="balanced", store_leaf_samples=keeps_leaves, random_state=0
    ).fit(X, y)
    for _ in range(2):
        with pytest.warns(UserWarning, match=rf"\({y.sum()} of class True") as caught:
            forest.oob_permutation_importance(X, y)
        assert caught[0].filename == __file__

    forest.set_params(class_weight="balanced_subsample").fit(X, y)
    result = forest.oob_permutation_importance(X, y, scoring="balanced_accuracy", random_state=0)
    assert result.importances_mean[0] > 5 * abs(result.importances_mean[1:]).max()
