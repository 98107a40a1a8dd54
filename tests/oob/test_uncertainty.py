"""Calibrated intervals and sets, and the residual scale behind a regressor's outlier scores."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import make_classification

import gapforest as gf
import reference
from gapforest import _core
from helpers import REGRESSORS, table


def noisy_line(n_rows, n_features, is_even, seed):
    """With 10 features, uneven noise follows one that the mean does not."""
    generator = np.random.default_rng(seed)
    X = generator.random((n_rows, n_features))
    return X, 3 * X[:, 0] + (1 if is_even else 0.05 + 2 * X[:, -1] ** 2) * generator.normal(
        size=n_rows
    )


def covered(forest, X, y, coverage):
    low, high = forest.predict_interval(X, coverage=coverage)
    return np.mean((low <= y) & (y <= high))


def conformal(values, coverage):
    return np.sort(values)[int(np.ceil((len(values) + 1) * coverage)) - 1]


@pytest.mark.slow
@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("n_features", [1, 10])
@pytest.mark.parametrize("is_even", [True, False])
def test_intervals_cover_what_they_claim(kind, n_features, is_even):
    X, y = noisy_line(4000, n_features, is_even, seed=0)
    X_new, y_new = noisy_line(8000, n_features, is_even, seed=1)
    forest = kind(200, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    for coverage in (0.5, 0.9):
        assert covered(forest, X_new, y_new, coverage) == pytest.approx(coverage, abs=0.025)
    low, high = forest.predict_interval(X_new)
    constant = 2 * conformal(np.abs(y - forest.oob_prediction_), 0.9)
    assert np.mean(high - low) < (1.05 if is_even else 0.9) * constant


@pytest.mark.slow
@pytest.mark.parametrize("name", ["power_plant", "elevators"])
def test_intervals_cover_real_rows(dataset, name):
    data = dataset(name)
    train, test = np.array_split(np.random.default_rng(0).permutation(len(data["y"])), 2)
    forest = gf.RandomForestRegressor(random_state=0).fit(data["X"][train], data["y"][train])
    for coverage in (0.5, 0.9):
        share = covered(forest, data["X"][test], data["y"][test], coverage)
        assert share == pytest.approx(coverage, abs=0.025)


def test_intervals_and_scores_follow_the_definition():
    X, y = table(gf.RandomForestRegressor, 300)
    Y = np.column_stack([y, 100 * X[:, 2] * X[:, 3]])
    forest = gf.RandomForestRegressor(40, oob_score=True, random_state=0).fit(X[:200], Y[:200])
    sizes = np.abs(Y[:200] - forest.oob_prediction_)
    low, high = forest.predict_interval(coverage=0.8)
    assert_allclose((low + high) / 2, forest.oob_prediction_)
    # 161 = ceil((200 + 1) x 0.8) rows lie within their interval, the last on its edge.
    assert_allclose(np.sort(sizes / ((high - low) / 2), axis=0)[160], 1)
    scales = forest._model.cache["residuals"].scales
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


def test_intervals_widen_for_a_noisy_level():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": generator.random(1500), "site": generator.choice(list("abcde"), 1500)})
    is_noisy = X["site"].isin(["b", "e"]).to_numpy()
    y = 5 * X["x"] + np.where(is_noisy, 2, 0.2) * generator.normal(size=1500)
    X.loc[::30, "x"] = np.nan
    low, high = gf.RandomForestRegressor(50, random_state=0).fit(X, y).predict_interval(X)
    assert np.median((high - low)[is_noisy]) > 3 * np.median((high - low)[~is_noisy])


def test_intervals_of_grouped_rows_cover_new_groups():
    generator = np.random.default_rng(0)
    subjects, groups = generator.random((2500, 3)), np.repeat(np.arange(500), 4)
    y = 3 * subjects[:, 0] + generator.normal(size=2500)
    forest = gf.RandomForestRegressor(50, random_state=0)
    forest.fit(subjects[groups], y[groups], groups=groups)
    assert covered(forest, subjects[500:], y[500:], 0.9) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("splitter", ["histogram", "oblique"])
def test_intervals_do_not_depend_on_threads_files_or_the_container(splitter):
    X, y = table(gf.RandomForestRegressor, 300)
    forest = gf.RandomForestRegressor(30, splitter=splitter, n_jobs=1, random_state=0).fit(X, y)
    twin = pickle.loads(pickle.dumps(forest)).set_params(n_jobs=3)
    assert_array_equal(twin.predict_interval(csr_array(X)), forest.predict_interval(X))
    assert_array_equal(
        np.ravel(twin.predict_interval(X[7:8])), np.transpose(twin.predict_interval(X))[7]
    )


def test_exact_targets_give_intervals_of_no_width():
    X = np.random.default_rng(0).random((50, 2))
    forest = gf.RandomForestRegressor(40, random_state=0).fit(X, np.full(50, 4.0))
    assert_array_equal(forest.predict_interval(X), np.full((2, 50), 4.0))
    assert not forest.outlier_scores().any()


def test_rows_that_are_never_out_of_bag_are_told_at_each_call():
    forest = gf.RandomForestRegressor(3, random_state=0).fit(*table(gf.RandomForestRegressor))
    is_covered = (reference.bag_weights(forest, np.zeros(120)) == 0).any(axis=0)
    for method in 2 * [forest.outlier_scores, lambda: forest.predict_interval()[0]]:
        with pytest.warns(UserWarning, match=f"{(~is_covered).sum()} of 120 rows"):
            assert_array_equal(np.isnan(method()), ~is_covered)


def test_ranges_of_a_monotonic_forest_are_told_not_to_be():
    X, y = noisy_line(100, 2, True, seed=0)
    forest = gf.RandomForestRegressor(30, monotonic_cst=[1, 0], random_state=0).fit(X, y)
    for method in (forest.predict_interval, lambda X: forest.predict_quantiles(X, quantiles=[0.5])):
        with pytest.warns(UserWarning, match="do not obey monotonic_cst"):
            method(X)


@pytest.mark.parametrize("store", [True, False])
def test_sets_follow_the_definition(store):
    X, y = table(gf.RandomForestClassifier, 400)
    forest = gf.RandomForestClassifier(40, oob_score=True, store_leaf_samples=store, random_state=0)
    shares, y = forest.fit(X[:300], y[:300]).oob_decision_function_, y[:300]
    own = shares[np.arange(300), y]
    overall = -conformal(-own, 0.87)
    by_class = [-conformal(-own[y == label], 0.87) for label in range(3)]
    for rows, seen in [(None, shares), (X[300:], forest.predict_proba(X[300:]))]:
        assert_array_equal(forest.predict_set(rows, coverage=0.87), seen >= overall)
        assert_array_equal(
            forest.predict_set(rows, coverage=0.87, per_class=True), seen >= by_class
        )


def test_sets_cover_a_rare_class_on_request():
    X, y = make_classification(16_000, 8, weights=[0.95], class_sep=0.7, random_state=0)
    forest = gf.RandomForestClassifier(random_state=0).fit(X[:6000], y[:6000])
    X, y = X[6000:], y[6000:]
    holds = forest.predict_set(X)[np.arange(len(y)), y]
    assert holds.mean() == pytest.approx(0.9, abs=0.025)
    assert holds[y == 1].mean() < 0.6
    holds = forest.predict_set(X, per_class=True)[np.arange(len(y)), y]
    assert min(holds[y == 0].mean(), holds[y == 1].mean()) > 0.87


@pytest.mark.parametrize(
    ("kind", "method"),
    [(gf.RandomForestRegressor, "predict_interval"), (gf.RandomForestClassifier, "predict_set")],
)
def test_what_cannot_be_calibrated_is_refused(kind, method):
    X, y = table(kind)
    predict = getattr(kind(40, random_state=0).fit(X, y), method)
    for coverage in (0, 1, 90, -0.1, np.nan, "0.9", None):
        with pytest.raises(ValueError, match="between 0 and 1"):
            predict(X, coverage=coverage)
    with pytest.raises(ValueError, match="at least 199 out-of-bag rows, and there are 120"):
        predict(X, coverage=0.995)
    for lacking, cause in [("bootstrap", "bootstrap=True"), ("store_leaf_samples", "leaf samples")]:
        with pytest.raises(ValueError, match=cause):
            getattr(kind(3, **{lacking: False}).fit(X, y), method)(X)


def test_a_class_too_small_for_its_coverage_is_named():
    X, _ = table(gf.RandomForestClassifier)
    forest = gf.RandomForestClassifier(40).fit(X, np.where(np.arange(120) < 5, "rare", "usual"))
    with pytest.raises(ValueError, match="9 out-of-bag rows of class rare, and there are 5"):
        forest.predict_set(X, per_class=True)
