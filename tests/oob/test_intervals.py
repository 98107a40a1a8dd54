"""A regressor's intervals and outlier scores: their definitions, and inputs that strain them."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gapforest as gf
import reference
from gapforest import _core
from gapforest._analysis.residuals import Residuals
from helpers import table


def conformal(values, coverage):
    return np.sort(values)[int(np.ceil((len(values) + 1) * coverage)) - 1]


def fitted(X, y, n_trees=50, **arguments):
    return gf.RandomForestRegressor(n_trees, random_state=0).fit(X, y, **arguments)


def widths(forest, X=None):
    low, high = forest.predict_interval(X)
    return high - low


def uneven_line(n_rows, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.random((n_rows, 3))
    return X, 3 * X[:, 0] + (0.05 + 2 * X[:, 2] ** 2) * generator.normal(size=n_rows)


def test_intervals_and_scores_follow_the_definition():
    X, y = table(gf.RandomForestRegressor, 300)
    Y = np.column_stack([y, 100 * X[:, 2] * X[:, 3]])
    forest = gf.RandomForestRegressor(40, oob_score=True, random_state=0).fit(X[:200], Y[:200])
    sizes = np.abs(Y[:200] - forest.oob_prediction_)
    low, high = forest.predict_interval(coverage=0.8)
    assert_allclose((low + high) / 2, forest.oob_prediction_)
    # 161 = ceil((200 + 1) x 0.8) rows lie within their interval, the last on its edge.
    assert_allclose(np.sort(sizes / ((high - low) / 2), axis=0)[160], 1)
    scales = Residuals.of(forest._model, "", "", forest._runtime()).scales
    assert_allclose(forest.outlier_scores(), (sizes / scales).max(axis=1))
    assert_allclose(forest.outlier_scores(normalize=False), sizes.max(axis=1))

    low, high = forest.predict_interval(X[200:], coverage=0.8)
    assert_allclose((low + high) / 2, forest.predict(X[200:]))
    new_scales = (high - low) / 2 / [conformal(each, 0.8) for each in (sizes / scales).T]
    expected = (np.abs(Y[200:] - forest.predict(X[200:])) / new_scales).max(axis=1)
    assert_allclose(forest.outlier_scores(X[200:], Y[200:]), expected)


def test_a_sketch_is_the_middle_of_the_tightest_bounds():
    X, y = table(gf.RandomForestRegressor, 60, 3)
    forest = gf.RandomForestRegressor(12, random_state=0).fit(X, y)
    splits = [(tree.tree_.feature, tree.tree_.threshold) for tree in forest]
    is_out = reference.bag_weights(forest, y) == 0
    paths = [tree.decision_path(X).toarray() > 0 for tree in forest]
    expected = np.empty((60, 2))
    for column, feature in enumerate([2, 0]):
        outermost = np.concatenate([cuts[on == feature] for on, cuts in splits[:3]])
        for row, value in enumerate(X[:, feature].tolist()):
            heard = np.flatnonzero(is_out[:, row])[:3]
            cuts = [
                c for t in heard for c in splits[t][1][paths[t][row] & (splits[t][0] == feature)]
            ]
            low = max([outermost.min(), *(cut for cut in cuts if cut < value)])
            high = min([outermost.max(), *(cut for cut in cuts if cut >= value)])
            expected[row, column] = (low + high) / 2
    model = forest._model
    sketch = _core.sketch_rows(model.forest, model.leaves, [2, 0], 3, _core.Execution(2))
    assert_allclose(sketch, expected)


def test_a_sketch_finds_the_level_from_rank_splits():
    rng = np.random.default_rng(0)
    levels = rng.integers(41, size=1000)
    X = np.where(levels == 40, np.nan, levels)[:, None]
    forest = gf.RandomForestRegressor(30, categorical_features=[0], random_state=0)
    model = forest.fit(X, rng.permutation(41)[levels])._model
    assert model.forest.to_arrays()["order_counts"].all()
    sketch = _core.sketch_rows(model.forest, model.leaves, [0], 3, _core.Execution(2))
    # Some paths end at a level set, whose other side names no level.
    assert (sketch == X)[levels < 40].mean() > 0.9
    assert np.isnan(sketch[levels == 40]).mean() > 0.8


def test_intervals_follow_the_noise_of_many_levels():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(60, size=4000), rng.normal(size=4000)]
    is_noisy = X[:, 0] % 2 == 0
    y = 3 * rng.normal(size=60)[X[:, 0].astype(int)] + X[:, 1]
    y += np.where(is_noisy, 2, 0.3) * rng.normal(size=4000)
    forest = gf.RandomForestRegressor(50, categorical_features=[0], random_state=0)
    lower, upper = forest.fit(X[:3000], y[:3000]).predict_interval(X[3000:])
    widths = upper - lower
    assert widths[is_noisy[3000:]].mean() > 2.5 * widths[~is_noisy[3000:]].mean()


def test_intervals_widen_for_a_noisy_level():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": generator.random(1500), "site": generator.choice(list("abcde"), 1500)})
    is_noisy = X["site"].isin(["b", "e"]).to_numpy()
    y = 5 * X["x"] + np.where(is_noisy, 2, 0.2) * generator.normal(size=1500)
    X.loc[::30, "x"] = np.nan
    low, high = gf.RandomForestRegressor(50, random_state=0).fit(X, y).predict_interval(X)
    assert np.median((high - low)[is_noisy]) > 3 * np.median((high - low)[~is_noisy])


@pytest.mark.parametrize("splitter", ["histogram", "oblique"])
def test_intervals_do_not_depend_on_threads_files_or_the_container(splitter):
    X, y = table(gf.RandomForestRegressor, 300)
    forest = gf.RandomForestRegressor(30, splitter=splitter, n_jobs=1, random_state=0).fit(X, y)
    twin = pickle.loads(pickle.dumps(forest)).set_params(n_jobs=3)
    assert_array_equal(twin.predict_interval(csr_array(X)), forest.predict_interval(X))
    assert_array_equal(
        np.ravel(twin.predict_interval(X[7:8])), np.transpose(twin.predict_interval(X))[7]
    )


def test_rows_that_are_never_out_of_bag_are_told_at_each_call():
    forest = gf.RandomForestRegressor(3, random_state=0).fit(*table(gf.RandomForestRegressor))
    is_covered = (reference.bag_weights(forest, np.zeros(120)) == 0).any(axis=0)
    for method in 2 * [forest.outlier_scores, lambda: forest.predict_interval()[0]]:
        with pytest.warns(UserWarning, match=f"{(~is_covered).sum()} of 120 rows"):
            assert_array_equal(np.isnan(method()), ~is_covered)


def test_ranges_of_a_monotonic_forest_are_told_not_to_be():
    X, y = table(gf.RandomForestRegressor, 100, 2)
    forest = gf.RandomForestRegressor(30, monotonic_cst=[1, 0], random_state=0).fit(X, y)
    for method in (forest.predict_interval, lambda X: forest.predict_quantiles(X, quantiles=[0.5])):
        with pytest.warns(UserWarning, match="do not obey monotonic_cst"):
            method(X)


def test_what_cannot_be_calibrated_is_refused():
    X, y = table(gf.RandomForestRegressor)
    forest = fitted(X, y)
    for coverage in (0, 1, 90, -0.1, np.nan, "0.9", None):
        with pytest.raises(ValueError, match="between 0 and 1"):
            forest.predict_interval(X, coverage=coverage)
    with pytest.raises(ValueError, match="at least 199 out-of-bag rows, and there are 120"):
        forest.predict_interval(X, coverage=0.995)
    for lacking, cause in [("bootstrap", "bootstrap=True"), ("store_leaf_samples", "leaf samples")]:
        with pytest.raises(ValueError, match=cause):
            gf.RandomForestRegressor(3, **{lacking: False}).fit(X, y).predict_interval(X)


@pytest.mark.parametrize("groups", [None, np.arange(1000) // 2], ids=["rows", "groups"])
def test_rows_of_weight_zero_count_for_nothing(groups):
    X, y = uneven_line(1000)
    y, is_kept = np.abs(y), np.arange(1000) % 5 > 0
    forest, twin = (
        fitted(X, np.where(is_kept, y, filler), sample_weight=1.0 * is_kept, groups=groups)
        for filler in (-999, 2)
    )
    X_new, _ = uneven_line(500, seed=1)
    assert_array_equal(forest.predict_interval(X_new), twin.predict_interval(X_new))
    without = widths(fitted(X[is_kept], y[is_kept]), X_new)
    assert widths(forest, X_new).mean() == pytest.approx(without.mean(), rel=0.15)
    assert np.isfinite(widths(forest)).all()
    assert_array_equal(np.isnan(forest.outlier_scores()), ~is_kept)
    assert forest.predict_quantiles(X_new, quantiles=[0]).min() >= 0


def test_the_scale_of_the_weights_changes_nothing():
    X, y = uneven_line(300)
    weights = 1 + X[:, 1]
    small, large = (fitted(X, y, sample_weight=weights * scale) for scale in (2.0**-600, 2.0**100))
    assert_allclose(small.predict_interval(X), large.predict_interval(X))


def test_the_weight_of_rows_that_are_in_every_bag_is_told():
    X, y = uneven_line(200)
    forest = fitted(X, y, sample_weight=np.where(np.arange(200) < 2, 99, 1))
    with pytest.warns(UserWarning, match="2 of 200 rows.*50% of the weight"):
        forest.predict_interval(X)


@pytest.mark.parametrize("wild", [999_999, -1e12])
def test_one_wild_target_leaves_the_other_intervals_as_they_were(wild):
    (X, y), (X_new, _) = uneven_line(2000), uneven_line(2000, seed=1)
    forest = fitted(X, np.where(np.arange(2000) == 7, wild, y))
    shares = [0.1, 0.5, 0.9]
    expected = np.quantile(widths(fitted(X, y), X_new), shares)
    assert_allclose(np.quantile(widths(forest, X_new), shares), expected, rtol=0.15)
    assert forest.outlier_scores().argmax() == 7


def test_intervals_cross_zero_only_if_training_targets_do():
    generator = np.random.default_rng(0)
    X = generator.random((600, 2))
    counts = generator.poisson(3 * X[:, 0])
    forest = fitted(X, np.column_stack([counts, -counts, counts - 1]))
    for low, high in (forest.predict_interval(), forest.predict_interval(X)):
        assert low[:, 0].min() == high[:, 1].max() == 0
        assert low[:, 2].min() < -1
        assert (low <= high).all()


@pytest.mark.parametrize("n_trees", [40, 1000])
@pytest.mark.parametrize("unit", [1, -1e-9, 1e12])
def test_exact_targets_are_covered_despite_rounding(n_trees, unit):
    prices = unit * np.array([49.99, 19.99, 0.1, 1234.56])
    X = (np.arange(200) % 4)[:, None]
    forest = fitted(X, prices[X[:, 0]], n_trees)
    low, high = forest.predict_interval(X[:4])
    assert ((low <= prices) & (prices <= high)).all()
    assert_allclose([low, high], [prices, prices], rtol=1e-12)
    assert not forest.outlier_scores().any()
    assert not forest.outlier_scores(X[:4], prices).any()


def test_editing_the_oob_predictions_changes_no_interval():
    X, y = table(gf.RandomForestRegressor)
    forest = gf.RandomForestRegressor(50, oob_score=True, random_state=0).fit(X, y)
    forest.oob_prediction_ += 100
    assert_allclose(forest.predict_interval(X), fitted(X, y).predict_interval(X))


def test_the_training_table_is_judged_out_of_bag():
    X, y = table(gf.RandomForestRegressor)
    forest = gf.RandomForestRegressor(50, oob_score=True, random_state=0).fit(X, y)
    assert_array_equal(forest.outlier_scores(X, y), forest.outlier_scores())
    revised = y[::-1]
    expected = np.abs(revised - forest.oob_prediction_)
    assert_allclose(forest.outlier_scores(X, revised, normalize=False), expected)


def test_intervals_for_later_days_are_told_once():
    days = pd.DataFrame({"day": pd.date_range("2020", periods=580)})
    forest = fitted(days[:400], np.random.default_rng(0).normal(size=400).cumsum())
    with pytest.warns(UserWarning, match="'day'.*intervals") as caught:
        forest.predict_interval(days[400:])
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        forest.predict_interval(days[:400:3])
        forest.predict_interval()


def test_many_outputs_do_not_widen_the_forest_of_residuals():
    X, y = uneven_line(100)
    units = 2.0 ** np.arange(-40, 40)
    forest = fitted(X, np.outer(y, units), 40)
    found = widths(forest, X)
    assert_allclose(found, np.outer(found[:, 40], units))
    assert Residuals.of(forest._model, "", "", forest._runtime()).second.columns.n_features == 35


def test_threads_share_one_forest_of_residuals(monkeypatch):
    X, y = uneven_line(500)
    forest, fit, builds, start = fitted(X, y), Residuals._fit, [], Barrier(8)
    monkeypatch.setattr(Residuals, "_fit", lambda *given: builds.append(1) or fit(*given))

    def ask(_):
        start.wait()
        return widths(forest, X)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(ask, range(8)))
    assert len(builds) == 1
    assert_array_equal(results, [results[0]] * 8)
