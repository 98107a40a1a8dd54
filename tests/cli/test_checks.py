"""Tuning, and the checks that say whether a score can be trusted."""

import html
import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest, spearmanr
from sklearn.metrics import auc, r2_score, roc_auc_score

import gapforest as gf
from gapforest._report import measures
from gapforest._report.charts import DateAxis
from gapforest._report.checks import Checks
from gapforest._report.effects import Effects
from gapforest._report.findings import Findings

N = 400
r = np.random.default_rng(0)
X = pd.DataFrame(r.normal(size=(N, 3)), columns=["a", "b", "c"])
NOISY = X.a + r.normal(size=N)
RARE = np.where(NOISY > 1.2, "bad", "good")
DAYS = pd.Series(pd.date_range("2020-01-01", periods=N))
FIT = "fit t.csv --target y --trees 30"
FEW = {"n_estimators": 30, "oob_score": True, "random_state": 0, "n_jobs": 1}


@pytest.fixture(autouse=True)
def _no_maps(monkeypatch):
    monkeypatch.setattr(Findings, "map", None)


def summary(run, table, options="", **keywords):
    table.to_csv("t.csv", index=False)
    return json.loads(run(f"{FIT} --json {options}", **keywords).out)


def words():
    body = Path("r.html").read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<.*?>", " ", body)).split())


def checks(table, y, estimator=gf.RandomForestRegressor, **arguments):
    return Checks(Findings(estimator(**FEW).fit(table, y, **arguments), table, y))


def test_a_fit_is_tuned_over_what_is_left_open(run):
    found = summary(run, X.assign(y=NOISY), "--model m", tune=True)
    search = gf.OOBSearch(gf.RandomForestRegressor(**FEW)).fit(X, NOISY)
    assert search.best_params_["min_samples_leaf"] > 1
    assert {name: found["parameters"][name] for name in found["tuned"]} == search.best_params_
    assert_allclose(gf.load("m").predict(X), search.predict(X))
    again = gf.RandomForestRegressor(**found["parameters"]).fit(X, NOISY)
    assert found["oob_score"] == pytest.approx(again.oob_score_)

    printed = run("audit t.csv --target y --trees 30 --set max_features=2", tune=True).out
    assert re.search(r"Tuned out of bag: min_samples_leaf=\d+ \(", printed)
    assert json.loads(run(f"{FIT} --json").out)["parameters"]["min_samples_leaf"] == 1


@pytest.mark.parametrize(
    "command",
    [
        f"{FIT} --set bootstrap=False",
        f"{FIT} --set max_features=1 --set min_samples_leaf=2",
        "audit t.csv --trees 30",
    ],
)
def test_nothing_is_tuned_where_nothing_can_be(run, command):
    X.assign(y=NOISY).to_csv("t.csv", index=False)
    assert json.loads(run(f"{command} --json", tune=True).out)["tuned"] == []


def test_two_classes_lead_with_auc_and_show_the_rare_one(run):
    found = summary(run, X.assign(y=RARE), "--model m --report r.html")
    forest = gf.load("m")
    area = roc_auc_score(RARE == "bad", forest.oob_decision_function_[:, 0])
    assert found["oob_auc"] == pytest.approx(area)
    assert found["verdicts"] == []
    assert "later_score" not in found
    assert re.search(r"Out-of-bag (\S+ \S+)", words())[1] == f"AUC {area:.3f}"
    assert set(re.findall(r"Probability that y is (\w+)", words())) == {"bad"}
    assert re.search(r"OOB (\S+ \S+)", run(FIT).out)[1] == f"AUC: {area:.3f}"

    predicted = pd.read_csv(io.StringIO(run("predict m t.csv --calibrated").out))
    assert_allclose(predicted.filter(like="probability"), forest.predict_calibrated_proba(X))
    assert_array_equal(predicted.prediction, forest.predict(X))
    gf.RandomForestRegressor(2).fit(X, NOISY).save("m")
    assert "needs a classifier" in run("predict m t.csv --calibrated", status=1).err


@pytest.mark.parametrize("y", [r.normal(size=N), r.choice(["x", "y"], N), r.integers(0, 5, N)])
def test_noise_is_called_noise_even_after_tuning(run, y):
    found = summary(run, X.assign(y=y), "--report r.html", tune=True)
    (verdict,) = found["verdicts"]
    assert "learnt nothing" in verdict
    assert verdict in words()
    assert "How the leading columns act" not in words()


@pytest.mark.slow
def test_tuning_does_not_flatter_noise(run):
    r = np.random.default_rng(1)
    tables = [X.assign(y=r.permutation(N) % 2) for _ in range(8)]
    areas = [summary(run, table, tune=True)["oob_auc"] for table in tables]
    # Two standard errors of the mean above chance.
    assert np.mean(areas) < 0.53


def test_a_signal_in_a_few_rows_is_not_called_noise():
    assert not checks(X, X.b + 100 * (X.a > 2.2)).has_learnt_nothing


def test_a_class_that_is_never_out_of_bag_is_not_taken_for_noise(run):
    table = X.assign(y=np.where(NOISY > 2.8, "rare", "usual"))
    (verdict,) = summary(run, table, "--set class_weight=balanced")["verdicts"]
    assert verdict.startswith("Most rows of class 'rare' were never out of bag")


def test_one_class_alone_gives_no_score_and_no_tuning(run):
    table = X.assign(y=np.where(NOISY > 2.8, "rare", "usual"))
    found = summary(run, table, "--set class_weight=balanced --report r.html", tune=True)
    assert (found["oob_error"], found["oob_score"], found["tuned"]) == (None, None, [])
    assert not re.search("Out-of-bag (accuracy|score)", words())
    assert "OOB error: unknown" in run(f"{FIT} --set class_weight=balanced").out


def test_a_class_that_is_never_predicted_is_named(run):
    X.assign(y=np.where(NOISY > 2, "bad", "good")).to_csv("t.csv", index=False)
    printed = run(f"{FIT} --set min_samples_leaf=60").out
    assert "never predicts 'bad': out of bag it does so for 0 of the rows" in printed
    assert f"the table has {sum(NOISY > 2)}. To find such rows, rank them" in printed


def test_a_constant_target_and_shared_gains_are_told_of(run):
    X.assign(y=1.5).to_csv("t.csv", index=False)
    assert "R^2 0.000\n\nThe target is the same in every row" in run(FIT).out
    (verdict,) = summary(run, X.assign(y=NOISY), "--set splitter=oblique")["verdicts"]
    assert "an idle column can seem to beat chance" in verdict


def test_labels_that_cannot_be_audited_are_not_vouched_for(run):
    X.assign(y=np.where(np.arange(N) % 20, "usual", "rare")).to_csv("t.csv", index=False)
    printed = run("audit t.csv --target y --trees 30 --report r.html").out
    assert "Suspect labels: unknown" in printed
    assert "Suspect labels Unknown class rare cannot be audited" in words()
    assert "none looks mislabelled" not in printed
    assert "never predicts 'rare'" in words()
    assert "rank them" not in words()
    assert not re.search("The rows that fit in least|enough trees", words())


LEAKS = {
    "number": (np.exp(2 * NOISY), np.exp(2 * NOISY) * 1.19),
    "level": (RARE, np.where(RARE == "bad", "written off", r.choice(["paid", "open"], N))),
    "missing": (RARE, np.where(RARE == "bad", r.random(N), np.nan)),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_column_that_gives_the_target_away_is_named(run, kind):
    y, leak = LEAKS[kind]
    X.assign(leak=leak, y=y).to_csv("t.csv", index=False)
    said = "Column 'leak' all but gives the target away"
    assert said in run(f"{FIT} --report r.html").out
    assert said in words()
    assert ("if missing" in words()) == (kind == "missing")


def test_a_target_that_takes_two_columns_is_no_leak():
    assert checks(X, X.a + X.b).verdicts == []


def test_the_later_score_is_that_of_a_forest_of_the_earlier_rows(run):
    table, y = X.assign(born=DAYS[::-1].to_numpy() - np.timedelta64(9000, "D"), day=DAYS), X.a
    y = y + np.arange(N) / 50
    found = summary(run, table.assign(y=y), "--report r.html")
    earlier = gf.RandomForestRegressor(**FEW).fit(table[:320], y[:320])
    assert found["later_score"] == pytest.approx(earlier.score(table[320:], y[320:]))
    (verdict,) = found["verdicts"]
    same_rows = gf.RandomForestRegressor(**FEW).fit(table, y).oob_prediction_[320:]
    assert f"{r2_score(y[320:], same_rows):.3f} out of bag" in verdict
    assert f"on later rows {found['later_score']:.3f} from 2020-11-16" in words()
    assert summary(run, X.assign(day=DAYS[0], y=y))["later_score"] is None


def test_later_rows_have_their_own_baseline_weights_and_classes():
    y = np.where(np.arange(N) >= 340, "new", RARE)
    weights = np.resize([0, 1, 1, 1.2], N)
    found = checks(X.assign(day=DAYS), y, gf.RandomForestClassifier, sample_weight=weights).later
    share = np.average(y[320:] == "new", weights=weights[320:])
    assert found.figures[0].meaning == f"always saying 'new' gives {share:.1%}"
    assert found.figures[0].value <= 1 - share


def test_no_later_row_is_predicted_from_its_own_group():
    groups = np.arange(N) % 40
    table = X.iloc[groups].reset_index(drop=True).assign(day=DAYS)
    y = NOISY[::-1].to_numpy()[groups] + X.b / 100
    assert checks(table, y).later.figures[0].value > 0.8
    assert checks(table, y, groups=groups).later.figures[0].value < 0.2
    assert checks(table, table.a, groups=groups).later.figures[0].value > 0.7


def test_effects_are_partial_dependence_with_levels_by_name():
    table = X.assign(pet=r.choice(["owl", "ant", "cat"], N))
    y = X.a + 3 * (table.pet == "owl")
    forest = gf.RandomForestRegressor(**FEW).fit(table, y)
    (effect,) = Effects(Findings(forest, table, y)).of(3)
    expected = forest.partial_dependence(table, "pet")
    assert_array_equal(effect.grid, expected.grid_values[0])
    assert_allclose(effect.values, expected.average)


def test_a_date_acts_by_the_weekdays_of_its_own_zone():
    table = X.assign(day=DAYS.dt.tz_localize("Asia/Tokyo"))
    y = 5.0 * (DAYS.dt.day_name() == "Sunday") + X.a / 10
    effects = Effects(Findings(gf.RandomForestRegressor(**FEW).fit(table, y), table, y)).of(3)
    assert [effect.title for effect in effects] == ["day: weekday"]
    assert_allclose(effects[0].values[0], 5 * (effects[0].grid == "Sunday"), atol=0.3)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.floats(-3e9, 3e9), st.floats(1, 10))
def test_an_axis_of_dates_has_a_few_ticks_within_it(start, digits):
    places, names = zip(*DateAxis.around(start, start + 10**digits).ticks(), strict=True)
    assert 2 <= len(set(names)) == len(names) <= 4
    assert 0 <= min(places) < max(places) <= 100


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 3))
def test_the_measures_agree_with_their_references(seed, digits):
    r = np.random.default_rng(seed)
    shares, weights = r.random(100).round(digits), r.integers(1, 4, 100)
    labels = (r.random(100) < shares).astype(int)
    both = np.column_stack([1 - shares, shares])
    rows = measures.Scored(labels, both, weights / weights.sum(), None)
    expected = roc_auc_score(labels, shares, sample_weight=weights)
    assert measures.auc(rows, 1)[0] == pytest.approx(expected)
    assert auc(*measures.roc_curve(rows, 1)) == pytest.approx(expected)
    by_rank = spearmanr(labels.repeat(weights), shares.repeat(weights)).statistic
    assert measures.rank_correlation(labels, shares, rows.weights) == pytest.approx(by_rank)

    # Copies that are known as a group add no certainty.
    plain = measures.Scored(labels, both, np.full(100, 0.01), None)
    twice = np.arange(200) // 2
    copied = measures.Scored(labels[twice], both[twice], np.full(200, 0.005), twice)
    assert_allclose(measures.auc(copied, 1), measures.auc(plain, 1))
    wilson = binomtest(labels.sum(), 100).proportion_ci(method="wilson")
    assert_allclose(measures.reliability(copied, 1, 1)[2].ravel(), wilson, atol=1e-4)
