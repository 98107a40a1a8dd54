"""Tables as users hold them, and tables that must be refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gapforest as gf
from gapforest import _core
from gapforest._data.columns import Columns
from helpers import FORESTS, SUPERVISED, outputs, table

GENERATOR = np.random.default_rng(0)
X = GENERATOR.integers(0, 100, (90, 4)) * (GENERATOR.random((90, 4)) < 0.6) * 1.0
Y = (X[:, 0] + X[:, 1] > 50) * 1.0
WEIGHTS = GENERATOR.integers(1, 4, 90) * 1.0


def read_only(array, _):
    array = array.copy()
    array.flags.writeable = False
    return array


def mapped(array, directory):
    path = directory / f"{len(list(directory.iterdir()))}.npy"
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def unaligned(array, _):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


LAYOUTS = {
    "read-only": read_only,
    "mapped": mapped,
    "unaligned": unaligned,
    "strided": lambda array, _: array.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda array, _: array[::-1].copy()[::-1],
    "fortran": lambda array, _: np.asfortranarray(array),
    "list": lambda array, _: array.tolist(),
    "pandas": lambda array, _: (pd.DataFrame if array.ndim == 2 else pd.Series)(array),
    "nullable": lambda array, _: (pd.DataFrame if array.ndim == 2 else pd.Series)(array).astype(
        "Int64"
    ),
    "polars": lambda array, _: (pl.DataFrame if array.ndim == 2 else pl.Series)(array),
    **{
        dtype: lambda array, _, dtype=dtype: array.astype(dtype)
        for dtype in (">f8", ">i4", "u1", "i1", "i8", "f2", "f4")
    },
}


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_forest_and_is_left_alone(kind, layout, tmp_path):
    expected = outputs(kind(n_estimators=4, random_state=0).fit(X, Y, WEIGHTS), X)
    given = [LAYOUTS[layout](array, tmp_path) for array in (X, Y, WEIGHTS)]
    assert_array_equal(
        outputs(kind(n_estimators=4, random_state=0).fit(*given), given[0]), expected
    )
    for after, before in zip(given, (X, Y, WEIGHTS), strict=True):
        assert_array_equal(np.asarray(after), before)


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_sparse_input_gives_the_same_forest(kind, form, dtype):
    matrix = sparse.coo_matrix(X.astype(dtype)).asformat(form)
    expected = outputs(kind(n_estimators=4, random_state=0).fit(X, Y), X)
    assert_array_equal(
        outputs(kind(n_estimators=4, random_state=0).fit(matrix, Y), matrix), expected
    )


def test_later_changes_to_the_inputs_do_not_reach_the_forest():
    y, weights = X[:, 0].copy(), WEIGHTS.copy()
    forest = gf.RandomForestRegressor(5).fit(X, y, weights)
    before = forest.predict_quantiles(X, quantiles=[0.5])
    y[:], weights[:45] = -1, 0
    forest._model.cache.clear()
    assert_array_equal(forest.predict_quantiles(X, quantiles=[0.5]), before)


def with_cell(value):
    changed = X.astype(type(value))
    changed[77, 3] = value
    return changed


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (with_cell(np.inf), "infinity"),
        (sparse.csr_array(with_cell(-np.inf)), "infinity"),
        (with_cell("text"), "string"),
        (with_cell(1j), "Complex"),
        (X[:0], "0 sample"),
        (X[:, 0], "2D array"),
        ([[1, 2, 3, 4], [1]] * 45, "inhomogeneous"),
    ],
    ids=["infinity", "sparse infinity", "text", "complex", "no rows", "flat", "ragged"],
)
def test_bad_features_are_refused_in_fit_and_predict(kind, bad, cause):
    with pytest.raises(ValueError, match=cause):
        kind(n_estimators=2).fit(bad, Y)
    forest = kind(n_estimators=2).fit(X, Y)
    with pytest.raises(ValueError, match=cause):
        outputs(forest, bad)


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.r_[Y[1:], np.nan], "NaN"),
        (np.r_[Y[1:], np.inf], "infinity"),
        (Y[1:], "inconsistent numbers"),
        (["a"] * 89 + [None], "missing|string"),
        (None, "requires y"),
    ],
    ids=["nan", "infinity", "short", "text and None", "None"],
)
def test_bad_targets_are_refused(kind, y, cause):
    with pytest.raises(ValueError, match=cause):
        kind(n_estimators=2).fit(X, y)


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize(
    ("weights", "cause"),
    [(0 * WEIGHTS, "non-zero"), (WEIGHTS - 2, "Negative"), (WEIGHTS * 1e60, "at most")],
    ids=["zero", "negative", "huge"],
)
def test_bad_weights_are_refused(kind, weights, cause):
    with pytest.raises(ValueError, match=cause):
        kind(n_estimators=2).fit(X, Y, weights)


def test_limits_are_refused_before_any_work():
    forest = gf.RandomForestRegressor()
    with pytest.raises(ValueError, match="rows; the limit"):
        forest.fit(np.broadcast_to(0, (_core.MAX_ROWS + 1, 1)), [0])
    with pytest.raises(ValueError, match="features; the limit"):
        forest.fit(sparse.csr_array((1, _core.MAX_FEATURES + 1)), [0])
    with pytest.raises(ValueError, match="levels; the limit"):
        forest.fit(pd.DataFrame({"id": np.arange(65_536).astype(str).repeat(2)}), np.zeros(131_072))
    with pytest.raises(ValueError, match="rescale"):
        forest.fit(X, Y * 1e200)
    labels = np.arange(_core.MAX_CLASSES + 1)
    with (
        pytest.warns(UserWarning, match="unique classes"),
        pytest.raises(ValueError, match="classes"),
    ):
        gf.RandomForestClassifier().fit(labels[:, None], labels)


def towns():
    X, y = table(gf.RandomForestRegressor)
    names = np.array(["Cork", "Ayr", "Bath", None])[np.arange(120) % 4]
    return {"size": X[:, 0], "town": names.tolist()}, y + 9 * (names == "Bath")


@pytest.mark.parametrize("kind", [gf.RandomForestRegressor, gf.ExtraTreesRegressor])
def test_every_way_of_holding_levels_gives_the_same_forest(kind):
    columns, y = towns()
    plain = pd.DataFrame(columns)
    expected = kind(n_estimators=5, random_state=0).fit(plain, y).predict(plain)
    for frame in (
        plain.astype({"town": object}),
        plain.astype({"town": pd.CategoricalDtype(["Unused", "Cork", "Bath", "Ayr"])}),
        pl.DataFrame(columns),
        pl.DataFrame(columns).cast({"town": pl.Categorical}),
    ):
        assert_array_equal(
            kind(n_estimators=5, random_state=0).fit(frame, y).predict(frame), expected
        )
    cells = plain.to_numpy()
    forest = kind(n_estimators=5, categorical_features=[1], random_state=0)
    assert_array_equal(forest.fit(cells, y).predict(cells), expected)


def test_frames_are_read_by_name_and_level():
    columns, y = towns()
    frame = pd.DataFrame(columns).astype({"town": "category"})
    forest = gf.RandomForestRegressor(5, random_state=0).fit(frame, y)
    batch = forest.predict(frame)
    for row, town in ((2, "Bath"), (3, "Unseen")):
        alone = pd.DataFrame({"size": [columns["size"][row]], "town": pd.Categorical([town])})
        assert forest.predict(alone)[0] == batch[row]
    with pytest.raises(ValueError, match="same order"):
        forest.predict(frame[["town", "size"]])
    with pytest.raises(ValueError, match="string"):
        forest.set_params(categorical_features=None).fit(frame, y)


@pytest.mark.parametrize("dtype", ["i2", "u4", ">i4", "i8"])
@pytest.mark.parametrize(("last", "are_bytes"), [(255, True), (256, False), (-1, False)])
def test_integers_that_fit_bytes_are_read_as_bytes(dtype, last, are_bytes):
    integers = X.astype(dtype)
    integers[-1, -1] = np.array(last).astype(dtype)
    _, features = Columns.learn(integers, None, "a forest")
    assert_array_equal(features, integers)
    assert (features.dtype == np.uint8) == are_bytes
