"""The one reading of a table."""

import pickle
import warnings
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from containers import FRAMES, as_numbers, random_columns
from gapforest._data.ambiguity import AmbiguousColumnWarning
from gapforest._data.columns import Columns
from gapforest._data.survey import Survey
from gapforest._data.tables import as_table

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


def learn(X, categorical_features="from_dtype"):
    return Columns.learn(X, categorical_features, "Forest")


def learn_in_blocks(*blocks):
    parts = [Survey.of(as_table(each, "Forest"), "from_dtype", is_part=True) for each in blocks]
    return Columns.decide(Survey.merge(parts))


def one(cells, dtype=None):
    return pd.DataFrame({"x": pd.Series(cells, dtype=dtype)})


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([2, 9, 40]), st.sampled_from([0, 0.2, 0.9]))
def test_every_container_is_read_alike_in_fit_and_afterwards(seed, n_rows, gap_share):
    cells = random_columns(seed, n_rows, gap_share)
    expected = as_numbers(cells)
    frames = {name: write(cells) for name, write in FRAMES.items()}
    readings = [learn(frames[name])[0] for name in ("pandas", "polars")]
    for name, frame in frames.items():
        columns, features = learn(frame)
        assert_array_equal(features, expected, name)
        assert columns.kinds == ("number",) * 4 + ("time",) * 3 + ("category",) * 2
        assert columns.times == {4: "date", 5: "date", 6: "duration"}
        assert Columns.from_entries(columns.entries()) == columns
        for reading in readings:
            assert_array_equal(reading.read(frame, "Forest"), expected, name)
            assert_array_equal(reading.read(frame[-1:], "Forest"), expected[-1:], name)
    objects = np.array(list(cells.values()), dtype=object).T
    assert_array_equal(learn(objects, [7, 8])[1], expected)
    assert_array_equal(learn(objects.tolist(), [7, 8])[1], expected)


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        (one([None] * 100 + [0.5, 2], object), [NAN] * 100 + [0.5, 2]),
        (one([1, "2.5", Decimal("NaN"), np.float32(3)], object), [1, 2.5, NAN, 3]),
        (one([1.0, NAN], "Sparse[float]"), [1, NAN]),
        (one([1.5, 2], "float16"), [1.5, 2]),
        (one([None, None], "null[pyarrow]"), [NAN, NAN]),
        (one([2**60 + 1, None], "int64[pyarrow]"), [2.0**60, NAN]),
        (pa.table({"x": [2**60 + 1, None]}), [2.0**60, NAN]),
        (pl.DataFrame({"x": [None, None]}), [NAN, NAN]),
        (pl.DataFrame({"x": pl.Series([2**70, None], dtype=pl.Int128)}), [2.0**70, NAN]),
        (pl.DataFrame({"x": [time(1, 0, 1), None]}), [3601, NAN]),
        (pa.table({"x": [time(1, 0, 1), None]}), [3601, NAN]),
        (one([date(9999, 1, 1)], object), [253_370_764_800]),
        (one([pd.Timestamp(1_000_000_001)], object), [1 + 1e-9]),
        (np.array([["1970-01-02"], ["NaT"]], "M8[D]"), [86_400, NAN]),
        (np.array([[1500]], "m8[ms]"), [1.5]),
        (np.ma.masked_equal([[1], [-9]], -9), [1, NAN]),
        (np.array([["1"], ["2.5"]], object), [1, 2.5]),
    ],
)
def test_numbers_and_times_in_rarer_forms(X, expected):
    columns, features = learn(X)
    assert columns.categories is None
    assert_array_equal(features[:, 0], expected)
    assert_array_equal(columns.read(X, "Forest")[:, 0], expected)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_an_arrow_null_is_not_the_empty_text(kind):
    columns, features = learn(pa.table({"x": pa.array(["a", None, ""], kind)}))
    assert columns.categories == [["", "a"]]
    assert_array_equal(features[:, 0], [1, NAN, 0])


def test_numbers_are_not_copied_widened_or_made_dense():
    narrow = pd.DataFrame(np.ones((50, 3), np.float32))
    assert np.shares_memory(learn(narrow)[1], narrow.to_numpy())
    assert learn(narrow.rename(columns=str).assign(town="Ayr"))[1].dtype == np.float32
    assert sparse.issparse(learn(narrow.astype(pd.SparseDtype(float, 0)))[1])


@pytest.mark.filterwarnings("ignore:Many values are unseen")
@pytest.mark.parametrize("n_copies", [1, 20])
@pytest.mark.parametrize(
    ("fitted", "later", "expected"),
    [
        (pd.Categorical([0, 1, 2]), ["2", "0.0", "7"], [2, 0, NAN]),
        (pd.Categorical([0, 1, 2]), [2.0, NAN], [2, NAN]),
        (pd.Categorical(["007", "010"]), [10, 7, 8], [1, 0, NAN]),
        (["False", "True", "maybe"], [True, False], [1, 0]),
        (pd.Categorical([False, True]), ["TRUE", "false"], [1, 0]),
        (pd.Categorical(np.float32([0.1, 0.2])), [0.2, 0.3], [1, NAN]),
        (pd.Categorical([0.1, 0.2]), np.float32([0.2, 0.3]), [1, NAN]),
        (pd.Categorical([2**60, 2**60 + 1]), pd.array([2**60 + 1, None]), [1, NAN]),
        (pd.Categorical(["2020-01-01 00:00", "2021-01-01"]), [date(2020, 1, 1)], [0]),
        (pd.Categorical([date(2020, 1, 1)]), pd.to_datetime(["2020", "2021"]), [0, NAN]),
        (pd.cut([1, 9], 2), pd.cut([1, 9], 2)[::-1], [1, 0]),
        (["a", "b"], [NAN], [NAN]),
        ([1.5, 2.5], ["2.5", None], [2.5, NAN]),
        ([1.5, 2.5], pd.Categorical([7, 9]), [7, 9]),
        (pd.to_datetime(["2020"]), [NAN], [NAN]),
    ],
)
def test_a_column_whose_type_has_changed_is_matched_by_value(fitted, later, expected, n_copies):
    columns, _ = learn(one(fitted))
    features = columns.read(pd.concat([one(later)] * n_copies), "Forest")
    assert_array_equal(features[:, 0], expected * n_copies)


@pytest.mark.parametrize("n_copies", [1, 40])
@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        (["a", "b"], [0]),
        (["a", "b"], pd.to_datetime(["2020"])),
        (pd.Categorical([0, 1]), ["a"]),
        (pd.Categorical([0, 1]), pd.to_datetime(["2020"])),
        (pd.Categorical(["1", "01"]), [1]),
        ([1.5], ["?"]),
        ([1.5], [10**400]),
        ([1.5], [1j]),
        ([1.5], pd.to_datetime(["2020"])),
        (pd.to_datetime(["2020"]), ["01/02/2020"]),
        (pd.to_datetime(["2020"]), [1.6e9]),
        (pd.to_datetime(["2020"]), pd.to_timedelta(["1h"])),
    ],
)
def test_a_column_whose_kind_has_changed_is_named(fitted, later, n_copies):
    columns, _ = learn(one(fitted))
    later = one(later, object if isinstance(later[0], int) else None)
    with pytest.raises(ValueError, match="'x'"):
        columns.read(pd.concat([later] * n_copies), "Forest")


@pytest.mark.parametrize(
    "X",
    [
        one([[1], [2]]),
        one([object(), 1]),
        one([date(2020, 1, 1), 1]),
        pl.DataFrame({"x": [[1], [2]]}),
        pl.DataFrame({"x": [{"a": 1}]}),
        pa.table({"x": [[1], [2, 3]]}),
    ],
)
def test_a_column_that_cannot_be_read_is_named(X):
    with pytest.raises((TypeError, ValueError), match="'x'"):
        learn(X)


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        (["y"], "names 'y', but X has no such column. It has 'x'"),
        ([1], "lists column 1, .* from 0 to 0"),
        ([-1], "lists column -1"),
        ([True, False], "boolean mask of length 2"),
        ([0.0], "holds float"),
        ([0, "x"], "holds int and str"),
    ],
)
def test_bad_lists_of_categorical_features_are_refused(choice, cause):
    with pytest.raises(ValueError, match=cause):
        learn(one([1, 2]), choice)


NUMBERS = [f"{k / 4}" for k in range(99)]
DAYS = pd.date_range("2020-01-01", periods=40)


@pytest.mark.parametrize(
    ("cells", "evidence", "example", "advice"),
    [
        ([*NUMBERS, "?"], "numbers", "?", r"99% .* not: '\?'.*na_values='\?'"),
        (["1", "2", "?", "?"], "numbers", "?", "na_values"),
        ([*range(50), *["unknown"] * 50], "numbers", "unknown", "na_values='unknown'"),
        (pd.Categorical([*NUMBERS, "?"]), "numbers", "?", "na_values"),
        (NUMBERS, "numbers", None, "all of its values"),
        (["1,5", "2", "1.234,25"], "decimal_comma", "1,5", "decimal=','"),
        (["1,500", "2", "1,234,567.5"], "thousands", "1,234,567.5", "thousands=','"),
        (["1 500", "12"], "thousands", "1 500", "thousands=' '"),
        (["$1,500", "$2.50", "-"], "units", "$1,500", "money"),
        (DAYS.strftime("%Y-%m-%d"), "dates", "2020-01-01", r"parse_dates=\['x'\]"),
        (DAYS.strftime("%d.%m.%Y %H:%M"), "dates", "01.01.2020 00:00", "dates"),
        (DAYS.strftime("%Y-%m-%dT%H:%M:%S.5Z"), "dates", "2020-01-01T00:00:00.5Z", "dates"),
        (DAYS.strftime("%b %d, %Y"), "dates", "Feb 01, 2020", "dates"),
        ([f"id{k}" for k in range(40)], "identifier", "id0", "Drop it"),
        (pd.Categorical(range(99)), "identifier", "0", "count as missing"),
    ],
)
def test_ambiguous_text_stays_categorical_with_one_warning(cells, evidence, example, advice):
    with pytest.warns(AmbiguousColumnWarning, match=f"'x'.*{advice}") as caught:
        columns, _ = learn(one(cells))
    (warning,) = (pickle.loads(pickle.dumps(each.message)) for each in caught)
    assert (warning.column, warning.evidence, warning.example) == ("x", evidence, example)
    assert caught[0].filename == __file__
    assert columns.kinds == learn(one(cells), ["x"])[0].kinds


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "4", "5more"] * 20,
        ["Ayr", "Bath", "Cork"],
        ["May", "June", "?"] * 20,
        ["?", "-"],
        pd.Categorical(NUMBERS * 2),
        pd.Categorical([*range(99)] * 2),
    ],
)
def test_plain_categories_get_no_warning(cells):
    assert learn(one(cells))[0].kinds == ("category",)


CELLS = st.sampled_from([None, NAN, 1, 2.5, "3", "4", "?", "a"])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.lists(CELLS, min_size=1, max_size=3), min_size=1, max_size=3))
def test_merged_blocks_are_read_as_their_whole_is(blocks):
    frames = [one(block, object) for block in blocks]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        whole, features = learn(pd.concat(frames))
        n_warnings = len(caught)
        merged = learn_in_blocks(*frames)
    assert merged == whole
    messages = [str(each.message) for each in caught]
    assert messages[:n_warnings] == messages[n_warnings:]
    assert_array_equal(np.vstack([merged.read(frame, "Forest") for frame in frames]), features)


def test_only_an_empty_block_may_have_another_type():
    text, days, empty, numbers = map(one, (["a"], DAYS, [NAN], [1.0]))
    assert learn_in_blocks(empty, text, empty) == learn(text)[0]
    assert learn_in_blocks(days[20:], empty, days[:20]) == learn(days)[0]
    with pytest.raises(ValueError, match=r"'x'.*some blocks"):
        learn_in_blocks(numbers, text)


def levels(**changed):
    return [
        [
            1,
            {"values": ["a"], "is_identifier": False, "singleton_share": 0.0, "spellings": []}
            | changed,
        ]
    ]


@pytest.mark.parametrize(
    ("entry", "value", "named"),
    [
        *(
            ("times", each, "times")
            for each in ([[1, "date"]], [[0, "week"]], [[2, "date"]], [[0]], "date")
        ),
        ("time_ranges", [[1, [0.0, 1.0]]], "time_ranges"),
        ("time_ranges", [[0, [1.0, 0.0]]], "time_ranges"),
        ("time_ranges", [[0, [0.0, np.inf]]], "time_ranges"),
        ("times_as_counts", None, "times_as_counts"),
        ("levels", levels(values=["a", "a"]), "levels"),
        ("levels", levels(singleton_share=NAN), "singleton_share"),
        ("levels", levels(spellings=[["A", 1]]), "spellings"),
    ],
)
def test_damaged_entries_are_refused(entry, value, named):
    entries = learn(pd.DataFrame({"day": DAYS, "town": "a"}))[0].entries()
    with pytest.raises(ValueError, match=f"'{named}'"):
        Columns.from_entries(entries | {entry: value})
