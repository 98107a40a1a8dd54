"""The shortcuts for large leaves give the results of the long way."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gapforest as gf
import reference
from gapforest._analysis import proximity
from gapforest._runtime import Runtime
from paths import ISAS, code_paths, instruction_set

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs")

KINDS = ["gap", "original", "oob"]
CASES = ["easy", "rare", "impure", "duplicates", "balanced", "fractional", "heavy"]


def labelled(case, n_rows, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, 6))
    if case == "duplicates":
        X = np.sign(X[:, :2])
    signal = X[:, 0] + (case in ("impure", "duplicates")) * generator.normal(size=n_rows)
    return X, np.digitize(signal, [2.2] if case in ("rare", "balanced") else [-1, 1.3])


@cache
def fitted(case, n_rows, most_impure_leaves=20):
    """A forest with large leaves, its data, and the weight that each tree gave each row."""
    X, y = labelled(case, n_rows)
    forest = gf.RandomForestClassifier(
        8,
        min_samples_leaf=n_rows // most_impure_leaves if case == "impure" else 1,
        class_weight="balanced_subsample" if case == "balanced" else None,
        bootstrap=case != "fractional",
        random_state=0,
    )
    weights = np.random.default_rng(1).uniform(0.5, 2, n_rows) if case == "fractional" else None
    if case == "heavy":
        # These rows are drawn more often than one block can count.
        weights = np.where(np.arange(n_rows) % 100 == 50, 40.0, 1)
    forest.fit(X, y, weights)
    return forest, X, y, reference.bag_weights(forest, y, weights)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", KINDS)
def test_matrix_operator_and_outliers_equal_the_reference(case, kind):
    forest, X, y, weights = fitted(case, 601)
    queries = labelled(case, 40, seed=1)[0]
    expected = reference.proximity(forest, X, weights, kind, queries)
    P = forest.proximity(queries, kind=kind)
    assert P.has_canonical_format
    assert P.nnz == np.count_nonzero(expected)
    assert_allclose(P.toarray(), expected, rtol=1e-6)
    if kind != "oob":
        operator = forest.proximity_operator(queries, kind=kind)
        assert_allclose(operator @ X, expected @ X, atol=1e-5)
        assert_allclose(operator.T @ queries, expected.T @ queries, atol=1e-5)
    expected = reference.outlier_scores(reference.proximity(forest, X, weights, kind), y, False)
    assert_allclose(forest.outlier_scores(kind=kind, normalize=False), expected, rtol=1e-6)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", ["gap", "original"])
def test_outliers_by_overlaps_equal_those_by_rows(case, kind):
    forest, _, y, _ = fitted(case, 30_001)
    rows = np.arange(0, len(y), 307)
    P = forest.proximity(rows=rows, kind=kind).toarray().astype(float)
    has_proximities = P.any(axis=1)
    P[np.arange(len(rows)), rows] = 0
    expected = len(y) / (1e-5 + (P**2 * (y[rows, None] == y)).sum(axis=1))
    with code_paths() as taken:
        scores = forest.outlier_scores(kind=kind, normalize=False)[rows]
    # Without bootstrap no row is out of bag, so RF-GAP reaches no leaf.
    assert taken["proximity.outliers.overlaps"] == ((case, kind) != ("fractional", "gap"))
    assert_allclose(scores, np.where(has_proximities, expected, np.nan), rtol=1e-6)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_new", [False, True])
def test_bounding_dense_leaves_keeps_the_largest_entries(case, kind, is_new):
    # Where rows spread over several leaves, it takes more for a leaf to be worth bounding.
    n_rows, n = (8001, 240) if case in ("impure", "duplicates") else (6001, 120)
    forest = fitted(case, n_rows, 4)[0]
    queries = {"X": labelled(case, n, seed=1)[0]} if is_new else {"rows": np.arange(n)}
    P = forest.proximity(**queries, kind=kind).toarray()
    order = np.argsort(-P, axis=1, kind="stable")
    for k in (1, 10, 300):
        expected = np.zeros_like(P)
        np.put_along_axis(expected, order[:, :k], np.take_along_axis(P, order[:, :k], 1), 1)
        with code_paths() as taken:
            assert_array_equal(forest.proximity(**queries, kind=kind, top_k=k).toarray(), expected)
        # The OOB kind's divisors rule the bounds out, and fractional weights are not counts.
        assert taken["proximity.top_k.bounds"] == (
            kind != "oob" and (case, kind) != ("fractional", "gap")
        )
    if is_new:
        weights, indices = forest.nearest_rows(**queries, kind=kind)
        assert_array_equal(weights, np.take_along_axis(P, order[:, :10], 1))
        assert_array_equal(indices, np.where(weights > 0, order[:, :10], -1))


@pytest.mark.parametrize("case", ["easy", "rare", "duplicates"])
@pytest.mark.parametrize("levels", [[0.5], [0, 1], [0.05, 0.5, 0.95]], ids=str)
def test_quantiles_by_bisection_equal_the_reference(case, levels):
    X, y = labelled(case, 2400 if case == "duplicates" else 1500)
    # The second output is too faint to be split on, and has ties.
    Y = np.column_stack([y, np.random.default_rng(2).integers(0, 400, len(y)) * 1e-6])
    forest = gf.RandomForestRegressor(8, max_depth=3, max_features=2, random_state=0).fit(X, Y)
    P = reference.proximity(forest, X, reference.bag_weights(forest, y), "gap", X[:30])
    expected = [[[reference.quantile(row, t, level) for t in Y.T] for level in levels] for row in P]
    with code_paths() as taken:
        assert_array_equal(forest.predict_quantiles(X[:30], quantiles=levels), expected)
    assert taken["proximity.quantiles.bisection"]


@pytest.mark.parametrize("kind", KINDS)
def test_values_imputed_from_the_sums_of_leaves_are_weighted_means_and_modes(kind):
    forest, X, y, weights = fitted("impure", 601, 6)
    generator = np.random.default_rng(0)
    donors = np.column_stack([X[:, 0], generator.integers(0, 5, len(y)), X[:, 1]])
    donors[generator.random(donors.shape) < 0.3] = np.nan
    incomplete = np.tile([np.nan, np.nan, 7], (40, 1))
    asked = proximity.queries(forest._model, "", X[:40], kind, Runtime())
    with code_paths() as taken:
        filled = asked.impute(incomplete, donors, [0, 5, 0], Runtime().step()).reshape(40, 3)
    assert taken["proximity.imputation.leaf_sums"] == (kind != "oob")
    P = reference.proximity(forest, X, weights, kind, X[:40])
    assert_allclose(filled[:, 0], P @ np.nan_to_num(donors[:, 0]) / (P @ ~np.isnan(donors[:, 0])))
    votes = P @ (donors[:, 1:2] == np.arange(5))
    assert_allclose(votes[np.arange(40), filled[:, 1].astype(int)], votes.max(axis=1))
    assert_array_equal(filled[:, 2], 7)


def test_a_query_that_repeats_the_last_gets_the_same_neighbours():
    forest, X, _, _ = fitted("duplicates", 601)
    with code_paths() as taken:
        together = forest.nearest_rows(X[:20])
    assert taken["proximity.top_k.repeat"]
    alone = [forest.nearest_rows(row[None]) for row in X[:20]]
    assert_array_equal(together, np.concatenate(alone, axis=1))


@pytest.mark.parametrize("isa", ISAS)
def test_results_do_not_depend_on_threads_or_instruction_set(isa):
    X = np.random.default_rng(0).normal(size=(6000, 6))

    def results(n_jobs):
        forest = gf.RandomForestClassifier(8, max_features=2, random_state=0, n_jobs=n_jobs)
        P = forest.fit(X, X[:, 0] > 0).proximity(X[:300])
        by_pairs = forest.outlier_scores(X[:3] + 1, kind="oob", normalize=False)
        return [P.data, P.indices, forest.outlier_scores(), *forest.nearest_rows(), by_pairs]

    with instruction_set("baseline"):
        expected = results(1)
    with instruction_set(isa) as taken:
        for found, wanted in zip(results(3), expected, strict=True):
            assert_array_equal(found, wanted)
    assert taken["proximity.count_blocks"]
    assert taken["proximity.top_k.bounds"]
