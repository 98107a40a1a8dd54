"""Each special path of growth runs where it is meant to, and grows the tree that it should."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gapforest as gf
import reference
from helpers import full_tree, table
from paths import code_paths


def fitted_on(path, forest, *data):
    with code_paths() as taken:
        forest.fit(*data)
    assert taken[path]
    return forest


def test_implicit_labels_grow_the_trees_that_explicit_ones_do():
    X, y = table(gf.RandomForestClassifier, 2000)
    X = np.column_stack([X, np.zeros(len(X))])
    forest = gf.RandomForestClassifier(3, random_state=0)
    expected = fitted_on("train.implicit_labels", forest, X, y).apply(X)
    # A categorical column makes labels explicit, even if it is constant.
    with code_paths() as taken:
        forest.set_params(categorical_features=[X.shape[1] - 1]).fit(X, y)
    assert not taken["train.implicit_labels"]
    assert_array_equal(forest.apply(X), expected)


@pytest.mark.parametrize("kind", [gf.RandomForestClassifier, gf.RandomForestRegressor])
def test_threads_that_share_a_tree_grow_what_one_thread_does(kind):
    X = np.random.default_rng(0).random((120_000, 2))
    y = (X[:, 0] > 0.5) * 2 + (X[:, 1] > X[:, 0] % 0.5 * 2)
    forest = kind(1, max_depth=6, max_features=None, n_jobs=1, random_state=0)
    expected = forest.fit(X, y).predict(X), forest.proximity(X[:3]).toarray()
    fitted_on("train.shared_tree", forest.set_params(n_jobs=2), X, y)
    assert_array_equal(forest.predict(X), expected[0])
    assert_array_equal(forest.proximity(X[:3]).toarray(), expected[1])


def test_a_small_bag_is_encoded_alone_and_fitted_exactly():
    X, y = table(gf.RandomForestRegressor, 10_000)
    forest = gf.RandomForestRegressor(1, max_samples=150, random_state=0)
    rows = fitted_on("train.own_tables", forest, X, y).estimators_samples_[0]
    assert_array_equal(forest.predict(X[rows]), y[rows])


def test_entries_of_a_sparse_matrix_give_the_trees_of_the_dense_one():
    r = np.random.default_rng(0)
    X = r.normal(size=(1000, 60)) * (r.random((1000, 60)) < 0.05)
    y = X.sum(axis=1) > 0
    forest = gf.RandomForestClassifier(3, random_state=0)
    expected = forest.fit(X, y).apply(X)
    fitted_on("split.fetch.entries", forest, sparse.csr_array(X), y)
    assert_array_equal(forest.apply(X), expected)


def test_a_second_look_finds_a_thin_slice_at_the_end_of_a_column():
    r = np.random.default_rng(0)
    X = r.random((20_000, 3))
    in_slice = X[:, 1] <= np.sort(X[:, 1])[19]
    y = r.normal(size=20_000) + 3 * in_slice
    stump = full_tree(gf.RandomForestRegressor, max_depth=1)
    leaves = fitted_on("split.screen.second_look", stump, X, y).apply(X)[:, 0]
    assert np.mean(leaves[in_slice] == 1) >= 0.8
    assert np.sum(leaves == 1) <= 25


@pytest.mark.parametrize(
    ("kind", "n_cycles", "noise", "limit"),
    [
        pytest.param(gf.RandomForestRegressor, 150, 0.1, 1.3, marks=pytest.mark.slow),
        pytest.param(gf.RandomForestRegressor, 200, 0.3, 1.3, marks=pytest.mark.slow),
        pytest.param(gf.RandomForestClassifier, 150, 0.1, 1.3, marks=pytest.mark.slow),
        (gf.RandomForestRegressor, 0, 1, 1.03),
    ],
)
def test_a_second_look_finds_many_cycles_and_fits_no_more_noise(kind, n_cycles, noise, limit):
    r = np.random.default_rng(0)
    X = r.random((25_000, 6))
    y = np.sin(2 * np.pi * n_cycles * X[:, 0]) + noise * r.normal(size=len(X))
    has_classes = kind is gf.RandomForestClassifier
    if has_classes:
        y = (y > 0).astype(int)

    def error(forest):
        new = X[20_000:]
        predicted = forest.predict_proba(new)[:, 1] if has_classes else forest.predict(new)
        return np.mean((predicted - y[20_000:]) ** 2)

    forest, data = kind(12, max_features=None, random_state=0), (X[:20_000], y[:20_000])
    screened = error(fitted_on("split.screen.second_look", forest, *data))
    assert screened <= limit * error(forest.set_params(splitter="exact").fit(*data))


@pytest.mark.parametrize("n_extreme", [1, 255, 1000])
def test_adjacent_extreme_targets_overflow_no_sum(n_extreme):
    # All of the node's deviation lies in successive rows, whose terms are summed in one word.
    X = np.random.default_rng(0).random((50_000, 3))
    X[:n_extreme, 1] += 1
    y = X[:, 1] > 1
    stump = full_tree(gf.RandomForestRegressor, max_depth=1)
    assert_array_equal(fitted_on("split.screen", stump, X, y).predict(X), y)


def test_a_dense_interval_is_screened_again():
    # Most rows have one of 20 values, which all lie between two of the first cuts of 900 ranks.
    r = np.random.default_rng(0)
    x = np.r_[r.integers(0, 20, 5000), -np.arange(1, 300), np.arange(20, 600)].astype(float)
    stump = full_tree(gf.RandomForestClassifier, max_depth=1)
    fitted_on("split.screen.dense_interval", stump, x[:, None], x > 6)
    assert stump[0].tree_.threshold[0] == 6.5


def test_merged_bins_lose_no_cut():
    x = np.random.default_rng(0).permutation(300_000).astype(float)
    y = (x > 100_001) & (x < 100_008)
    with code_paths() as taken:
        tree = full_tree(gf.RandomForestClassifier).fit(x[:, None], y | (x == 100_010))
    assert taken["split.merged_bins.rank_all"]
    assert taken["split.merged_bins.rank_near_cut"]
    thresholds = set(tree[0].tree_.threshold)
    assert {100_001.5, 100_007.5, 100_009.5, 100_010.5} <= thresholds


@pytest.mark.parametrize(
    ("path", "criterion", "n_rows"),
    [
        ("sorting_network", "squared_error", 30),
        ("radix_sort", "squared_error", 9000),
        ("indicators", "gini", 200),
        ("few_medians", "absolute_error", 96),
        ("median_sweep", "absolute_error", 97),
    ],
)
def test_each_way_of_the_exact_search_finds_the_best_cut(path, criterion, n_rows):
    r = np.random.default_rng(0)
    X, y = r.integers(0, 12, (n_rows, 3)).astype(float), r.integers(0, 4, n_rows)
    w = r.uniform(0.5, 2, n_rows)
    kind = gf.RandomForestClassifier if criterion == "gini" else gf.RandomForestRegressor
    stump = full_tree(kind, max_depth=1, criterion=criterion, splitter="exact")
    leaves = fitted_on(f"split.exact.{path}", stump, X, y, w).apply(X)[:, 0]
    found = reference.split_loss(leaves == leaves[0], y, w, criterion)
    assert found == pytest.approx(reference.best_split_loss(X, y, w, criterion, 1), rel=1e-9)
