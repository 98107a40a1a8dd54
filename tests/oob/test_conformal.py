"""The weighted conformal quantile behind intervals and sets."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapforest._analysis.conformal import conformal_quantile, finite_conformal_quantile

percents = st.integers(1, 99)


@given(st.integers(0, 200), percents, st.sampled_from([None, 0.1, 1e-200, 1e50]))
def test_equal_weights_give_the_rank_of_split_conformal(n_rows, percent, weight):
    ranks = np.random.default_rng(0).permutation(n_rows) + 1.0
    weights = None if weight is None else np.full(n_rows, weight)
    rank = math.ceil((n_rows + 1) * Fraction(percent, 100))
    expected = rank if rank <= n_rows else math.inf
    assert conformal_quantile(ranks, weights, percent / 100) == expected


@given(st.integers(0, 1000), percents, st.sampled_from([1e-200, 3.0, 1e40]))
def test_nan_zero_weights_and_the_scale_of_weights_change_nothing(seed, percent, scale):
    values, weights = np.random.default_rng(seed).exponential(size=(2, 50))
    padded = np.append(values, [np.nan, -9, 99]), scale * np.append(weights, [1e6, 0, 0])
    coverage = percent / 100
    assert conformal_quantile(*padded, coverage) == conformal_quantile(values, weights, coverage)


def test_small_weighted_samples_cover_rows_that_are_drawn_by_weight():
    # Under the weights 2u, a uniform u is at most q with the chance q^2.
    samples = np.random.default_rng(0).random((1000, 60))
    limits = np.array([conformal_quantile(each, 2 * each, 0.8) for each in samples])
    assert 0.8 <= np.mean(limits**2) < 0.83


def test_uneven_weights_are_named_as_the_cause_of_too_few_rows():
    weights = np.append(np.ones(99), 1000)
    with pytest.raises(
        ValueError, match=r"9 out-of-bag rows, and there are 100, which count as 1\.2"
    ):
        finite_conformal_quantile(np.arange(100.0), weights, 0.9)
