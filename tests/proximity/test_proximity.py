"""Proximities, and the outliers and quantiles that follow from them."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone

import gapforest as gf
import reference
from gapforest import _core
from gapforest._analysis import proximity
from gapforest._runtime import Runtime
from helpers import CLASSIFIERS, REGRESSORS, SUPERVISED, oob_outputs, outputs, table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs")

KINDS = ["gap", "original", "oob"]


def bagged(estimator, X, y, **parameters):
    parameters = {"n_estimators": 25, "bootstrap": True, "random_state": 0, **parameters}
    return estimator(**parameters).fit(X, y)


def slow_proximity(forest, X, y, kind, queries=None):
    return reference.proximity(forest, X, reference.bag_weights(forest, y), kind, queries)


@given(
    estimator=st.sampled_from(SUPERVISED),
    kind=st.sampled_from(KINDS),
    n_rows=st.integers(2, 90),
    n_trees=st.integers(1, 12),
    max_depth=st.sampled_from([1, 3, None]),
    is_new=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_matrix_and_operator_equal_the_reference(
    estimator, kind, n_rows, n_trees, max_depth, is_new, seed
):
    X, y = table(estimator, n_rows, seed=seed)
    X[::5, 1] = np.nan
    forest = bagged(estimator, X, y, n_estimators=n_trees, max_depth=max_depth, random_state=seed)
    queries = table(estimator, 7, seed=seed + 1)[0] if is_new else None
    expected = slow_proximity(forest, X, y, kind, queries)
    P = forest.proximity(queries, kind=kind)
    assert (type(P), P.dtype, P.nnz) == (csr_array, np.float32, np.count_nonzero(expected))
    assert P.has_canonical_format
    assert_allclose(P.toarray(), expected, rtol=1e-6)
    if kind != "oob":
        operator = forest.proximity_operator(queries, kind=kind)
        right, left = (np.random.default_rng(seed).normal(size=(n, 2)) for n in P.shape[::-1])
        assert_allclose(operator @ right, expected @ right, atol=1e-6)
        assert_allclose(operator.T @ left, expected.T @ left, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "option"),
    [
        *product(SUPERVISED, ["plain", "max_samples", "weights", "warm_start", "groups"]),
        *product(CLASSIFIERS, ["balanced", "balanced_subsample"]),
    ],
)
def test_gap_weights_reproduce_the_predictions(estimator, option):
    X, y = table(estimator, 200)
    forest = estimator(20, bootstrap=True, oob_score=True, min_samples_leaf=4, random_state=0)
    # Some are zero, which with groups leaves a row in the bag without weight.
    weights = np.random.default_rng(0).uniform(-0.2, 2, 200).clip(0)
    groups = np.arange(200) // 3 if option == "groups" else None
    if option == "max_samples":
        forest.set_params(max_samples=0.5)
    elif option == "warm_start":
        forest.set_params(warm_start=True).fit(X, y).set_params(n_estimators=30)
    elif option.startswith("balanced"):
        forest.set_params(class_weight=option)
    forest.fit(X, y, weights if option in ("weights", "groups") else None, groups)
    targets = np.eye(3)[y] if estimator in CLASSIFIERS else y
    assert np.isfinite(oob_outputs(forest)).mean() > 0.9
    assert_allclose(forest.proximity() @ targets, np.nan_to_num(oob_outputs(forest)), atol=1e-5)
    assert_allclose(forest.proximity(X + 0.1) @ targets, outputs(forest, X + 0.1), atol=1e-5)


def test_without_bootstrap_gap_weighs_by_sample_and_class():
    X, y = table(gf.ExtraTreesClassifier)
    weights, factors = np.random.default_rng(0).integers(0, 4, len(y)) / 3, np.array([3, 1, 0.5])
    forest = gf.ExtraTreesClassifier(
        9, min_samples_leaf=4, class_weight=dict(enumerate(factors)), random_state=0
    ).fit(X, y, weights)
    expected = reference.proximity(forest, X, np.tile(weights * factors[y], (9, 1)), "gap", X)
    assert_allclose(forest.proximity(X).toarray(), expected, rtol=1e-6)
    assert_allclose(expected @ np.eye(3)[y], forest.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("k", [1, 6, 500])
def test_the_heaviest_entries_are_kept_and_ties_go_to_the_lower_row(kind, is_new, k):
    X, y = table(gf.RandomForestClassifier)
    forest, queries = bagged(gf.RandomForestClassifier, X, y), X[:30] if is_new else None
    P = forest.proximity(queries, kind=kind).toarray()
    ranks = np.argsort(np.argsort(-P, axis=1, kind="stable"), axis=1)
    assert_array_equal(forest.proximity(queries, kind=kind, top_k=k).toarray(), P * (ranks < k))

    if not is_new:
        np.fill_diagonal(P, 0)
    P = np.pad(P, [(0, 0), (0, k)])
    order = np.argsort(-P, axis=1, kind="stable")[:, :k]
    weights, indices = forest.nearest_rows(queries, k=k, kind=kind)
    assert_array_equal(weights, np.take_along_axis(P, order, axis=1))
    assert_array_equal(indices, np.where(weights > 0, order, -1))


@pytest.mark.parametrize("rows", [[5, 0, 5, -1], np.arange(120) % 7 == 0, []], ids=range(3))
def test_rows_picks_training_queries(rows):
    forest = bagged(gf.RandomForestRegressor, *table(gf.RandomForestRegressor))
    assert_array_equal(forest.proximity(rows=rows).toarray(), forest.proximity().toarray()[rows])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("parameters", [{}, {"n_estimators": 3}, {"max_depth": 3}], ids=str)
def test_outlier_scores_equal_the_reference(kind, normalize, parameters):
    X, y = table(gf.RandomForestClassifier, 400)
    forest = bagged(gf.RandomForestClassifier, X, y, **parameters)
    expected = reference.outlier_scores(slow_proximity(forest, X, y, kind), y, normalize)
    assert_allclose(forest.outlier_scores(kind=kind, normalize=normalize), expected, 1e-5, 1e-5)


@pytest.mark.parametrize("estimator", REGRESSORS)
@pytest.mark.parametrize("is_new", [False, True])
def test_quantiles_equal_the_reference(estimator, is_new):
    X, y = table(estimator)
    Y = np.column_stack([y, np.round(X[:, 2])])
    forest, queries = bagged(estimator, X, Y, min_samples_leaf=2), X + 0.1 if is_new else None
    levels = [0.9, 0, 0.5, 0.25, 1]
    expected = [
        [[reference.quantile(row, target, level) for target in Y.T] for level in levels]
        for row in slow_proximity(forest, X, y, "gap", queries)
    ]
    assert_array_equal(forest.predict_quantiles(queries, quantiles=levels), expected)
    assert forest.fit(X, y).predict_quantiles(queries, quantiles=levels).shape == (120, 5)


@pytest.mark.parametrize("estimator", SUPERVISED)
@pytest.mark.parametrize("kind", KINDS)
def test_rebuilt_leaf_samples_equal_stored_ones(estimator, kind):
    X, y = table(estimator)
    stored = bagged(estimator, X, y, max_samples=0.7)
    small = clone(stored).set_params(store_leaf_samples=False).fit(X, y)
    with pytest.raises(ValueError, match=r"store_leaf_samples.*rebuild_leaf_samples"):
        small.proximity()
    with pytest.raises(ValueError, match="not the training data"):
        small.rebuild_leaf_samples(X[::-1], y)
    rebuilt = small.rebuild_leaf_samples(X, y).proximity(kind=kind)
    assert_array_equal(rebuilt.toarray(), stored.proximity(kind=kind).toarray())


@pytest.mark.parametrize("kind", KINDS)
def test_new_rows_are_scored_against_the_class_given(kind):
    (X, y), (X_new, y_new) = (table(gf.RandomForestClassifier, seed=seed) for seed in (0, 1))
    forest = bagged(gf.RandomForestClassifier, X, y, max_depth=3)
    P = slow_proximity(forest, X, y, kind, X_new)
    expected = len(y) / (1e-5 + (P**2 * (y_new[:, None] == y)).sum(axis=1))
    assert_allclose(forest.outlier_scores(X_new, y_new, kind=kind, normalize=False), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("max_depth", [2, None])
def test_an_unsupervised_forest_knows_only_its_real_rows(kind, is_new, max_depth):
    X = np.random.default_rng(0).normal(size=(300, 1)) + table(gf.IsolationForest, 300)[0] / 3
    forest = gf.UnsupervisedForest(20, max_depth=max_depth, random_state=0).fit(X)
    queries = X[:40] * [1, -1, 1, 1, 1] if is_new else None
    # The same trees, as a classifier of the real and the shuffled rows.
    model = replace(forest._model, n_real_rows=None)
    whole = proximity.matrix(model, queries, kind, None, None, Runtime()).toarray().astype(float)
    expected = whole[:300, :300]
    if kind == "gap":
        expected /= np.maximum(expected.sum(axis=1, keepdims=True), 1e-30)
    assert_allclose(forest.proximity(queries, kind=kind).toarray(), expected, rtol=1e-6)
    if kind != "oob":
        operator = forest.proximity_operator(queries, kind=kind)
        assert_allclose(operator @ X, expected @ X, atol=1e-4)
        assert_allclose(operator.T @ X[: len(expected)], expected.T @ X[: len(expected)], atol=1e-4)
    if not is_new:
        np.fill_diagonal(expected, 0)
    nearest = forest.nearest_rows(queries, k=1, kind=kind)[0]
    assert_allclose(nearest[:, 0], expected.max(axis=1), rtol=1e-6)
    by_squares = 300 / (1e-5 + (expected**2).sum(axis=1))
    scores = forest.outlier_scores(queries, kind=kind, normalize=False)
    lost_weight = whole[:300, 300:].sum(axis=1)
    assert_allclose(scores, lost_weight if kind == "gap" else by_squares, rtol=1e-5)


def test_a_matrix_is_whole_when_the_sample_of_its_rows_misleads():
    # The evenly spaced sample meets only rows that are alone in their leaves.
    x = np.where(np.arange(1200) % 6 == 0, np.arange(1200.0), -1)
    forest = gf.RandomForestRegressor(1, bootstrap=False, n_jobs=2).fit(x[:, None], x)
    assert_array_equal(forest.proximity(kind="original").toarray(), x[:, None] == x)


def test_the_matrix_must_fit_the_memory_that_the_process_may_use():
    forest = bagged(gf.RandomForestRegressor, *table(gf.RandomForestRegressor))
    asked = proximity.queries(forest._model, "proximity", None, "gap", Runtime())
    needed = 2 * 8 * forest.proximity().nnz
    assert asked.matrix(120, _core.Execution(1, None, needed))[0][-1] == needed / 16
    with pytest.raises(MemoryError, match="limit"):
        asked.matrix(120, _core.Execution(1, None, needed - 16))


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda forest: forest.nearest_rows(k=10**9), "Lower k, or pass fewer rows"),
        (lambda forest: forest.predict_quantiles(quantiles=np.zeros(10**6)), "fewer quantiles"),
        (lambda forest: forest.proximity_embedding(perplexity=1e9), "Lower perplexity"),
        (lambda forest: forest.proximity(kind="oob"), "top_k"),
    ],
)
def test_a_refusal_suggests_only_what_the_method_accepts(call, remedy):
    X = np.arange(400_000.0)[:, None]
    with pytest.raises(MemoryError, match=remedy) as refusal:
        call(bagged(gf.RandomForestRegressor, X, X[:, 0], n_estimators=2, max_depth=1))
    assert "operator" not in str(refusal.value)
    assert remedy == "top_k" or "top_k" not in str(refusal.value)


def test_a_matrix_that_cannot_fit_is_refused_and_the_operator_still_works():
    X = np.arange(1_000_000.0)[:, None]
    forest = bagged(gf.RandomForestRegressor, X, X[:, 0], n_estimators=2, max_depth=1)
    with pytest.raises(MemoryError, match=r"top_k.*proximity_operator"):
        forest.proximity(kind="original")
    assert_allclose(forest.proximity_operator(X[:5]) @ X[:, 0], forest.predict(X[:5]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda forest, X: forest.proximity(kind="near"), "^kind must be"),
        (lambda forest, X: forest.proximity(X, rows=[0]), "cannot be combined with X"),
        (lambda forest, X: forest.proximity(rows=[120]), "^rows must pick among the 120"),
        (lambda forest, X: forest.proximity(top_k=0), "^top_k == 0"),
        (lambda forest, X: forest.nearest_rows(k=0), "^k == 0"),
        (lambda forest, X: forest.proximity_operator(kind="oob"), "no operator"),
        (lambda forest, X: forest.predict_quantiles(quantiles=[1.5]), "quantiles"),
        (lambda forest, X: forest.predict_quantiles(quantiles=[np.nan]), "quantiles"),
        (lambda forest, X: forest.proximity_embedding(method="umap"), "method"),
        (lambda forest, X: forest.proximity_embedding(4), "n_components"),
        (lambda forest, X: forest.proximity_embedding(perplexity=0), "perplexity"),
        (lambda forest, X: forest.proximity_embedding(perplexity=np.nan), "perplexity"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    X, y = table(gf.RandomForestRegressor)
    with pytest.raises(ValueError, match=cause):
        call(bagged(gf.RandomForestRegressor, X, y), X)
