"""The hash by which a model recognises its training rows. Saved models hold it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gapforest import _core
from paths import ISAS, instruction_set

TWO_THREADS = _core.Execution(2)
GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def scramble(bits):
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def derive_seed(seeds, keys):
    seeds, keys = (np.array(numbers, np.uint64, ndmin=1) for numbers in (seeds, keys))
    return scramble(scramble(seeds + GOLDEN_GAMMA) + (keys + 1) * GOLDEN_GAMMA)


def slow_hashes(X):
    bits = (X.astype(np.float64) + 0.0).view(np.uint64)
    bits = np.where(np.isnan(X), np.uint64(0x7FF << 53), bits)
    column_keys = derive_seed(0, np.arange(X.shape[1])) | 1
    rows = ((bits ^ (bits >> 32)) * column_keys).sum(axis=1)
    return np.r_[derive_seed(*X.shape), derive_seed(rows, np.arange(len(X)))].sum(), rows


def layouts(X):
    return [X, np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X[::-1].copy()[::-1]]


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (2100, 3), (37, 131)])
def test_every_layout_and_instruction_set_gives_the_defined_hash(isa, dtype, shape):
    r = np.random.default_rng(0)
    X = r.uniform(0, 255, shape).astype(dtype)
    if dtype != np.uint8:
        tiny = np.finfo(dtype).smallest_subnormal
        is_special = r.random(shape) < 0.3
        X[is_special] = r.choice([np.nan, -np.nan, 0.0, -0.0, -1.5, tiny], is_special.sum())
    fingerprint, rows = slow_hashes(X)
    with instruction_set(isa):
        for table in layouts(X):
            assert _core.fingerprint(table, TWO_THREADS) == fingerprint
            assert_array_equal(_core.hash_rows(table, TWO_THREADS)[1], rows)
        assert _core.fingerprint(sparse.csr_array(X, dtype=float), TWO_THREADS) == fingerprint


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinity_is_found_in_any_cell(isa, dtype):
    with instruction_set(isa):
        for cell in range(35):
            X = np.full((35, 35), np.nan, dtype)
            X[cell, cell] = (-1) ** cell * np.inf
            for table in layouts(X):
                with pytest.raises(ValueError, match="contains infinity"):
                    _core.fingerprint(table, TWO_THREADS)


@pytest.mark.parametrize("n_rows", [0, 1, 2, 5, 1000, 50_000])
@pytest.mark.parametrize("shift", [0, 44])
def test_the_sieve_keeps_every_repeat_and_few_others(n_rows, shift):
    # The hashes of whole numbers may differ in their top bits alone.
    hashes = (
        np.random.default_rng(0).integers(20 * n_rows + 1, size=n_rows, dtype=np.uint64) << shift
    )
    hashes[:2] = 0
    values, counts = np.unique(hashes, return_counts=True)
    repeated = values[counts > 1]
    kept = _core.possible_repeats(hashes)
    assert_array_equal(kept[np.isin(kept, repeated)], hashes[np.isin(hashes, repeated)])
    assert len(np.unique(kept)) == len(kept) - (n_rows - len(values))
    assert len(kept) <= 5 + n_rows / 5
