"""The shortcuts for large leaves give the results of the long way."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gapforest as gf
import reference
from gapforest._analysis import proximity
from gapforest._runtime import Runtime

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
def fitted(case, n_rows):
    """A forest with large leaves, its data, and the weight that each tree gave each row."""
    X, y = labelled(case, n_rows)
    forest = gf.RandomForestClassifier(
        8,
        min_samples_leaf=n_rows // 20 if case == "impure" else 1,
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
    scores = forest.outlier_scores(kind=kind, normalize=False)[rows]
    assert_allclose(scores, np.where(has_proximities, expected, np.nan), rtol=1e-6)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_new", [False, True])
def test_bounding_wide_leaves_keeps_the_heaviest_entries(case, kind, is_new):
    forest = fitted(case, 6001)[0]
    queries = {"X": labelled(case, 120, seed=1)[0]} if is_new else {"rows": np.arange(120)}
    P = forest.proximity(**queries, kind=kind).toarray()
    order = np.argsort(-P, axis=1, kind="stable")
    for k in (1, 10, 300):
        expected = np.zeros_like(P)
        np.put_along_axis(expected, order[:, :k], np.take_along_axis(P, order[:, :k], 1), 1)
        assert_array_equal(forest.proximity(**queries, kind=kind, top_k=k).toarray(), expected)
    if is_new:
        weights, indices = forest.nearest_rows(**queries, kind=kind)
        assert_array_equal(weights, np.take_along_axis(P, order[:, :10], 1))
        assert_array_equal(indices, np.where(weights > 0, order[:, :10], -1))


@pytest.mark.parametrize("case", ["easy", "rare", "duplicates"])
@pytest.mark.parametrize("levels", [[0.5], [0, 1], [0.05, 0.5, 0.95]], ids=str)
def test_quantiles_by_bisection_equal_the_reference(case, levels):
    X, y = labelled(case, 1500)
    # The second output is too faint to be split on, and has ties.
    Y = np.column_stack([y, np.random.default_rng(2).integers(0, 400, len(y)) * 1e-6])
    forest = gf.RandomForestRegressor(8, max_depth=3, max_features=2, random_state=0).fit(X, Y)
    P = reference.proximity(forest, X, reference.bag_weights(forest, y), "gap", X[:30])
    expected = [[[reference.quantile(row, t, level) for t in Y.T] for level in levels] for row in P]
    assert_array_equal(forest.predict_quantiles(X[:30], quantiles=levels), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_gaps_filled_from_the_sums_of_leaves_are_weighted_means_and_modes(kind):
    forest, X, y, weights = fitted("impure", 601)
    generator = np.random.default_rng(0)
    donors = np.column_stack([X[:, 0], generator.integers(0, 5, len(y)), X[:, 1]])
    donors[generator.random(donors.shape) < 0.3] = np.nan
    gappy = np.tile([np.nan, np.nan, 7], (40, 1))
    asked = proximity.queries(forest._model, "", X[:40], kind, Runtime())
    filled = asked.fill_gaps(gappy, donors, [0, 5, 0], Runtime().step()).reshape(40, 3)
    P = reference.proximity(forest, X, weights, kind, X[:40])
    assert_allclose(filled[:, 0], P @ np.nan_to_num(donors[:, 0]) / (P @ ~np.isnan(donors[:, 0])))
    votes = P @ (donors[:, 1:2] == np.arange(5))
    assert_allclose(votes[np.arange(40), filled[:, 1].astype(int)], votes.max(axis=1))
    assert_array_equal(filled[:, 2], 7)


@pytest.mark.slow
def test_results_do_not_depend_on_threads_or_instruction_set(run_python):
    script = """
        import hashlib, warnings, numpy as np, gapforest as gf
        warnings.simplefilter("ignore")
        X = np.random.default_rng(0).normal(size=(6000, 6))
        for n_jobs in (1, 3):
            settings = {"max_features": 2, "random_state": 0, "n_jobs": n_jobs}
            forest = gf.RandomForestClassifier(8, **settings).fit(X, X[:, 0] > 0)
            P = forest.proximity(X[:300])
            results = [P.data, P.indices, forest.outlier_scores(), *forest.nearest_rows()]
            results.append(forest.outlier_scores(X[:3], kind="oob", normalize=False))
            print(hashlib.sha256(b"".join(each.tobytes() for each in results)).hexdigest())
    """
    printed = [run_python(script, GAPFOREST_ISA=isa) for isa in ("baseline", "avx2", "avx512")]
    assert len(set(" ".join(printed).split())) == 1
