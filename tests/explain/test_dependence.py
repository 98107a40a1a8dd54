import signal
import time

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_matrix, csr_array
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence

import gapforest as gf
from containers import FRAMES, random_columns
from gapforest import _runtime
from helpers import SUPERVISED, assert_alike, table


def slots(forest, X):
    """Outputs x rows, as partial dependence lays them out."""
    if not is_classifier(forest):
        return forest.predict(X).reshape(len(X), -1).T
    shares = forest.predict_proba(X)
    if isinstance(shares, list):
        return np.hstack(shares).T
    return shares.T[1:] if shares.shape[1] == 2 else shares.T


def brute_force(forest, X, features, grids):
    """Sets the user's own cells, and predicts."""
    shape = [len(grid) for grid in grids]
    cells = np.indices(shape).reshape(len(shape), -1)
    rows = np.repeat(np.arange(len(X)), cells.shape[1])
    changed = X.iloc[rows].copy() if isinstance(X, pd.DataFrame) else X[rows]
    for feature, grid, points in zip(features, grids, cells, strict=True):
        column = feature if isinstance(X, pd.DataFrame) else np.s_[:, feature]
        changed[column] = np.tile(grid[points], len(X))
    return slots(forest, changed).reshape(-1, len(X), *shape)


def assert_is_brute_force(forest, X, features, **options):
    both = forest.partial_dependence(X, features, kind="both", **options)
    expected = brute_force(forest, X, features, both.grid_values)
    assert_array_equal(both.individual, expected)
    for result in (both, forest.partial_dependence(X, features, **options)):
        assert_allclose(result.average, expected.mean(axis=1), rtol=1e-12, atol=1e-13)
    return both


@pytest.fixture(scope="module")
def shop():
    """Sales by the hour of the day, the weekend, the town and the price."""
    generator, n = np.random.default_rng(0), 600
    X = pd.DataFrame(
        {
            "when": pd.Timestamp("1969-06-01") + pd.to_timedelta(generator.choice(20_000, n), "h"),
            "town": generator.choice([f"town {number}" for number in range(90)], n),
            "size": generator.choice(["small", "medium", "large", None], n),
            "price": np.where(generator.random(n) < 0.1, np.nan, generator.normal(size=n)),
            "staff": generator.integers(1, 200, n),
        }
    )
    y = (X.when.dt.hour > 12) * 2 + (X.when.dt.day_of_week > 4) + X.town.str[-1].astype(int) / 4
    return X, y + (X["size"] == "large") + X.price.fillna(1) + X.staff / 100


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize(("features", "dtype"), [([1], "f8"), ([1], "f4"), ([2, 0], "f8")])
def test_results_are_scikit_learns(kind, features, dtype):
    X, y = table(kind)
    X = X.astype(dtype)
    X[:, 2] = X[:, 2].round()
    forest = kind(5, random_state=0).fit(X, y if len(features) == 1 else y > 0.5)
    options = {"kind": "both", "grid_resolution": 9, "percentiles": (0.1, 0.8)}
    ours = forest.partial_dependence(X, features, **options)
    theirs = partial_dependence(forest, X, features, method="brute", **options)
    for own, other in zip(ours.grid_values, theirs.grid_values, strict=True):
        assert own.dtype == dtype
        assert_allclose(own, other.astype(dtype), rtol=1e-15)
    assert_array_equal(ours.individual, theirs.individual, strict=True)
    assert_alike(ours.average, theirs.average, atol=1e-12)
    assert ours.feature_names == [f"x{feature}" for feature in features]


@settings(max_examples=25)
@given(
    st.sampled_from(SUPERVISED),
    st.permutations(range(4)),
    st.integers(1, 2),
    st.sampled_from([{}, {"min_samples_leaf": 4}, {"splitter": "oblique"}, {"max_depth": 1}]),
    st.booleans(),
    st.integers(0, 99),
)
def test_any_forest_gives_its_own_predictions(kind, order, n_axes, options, two_outputs, seed):
    X, y = table(kind, 80, 4, seed)
    X[:, 3] = np.digitize(X[:, 0] + X[:, 3], [-1, 0, 0.5, 1])
    X[np.random.default_rng(seed).random(X.shape) < 0.1 * (seed % 2)] = np.nan
    options = {"categorical_features": [3], "voting": ["soft", "hard"][seed % 3 == 0], **options}
    forest = kind(3, random_state=seed)
    if "Extra" in kind.__name__:
        options.pop("splitter", None)
    forest.set_params(**{name: options[name] for name in options.keys() & forest.get_params()})
    forest.fit(X, np.column_stack([y, y[::-1]]) if two_outputs else y)
    assert_is_brute_force(forest, X[:40], order[:n_axes], grid_resolution=7)


@pytest.mark.parametrize("splitter", ["histogram", "oblique"])
@pytest.mark.parametrize("features", [["when"], ["town"], ["size", "when"], ["staff", "town"]])
def test_times_levels_and_integers(shop, splitter, features):
    X, y = shop
    forest = gf.RandomForestRegressor(4, splitter=splitter, random_state=0).fit(X, y)
    assert len(forest._model.columns.cycles) == 3
    result = assert_is_brute_force(forest, X[:40], features, grid_resolution=12)
    assert result.feature_names == features
    for feature, grid in zip(features, result.grid_values, strict=True):
        if feature in ("town", "size"):
            assert grid.tolist() == sorted(X[feature][:40].dropna().unique())
        else:
            assert grid.dtype == X[feature].dtype


@pytest.mark.parametrize("container", FRAMES)
def test_every_frame_gives_the_same_curves_on_grids_of_its_types(container):
    columns = random_columns(0, 60, 0.1)
    X, plain = FRAMES[container](columns), FRAMES["pandas objects"](columns)
    y = np.random.default_rng(0).normal(size=60)
    forest = gf.RandomForestRegressor(2, random_state=0).fit(plain, y)
    kinds = {"count": "i", "flag": "b"} if container != "pandas" else {}
    kinds |= {"real": "f", "price": "f", "day": "MO", "stamp": "MO", "wait": "mO", "town": "O"}
    for name, kind in kinds.items():
        result = forest.partial_dependence(X, name, grid_resolution=4)
        assert result.grid_values[0].dtype.kind in kind, name
        expected = forest.partial_dependence(plain, name, grid_resolution=4)
        assert_array_equal(result.average, expected.average, name)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a POSIX timer")
@pytest.mark.parametrize(("kind", "n_rows"), [("average", 200_000), ("individual", 3_000)])
def test_ctrl_c_ends_a_long_call(kind, n_rows):
    X, y = table(gf.RandomForestRegressor, n_rows, 3)
    forest = gf.RandomForestRegressor(1_000, splitter="oblique", n_jobs=2).fit(X[:100], y[:100])
    previous, start = signal.signal(signal.SIGALRM, signal.default_int_handler), time.process_time()
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            forest.partial_dependence(X, [0, 1], kind=kind)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert time.process_time() - start < 2


def test_a_grid_of_times_holds_only_times_that_occur():
    X = pd.DataFrame({"day": pd.bdate_range("2020-01-01 09:30", periods=300, normalize=False)})
    forest = gf.RandomForestRegressor(2).fit(X, np.arange(300))
    (grid,) = forest.partial_dependence(X, "day").grid_values
    assert len(grid) == 50
    assert np.isin(grid, X.day).all()


@pytest.mark.parametrize("sparse", [csr_array, csc_matrix])
def test_sparse_input_and_a_column_that_is_nearly_all_zero(sparse):
    X, y = table(gf.RandomForestRegressor, 300)
    X[X < 0] = 0
    X[10:, 0] = 0
    forest = gf.RandomForestRegressor(3, random_state=0).fit(X, y)
    dense = assert_is_brute_force(forest, X, [0, 1], grid_resolution=3)
    assert_array_equal(dense.grid_values[0][[0, -1]], [0, X[:, 0].max()])
    result = forest.partial_dependence(sparse(X), [0, 1], kind="individual", grid_resolution=3)
    assert_array_equal(result.individual, dense.individual)


def test_an_imported_forest_gives_its_originals_curve():
    X, y = table(gf.RandomForestClassifier)
    original = sklearn.ensemble.RandomForestClassifier(3, random_state=0).fit(X.astype(float), y)
    ours = gf.from_sklearn(original).partial_dependence(X.astype(float), 0, grid_resolution=5)
    theirs = partial_dependence(original, X.astype(float), [0], grid_resolution=5)
    assert_allclose(ours.average, theirs.average, atol=1e-12)


def test_many_blocks_of_bytes_give_the_same_bits_on_any_threads():
    X = np.random.default_rng(0).integers(0, 256, (40_000, 3), np.uint8)
    forest = gf.RandomForestRegressor(3, random_state=0).fit(X[:300], X[:300].sum(axis=1) / 7)
    result = assert_is_brute_force(forest, X, [1], grid_resolution=3)
    assert result.grid_values[0].dtype == np.uint8
    first, second = (forest.set_params(n_jobs=n).partial_dependence(X, 1) for n in (1, 3))
    assert_array_equal(first.average, second.average)


@pytest.mark.parametrize(
    ("features", "options", "error", "cause"),
    [
        ("prise", {}, ValueError, "names 'prise', but X has no such column"),
        (5, {}, ValueError, "run from 0 to 4"),
        (-1, {}, ValueError, "run from 0 to 4"),
        ([], {}, ValueError, "one column or a pair"),
        ([0, 1, 2], {}, ValueError, "one column or a pair"),
        (["price", 3], {}, ValueError, "'price' twice"),
        (1.0, {}, TypeError, "by name or position"),
        ([True, False], {}, TypeError, "by name or position"),
        (0, {"kind": "mean"}, ValueError, "kind must be"),
        (0, {"grid_resolution": 1}, ValueError, "grid_resolution"),
        (0, {"grid_resolution": 2.5}, TypeError, "grid_resolution"),
        (0, {"percentiles": (5, 95)}, ValueError, "shares from 0 to 1"),
        (0, {"percentiles": (0.5, 0.5)}, ValueError, "rising"),
        (0, {"percentiles": 0.5}, ValueError, "two rising"),
    ],
)
def test_bad_arguments_are_named(shop, features, options, error, cause):
    forest = gf.RandomForestRegressor(1, max_depth=1).fit(*shop)
    with pytest.raises(error, match=cause):
        forest.partial_dependence(shop[0], features, **options)


def test_bad_tables_and_large_results_are_refused(shop, monkeypatch):
    X, forest = shop[0], gf.RandomForestRegressor(1, max_depth=1)
    with pytest.raises(NotFittedError):
        forest.partial_dependence(X, 0)
    forest.fit(*shop)
    with pytest.raises(ValueError, match="'price' gives no grid"):
        forest.partial_dependence(X.assign(price=np.nan), "price")
    with pytest.raises(ValueError, match="infinity"):
        forest.partial_dependence(X.assign(price=np.inf), "staff")
    with pytest.raises(ValueError, match="feature names"):
        forest.partial_dependence(X.drop(columns="size"), "staff")
    monkeypatch.setattr(_runtime, "memory_limit", lambda: 10**7)
    with pytest.raises(MemoryError, match=r"600 rows x 50 x 50 .* Lower grid_resolution"):
        forest.partial_dependence(X, ["price", "staff"], kind="individual")
