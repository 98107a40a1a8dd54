"""What the commands and the report say about a table must hold for that table."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gapforest as gf
from gapforest._cli import sources
from gapforest._report import findings

N = 400
r = np.random.default_rng(0)
FEATURES = pd.DataFrame(r.normal(size=(N, 4)), columns=["idle", "signal", "a", "b"])
COIN = r.choice(["yes", "no"], N)
SIGN = np.where(FEATURES.signal > 0, "yes", "no")
OPTIONS = "t.csv --target y --trees 40"
FEW = {"n_estimators": 40, "oob_score": True, "random_state": 0, "n_jobs": 1}


@pytest.fixture(autouse=True)
def _no_maps(monkeypatch):
    monkeypatch.setattr(findings.Findings, "map", None)


def write(table):
    table.to_csv("t.csv", index=False)


def words(page=None):
    body = (page or Path("r.html").read_text(encoding="utf-8")).partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<.*?>", " ", body)).split())


def test_only_the_column_that_beats_chance_is_called_important(run):
    write(FEATURES.assign(y=SIGN))
    listed = json.loads(run(f"fit {OPTIONS} --json --report r.html").out)["importances"]
    listed = pd.DataFrame(listed).set_index("column")
    gains = gf.RandomForestClassifier(**FEW).fit(FEATURES, SIGN).oob_importance()
    assert listed.index[0] == "signal"
    assert listed.beats_chance.tolist() == [True, False, False, False]
    assert_allclose(listed.importance[FEATURES.columns], gains.importances_mean)
    assert_allclose(listed.standard_error[FEATURES.columns], gains.standard_errors)

    whole = np.abs(gains.importances_mean).sum()
    value, error = (
        f"{gains[key][1] / whole:.1%}" for key in ("importances_mean", "standard_errors")
    )
    page = words()
    assert "Most important column signal" in page
    assert f"signal {value} \N{PLUS-MINUS SIGN} {error} may be chance:" in page
    printed = run(f"fit {OPTIONS}").out.partition("beats chance in 1 of 4 columns")[2]
    assert re.findall(r"(\w+) +([\d.]+%) +([\d.]+%)\n", printed) == [("signal", value, error)]


def test_no_column_of_noise_is_called_important(run):
    write(FEATURES.assign(y=COIN))
    assert "No column's OOB gain beats chance" in run(f"fit {OPTIONS} --report r.html").out
    assert "Most important column None no column beats chance" in words()
    output = run(f"fit {OPTIONS} --set bootstrap=False --report r.html --json")
    assert json.loads(output.out)["importances"] is None
    assert "Most important column" not in words()


def test_a_class_that_cannot_be_audited_is_named_and_not_listed(run):
    y = np.where(np.arange(N) % 20 == 0, "rare", SIGN)
    wrong = int(FEATURES.signal[y == "yes"].idxmax())
    y[wrong] = "no"
    write(FEATURES.assign(y=y))
    output = run(f"audit {OPTIONS} --output out.csv --report r.html")
    listed = pd.read_csv("out.csv")
    assert sorted(listed.row) == np.flatnonzero(y != "rare").tolist()
    assert (listed.row[0], listed.suspect_label[0]) == (wrong, True)
    assert "Cannot be audited: 'rare'" in output.out
    assert "none looks mislabelled" not in output.out + words()
    assert output.err.count("class rare cannot be audited") == 1
    assert "Class rare cannot be audited" in words()
    assert '"given">rare' not in Path("r.html").read_text(encoding="utf-8")
    summary = json.loads(run(f"audit {OPTIONS} --json").out)
    assert summary["unaudited_classes"] == ["rare"]
    assert summary["n_suspect_labels"] == listed.suspect_label.sum()


def test_outliers_whose_labels_the_forest_confirms_are_said_to_be_so(run):
    write(FEATURES.assign(signal=np.sign(FEATURES.signal), y=SIGN))
    assert "none looks mislabelled" in run(f"audit {OPTIONS} --report r.html").out
    assert "none looks mislabelled" in words()


def test_an_audit_of_classes_that_are_all_unrecognised_lists_nothing(run):
    write(FEATURES.assign(y=[f"c{i % 15}" for i in range(N)]))
    output = run(f"audit {OPTIONS} --output out.csv --report r.html")
    assert "and 10 more. The forest hardly recognises" in output.out
    assert pd.read_csv("out.csv").empty
    assert "Suspect labels Unknown" in words()


def test_copied_rows_are_told_wherever_the_score_is(run):
    table = FEATURES.assign(y=COIN, original=np.arange(N) * 7).iloc[np.tile(np.arange(100), 4)]
    write(table)
    output = run(f"fit {OPTIONS} --drop original --json --report r.html")
    (warning,) = json.loads(output.out)["warnings"]
    assert re.search("exact copies.*give --groups", warning)
    assert "sample_weight" not in warning
    assert output.err == f"gapforest: warning: {warning}\n"
    assert words().count(warning) == 1
    assert run(f"fit {OPTIONS} --groups original").err == ""

    X, y = table[FEATURES.columns], table.y
    forest = gf.RandomForestClassifier(**FEW | {"oob_score": False}).fit(X, y)
    with pytest.warns(UserWarning, match="exact copies") as caught:
        page = gf.report(forest, X, y)
    assert [str(each.message) in words(page.html) for each in caught] == [True]


def test_later_dates_get_one_warning_however_many_batches(run, monkeypatch):
    days = pd.date_range("2000-01-01", periods=3000)
    write(pd.DataFrame({"day": days[:N], "y": FEATURES.a}))
    run(f"fit {OPTIONS} --model m")
    write(pd.DataFrame({"day": days}))
    monkeypatch.setattr(sources, "_CELLS_A_BATCH", 1)
    (line,) = run("predict m t.csv --coverage 0.9").err.splitlines()
    assert "'day', many rows lie after the last training date, 2001-02-03" in line


def test_messages_name_options_and_not_arguments(run):
    write(FEATURES.assign(y=np.where(np.arange(N) < 3, "rare", SIGN)))
    assert "Give more --trees" in run("fit t.csv --target y --trees 2").err
    run(f"fit {OPTIONS} --model m")
    assert "class rare: --coverage 0.9 needs" in run("predict m t.csv --coverage 0.9").err
    assert "--coverage 0.9999 needs" in run("predict m t.csv --coverage 0.9999", status=1).err


@pytest.mark.parametrize("n_unknown", [0, 300])
def test_an_identifier_is_said_to_be_ignored_and_is_never_unseen(run, n_unknown):
    X = FEATURES.assign(id=["unknown"] * n_unknown + [f"c{i}x" for i in range(N - n_unknown)])
    write(X.assign(y=SIGN))
    assert "those that occur once count as missing" in run(f"fit {OPTIONS} --model m").out
    assert run("predict m t.csv --output out.parquet").err == ""
    predicted = pd.read_parquet("out.parquet").probability_yes
    assert_array_equal(predicted, gf.load("m").predict_proba(X)[:, 1])


def test_the_reports_figures_are_weighted_and_list_no_row_of_weight_zero():
    weights = np.resize([0, 1, 1, 2], N)
    y = np.where(weights == 0, -999, FEATURES.signal + FEATURES.a * (weights == 2))
    forest = gf.RandomForestRegressor(**FEW | {"n_estimators": 100}).fit(FEATURES, y, weights)
    page = words(gf.report(forest, FEATURES, y).html)
    assert f"R\N{SUPERSCRIPT TWO} {forest.oob_score_:.3f}" in page
    assert "-999" not in page

    y = np.where(weights == 2, COIN, SIGN)
    forest = gf.RandomForestClassifier(**FEW | {"n_estimators": 100}).fit(FEATURES, y, weights)
    assert f"accuracy {forest.oob_score_:.1%}" in words(gf.report(forest, FEATURES, y).html)
