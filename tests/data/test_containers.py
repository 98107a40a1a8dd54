"""Containers and types that are easily misread."""

import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gapforest as gf
from containers import FRAMES, random_columns
from gapforest._data.tables import ArrayTable, as_table, frames

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan
WORDS = ["a", "b", None, "a"] * 10
UUIDS = pa.array([word and uuid.UUID(int=ord(word)).bytes for word in WORDS], pa.uuid())
DICTIONARY = pa.chunked_array([pa.array(WORDS[:20]).dictionary_encode()] * 2)


def fit(X, **parameters):
    return gf.RandomForestRegressor(2, **parameters).fit(X, np.arange(np.shape(X)[0]))


@pytest.mark.parametrize("in_pandas", [False, True])
@pytest.mark.parametrize(
    "cells",
    [
        UUIDS,
        pa.array(WORDS, pa.json_()),
        pa.array(WORDS, pa.string_view()),
        pa.array(WORDS, pa.binary_view()),
        pa.array(WORDS, pa.string_view()).dictionary_encode(),
        pc.run_end_encode(pa.array(WORDS)),
    ],
    ids=lambda cells: str(cells.type),
)
def test_arrows_rarer_types_are_read_and_filled(cells, in_pandas):
    X = pa.table({"x": cells, "z": [0, 1, 0, 0] * 10})
    X = X.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else X
    imputer = gf.ForestImputer("missforest", n_estimators=3, max_iter=1).fit(X)
    assert_array_equal(imputer._read(X)[:, 0], [0, 1, NAN, 0] * 10)
    assert_array_equal(imputer._read(X[:4])[:, 0], [0, 1, NAN, 0])
    filled = imputer.set_output(transform="pandas").transform(X)
    assert filled["x"][2] == filled["x"][0] != filled["x"][1]


def test_an_arrow_uuid_is_the_level_of_its_text():
    texts = pd.DataFrame({"x": [each and str(each) for each in UUIDS.to_pylist()]})
    assert_array_equal(fit(pa.table({"x": UUIDS}))._read(texts)[:4, 0], [0, 1, NAN, 0])


def test_a_record_batch_is_a_frame():
    batch = pa.record_batch({"town": WORDS, "size": range(40)})
    forest = fit(batch)
    assert forest.feature_names_in_.tolist() == ["town", "size"]
    assert_array_equal(forest.predict(batch), forest.predict(batch.to_pandas()))
    with pytest.raises(ValueError, match="feature names should match"):
        forest.predict(batch.select([1, 0]))


@pytest.mark.parametrize(
    ("lazy", "method"),
    [(pl.LazyFrame({"x": [1, 2]}), "collect"), (pa.table({"x": [1, 2]}).to_reader(), "read_all")],
)
def test_a_lazy_frame_is_told_to_collect(lazy, method):
    forest = fit(pl.DataFrame({"x": [1, 2]}))
    for call in (forest.predict, lambda X: forest.fit(X, [1, 2]), gf.ForestImputer().fit):
        with pytest.raises(TypeError, match=rf"lazy.*X\.{method}\(\)"):
            call(lazy)
    with pytest.raises(TypeError, match=rf"y is a lazy.*y\.{method}\(\)"):
        forest.fit([[1], [2]], lazy)


def test_a_query_is_told_the_method_that_fetches_its_rows():
    with pytest.raises(TypeError, match=r"lazy.*X\.to_arrow_table\(\)"):
        gf.IsolationForest().fit(pytest.importorskip("duckdb").sql("select 1"))


def test_arrows_times_of_day_may_have_nanoseconds():
    X = pa.table({"x": pa.array([1, 10**9 + 1001], pa.time64("ns"))})
    assert_array_equal(fit(X)._read(X), [[0], [1.000001]])


@pytest.mark.parametrize("name", ["y", "groups", "sample_weight"])
@pytest.mark.parametrize(
    "values",
    [
        DICTIONARY,
        pa.table({"y": DICTIONARY}),
        pd.Series(DICTIONARY, dtype=pd.ArrowDtype(DICTIONARY.type)),
        pa.chunked_array([pa.array([1, 2, None, 1] * 5).dictionary_encode()] * 2),
        np.ma.masked_equal([1, 2, 3, 1] * 10, 3),
        pl.Series([True, False, None, True] * 10),
        pl.DataFrame({"y": WORDS}),
    ],
    ids=["chunks", "table", "pandas", "numbers", "masked", "polars", "polars frame"],
)
def test_hidden_nulls_beside_the_table_are_refused(name, values):
    given = {"X": np.arange(40)[:, None], "y": np.arange(40) % 2, name: values}
    with pytest.raises(ValueError, match=f"{name} has missing values.* 10 of"):
        gf.RandomForestClassifier(2).fit(**given)


@pytest.mark.parametrize("kind", [gf.RandomForestClassifier, gf.RandomForestRegressor])
@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_hidden_nulls_are_not_scored(kind, name):
    given = {"X": np.arange(6)[:, None], "y": [1, 2, 2] * 2}
    nulls = pa.chunked_array([pa.array([1, 2, None]).dictionary_encode()] * 2)
    with pytest.raises(ValueError, match=f"{name} has missing values"):
        kind(2).fit(**given).score(**given | {name: nulls})


@pytest.mark.parametrize("units", [("s", "ns"), ("us", "ns"), ("ms", "us")])
def test_a_few_rows_of_times_in_mixed_units_are_read_as_a_batch_is(units):
    ends = np.array(["2020-06-01", "9999-12-31"] * 20, f"M8[{units[0]}]")
    starts = np.arange(40).astype(f"M8[{units[1]}]")
    X = pd.DataFrame({"end": ends, "start": starts})
    forest = fit(X)
    assert_array_equal(forest._read(X[:2])[:, 0], [1_590_969_600, 253_402_214_400])
    assert_array_equal(forest._read(X[:2]), forest._read(X)[:2])


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
def test_a_few_rows_keep_times_that_python_cannot_hold(frame):
    rows = np.arange(40)
    X = frame({"fine": rows.astype("M8[ns]"), "far": (rows + 10**15).astype("M8[ms]"), "x": WORDS})
    forest = fit(X)
    assert_array_equal(forest._read(X[:3]), forest._read(X)[:3])


@pytest.mark.parametrize("name", FRAMES)
def test_one_row_of_any_frame_is_read_by_value(name):
    row = as_table(FRAMES[name](random_columns(0, 2, 0))[:1], "Forest")
    assert isinstance(row.by_value(only_numbers=False, skipped=[4, 5, 6]), ArrayTable)


LONG = [2**60, 2**60 + 1, 5]


@pytest.mark.parametrize(
    "X",
    [
        np.array([[0, 0, 0], LONG]).T,
        -np.array([[0, 0, 0], LONG]).T,
        np.array([[0, 0, 0], LONG], np.uint64).T,
        sparse.csr_array(np.array([[0, 0, 0], LONG]).T),
        [[0.5, each] for each in LONG],
        np.array([[0, 0, 0], LONG], str).T,
        pd.DataFrame({"a": 0.5, "1": LONG}),
        pd.DataFrame({"a": "b", "1": pd.array([*LONG, None])}),
        pd.DataFrame({"1": [*map(Decimal, LONG)]}),
        pl.DataFrame({"1": pl.Series([*LONG, None], dtype=pl.Int128)}),
        pa.table({"1": [*LONG, None]}),
    ],
)
def test_integers_that_float64_merges_are_told(X):
    cause = rf"Column '?1'? holds integers above 2\^53.*{2**60 + 1}.*Subtract"
    with pytest.warns(UserWarning, match=cause) as caught:
        fit(X)
    assert len(caught) == 1


def test_a_warm_start_tells_of_merged_integers():
    forest = fit(np.arange(3)[:, None], warm_start=True).set_params(n_estimators=3)
    with pytest.warns(UserWarning, match="Column 0 holds integers above"):
        forest.fit(np.array([LONG]).T, range(3))


def test_long_integers_that_stay_apart_are_not_told():
    assert len(np.unique(fit(X := np.array([[2**60], [2**61], [2**61]]))._read(X))) == 2
    assert fit(np.array([LONG]).T, categorical_features=[0]).categories_[0].tolist() == sorted(LONG)


def test_the_range_of_times_outlives_warm_starts_and_saving():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=60)})
    days["age"] = days["day"] - days["day"][0]
    forest = fit(days[10:20], warm_start=True)

    def check(rows):
        restored = pickle.loads(pickle.dumps(forest))
        restored._fitted().columns.warn_if_later(restored._read(rows), "sets")

    with pytest.warns(UserWarning, match="'day', 40 of 60 rows.*2020-01-20.*sets.*refit") as caught:
        check(days)
    assert len(caught) == 1
    forest.set_params(n_estimators=3).fit(days[30:40], range(10))
    forest.set_params(n_estimators=4).fit(days[:10], range(10))
    check(days)
    # A long duration is not a later date.
    check(days.assign(age=pd.Timedelta(days=999)))
    with pytest.warns(UserWarning, match="2020-02-09"):
        check(days[40:41])


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_a_long_polars_column_is_read_as_a_short_one_is(dtype):
    X = pl.DataFrame({"x": WORDS * 300, "empty": [None] * 12_000}, {"x": dtype, "empty": dtype})
    assert len(X) > frames._LISTED_ROWS
    assert_array_equal(fit(X[:40])._read(X).T, [[0, 1, NAN, 0] * 3000, [NAN] * 12_000])
