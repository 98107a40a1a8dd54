"""OOB gain, against following each out-of-bag row down each tree in NumPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import is_classifier

import gapforest as gf
from gapforest import _core
from helpers import SUPERVISED, table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs")

OBLIQUE = 2


def slow_credits(forest, X, in_bag, weights):
    """Rows x features x slots, summed over each row's OOB trees: the steps, and their drifts."""
    paths, first_nodes = forest.decision_path(X)
    trees = [_core.tree_arrays(forest._model.forest, number) for number in range(len(forest))]
    credits, drifts = np.zeros((2, *X.shape, trees[0]["values"].shape[1]))
    for number, tree in enumerate(trees):
        passes = paths[:, first_nodes[number] : first_nodes[number + 1]].toarray() > 0
        for split in np.flatnonzero(tree["left"]):
            rows = np.flatnonzero(passes[:, split] & ~in_bag[number] & (weights > 0))
            if not rows.size:
                continue
            children = tree["left"][split] + passes[rows, tree["left"][split] + 1]
            steps = tree["values"][children] - tree["values"][split]
            read = [tree["feature"][split]]
            if tree["kind"][split] == OBLIQUE:
                read = tree["projection_features"][read[0]][
                    tree["projection_weights"][read[0]] != 0
                ]
            for feature in read:
                credits[rows, feature] += steps / len(read)
                drifts[rows, feature] += np.average(steps, 0, weights[rows]) / len(read)
    return credits, drifts


def slow_gain(forest, X, y, weights=None, groups=None, feature_groups=None):
    """The gains and their standard errors."""
    in_bag = np.array([np.isin(np.arange(len(y)), bag) for bag in forest.estimators_samples_])
    n_trees, targets = (~in_bag).sum(axis=0), y.reshape(len(y), -1)
    weights = np.ones(len(y)) if weights is None else weights
    shares = weights * (n_trees > 0) * 1.0
    if is_classifier(forest):
        targets = np.hstack([column[:, None] == np.unique(column) for column in targets.T])
        for is_member in targets.T if y.ndim == 1 else ():
            shares[is_member] *= weights[is_member].sum() / (shares[is_member].sum() or 1)
    shares, n_trees = shares / shares.sum(), np.maximum(n_trees, 1)

    def products(summed):
        means = summed / n_trees[:, None, None]
        if feature_groups:
            sets = [np.unique(np.mod(each, X.shape[1])) for each in feature_groups]
            means = np.stack([means[:, each].sum(axis=1) for each in sets], axis=1)
        centred = (each - np.tensordot(shares, each, 1) for each in (means, targets))
        return np.einsum("rfs,rs->rf", *centred)

    of_credits, of_drifts = map(products, slow_credits(forest, X, in_bag, shares / n_trees))
    gains, units = shares @ of_credits, np.arange(len(y)) if groups is None else groups
    deviations = pd.DataFrame(shares[:, None] * (of_credits - gains))[shares > 0]
    by_unit = deviations.groupby(units[shares > 0]).sum().to_numpy()
    errors = np.sqrt(2 * len(by_unit) * by_unit.var(axis=0, ddof=1))
    return gains, np.maximum(errors, shares @ of_drifts * np.sign(gains))


def assert_matches(result, gains, errors):
    assert_allclose(result.importances_mean, gains, rtol=1e-9, atol=1e-13)
    assert_allclose(result.standard_errors, errors, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("kind", SUPERVISED)
@settings(max_examples=8)
@given(
    feature_groups=st.none()
    | st.lists(st.lists(st.integers(-1, 4), min_size=1), min_size=1, max_size=3),
    options=st.sampled_from(
        [{}, {"min_samples_leaf": 4}, {"ccp_alpha": 0.01}, {"categorical_features": [4]}]
    ),
    n_outputs=st.integers(1, 2),
    has=st.fixed_dictionaries(dict.fromkeys(["nan", "weights", "groups"], st.booleans())),
)
def test_the_gain_is_the_covariance_of_credit_and_target(
    kind, feature_groups, options, n_outputs, has
):
    X, y = table(kind, 70)
    X[:, 4] = np.digitize(X[:, 4] + y, [0, 1, 2, 3])
    if has["nan"]:
        X[::7, 0] = np.nan
    if n_outputs == 2:
        y = np.column_stack([y, X[:, 2] > 1])
    weights = np.arange(70) % 4 / 3 if has["weights"] else None
    groups = np.arange(70) // 3 if has["groups"] else None
    forest = kind(5, bootstrap=True, random_state=0, **options).fit(X, y, weights, groups)
    result = forest.oob_importance(
        feature_groups=feature_groups and dict(enumerate(feature_groups))
    )
    assert_matches(result, *slow_gain(forest, X, y, weights, groups, feature_groups))


@pytest.mark.parametrize(
    "forest",
    [
        gf.RandomForestClassifier(splitter="oblique"),
        gf.RandomForestRegressor(splitter="oblique"),
        gf.RandomForestClassifier(class_weight="balanced_subsample"),
        gf.RandomForestClassifier(class_weight={0: 3, 1: 1, 2: 1}),
        gf.RandomForestRegressor(criterion="absolute_error", max_depth=3),
    ],
    ids=repr,
)
def test_other_ways_to_grow_and_more_rows_than_climb_at_once(forest):
    X, y = table(type(forest), 900)
    forest.set_params(n_estimators=2, max_samples=0.2, random_state=0).fit(X, y)
    assert_matches(forest.oob_importance(), *slow_gain(forest, X, y))


def test_the_gains_sum_to_the_covariance_of_the_oob_prediction():
    X, y = table(gf.RandomForestRegressor, 300)
    forest = gf.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    result = forest.oob_importance()
    is_out = np.array([~np.isin(np.arange(300), bag) for bag in forest.estimators_samples_])
    roots = np.array([y[bag].mean() for bag in forest.estimators_samples_])
    moved = forest.oob_prediction_ - roots @ is_out / is_out.sum(axis=0)
    assert_allclose(result.importances_mean.sum(), np.cov(moved, y, ddof=0)[0, 1])
    assert_allclose(result.z_scores, result.importances_mean / result.standard_errors)
    positive = np.maximum(result.importances_mean, 0)
    assert_allclose(result.normalized, positive / positive.sum())


def test_rows_that_share_folds_give_nearly_the_error_over_rows():
    X, y = table(gf.RandomForestRegressor, 9000, 3)
    X, y = X[np.argsort(y)], np.sort(y)
    forest = gf.RandomForestRegressor(2, max_depth=3, max_samples=500, random_state=0).fit(X, y)
    result, (gains, errors) = forest.oob_importance(), slow_gain(forest, X, y)
    assert_allclose(result.importances_mean, gains, atol=1e-13)
    assert_allclose(result.standard_errors, errors, rtol=0.04)
    assert result.standard_errors[0] != pytest.approx(errors[0], rel=1e-6)


def test_imported_warm_started_saved_and_rebuilt_forests(tmp_path):
    X, y = table(gf.RandomForestClassifier, 80)
    imported = gf.from_sklearn(ensemble.RandomForestClassifier(4, random_state=0).fit(X, y), X, y)
    assert_matches(imported.oob_importance(), *slow_gain(imported, X, y))

    weights = np.arange(80) % 3
    forest = gf.RandomForestClassifier(2, warm_start=True, random_state=0).fit(X, y, weights)
    forest.set_params(n_estimators=5).fit(X, y, weights).save(tmp_path / "forest")
    expected = slow_gain(forest, X, y, weights)
    assert_matches(gf.load(tmp_path / "forest").oob_importance(), *expected)

    lean = gf.RandomForestClassifier(5, store_leaf_samples=False, random_state=0).fit(X, y, weights)
    with pytest.raises(ValueError, match="oob_importance needs leaf samples"):
        lean.oob_importance()
    assert_matches(lean.rebuild_leaf_samples(X, y).oob_importance(), *expected)
    with pytest.raises(ValueError, match="oob_importance needs a forest fitted with bootstrap"):
        gf.ExtraTreesClassifier(2).fit(X, y).oob_importance()


def test_a_class_for_every_other_row():
    X, _ = table(gf.RandomForestClassifier, 200, 3)
    y = X[:, 0].argsort().argsort() // 2
    forest = gf.RandomForestClassifier(3, min_samples_leaf=2, random_state=0).fit(X, y)
    assert_matches(forest.oob_importance(), *slow_gain(forest, X, y))


def test_a_wide_sparse_table_takes_memory_only_for_the_features_that_are_split():
    r = np.random.default_rng(0)
    columns = r.integers(1, 200, (5000, 3)) * 1000
    y = r.random(5000) < 0.5
    columns[y, 0] = 0
    X = scipy.sparse.csr_array(
        (np.ones(15_000), columns.ravel(), np.arange(0, 15_001, 3)), (5000, 200_000)
    )
    X.sum_duplicates()
    forest = gf.RandomForestClassifier(3, max_depth=4, max_features=None, random_state=0).fit(X, y)
    tracemalloc.start()
    result = forest.oob_importance()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * X.shape[1]
    assert result.importances_mean.argmax() == 0
    assert_array_equal(result.standard_errors > 0, forest.feature_importances_ > 0)


@pytest.mark.parametrize("y", [np.ones(20), np.arange(20.0)], ids=["constant y", "constant X"])
def test_a_forest_without_splits_has_no_gain(y):
    X = np.ones((20, 2))
    forest = gf.RandomForestRegressor(20, random_state=0).fit(X, y)
    for result in forest.oob_importance(), forest.oob_permutation_importance(X, y):
        for name in "importances_mean", "standard_errors", "z_scores", "normalized":
            assert_array_equal(result[name], [0, 0])


@pytest.mark.parametrize("kind", [gf.RandomForestClassifier, gf.RandomForestRegressor])
def test_threads_change_no_bit(kind):
    X, y = table(kind, 1000, 12)
    forest = kind(24, random_state=0).fit(X, y)

    def results(n_jobs):
        forest.set_params(n_jobs=n_jobs)
        return forest.oob_importance(), forest.oob_permutation_importance(X, y, random_state=0)

    np.testing.assert_equal(results(1), results(5))
