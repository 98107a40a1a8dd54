"""The core's bags: of rows, of groups, and stored ones."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gapforest import _core

ONE_THREAD = _core.Execution(1)
DRAWN, STORED = _core.Scheme.with_replacement, _core.Scheme.stored


def int32(values):
    return np.array(values, np.int32)


def grow(sampling, n_rows, splitter):
    """Three full trees on distinct rows, so that a leaf is one row of the bag."""
    X = np.arange(float(n_rows))[:, None]
    options = _core.GrowOptions()
    options.criterion, options.splitter = _core.Criterion.squared_error, splitter
    trainer = _core.Trainer(X, _core.Targets(X, None), sampling, options, 0, ONE_THREAD)
    leaves = np.empty((3, n_rows), np.uint32)
    forest = trainer.grow(0, 3, leaves, ONE_THREAD)
    _core.route_out_of_bag(forest, X, leaves, ONE_THREAD)
    _core.mark_drawn_groups(forest, sampling, leaves, ONE_THREAD)
    return forest, leaves


@given(
    seed=st.integers(0, 99),
    n_draws=st.sampled_from([1, 2, 40, 300]),
    has_groups=st.booleans(),
    weight_choices=st.sampled_from([[1], [0, 1, 2], [0.25, 0, 7.5], [0] * 20 + [1]]),
    splitter=st.sampled_from([_core.Splitter.exact, _core.Splitter.random]),
)
# Each row is drawn more often than a byte can count.
@example(
    seed=0, n_draws=204_000, has_groups=False, weight_choices=[1], splitter=_core.Splitter.exact
)
def test_a_tree_trains_on_its_draws(seed, n_draws, has_groups, weight_choices, splitter):
    r = np.random.default_rng(seed)
    groups = int32(np.unique(r.integers(150, size=400), return_inverse=True)[1])
    weights = np.append(r.choice(weight_choices, 399), 1.0)
    sampling = _core.Sampling(DRAWN, 400, n_draws, weights, False, groups if has_groups else None)
    forest, leaves = grow(sampling, 400, splitter)
    for tree, cells in enumerate(leaves):
        counts = np.bincount(sampling.draws(forest.seeds[tree]), minlength=400)
        if has_groups:
            by_group = counts[np.unique(groups, return_index=True)[1]]
            assert_array_equal(counts, by_group[groups])
            assert by_group.sum() == n_draws
        assert_array_equal(cells % 2, counts > 0)
        expected = counts * weights if has_groups else counts
        node_weights = _core.tree_arrays(forest, tree)["weights"]
        assert_allclose(node_weights[cells[expected > 0] // 2], expected[expected > 0])
        assert_allclose(node_weights[0], expected.sum())


def test_groups_are_drawn_alike_whatever_their_size_and_weight():
    groups, weights = int32([2, 0, 2, 1, 2, 2]), np.array([9.0, 0, 9, 1, 9, 9])
    draws = _core.Sampling(DRAWN, 6, 30_000, weights, False, groups).draws(0)
    assert_allclose(np.bincount(draws), 10_000, rtol=0.03)


def test_a_stored_bag_is_found_by_the_trees_seed():
    draws = int32([[0, 0, 3], [2, 1, 2]])
    sampling = _core.Sampling(STORED, 4, 3, None, False, draws=draws)
    assert_array_equal([sampling.draws(0), sampling.draws(1)], draws)
    with pytest.raises(ValueError, match="No bag is stored"):
        sampling.draws(2)


@pytest.mark.parametrize(
    ("scheme", "arguments", "message"),
    [
        (DRAWN, {"groups": int32([0, 1])}, "one group a row"),
        (DRAWN, {"groups": int32([])}, "one group a row"),
        (DRAWN, {"groups": int32([0, 2, 2])}, "none skipped"),
        (DRAWN, {"groups": int32([-1, 0, 1])}, "from 0"),
        (DRAWN, {"groups": int32([0, 1, 2**31 - 1])}, "from 0"),
        (DRAWN, {"groups": int32([0, 0, 1]), "n_draws": 10**9}, "at most 1,000,000,000 rows"),
        (_core.Scheme.all_rows, {"groups": int32([0, 1, 1])}, "bootstrap"),
        (DRAWN, {"draws": int32([[0, 1]])}, "for no others"),
        (STORED, {}, "must be given"),
        (STORED, {"draws": int32([[0, 1, 2, 0]])}, "trees x n_draws"),
        (STORED, {"draws": int32([[0, 3]])}, "does not exist"),
        (STORED, {"draws": int32([[0, -1]])}, "does not exist"),
        (STORED, {"draws": int32([[0, 2], [1, 1]]), "weights": [1, 0, 1]}, "above zero"),
    ],
)
def test_damaged_bags_are_refused(scheme, arguments, message):
    defaults = {"n_rows": 3, "n_draws": 2, "weights": None, "balance": False}
    with pytest.raises(ValueError, match=message):
        _core.Sampling(scheme, **defaults | arguments)


def test_row_numbers_are_never_cut_to_fit():
    with pytest.raises(TypeError):
        _core.Sampling(STORED, 3, 1, None, False, draws=np.array([[2**32]]))
