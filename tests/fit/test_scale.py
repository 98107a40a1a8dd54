"""Targets and weights of extreme sizes give the forests that ordinary ones do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gapforest as gf
from helpers import full_tree, table
from paths import code_paths

X, y = table(gf.RandomForestRegressor, 400)
# About 1e-160 and 1e-298. A power of two changes no digit, so the trees must be the very same.
TINY = [2.0**-532, 2.0**-990]


def depth(forest):
    return max(tree.get_depth() for tree in forest.estimators_)


@pytest.mark.parametrize("unit", TINY)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"splitter": "exact"},
        {"max_leaf_nodes": 12},
        {"monotonic_cst": [1, 0, 0, 0, 0]},
        {"n_estimators": 300, "n_iter_no_change": 5},
        {"criterion": "absolute_error", "max_depth": 3},
    ],
    ids=str,
)
def test_tiny_targets_give_the_same_forest(options, unit):
    usual = gf.RandomForestRegressor(25, oob_score=True, random_state=0).set_params(**options)
    tiny = clone(usual).fit(X, y * unit)
    assert_array_equal(tiny.predict(X) / unit, usual.fit(X, y).predict(X))
    assert_array_equal(tiny.oob_prediction_ / unit, usual.oob_prediction_)
    assert_allclose(tiny.feature_importances_, usual.feature_importances_)
    assert tiny.score(X, y * unit) == pytest.approx(usual.score(X, y))
    assert tiny.oob_score_ == pytest.approx(usual.oob_score_)


@pytest.mark.parametrize("unit", [*TINY, 2.0**266])
def test_importances_and_intervals_do_not_depend_on_the_unit(unit):
    usual, scaled = (gf.RandomForestRegressor(25, random_state=0).fit(X, y * u) for u in (1, unit))
    assert_allclose(scaled.oob_importance().z_scores, usual.oob_importance().z_scores)
    found = scaled.oob_permutation_importance(X, y * unit, random_state=0).z_scores
    assert_allclose(found, usual.oob_permutation_importance(X, y, random_state=0).z_scores)
    widths = [np.ptp(each.predict_interval(X), axis=0).mean() for each in (usual, scaled)]
    assert widths[1] / unit == pytest.approx(widths[0], rel=0.05)


@pytest.mark.parametrize("name", ["ccp_alpha", "min_impurity_decrease"])
def test_limits_on_impurity_keep_the_unit_of_the_targets(name):
    unit = 2.0**-500
    usual = full_tree(gf.RandomForestRegressor, **{name: 2.0**-6}).fit(X, y)
    tiny = full_tree(gf.RandomForestRegressor, **{name: 2.0**-6 * unit**2}).fit(X, y * unit)
    assert 1 < usual[0].get_n_leaves() == tiny[0].get_n_leaves() < 50


@pytest.mark.parametrize("options", [{}, {"splitter": "exact"}, {"monotonic_cst": [1, 0, 0, 0, 0]}])
def test_tiny_targets_beside_ordinary_ones_are_split_as_if_alone(options):
    # As among p-values. The root parts the one large target from the others.
    tree, positive = full_tree(gf.RandomForestRegressor, max_depth=3, **options), y - y.min()
    with code_paths() as taken:
        mixed = clone(tree).set_params(max_depth=4)
        mixed.fit(np.vstack([X, X[0] + 99]), np.append(positive * TINY[1], 1))
    assert taken["task.magnified"]
    assert_allclose(mixed.predict(X + 0.01) / TINY[1], tree.fit(X, positive).predict(X + 0.01))


def test_a_large_constant_output_does_not_overflow_beside_a_tiny_one():
    targets = np.column_stack([np.full(len(y), 1e90), y * TINY[1]])
    forest = full_tree(gf.RandomForestRegressor).fit(X, targets)
    assert_array_equal(forest.predict(X), targets)
    assert depth(forest) < 30


@pytest.mark.parametrize(("light", "heavy"), [(1e-8, 1e8), (1e-200, 1e50), (1e-200, 1e-200)])
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [
        *(("gini", n_classes) for n_classes in (2, 3, 9)),
        *(("entropy", n_classes) for n_classes in (2, 3)),
        *((criterion, None) for criterion in ("squared_error", "absolute_error", "poisson")),
    ],
)
def test_extreme_weights_do_not_deepen_the_exact_search(criterion, n_classes, light, heavy):
    kind = gf.RandomForestClassifier if n_classes else gf.RandomForestRegressor
    targets = y.argsort().argsort() * n_classes // len(y) if n_classes else y - y.min() + 1
    tree = full_tree(kind, splitter="exact", criterion=criterion)
    with code_paths() as taken:
        weighted = clone(tree).fit(X, targets, np.where(np.arange(len(y)) < 5, heavy, light))
    assert taken["split.exact.tempered_weights"]
    assert_array_equal(weighted.predict(X), targets)
    assert depth(weighted) <= depth(tree.fit(X, targets)) + 10
