"""A survival forest's splits, curves, risks and concordance, against their definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gapforest as gf
from gapforest import _runtime
from gapforest._fit.survival import score_risks
from helpers import full_tree, same_partition
from lifetimes import cohort, concordance, estimates, lifetimes

Forest = gf.RandomSurvivalForest


def slow_curves(forest, X, y, queries, times, factors=None):
    """Survival and hazard, each queries x times. No queries means the rows of X, out of bag."""
    leaves = forest.apply(X)
    reached = leaves if queries is None else forest.apply(queries)
    sums, counts = np.zeros((2, len(reached), len(times))), np.zeros((len(reached), 1))
    for tree, drawn in enumerate(forest.estimators_samples_):
        draws = np.bincount(drawn, minlength=len(y))
        weights = draws * (1.0 if factors is None else factors)
        for leaf in np.unique(reached[:, tree]):
            asks = (reached[:, tree] == leaf) & (draws == 0 if queries is None else True)
            rows = leaves[:, tree] == leaf
            sums[:, asks] += np.array(estimates(y[rows], weights[rows], times))[:, None]
            counts[asks] += 1
    return sums / np.where(counts > 0, counts, np.nan)


def assert_matches_definition(forest, X, y, queries, factors=None):
    survival, hazard = slow_curves(forest, X, y, queries, forest.unique_times_, factors)
    assert_allclose(forest.predict_survival_function(queries, True), survival, atol=1e-12)
    assert_allclose(forest.predict_cumulative_hazard_function(queries, True), hazard, atol=1e-12)
    risks = forest.oob_prediction_ if queries is None else forest.predict(queries)
    assert_allclose(risks, hazard[:, forest.is_event_time_].sum(axis=1), atol=1e-12)


@pytest.mark.parametrize(
    "censoring", [{}, {"decimals": 1}, {"follow_up": 1e9}, {"follow_up": 0.05}]
)
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"splitter": "exact", "min_samples_leaf": 1, "min_samples_split": 2},
        {"splitter": "oblique"},
        {"max_leaf_nodes": 5},
        {"min_weight_fraction_leaf": 0.1},
        {"bootstrap": False, "max_depth": 2},
        {"max_samples": 2},
    ],
)
def test_curves_and_risks_match_their_definitions(censoring, parameters):
    X, y = cohort(**censoring)
    X[::7, 0] = np.nan
    forest = Forest(3, random_state=0, **parameters).fit(X, y)
    assert_array_equal(forest.unique_times_, np.unique(y["time"]))
    assert_matches_definition(forest, X, y, cohort(20, seed=1)[0])


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize("kind", ["chances", "groups", "all rows"])
def test_weights_reach_the_curves_and_the_out_of_bag_figures(kind):
    X, y = cohort(80, decimals=1)
    weights = np.arange(80) % 4 / 3
    groups = np.arange(80) // 3 if kind == "groups" else None
    is_bagged = kind != "all rows"
    forest = Forest(6, bootstrap=is_bagged, oob_score=is_bagged, random_state=0)
    forest.fit(X, y, weights, groups)
    assert_array_equal(forest.unique_times_, np.unique(y["time"][weights > 0]))
    factors = None if kind == "chances" else weights
    assert_matches_definition(forest, X, y, X[:9], factors)
    if is_bagged:
        assert_matches_definition(forest, X, y, None, factors)
        rows = ~np.isnan(forest.oob_prediction_)
        expected = concordance(y[rows], forest.oob_prediction_[rows], weights[rows])
        assert forest.oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize("splitter", ["exact", "histogram"])
@pytest.mark.parametrize("seed", range(4))
def test_each_split_has_the_best_log_rank_statistic_of_its_own_node(splitter, seed):
    # The default search tries every cut of so few rows.
    X, y = cohort(16 if splitter == "histogram" else 60, seed=seed, decimals=2 - seed % 2)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y))

    def gain(rows, goes_left):
        expected = weights[rows] * estimates(y[rows], weights[rows], y["time"][rows])[1]
        scores = weights[rows] * y["event"][rows] - expected
        sides = (goes_left, ~goes_left)
        return sum(scores[side].sum() ** 2 / (expected[side].sum() or 1) for side in sides)

    tree = full_tree(Forest, splitter=splitter, max_depth=2).fit(X, y, weights)
    paths = tree.decision_path(X)[0].toarray().astype(bool)
    left = gf._core.tree_arrays(tree._model.forest, 0)["left"]
    assert left[0]
    for node in np.flatnonzero(left):
        rows = paths[:, node]
        cuts = [column <= cut for column in X[rows].T for cut in np.sort(column)[2:-3]]
        best = max(gain(rows, cut) for cut in cuts)
        assert gain(rows, paths[rows, left[node]]) == pytest.approx(best, rel=1e-4)


def test_a_limit_on_weight_holds_for_the_rows_weights():
    X, y = cohort(400, follow_up=0.3)
    weights = np.arange(400) % 5 / 2
    tree = full_tree(Forest, min_weight_fraction_leaf=0.1).fit(X, y, weights)
    shares = np.bincount(tree.apply(X)[:, 0], weights) / weights.sum()
    assert np.count_nonzero(shares) > 4
    assert shares[shares > 0].min() >= 0.1


def test_rows_of_weight_zero_and_the_unit_of_time_change_nothing():
    X, y = cohort()
    is_kept = np.arange(len(y)) % 3 > 0
    expected = full_tree(Forest).fit(X[is_kept], y[is_kept]).predict(X)
    assert_array_equal(full_tree(Forest).fit(X, y, is_kept).predict(X), expected)
    later = lifetimes(y["event"], 1e200 * y["time"] ** 2)
    assert_array_equal(full_tree(Forest).fit(X, later, is_kept).predict(X), expected)


@pytest.mark.parametrize("scale", [1e-300, 1e40])
@pytest.mark.parametrize("splitter", ["exact", "histogram"])
def test_extreme_weights_still_learn(scale, splitter):
    X, y = cohort(300)
    weights = np.where(np.arange(300) % 2, scale, 1)
    forest = Forest(10, bootstrap=False, splitter=splitter, random_state=0).fit(X, y, weights)
    assert np.isfinite(forest.predict_survival_function(X, True)).all()
    assert forest.score(*cohort(500, seed=1)) > 0.65


def test_a_node_without_an_event_is_a_leaf_of_no_risk():
    X = np.column_stack([np.arange(40) // 20, np.arange(40) % 7])
    tree = full_tree(Forest).fit(X, lifetimes(X[:, 0] == 1, np.where(X[:, 0], 1, 2 + X[:, 1])))
    assert same_partition(tree.apply(X)[:, 0], X[:, 0])
    assert_array_equal(tree.predict(X), X[:, 0])


def test_threads_containers_and_warm_starts_give_the_same_forest():
    X, y = cohort(300, 8)
    X[np.abs(X) < 1] = 0
    expected = Forest(6, random_state=0, n_jobs=1).fit(X, y).predict_survival_function(X, True)
    warm = Forest(2, random_state=0, warm_start=True).fit(X, y)
    warm.predict_survival_function(X)
    for forest in (
        Forest(6, random_state=0, n_jobs=7).fit(X, y),
        Forest(6, random_state=0).fit(csr_array(X), y),
        Forest(6, random_state=0, low_memory=True).fit(X, y).rebuild_leaf_samples(X, y),
        warm.set_params(n_estimators=6).fit(X, y),
    ):
        assert_array_equal(forest.predict_survival_function(X, True), expected)


@pytest.mark.parametrize(("n_rows", "n_features", "depth"), [(70_000, 3, 3), (3000, 300, 5)])
def test_leaves_stay_right_in_shared_subtrees_and_wide_tables(n_rows, n_features, depth):
    X, y = cohort(n_rows, n_features, decimals=1)
    forest = Forest(1, max_depth=depth, n_jobs=2, random_state=0).fit(X, y)
    assert_matches_definition(forest, X, y, X[:20])


def test_times_may_be_any_and_in_any_order():
    X, y = cohort()
    forest, times = Forest(3, max_depth=2, random_state=0).fit(X, y), [0.7, 0, y["time"][3], 0.7, 2]
    survival, hazard = slow_curves(forest, X, y, X[:9], times)
    assert_allclose(forest.predict_survival_function(X[:9], True, times=times), survival)
    assert_allclose(forest.predict_cumulative_hazard_function(X[:9], True, times=times), hazard)
    for grid in (None, times):
        functions = forest.predict_survival_function(X[:9], times=grid)
        assert_allclose([each(times) for each in functions], survival)
        functions = forest.predict_cumulative_hazard_function(X[:9], times=grid)
        assert_allclose([each(0.7) for each in functions], hazard[:, 0])
    with pytest.raises(ValueError, match="known for times from 0 to 2 only"):
        functions[0](3)
    with pytest.warns(UserWarning, match="No training row was followed beyond"):
        late = forest.predict_survival_function(X, True, times=1e6)
    assert_allclose(late, forest.predict_survival_function(X, True)[:, -1:], atol=1e-12)


def test_curves_too_large_for_memory_are_refused_and_a_few_times_are_not(monkeypatch):
    X, y = cohort(2000)
    forest = Forest(2).fit(X, y)
    monkeypatch.setattr(_runtime, "memory_limit", lambda: 10**7)
    with pytest.raises(MemoryError, match=r"2,000 rows at 2,000 times.* in times"):
        forest.predict_survival_function(X)
    assert forest.predict_survival_function(X, True, times=[1, 2]).shape == (2000, 2)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(2, 40), st.booleans())
def test_concordance_counts_every_pair_and_tie(seed, n_rows, is_weighted):
    generator = np.random.default_rng(seed)
    y = lifetimes(generator.random(n_rows) < 0.6, generator.integers(0, 6, n_rows))
    y[:2] = [(True, 2), (False, 2)]
    risks = generator.integers(0, 4, n_rows) + generator.integers(0, 4, n_rows) * 0.7e-8
    weights = np.r_[1, 1, generator.integers(0, 3, n_rows - 2) / 3] if is_weighted else None
    assert score_risks(y, risks, weights) == pytest.approx(concordance(y, risks, weights))


# CI runs the quick tests beside a scikit-learn that scikit-survival does not support.
@pytest.mark.slow
def test_scikit_survival_agrees_and_takes_our_outputs():
    metrics = pytest.importorskip("sksurv.metrics")
    from sksurv.ensemble import RandomSurvivalForest

    X, y = cohort(200, decimals=1)
    forest, times = Forest(5, max_depth=2, random_state=0).fit(X, y), np.linspace(0.1, 1, 5)
    theirs = metrics.concordance_index_censored(y["event"], y["time"], forest.predict(X))[0]
    assert forest.score(X, y) == pytest.approx(theirs, rel=1e-12)
    curves = forest.predict_survival_function(X, True, times=times)
    scorer = metrics.as_integrated_brier_score_scorer(forest, times).fit(X, y)
    assert -scorer.score(X, y) == pytest.approx(metrics.integrated_brier_score(y, y, curves, times))
    assert metrics.as_cumulative_dynamic_auc_scorer(forest, times).fit(X, y).score(X, y) > 0.7

    # One binary feature leaves both libraries the same tree.
    halves, parameters = X[:, :1] > 0, {"n_estimators": 1, "bootstrap": False}
    ours, peer = (kind(**parameters).fit(halves, y) for kind in (Forest, RandomSurvivalForest))
    assert RandomSurvivalForest().get_params().items() <= Forest().get_params().items()
    assert_allclose(ours.predict(halves), peer.predict(halves))
    for method in ("predict_survival_function", "predict_cumulative_hazard_function"):
        found, expected = (getattr(each, method)(halves)[0] for each in (ours, peer))
        assert_allclose([found.x, found.y], [expected.x, expected.y], atol=1e-12)
        assert found.domain == expected.domain
