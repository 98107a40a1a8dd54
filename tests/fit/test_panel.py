"""Wide tables, whose trees draw their features once a depth and search them as a panel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import gapforest as gf
import reference
from gapforest import _core
from helpers import CLASSIFIERS, SUPERVISED, full_tree, outputs
from paths import ISAS, code_paths, instruction_set

WIDTH = 70
# A limit on leaves, even one that is never reached, makes each node draw its own features.
BY_NODE = {"max_leaf_nodes": 10**9}
# The fewest rows at which a table of byte codes keeps the value of each code.
BY_CODE_ROWS = 4096


def fitted(forest, *data, path="split.panel"):
    with code_paths() as taken:
        forest.fit(*data)
    assert taken[path]
    return forest


def wide_table(kind, n_rows, cells, seed=0):
    r = np.random.default_rng(seed)
    X = r.normal(size=(n_rows, WIDTH)).astype(np.float32)
    if cells == "pixels":
        X = np.clip(np.round(90 * X), 0, 255)
    elif cells == "shares":
        X = np.clip(np.round(90 * X), 0, 255) / 255
    elif cells == "sparse":
        X *= r.random(X.shape) < 0.2
    y = X[:, :6].sum(axis=1) / X.std() + r.normal(size=n_rows)
    if cells == "missing":
        X[r.random(X.shape) < 0.2] = np.nan
    return X, np.digitize(y, np.quantile(y, [0.2, 0.6])) if kind in CLASSIFIERS else y


CELLS = ["pixels", "shares", "continuous", "sparse", "missing"]


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize("cells", CELLS)
def test_one_seed_gives_one_forest(kind, cells):
    X, y = wide_table(kind, 1100, cells)
    forest = kind(3, max_features=16, n_jobs=1, random_state=0)
    expected = fitted(forest, X, y, path="split.panel.few_rows").apply(X)
    tables = [X.astype(np.float64), np.asfortranarray(X), sparse.csr_array(X)]
    tables += [X.astype(np.uint8)] if cells == "pixels" else []
    for table, n_jobs in zip(tables, [2, 7, 1, 1], strict=False):
        assert_array_equal(forest.set_params(n_jobs=n_jobs).fit(table, y).apply(X), expected)
    forest.set_params(n_estimators=1).fit(X, y).set_params(n_estimators=3, warm_start=True)
    assert_array_equal(forest.fit(X, y).apply(X), expected)


@pytest.mark.parametrize("isa", ISAS[:-1])
@pytest.mark.parametrize("cells", ["pixels", "missing"])
def test_every_instruction_set_grows_the_same_forests(isa, cells):
    for kind in SUPERVISED:
        X, y = wide_table(kind, 1100, cells)
        forest = kind(2, max_features=35, min_samples_leaf=2, random_state=0)
        expected = fitted(forest, X, y).apply(X)
        with instruction_set(isa):
            assert_array_equal(forest.fit(X, y).apply(X), expected)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@settings(max_examples=10)
@given(
    seed=st.integers(0, 10**6), n_rows=st.integers(512, 540), min_rows=st.sampled_from([1, 1, 200])
)
def test_with_few_values_the_split_is_the_best(criterion, seed, n_rows, min_rows):
    r = np.random.default_rng(seed)
    X = r.integers(0, 5, (n_rows, WIDTH)).astype(float)
    X[r.random(X.shape) < r.choice([0, 0.3])] = np.nan
    y = r.gamma(2, size=n_rows) if criterion == "squared_error" else r.integers(0, 3, n_rows)
    w = [np.ones(n_rows), r.integers(1, 60, n_rows), r.uniform(0.1, 2, n_rows)][r.integers(3)]
    kind = gf.RandomForestRegressor if criterion == "squared_error" else gf.RandomForestClassifier
    stump = full_tree(kind, max_depth=1, criterion=criterion, min_samples_leaf=min_rows)
    leaves = fitted(stump, X, y, w).apply(X)[:, 0]
    found = reference.split_loss(leaves == leaves[0], y, w, criterion)
    best = reference.best_split_loss(X, y, w, criterion, min_rows)
    assert found == pytest.approx(best, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize(
    ("cells", "n_rows"),
    [*((cells, 1100) for cells in CELLS), ("pixels", BY_CODE_ROWS), ("shares", BY_CODE_ROWS)],
)
def test_a_full_tree_fits_its_rows_and_routes_them_as_training_did(kind, cells, n_rows):
    X, y = wide_table(kind, n_rows, cells)
    X[:, -1] = np.arange(len(X)) % 7
    forest = kind(1, bootstrap=False, max_features=16, categorical_features=[WIDTH - 1])
    assert_allclose(fitted(forest.set_params(random_state=0), X, y).predict(X), y, atol=1e-9)
    tree = _core.tree_arrays(forest._model.forest, 0)
    counts = np.bincount(forest.apply(X)[:, 0], minlength=len(tree["left"]))
    assert_array_equal(counts[tree["left"] == 0], tree["row_counts"][tree["left"] == 0])


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize("n_values", [200, 1000])
def test_a_large_node_is_divided_by_its_winners_column(kind, n_values):
    X = np.random.default_rng(0).integers(0, n_values, (1100, WIDTH)).astype(np.float32)
    y = X[:, 40] > 0.3 * n_values
    forest = kind(1, bootstrap=False, max_features=None, max_depth=2, random_state=0)
    leaves = fitted(forest, X, y, path="split.panel.from_column").apply(X)[:, 0]
    tree = _core.tree_arrays(forest._model.forest, 0)
    assert_array_equal(np.bincount(leaves)[leaves], tree["row_counts"][leaves])
    assert forest.feature_importances_.argmax() == 40


@pytest.mark.parametrize("kind", SUPERVISED)
def test_without_bootstrap_a_whole_weight_is_a_repeated_row(kind):
    X, y = wide_table(kind, 400, "continuous")
    repeats = np.random.default_rng(1).integers(0, 4, len(X))
    forest = kind(2, bootstrap=False, max_features=16, random_state=0)
    weighted = outputs(fitted(forest, X, y, repeats), X)
    assert_allclose(weighted, outputs(forest.fit(X.repeat(repeats, 0), y.repeat(repeats)), X))


@pytest.mark.parametrize("kind", [gf.ExtraTreesClassifier, gf.ExtraTreesRegressor])
@pytest.mark.parametrize("cells", CELLS)
def test_the_best_random_cut_wins_as_it_does_without_a_panel(kind, cells):
    # With all features drawn, both ways draw the same cuts at the root.
    X, y = wide_table(kind, 1100, cells)
    forest = kind(20, max_depth=1, max_features=None, random_state=0)
    found = fitted(forest, X, y, path="split.panel.whole_table").apply(X)
    assert_array_equal(found, forest.set_params(**BY_NODE).fit(X, y).apply(X))


def test_neighbouring_trees_share_panels_and_stay_the_same():
    X, y = wide_table(gf.RandomForestRegressor, 1100, "continuous")
    forest = gf.RandomForestRegressor(9, max_features=16, n_jobs=1, random_state=0)
    expected = fitted(forest, X, y, path="split.panel.shared").apply(X)
    for n_trees in range(1, 10):
        forest.set_params(n_estimators=n_trees, warm_start=n_trees > 1).fit(X, y)
    assert_array_equal(forest.apply(X), expected)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SUPERVISED)
def test_if_all_features_are_drawn_copies_win_equally_often(kind):
    X = np.tile(np.arange(512.0)[:, None] % 2, WIDTH)
    forest = fitted(kind(700, max_features=None, random_state=0), X, X[:, 0])
    wins = np.round(700 * forest.feature_importances_)
    assert stats.chisquare(wins).pvalue > 0.001


@pytest.mark.parametrize("cells", ["pixels", "shares"])
def test_thresholds_that_are_found_by_code_lie_midway(cells):
    X, y = wide_table(gf.RandomForestRegressor, BY_CODE_ROWS, cells)
    X[::7, ::3] = np.nan
    forest = gf.RandomForestRegressor(
        1, bootstrap=False, max_features=16, min_samples_leaf=5, random_state=0
    )
    tree = fitted(forest, X, y, path="data.values_by_code")[0].tree_
    members = forest.decision_path(X)[0].T.toarray().astype(bool)
    for node in np.flatnonzero((tree.feature >= 0) & np.isfinite(tree.threshold)):
        values, threshold = X[members[node], tree.feature[node]], tree.threshold[node]
        beside = values[values <= threshold].max(), values[values > threshold].min()
        assert threshold == pytest.approx(np.mean(beside, dtype=float))


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("draws", [1, 5])
@pytest.mark.parametrize("target", ["step", "outlier", "heavy tails"])
def test_rounded_sums_find_nearly_the_best_split(target, draws, missing):
    r = np.random.default_rng(0)
    X = r.integers(0, 5, (700, WIDTH)).astype(float)
    # Sorted, so that whole runs of rows have terms of one sign.
    X[:, 40].sort()
    y = {
        "step": 1e6 + (X[:, 40] > 2),
        "outlier": r.normal(size=700) + 1e4 * (np.arange(700) == 300),
        "heavy tails": X[:, 40] + r.standard_t(2, 700),
    }[target]
    X[r.random(X.shape) < missing] = np.nan
    stump = gf.RandomForestRegressor(1, max_depth=1, max_samples=700 * draws, random_state=0)
    leaves = fitted(stump, X, y, path="split.panel.rounded").apply(X)[:, 0]
    rows, w = np.unique(stump.estimators_samples_[0], return_counts=True)
    X, y, leaves = X[rows], y[rows] - y.mean(), leaves[rows]
    whole = w @ (y - np.average(y, weights=w)) ** 2
    found = reference.split_loss(leaves == leaves[0], y, w, "squared_error")
    assert whole - found > 0.99 * (whole - reference.best_split_loss(X, y, w, "squared_error", 1))


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize("cells", ["pixels", "shares"])
def test_values_by_code_do_not_depend_on_the_container_or_the_threads(kind, cells):
    X, y = wide_table(kind, BY_CODE_ROWS, cells)
    # Random thresholds are not looked up.
    path = "split.panel" if kind.__name__.startswith("ExtraTrees") else "data.values_by_code"

    def thresholds(table, n_jobs):
        forest = kind(2, max_features=16, n_jobs=n_jobs, random_state=0)
        trees = fitted(forest, table, y, path=path)
        return np.concatenate([tree.tree_.threshold for tree in trees])

    expected = thresholds(X, 1)
    tables = [X.astype(np.float64), np.asfortranarray(X), sparse.csr_array(X)]
    tables += [X.astype(np.uint8)] if cells == "pixels" else []
    for table in tables:
        assert_array_equal(thresholds(table, 2), expected)


def test_a_short_table_keeps_no_values_by_code():
    X, y = wide_table(gf.RandomForestRegressor, BY_CODE_ROWS - 1, "shares")
    with code_paths() as taken:
        gf.RandomForestRegressor(1, max_features=16, random_state=0).fit(X, y)
    assert taken["split.panel"]
    assert not taken["data.values_by_code"]


def test_values_that_share_a_cell_are_told_apart():
    r = np.random.default_rng(0)
    X = r.random((8000, WIDTH))
    X[:, 40] = x = r.permutation(len(X))
    y = 100.0 * (x > 4000) + 10 * (x > 4030) + (x > 4010)
    tree = fitted(full_tree(gf.RandomForestRegressor), X, y, path="split.panel.few_cells")[0].tree_
    assert sorted(tree.threshold[tree.feature >= 0]) == [4000.5, 4010.5, 4030.5]


def test_a_feature_whose_rows_lie_between_two_cuts_is_searched():
    r = np.random.default_rng(0)
    x = np.r_[r.integers(0, 8, 900), -np.arange(1, 50), np.arange(8, 60)]
    y = x > 3
    X = r.random((len(x), WIDTH)) + 0.3 * y[:, None]
    X[:, 40] = x
    stump = full_tree(gf.RandomForestClassifier, max_depth=1)
    assert fitted(stump, X, y, path="split.panel.dense_interval").score(X, y) == 1


def test_a_thin_slice_at_the_end_of_a_column_is_found():
    r = np.random.default_rng(0)
    # The highest cell holds 64 rows, which hide the slice.
    X = r.random((156 * 64 + 1, WIDTH))
    in_slice = X[:, 40] >= np.sort(X[:, 40])[-8]
    stump = full_tree(gf.RandomForestRegressor, max_depth=1)
    y = r.normal(size=len(X)) + 2.5 * in_slice
    assert fitted(stump, X, y, path="split.panel.unconvincing")[0].tree_.feature[0] == 40


@pytest.mark.parametrize("end", [1, -1])
def test_a_node_without_a_signal_looks_at_the_ends_of_its_columns(end):
    r = np.random.default_rng(0)
    X, y = r.random((1000, WIDTH)), r.normal(size=1000)
    in_slice = end * X[:, 40] >= np.sort(end * X[:, 40])[-4]
    y[in_slice] = 3
    stump = full_tree(gf.RandomForestRegressor, max_depth=1)
    leaves = fitted(stump, X, y, path="split.panel.ends").apply(X)[:, 0]
    assert_array_equal(leaves == leaves[in_slice][0], in_slice)


def test_a_large_node_without_a_signal_does_not_search_few_values_twice():
    r = np.random.default_rng(0)
    X, y = r.integers(0, 3, (2000, WIDTH)).astype(float), r.integers(0, 2, 2000)
    with code_paths() as taken:
        stump = full_tree(gf.RandomForestClassifier, max_depth=1).fit(X, y)
    assert taken["split.panel.unconvincing"]
    assert not taken["split.fetch.by_column"]
    leaves, w = stump.apply(X)[:, 0], np.ones(len(X))
    found = reference.split_loss(leaves == leaves[0], y, w, "gini")
    assert found == pytest.approx(reference.best_split_loss(X, y, w, "gini", 1), rel=1e-9)


@pytest.mark.slow
def test_a_column_with_many_cycles_is_learnt_as_the_exact_search_learns_it():
    r = np.random.default_rng(0)
    X = r.random((22_000, WIDTH), np.float32)
    y = np.sin(2 * np.pi * 150 * X[:, 0]) + r.normal(0, 0.1, len(X))

    def error(forest):
        return np.mean((forest.predict(X[20_000:]) - y[20_000:]) ** 2)

    forest = gf.RandomForestRegressor(2, max_features=None, random_state=0)
    found = error(fitted(forest, X[:20_000], y[:20_000]))
    assert found < 1.3 * error(forest.set_params(splitter="exact").fit(X[:20_000], y[:20_000]))


@pytest.mark.parametrize("kind", SUPERVISED)
def test_the_draw_goes_on_until_a_feature_varies(kind):
    X = np.ones((512, WIDTH))
    X[:, 40] = np.arange(512) % 8
    y = np.arange(512) % 2
    forest = kind(3, bootstrap=False, max_features=16, random_state=0)
    assert_array_equal(fitted(forest, X, y).predict(X), y)


def test_a_table_that_is_mostly_zero_is_read_from_its_entries():
    X = sparse.random_array((600, 300), density=0.08, random_state=0)
    forest = gf.RandomForestClassifier(1, random_state=0)
    for table in (X, X.toarray()):
        with code_paths() as taken:
            forest.fit(table, np.arange(600) % 2)
        assert taken["split.fetch.entries"]
        assert not taken["split.panel"]


def test_one_hot_columns_take_the_panel_at_a_lower_density():
    X = np.eye(20)[np.random.default_rng(0).integers(20, size=(600, 5))].reshape(600, 100)
    forest = gf.RandomForestRegressor(1, bootstrap=False, max_features=30, random_state=0)
    y = X @ np.arange(100)
    assert_allclose(fitted(forest, sparse.csr_array(X), y).predict(X), y)


@pytest.mark.parametrize("lacking", [0, 1])
def test_at_the_limit_of_density_weights_and_shuffled_repeats_take_the_same_way(lacking):
    # One row in eight is full, once its weight is counted.
    r = np.random.default_rng(0)
    repeats = np.repeat([4, 1], [20, 560])
    X = (1 + r.random((len(repeats), WIDTH))) * (repeats == 4)[:, None]
    X[0, :lacking] = 0
    y = r.integers(0, 2, len(X))
    rows = r.permutation(np.arange(len(X)).repeat(repeats))
    forest = gf.RandomForestClassifier(1, bootstrap=False, max_features=16, random_state=0)
    for data in [(X, y, repeats), (X[rows], y[rows]), (sparse.csr_array(X), y, repeats)]:
        with code_paths() as taken:
            forest.fit(*data)
        assert bool(taken["split.panel"]) == (lacking == 0)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_limits_and_subspaces_hold(kind):
    X, y = wide_table(kind, 1100, "missing")
    forest = kind(3, max_features=16, max_features_per_tree=0.3, random_state=0)
    fitted(forest.set_params(min_weight_fraction_leaf=0.05, min_samples_leaf=40), X, y)
    for estimator in forest:
        tree = estimator.tree_
        assert 1 < len(set(tree.feature[tree.feature >= 0])) <= 0.3 * WIDTH
        assert tree.weighted_n_node_samples.min() >= 0.05 * len(X)
        assert tree.n_node_samples.min() >= 40


@pytest.mark.slow
@pytest.mark.parametrize("kind", SUPERVISED)
def test_mean_importances_are_those_of_a_draw_at_each_node(kind):
    # Features 0 and 1 are copies, so ties count too; the others grow weaker, and the last are idle.
    r = np.random.default_rng(0)
    X = r.integers(0, 5, (512, WIDTH)).astype(float)
    X[:, 1] = X[:, 0]
    y = X @ 0.7 ** np.arange(WIDTH) + r.normal(0, 0.5, len(X))
    y = y > np.median(y) if kind in CLASSIFIERS else y

    def batches(**parameters):
        forest = kind(40, max_features=16, **parameters)
        fits = (forest.set_params(random_state=seed).fit(X, y) for seed in range(15))
        return np.array([fit.feature_importances_ for fit in fits])

    with code_paths() as taken:
        by_node = batches(**BY_NODE)
    assert not taken["split.panel"]
    with code_paths() as taken:
        by_depth = batches()
    assert taken["split.panel"]
    errors = np.sqrt((by_depth.var(axis=0, ddof=1) + by_node.var(axis=0, ddof=1)) / len(by_node))
    z = (by_depth.mean(axis=0) - by_node.mean(axis=0)) / errors
    assert np.abs(z).max() < 4.5
    assert np.mean(z**2) < 1.8
