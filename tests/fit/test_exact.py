"""The exact search, at every size of node and number of lanes that has code of its own."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gapforest as gf
import reference
from gapforest._compat import RELEASE
from helpers import full_tree
from paths import instruction_set

FOR_CLASSES = ["gini", "entropy"]
CRITERIA = [*FOR_CLASSES, "squared_error", "absolute_error", "poisson"]


def kind_for(criterion):
    return gf.RandomForestClassifier if criterion in FOR_CLASSES else gf.RandomForestRegressor


def problem(seed, criterion, n_rows, n_features, n_outputs):
    """Whole numbers as features, so that scikit-learn's float32 sees the same cuts."""
    r = np.random.default_rng(seed)
    X = r.integers(0, r.choice([3, 50, 10**6], n_features), (n_rows, n_features)).astype(float)
    signal = (X / (1 + X.max(axis=0))) @ r.random((n_features, n_outputs))
    y = r.gamma(1 + signal)
    if criterion in FOR_CLASSES:
        y = np.minimum(y * 2, r.choice([1, 2, 4, 5, 9], n_outputs)).astype(int)
    w = [np.ones(n_rows), r.integers(1, 4, n_rows) * 1.0, r.lognormal(0, 2, n_rows)][r.integers(3)]
    return X, y[:, 0] if n_outputs == 1 else y, w


def losses(X, y, w, **parameters):
    """Of our exact stump and of scikit-learn's."""
    criterion = parameters["criterion"]
    oracle = DecisionTreeClassifier if criterion in FOR_CLASSES else DecisionTreeRegressor
    ours = full_tree(kind_for(criterion), splitter="exact", max_depth=1, **parameters)
    leaves = (
        np.ravel(model.fit(X, y, w).apply(X))
        for model in (ours, oracle(max_depth=1, random_state=0, **parameters))
    )
    return [reference.split_loss(each == each[0], y, w, criterion) for each in leaves]


def least_absolute_error(X, y, w, min_samples_leaf=1, min_weight_fraction_leaf=0):
    return min(
        reference.split_loss(left, y, w, "absolute_error")
        for column in X.T
        for left in column <= np.unique(column)[:-1, None]
        if min(left.sum(), (~left).sum()) >= min_samples_leaf
        and min(w[left].sum(), w[~left].sum()) >= min_weight_fraction_leaf * w.sum()
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([2, 9, 33, 96, 97, 300, 1100]),
    n_features=st.sampled_from([1, 3, 7, 13]),
    n_outputs=st.sampled_from([1, 1, 2, 5]),
    limit=st.sampled_from([{}, {"min_samples_leaf": 20}, {"min_weight_fraction_leaf": 0.31}]),
)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_no_cut_is_better(criterion, seed, n_rows, n_features, n_outputs, limit):
    X, y, w = problem(seed, criterion, n_rows, n_features, n_outputs)
    ours, best = losses(X, y, w, criterion=criterion, **limit)
    if criterion == "absolute_error" and RELEASE < (1, 8) and ours < best * (1 - 1e-9):
        # That scikit-learn can miss the best cut of weighted rows, so every cut is tried instead.
        best = least_absolute_error(X, y, w, **limit)
    assert ours == pytest.approx(best, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(("n_rows", "n_features"), [(9000, 3), (20_000, 7), (70_000, 2)])
def test_no_cut_of_a_large_node_is_better(n_rows, n_features):
    X, y, w = problem(0, "squared_error", n_rows, n_features, 1)
    X[:, -1] = np.random.default_rng(1).permutation(n_rows)
    y += X[:, -1] > 0.37 * n_rows
    ours, best = losses(X, y, w, criterion="squared_error")
    assert ours == pytest.approx(best, rel=1e-10)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_rows", [40, 200])
def test_rows_of_very_different_weights_are_all_fitted(criterion, n_rows):
    r = np.random.default_rng(0)
    X, y = r.random((n_rows, 5)), r.integers(1, 4, n_rows)
    tree = full_tree(kind_for(criterion), splitter="exact", criterion=criterion)
    predictions = tree.fit(X, y, 10 ** r.uniform(-30, 30, n_rows)).predict(X)
    assert_array_equal(predictions.round(9), y)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_constraint_rules_out_the_best_cut_but_not_the_next(criterion, sign):
    x = np.arange(300.0)
    y = 1 + ((x < 120) | (x >= 260))
    X = np.column_stack([x * sign, np.zeros(300)])
    tree = full_tree(kind_for(criterion), criterion=criterion, max_depth=1, monotonic_cst=[sign, 0])
    leaves = tree.fit(X, y).apply(X)[:, 0]
    assert_array_equal(leaves == leaves[-1], x >= 260)


def exact_leaves():
    r = np.random.default_rng(0)
    X, w = r.normal(size=(1000, 11)).round(2), r.lognormal(size=1000)
    y = r.poisson(np.exp(X[:, :3] / 2))
    for criterion, targets, signs in [
        ("gini", y, None),
        ("entropy", y, None),
        ("gini", y[:, 0] > 0, [1] + [0] * 10),
        ("squared_error", y[:, 0], [1] + [0] * 10),
        ("absolute_error", y, None),
        ("poisson", y, None),
    ]:
        tree = full_tree(kind_for(criterion), criterion=criterion, monotonic_cst=signs)
        yield tree.fit(X, targets, w).apply(X)


@pytest.mark.parametrize("isa", ["avx2", "avx512"])
def test_the_number_of_lanes_changes_no_tree(isa):
    with instruction_set(isa) as taken:
        wide = list(exact_leaves())
    assert taken["split.exact"]
    assert not taken["split.screen"]
    with instruction_set("baseline"):
        assert_array_equal(list(exact_leaves()), wide)
