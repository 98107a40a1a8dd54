"""Levels that a model must not keep, and levels that it has never seen."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gapforest as gf
from helpers import FORESTS

pytestmark = pytest.mark.filterwarnings("error")


def customers(n_rows, first=0):
    rows = np.arange(first, first + n_rows)
    X = pd.DataFrame({"mail": [f"user{k}@example.org" for k in rows], "age": rows * 7 % 50 + 0.5})
    return X, (X["age"] > 25).to_numpy()


def fit_with_warning(model, X, y):
    with pytest.warns(gf.AmbiguousColumnWarning, match="'mail'.*identifier.*not stored"):
        return model.fit(X, y)


def saved_bytes(model, path):
    model.save(path / "model")
    return (path / "model").read_bytes() + pickle.dumps(model)


@pytest.mark.parametrize("kind", [*FORESTS, gf.UnsupervisedForest, gf.ForestImputer])
def test_addresses_are_not_saved(kind, tmp_path):
    model = fit_with_warning(kind(n_estimators=30), *customers(60))
    assert model.categories_[0].tolist() == []
    assert b"example.org" not in saved_bytes(model, tmp_path)


def test_100_000_identifiers_fit_and_new_ones_are_no_surprise():
    forest = fit_with_warning(gf.RandomForestClassifier(2, max_features=None), *customers(100_000))
    assert forest.score(*customers(100, first=10**6)) == 1


def test_too_many_levels_fit_if_few_recur():
    X = pd.DataFrame({"mail": [f"user{k % 66_000}@example.org" for k in range(80_000)]})
    forest = gf.RandomForestRegressor(1, max_depth=1).fit(X, range(80_000))
    assert len(forest.categories_[0]) == 14_000


def test_only_levels_that_recur_are_kept():
    X, y = customers(80)
    X.loc[:1, "mail"] = "shared"
    assert fit_with_warning(gf.RandomForestClassifier(2), X, y).categories_[0].tolist() == [
        "shared"
    ]
    X.loc[:39, "mail"] = "unknown"
    assert gf.RandomForestClassifier(2).fit(X, y).categories_[0].tolist() == ["unknown"]


@pytest.mark.parametrize(
    "form",
    [
        "user{}@example.org",
        "Ann Lee <ann{}@example.org>",
        "123e4567-e89b-12d3-a456-42661417{}",
        "d41d8cd98f00b204e9800998ecf8{}",
        "4111 1111 1111 {}",
        "+44 20 7946 {}",
        "(202) 555-{}",
        "078-05-{}",
    ],
)
@pytest.mark.parametrize("n_people", [8, 100])
@pytest.mark.filterwarnings("ignore::gapforest.AmbiguousColumnWarning")
def test_what_identifies_by_its_form_is_left_out_however_many_recur(form, n_people):
    people = [form.format(1000 + k) for k in range(n_people)]
    X = pd.DataFrame({"who": people + people[: n_people // 4]})
    forest = gf.RandomForestRegressor(1).fit(X, range(len(X)))
    assert forest.categories_[0].tolist() == people[: n_people // 4]


@pytest.mark.parametrize("form", ["{:05}", "02134-{:04}", "SW{} 1AA", "town {}"])
def test_postal_codes_that_recur_as_seldom_are_kept(form):
    X = pd.DataFrame({"zip": [form.format(k % 100) for k in range(125)]})
    assert len(gf.RandomForestRegressor(1).fit(X, range(125)).categories_[0]) == 100


def test_a_few_stray_values_do_not_silence_the_warning_of_unseen_levels():
    X = pd.DataFrame({"town": ["Bath", "Ayr"] * 100 + [f"typo {k}" for k in range(30)]})
    forest = gf.RandomForestRegressor(1).fit(X, range(230))
    with pytest.warns(UserWarning, match="where fit saw"):
        forest.predict(pd.DataFrame({"town": ["bath", "ayr"] * 20}))


def test_an_identifier_may_hold_numbers_and_text():
    X, y = customers(60)
    X["mail"] = pd.Series([7, 7, *X["mail"][2:]], dtype=object)
    assert fit_with_warning(gf.RandomForestClassifier(2), X, y).categories_[0].tolist() == [7]


def test_a_listed_column_and_rare_levels_are_kept_whole():
    X, y = customers(60)
    forest = gf.RandomForestClassifier(2, categorical_features=["mail"]).fit(X, y)
    assert len(forest.categories_[0]) == 60
    X["mail"] = [*"abcdefghij" * 5, *"klmnopqrst"]
    assert len(gf.RandomForestClassifier(2).fit(X, y).categories_[0]) == 20


@pytest.mark.parametrize(("n_first", "n_second"), [(60, 10), (10, 60)])
def test_a_warm_start_adds_no_address(n_first, n_second, tmp_path):
    with warnings.catch_warnings(action="ignore", category=gf.AmbiguousColumnWarning):
        forest = gf.RandomForestClassifier(2, warm_start=True).fit(*customers(n_first))
    forest = pickle.loads(pickle.dumps(forest)).set_params(n_estimators=4)
    forest.fit(*customers(n_second, first=5000))
    assert b"user500" not in saved_bytes(forest, tmp_path)


@pytest.mark.parametrize("method", ["proximity", "missforest"])
def test_an_imputer_passes_identifiers_through(method):
    X, _ = customers(60)
    X.loc[3, "age"], X.loc[4, "mail"], X.loc[5:6, "mail"] = np.nan, None, "shared"
    imputer = gf.ForestImputer(method, n_estimators=20, max_iter=1, random_state=0)
    array = fit_with_warning(imputer, X, None).transform(X)
    frame = imputer.set_output(transform="pandas").transform(X)
    pd.testing.assert_series_equal(frame["mail"], X["mail"])
    assert array[:4, 0].tolist() == X["mail"][:4].tolist()
    assert frame["age"].notna().all()


@pytest.mark.parametrize("text", ["{}", "{:05}", "{}.0"])
@pytest.mark.parametrize("first", ["7", "nan", "<NA>"])
def test_codes_that_were_made_text_get_no_advice_to_convert_them(text, first):
    X = pd.DataFrame({"student": [first, *(text.format(k % 100) for k in range(399))]})
    assert gf.RandomForestRegressor(2).fit(X, range(400)).feature_kinds_ == ["category"]


@pytest.fixture(scope="module")
def towns():
    X = pd.DataFrame({"town": ["Bath", "Ayr"] * 30, "road": ["A1", "M4", "M5"] * 20})
    return gf.RandomForestClassifier(5, random_state=0).fit(X, X["town"])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("cells", "evidence"),
    [
        (["bath", "ayr"] * 20, "40 of 40 in column 'town', such as '.*', where fit saw"),
        (["Ayr "], "1 of 1 in column 'town', such as 'Ayr ', where fit saw 'Ayr'"),
        (["Cork", "Bath", None] * 20, "20 of 40 in column 'town', such as 'Cork'"),
    ],
)
def test_a_batch_with_many_unseen_levels_is_told(towns, frame, cells, evidence):
    with pytest.warns(UserWarning, match=f"{evidence}.*refit") as caught:
        towns.predict(frame({"town": cells, "road": ["M4"] * len(cells)}))
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("method", ["predict", "predict_proba", "apply", "proximity", "explain"])
def test_one_warning_names_all_such_columns(towns, method):
    with pytest.warns(UserWarning, match="'town'.*'road'") as caught:
        getattr(towns, method)(pd.DataFrame({"town": ["Cork"] * 9, "road": "N7"}))
    assert len(caught) == 1


@pytest.mark.parametrize("cells", [["Cork"], [None] * 40, ["Cork"] * 9 + ["Ayr"] * 91])
def test_a_few_unseen_levels_count_as_missing_in_silence(towns, cells):
    batch = pd.DataFrame({"town": cells, "road": "M4"})
    gappy = batch.where(batch != "Cork")
    assert_array_equal(towns.predict_proba(batch), towns.predict_proba(gappy))


def test_a_long_tail_of_rare_levels_is_expected_to_bring_new_ones():
    words = pd.DataFrame({"word": [f"w{k}" for k in np.random.default_rng(0).zipf(1.2, 600)]})
    forest = gf.RandomForestRegressor(2).fit(words[:300], range(300))
    forest = pickle.loads(pickle.dumps(forest))
    assert np.isnan(forest._read(words[300:])).mean() > 0.25
