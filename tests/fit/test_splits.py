"""Which split a node gets."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.tree import DecisionTreeRegressor

import gapforest as gf
import reference
from gapforest import _core
from helpers import CLASSIFIERS, SUPERVISED, full_tree, outputs, same_partition, table

CRITERIA = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]


def random_problem(seed, criterion, n_rows, n_values):
    r = np.random.default_rng(seed)
    X = r.integers(0, n_values, (n_rows, 3)) * r.choice([1, -0.5], 3)
    X[r.random(X.shape) < r.choice([0, 0, 0.3])] = np.nan
    X[r.random(X.shape) < r.choice([0, 0, 0.9])] = 0
    shape = (n_rows, 2) if r.random() < 0.25 else n_rows
    is_for_classes = criterion in ("gini", "entropy")
    y = r.integers(0, r.integers(2, 6), shape) if is_for_classes else r.gamma(2, size=shape)
    w = [np.ones(n_rows), r.integers(1, 4, n_rows) * 1.0, r.uniform(0.1, 2, n_rows)][r.integers(3)]
    return gf.RandomForestClassifier if is_for_classes else gf.RandomForestRegressor, X, y, w


def stump_loss(kind, X, y, w, **parameters):
    leaves = full_tree(kind, max_depth=1, **parameters).fit(X, y, w).apply(X)[:, 0]
    return reference.split_loss(leaves == leaves[0], y, w, parameters["criterion"])


@pytest.mark.parametrize("splitter", ["histogram", "exact"])
@pytest.mark.parametrize("criterion", CRITERIA)
@given(seed=st.integers(0, 10**6), n_rows=st.integers(2, 150), min_rows=st.sampled_from([1, 1, 7]))
def test_with_few_values_the_split_is_the_best(criterion, splitter, seed, n_rows, min_rows):
    kind, X, y, w = random_problem(seed, criterion, n_rows, 12)
    found = stump_loss(
        kind, X, y, w, criterion=criterion, splitter=splitter, min_samples_leaf=min_rows
    )
    best = reference.best_split_loss(X, y, w, criterion, min_rows)
    assert found == pytest.approx(best, rel=1e-9 if splitter == "exact" else 1e-5, abs=1e-9)


@pytest.mark.parametrize("heaviest", [1, 3, 4, 63, 64, 255, 256])
def test_weights_that_are_summed_in_bytes_do_not_overflow(heaviest):
    r = np.random.default_rng(heaviest)
    X = r.integers(12, size=(3000, 7))
    y = X[:, 5] + r.normal(0, 6, 3000) > 4
    w = np.where(r.random(3000) < 0.97, heaviest, 1)
    found = stump_loss(gf.RandomForestClassifier, X, y, w, criterion="gini")
    assert found == pytest.approx(reference.best_split_loss(X, y, w, "gini", 1), rel=1e-6)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("n_rows", [60, 500, 20_000])
def test_the_screen_finds_a_clean_step_exactly(criterion, n_rows):
    kind = gf.RandomForestRegressor if criterion == "squared_error" else gf.RandomForestClassifier
    r = np.random.default_rng(0)
    X = r.lognormal(0, 3, (n_rows, 3))
    for share in r.uniform(0.02, 0.98, 10):
        y = X[:, 1] > np.quantile(X[:, 1], share)
        assert full_tree(kind, max_depth=1, criterion=criterion).fit(X, y).score(X, y) == 1


def test_an_exact_tree_partitions_the_rows_as_scikit_learns():
    X, y = table(gf.RandomForestRegressor, 2000)
    ours = full_tree(gf.RandomForestRegressor, splitter="exact", min_samples_leaf=5).fit(X, y)
    theirs = DecisionTreeRegressor(min_samples_leaf=5).fit(X, y)
    assert same_partition(ours.apply(X)[:, 0], theirs.apply(X))
    assert_allclose(ours.predict(X), theirs.predict(X))


@settings(max_examples=300)
@given(
    seed=st.integers(0, 10**6),
    criterion=st.sampled_from(CRITERIA),
    splitter=st.sampled_from(["histogram", "exact", "oblique", "random"]),
    n_rows=st.sampled_from([1, 2, 17, 49, 300, 2000]),
    n_values=st.sampled_from([2, 30, 10**6]),
    layout=st.sampled_from(["dense", "sparse", "categorical"]),
    min_rows=st.sampled_from([1, 4]),
)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_prediction_routes_rows_as_training_did(
    seed, criterion, splitter, n_rows, n_values, layout, min_rows
):
    kind, X, y, w = random_problem(seed, criterion, n_rows, n_values)
    if splitter == "random":
        forest = (gf.ExtraTreesClassifier if kind in CLASSIFIERS else gf.ExtraTreesRegressor)()
    else:
        forest = kind(splitter=splitter, bootstrap=False)
    forest.set_params(n_estimators=2, criterion=criterion, max_features=2, random_state=seed)
    forest.set_params(min_samples_leaf=min_rows)
    forest.set_params(categorical_features=[0] if layout == "categorical" else None)
    leaves = forest.fit(sparse.csc_array(X) if layout == "sparse" else X, y, w).apply(X)
    for index, reached in enumerate(leaves.T):
        tree = _core.tree_arrays(forest._model.forest, index)
        is_leaf = tree["left"] == 0
        counts = np.bincount(reached, minlength=len(is_leaf))[is_leaf]
        assert_array_equal(counts, tree["row_counts"][is_leaf])
        assert_allclose(np.bincount(reached, w)[-1], tree["weights"][-1])
        assert counts.min() >= min(min_rows, n_rows)
    if layout == "sparse":
        assert_array_equal(forest.fit(X, y, w).apply(X), leaves)


def test_random_thresholds_are_uniform_in_value():
    x = np.r_[np.zeros(30), np.geomspace(1e-3, 1, 30)][:, None]
    forest = gf.ExtraTreesRegressor(500, max_depth=1, random_state=0).fit(x, x[:, 0])
    assert stats.kstest([tree.tree_.threshold[0] for tree in forest], "uniform").pvalue > 0.01


@pytest.mark.parametrize("kind", SUPERVISED)
def test_missing_or_not_is_a_split(kind):
    x = np.r_[np.ones(20), np.full(20, np.nan)][:, None]
    y = np.isnan(x[:, 0]).astype(int)
    assert_array_equal(full_tree(kind).fit(x, y).predict([[-5], [5], [np.nan]]), [0, 0, 1])


@pytest.mark.parametrize("categorical", [None, [0]])
@pytest.mark.parametrize("kind", [gf.RandomForestClassifier, gf.ExtraTreesClassifier])
def test_a_flag_that_is_missing_only_in_predict_gives_its_training_share(kind, categorical):
    r = np.random.default_rng(0)
    flag = np.arange(200) < 80
    X = np.c_[flag, r.random((200, 3))]
    forest = kind(300, categorical_features=categorical, random_state=0).fit(X, flag)
    X[:, 0] = np.nan
    assert forest.predict_proba(X)[:, 1].mean() == pytest.approx(0.4, abs=0.06)


@pytest.mark.parametrize(("categorical", "unseen"), [(None, np.nan), ([0], np.nan), ([0], 7)])
def test_what_a_node_never_saw_is_sent_by_weight_and_not_by_rows(categorical, unseen):
    flag = np.arange(10.0) < 2
    forest = gf.RandomForestRegressor(
        1000, bootstrap=False, categorical_features=categorical, random_state=0
    )
    forest.fit(flag[:, None].astype(float), flag, sample_weight=np.where(flag, 12, 1))
    assert forest.predict([[unseen]]) == pytest.approx(0.75, abs=0.04)


def test_one_split_separates_a_random_half_of_100_levels():
    r = np.random.default_rng(0)
    levels = r.integers(0, 100, 3000)
    y = r.permutation(100)[levels] < 50
    X = pd.DataFrame({"level": pd.Categorical(levels)})
    assert full_tree(gf.RandomForestClassifier, max_depth=1).fit(X, y).score(X, y) == 1


@given(seed=st.integers(0, 10**6), criterion=st.sampled_from(["gini", "squared_error"]))
def test_the_subset_is_the_best_of_all(seed, criterion):
    r = np.random.default_rng(seed)
    levels, y, w = r.integers(0, 6, 60), r.integers(0, 2, 60), r.uniform(0.5, 2, 60)
    kind = gf.RandomForestClassifier if criterion == "gini" else gf.RandomForestRegressor
    X = np.where(levels == 5, np.nan, levels)[:, None]
    subsets = itertools.product([False, True], repeat=6)
    best = min(reference.split_loss(np.array(each)[levels], y, w, criterion) for each in subsets)
    found = stump_loss(kind, X, y, w, criterion=criterion, categorical_features=[0])
    assert found == pytest.approx(best, rel=1e-5)


def test_oblique_splits_follow_a_diagonal_boundary():
    X = np.random.default_rng(0).normal(size=(6000, 10))
    y = X.sum(axis=1) > 0
    default, oblique = (
        1
        - gf.RandomForestClassifier(splitter=splitter, random_state=0)
        .fit(X[:2000], y[:2000])
        .score(X[2000:], y[2000:])
        for splitter in ("histogram", "oblique")
    )
    assert oblique <= 0.7 * default


def test_oblique_splits_ignore_the_units_of_features():
    X, y = table(gf.RandomForestRegressor)
    forest = gf.RandomForestRegressor(5, splitter="oblique", random_state=0)
    scaled = X * 2.0 ** np.array([0, 400, -400, 7, 1])
    assert_array_equal(outputs(forest.fit(X, y), X), outputs(forest.fit(scaled, y), scaled))
