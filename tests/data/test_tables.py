"""Forests on the tables that people really have."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.datasets import make_friedman1

import gapforest as gf
from containers import FRAMES, as_numbers, random_columns
from helpers import FORESTS, outputs

pytestmark = pytest.mark.filterwarnings("error")


@settings(max_examples=1, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32))
@pytest.mark.parametrize("kind", FORESTS)
def test_every_container_gives_the_same_forest(kind, seed):
    cells, y = random_columns(seed, 40, 0.15), np.arange(40) % 3
    rows = np.array(list(cells.values()), dtype=object).T
    plain = kind(n_estimators=3, categorical_features=[7, 8], random_state=0).fit(rows, y)
    for name, write in FRAMES.items():
        frame = write(cells)
        forest = kind(n_estimators=3, random_state=0).fit(frame, y)
        assert_array_equal(outputs(forest, frame), outputs(plain, rows), name)


@pytest.mark.parametrize("kind", [*FORESTS, gf.ForestImputer])
def test_the_reading_is_shown_and_saved(kind, tmp_path):
    cells = random_columns(0, 40, 0.1)
    frame = FRAMES["pandas"](cells)
    model = kind(n_estimators=2).fit(frame, np.arange(40) % 2)
    model.save(tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    assert_array_equal(loaded._read(frame)[:, :9], as_numbers(cells))
    assert loaded.is_categorical_.tolist() == [False] * 7 + [True] * 2
    assert loaded.feature_kinds_ == ["number"] * 4 + ["time"] * 3 + ["category"] * 2
    assert loaded.categories_[:7] == [None] * 7
    assert loaded.categories_[7].tolist() == sorted(set(cells["town"]) - {None})
    assert_array_equal(loaded.categories_[8], np.arange(3, 9), strict=True)
    model.fit(frame[["real"]], np.arange(40) % 2)
    assert (model.is_categorical_, model.categories_) == (None, [None])


def test_a_useless_column_of_levels_costs_little():
    X, y = make_friedman1(3000, noise=1, random_state=0)
    frame, generator = pd.DataFrame(X).add_prefix("x"), np.random.default_rng(0)

    def score(extra):
        table = frame.assign(extra=extra)
        forest = gf.RandomForestRegressor(20, random_state=0).fit(table[:2000], y[:2000])
        return forest.score(table[2000:], y[2000:])

    floor = score(generator.random(3000)) - 0.015
    assert score(pd.Categorical(generator.integers(0, 100, 3000))) > floor
    with pytest.warns(gf.AmbiguousColumnWarning, match="'extra'.*identifier"):
        assert score([f"row {k}" for k in range(3000)]) > floor


def test_levels_that_come_back_as_text_give_the_same_predictions():
    frame = pd.DataFrame({"code": pd.Categorical([0, 1, 2, 3, 4] * 60)})
    forest = gf.RandomForestClassifier(5, random_state=0).fit(frame, [0, 1, 2, 3, 4] * 60)
    assert forest.predict(frame.astype(str)).tolist() == [0, 1, 2, 3, 4] * 60


def test_a_csv_file_is_told_how_to_read_and_then_fits():
    days = pd.date_range("2021-01-01", periods=60)
    lines = [f"{day:%Y-%m-%d},{'?' if k == 7 else k % 9 / 2}" for k, day in enumerate(days)]
    text, y = "\n".join(["day,weight", *lines]), days >= "2021-02-01"
    forest = gf.RandomForestClassifier(1, bootstrap=False, max_features=None)
    with pytest.warns(gf.AmbiguousColumnWarning) as caught:
        forest.fit(pd.read_csv(io.StringIO(text)), y)
    assert "parse_dates=['day']" in str(caught[0].message)
    assert "na_values='?'" in str(caught[1].message)
    forest.fit(pd.read_csv(io.StringIO(text), parse_dates=["day"], na_values="?"), y)
    new = pd.DataFrame({"day": pd.to_datetime(["1999", "2030"]), "weight": 1.0})
    assert forest.predict(new).tolist() == [False, True]


@pytest.mark.parametrize("gap", ["c", None])
@pytest.mark.parametrize(
    "forest",
    [
        gf.RandomForestRegressor(),
        gf.RandomForestRegressor(splitter="oblique"),
        gf.ExtraTreesRegressor(),
        gf.RandomTreesEmbedding(),
    ],
    ids=["best", "oblique", "extra", "embedding"],
)
def test_a_warm_start_learns_new_levels_and_leaves_old_trees_alone(forest, gap):
    generator = np.random.default_rng(0)
    second = pd.DataFrame(generator.random((200, 2)), columns=["u", "v"])
    second["letter"] = pd.Series(["a", "b", "c", "d", gap] * 40)
    y = second["letter"].map({"a": 10, "b": 20, "c": 30, "d": 40}).fillna(50) + second["u"]
    first = ~second["letter"].isin(["a", "b"])
    forest.set_params(n_estimators=8, warm_start=False, random_state=0).fit(second[first], y[first])
    with pytest.warns(UserWarning, match="unseen"):
        before = forest.apply(second)
    forest.set_params(n_estimators=16, warm_start=True).fit(second, y)
    assert forest.categories_[2].tolist() == ["c", "d", "a", "b"]
    assert_array_equal(forest.apply(second)[:, :8], before)
    a, b = (forest.apply(second.assign(letter=letter)) for letter in "ab")
    assert_array_equal(a[:, :8], b[:, :8])
    assert (a[:, 8:] != b[:, 8:]).any(axis=1).all()
