"""Proximities, and the outliers, quantiles and maps that follow from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.neighbors import KNeighborsClassifier

import gapforest as gf
import reference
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


@pytest.mark.parametrize("estimator", SUPERVISED)
@pytest.mark.parametrize(
    "option", ["plain", "max_samples", "balanced", "balanced_subsample", "weights", "warm_start"]
)
def test_gap_weights_reproduce_the_predictions(estimator, option):
    X, y = table(estimator, 200)
    forest = estimator(20, bootstrap=True, oob_score=True, min_samples_leaf=4, random_state=0)
    weights = np.random.default_rng(0).uniform(0, 2, 200) if option == "weights" else None
    if option == "max_samples":
        forest.set_params(max_samples=0.5)
    elif option == "warm_start":
        forest.set_params(warm_start=True).fit(X, y).set_params(n_estimators=30)
    elif option.startswith("balanced") and estimator in CLASSIFIERS:
        forest.set_params(class_weight=option)
    forest.fit(X, y, weights)
    targets = np.eye(3)[y] if estimator in CLASSIFIERS else y
    assert_allclose(forest.proximity() @ targets, np.nan_to_num(oob_outputs(forest)), atol=1e-5)
    assert_allclose(forest.proximity(X + 0.1) @ targets, outputs(forest, X + 0.1), atol=1e-5)


def test_without_bootstrap_gap_weighs_by_sample_and_class():
    X, y = table(gf.ExtraTreesClassifier)
    weights = np.random.default_rng(0).integers(0, 4, len(y)) / 3
    forest = gf.ExtraTreesClassifier(9, min_samples_leaf=4, class_weight={0: 3, 1: 1, 2: 0.5})
    forest.fit(X, y, weights)
    assert_allclose(forest.proximity(X) @ np.eye(3)[y], forest.predict_proba(X), atol=1e-6)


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


@pytest.mark.parametrize("method", ["tsne", "mds"])
def test_a_map_keeps_the_classes_apart(method):
    X, y = make_blobs(150, 6, centers=3, random_state=0)
    forest = bagged(gf.RandomForestClassifier, X, y)
    points = forest.proximity_embedding(method=method, random_state=0)
    assert points.shape == (150, 2)
    assert KNeighborsClassifier().fit(points[::2], y[::2]).score(points[1::2], y[1::2]) > 0.95


def test_mds_is_classical_scaling_of_the_symmetrised_matrix():
    X, y = table(gf.RandomForestClassifier)
    forest = bagged(gf.RandomForestClassifier, X, y)
    P, centre = slow_proximity(forest, X, y, "gap"), np.eye(120) - 1 / 120
    values, vectors = np.linalg.eigh(centre @ (P + P.T) / 2 @ centre)
    points = forest.proximity_embedding(3, method="mds", random_state=0)
    assert_allclose(points @ points.T, vectors[:, -3:] * values[-3:] @ vectors[:, -3:].T, atol=1e-5)


def test_a_matrix_that_cannot_fit_is_refused_and_the_operator_still_works():
    X = np.arange(1_000_000.0)[:, None]
    forest = bagged(gf.RandomForestRegressor, X, X[:, 0], n_estimators=2, max_depth=1)
    with pytest.raises(MemoryError, match=r"top_k.*proximity_operator"):
        forest.proximity(kind="original")
    assert_allclose(forest.proximity_operator(X[:5]) @ X[:, 0], forest.predict(X[:5]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda forest, X: forest.proximity(kind="near"), "kind"),
        (lambda forest, X: forest.proximity(X, rows=[0]), "rows"),
        (lambda forest, X: forest.proximity(rows=[120]), "rows"),
        (lambda forest, X: forest.proximity(top_k=0), "top_k"),
        (lambda forest, X: forest.nearest_rows(k=0), "k"),
        (lambda forest, X: forest.proximity_operator(kind="oob"), "no operator"),
        (lambda forest, X: forest.predict_quantiles(quantiles=[1.5]), "quantiles"),
        (lambda forest, X: forest.predict_quantiles(quantiles=[np.nan]), "quantiles"),
        (lambda forest, X: forest.proximity_embedding(method="umap"), "method"),
        (lambda forest, X: forest.proximity_embedding(4), "n_components"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    X, y = table(gf.RandomForestRegressor)
    with pytest.raises(ValueError, match=cause):
        call(bagged(gf.RandomForestRegressor, X, y), X)
