"""However the table is coded and stored, and whoever grows a part of a tree, the tree is right."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone

import gapforest as gf
from helpers import full_tree
from paths import code_paths

# More distinct values than two bytes can rank, even with some of them zero or missing.
MANY = 150_000


def nodes(forest):
    trees = [tree.tree_ for tree in forest]
    return np.concatenate([np.c_[t.feature, t.threshold, t.children_left] for t in trees])


@pytest.mark.parametrize("odd_value", [None, 0, np.nan])
def test_merged_ranks_still_find_a_step_exactly(odd_value):
    r = np.random.default_rng(0)
    x = r.permutation(MANY) - 40_000.0
    if odd_value is not None:
        x[::50] = odd_value
    values = np.unique(x[~np.isnan(x)])
    for place in [
        0,
        len(values) - 2,
        *np.searchsorted(values, [-1, 0]),
        *r.integers(10**5, size=3),
    ]:
        y = x > values[place]
        with code_paths() as taken:
            tree = full_tree(gf.RandomForestClassifier).fit(x[:, None], y)[0].tree_
        assert taken["data.merged_ranks"]
        assert (tree.n_leaves, tree.threshold[0]) == (2, values[place : place + 2].mean())


@pytest.mark.parametrize("kind", [gf.RandomForestRegressor, gf.ExtraTreesRegressor])
def test_doubles_that_are_one_float_are_told_apart(kind):
    r = np.random.default_rng(0)
    x = r.choice([-1e300, -3, 1e-300, 1, 1.7e9], 3000) * (1 + r.integers(200, size=3000) * 2.0**-50)
    y = stats.rankdata(x, "dense")
    x[::9], y[::9] = np.nan, 0
    assert_array_equal(full_tree(kind).fit(x[:, None], y).predict(x[:, None]), y)


def test_random_thresholds_are_uniform_among_close_values():
    x = 1.7e9 + np.r_[np.zeros(30), np.geomspace(1e-3, 1, 30)][:, None]
    with code_paths() as taken:
        forest = gf.ExtraTreesRegressor(300, max_depth=1, random_state=0).fit(x, x[:, 0])
    assert taken["data.grid"]
    thresholds = [tree.tree_.threshold[0] - 1.7e9 for tree in forest]
    assert stats.kstest(thresholds, "uniform").pvalue > 0.01


@settings(max_examples=60)
@given(values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, unique=True))
def test_random_thresholds_part_any_values(values):
    x, y = np.array(values)[:, None], np.arange(len(values))
    assert_array_equal(full_tree(gf.ExtraTreesRegressor).fit(x, y).predict(x), y)


@pytest.mark.parametrize("sign", [1, -1])
def test_random_thresholds_are_uniform_below_a_far_outlier(sign):
    x = sign * np.r_[np.linspace(0, 1, 60), 1e6][:, None]
    forest = gf.ExtraTreesRegressor(300, max_depth=2, random_state=0).fit(x, x[:, 0])
    thresholds = [np.abs(t.tree_.threshold[t.tree_.feature == 0]).min() for t in forest]
    assert stats.kstest(thresholds, "uniform").pvalue > 0.01


@pytest.mark.parametrize("kind", [gf.RandomForestClassifier, gf.ExtraTreesClassifier])
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_values", "unit", "density", "stores"),
    [
        (1500, 200, 256, 1, 0.05, "by_row by_column entries"),
        (1500, 200, 40, -0.3, 0.5, "by_row by_column"),
        (1500, 90, 10**6, 1e-3, 0.3, "by_row by_column"),
        # Rows of half a cache line, of one and of two.
        *((1500, n_columns, 10**6, 1e-3, 0.7, "by_row") for n_columns in (13, 32, 33, 64)),
        (1500, 128, 256, 1, 0.7, "by_row"),
        (300, 5000, 3, 1, 0.01, "by_column"),
        (100_000, 2, 10**7, 1, 0.8, "by_row"),
    ],
)
def test_every_storage_gives_the_same_forest(
    kind, n_rows, n_columns, n_values, unit, density, stores
):
    r = np.random.default_rng(0)
    shape = (n_rows, n_columns)
    X = np.float32(r.integers(n_values, size=shape) * unit * (r.random(shape) < density))
    y = np.digitize(stats.zscore(X @ r.normal(size=n_columns)) + r.normal(size=n_rows), [-1, 0.5])
    X[r.random(n_rows) < 0.1, 1] = np.nan
    # A wide table keeps these layouts only if it is not grown depth by depth.
    limit = {"max_leaf_nodes": n_rows} if n_columns >= 64 else {}
    forest = kind(1, max_depth=12, max_features=0.5, random_state=0, **limit)
    with code_paths() as taken:
        expected = nodes(forest.fit(X, y))
    assert all(taken[f"data.{store}"] for store in stores.split())
    for other in (sparse.csr_array(X), np.asfortranarray(X, np.float64)):
        assert_array_equal(nodes(forest.fit(other, y)), expected)


@pytest.mark.parametrize("n_close", [20, 1000])
def test_values_that_share_their_leading_bits_are_ranked_in_order(n_close):
    r = np.random.default_rng(0)
    x = np.float32(r.permutation(np.r_[r.normal(size=1000), 1 + np.arange(n_close) * 2.0**-23]))
    forest = full_tree(gf.RandomForestRegressor).fit(x[:, None], y := r.normal(size=len(x)))
    assert_array_equal(forest.predict(x[:, None]), y)


@pytest.mark.parametrize(
    "parameters",
    [
        {"categorical_features": [2], "min_impurity_decrease": 1e-4},
        {"splitter": "oblique", "ccp_alpha": 1e-4},
        {"min_weight_fraction_leaf": 0.01},
    ],
    ids=str,
)
def test_threads_that_share_a_tree_do_not_change_it(parameters):
    r = np.random.default_rng(0)
    X = np.c_[r.normal(size=(MANY, 2)), r.integers(8, size=MANY)]
    y = np.digitize(X[:, 0] + X[:, 2] % 2 + r.normal(size=MANY), [0, 1])
    forest = gf.RandomForestClassifier(1, max_depth=5, max_features=2, random_state=0, **parameters)
    alone, shared = (clone(forest).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 7))
    assert_array_equal(alone.apply(X), shared.apply(X))
    assert_array_equal(alone.predict_proba(X), shared.predict_proba(X))
    assert_array_equal(alone.feature_importances_, shared.feature_importances_)


@pytest.mark.parametrize("kind", [gf.RandomForestRegressor, gf.ExtraTreesRegressor])
@pytest.mark.filterwarnings("ignore:Some inputs")
def test_small_bags_on_tables_of_their_own(kind):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(4000, 3)), r.normal(size=4000)
    whole = kind(6, bootstrap=True, max_samples=40, oob_score=True, random_state=0).fit(X, y)
    for tree, rows in zip(whole, whole.estimators_samples_, strict=True):
        assert_allclose(tree.predict(X[rows]), y[rows])
    assert_allclose(whole.proximity() @ y, whole.oob_prediction_, atol=1e-5)
    grown = clone(whole).set_params(n_estimators=5, warm_start=True).fit(X, y)
    assert_array_equal(nodes(grown.set_params(n_estimators=6).fit(X, y)), nodes(whole))
