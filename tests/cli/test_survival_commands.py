"""--event and --at, and the report on a survival forest."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gapforest as gf
from gapforest._report import findings
from gapforest._report.survival import kaplan_meier
from lifetimes import censored, cohort, estimates, lifetimes

FIT = "fit trial.csv --target days --event died --trees 30"


@pytest.fixture(autouse=True)
def _without_maps(monkeypatch):
    """t-SNE takes longer than all else here, and any coordinates will do."""
    monkeypatch.setattr(
        findings.Findings,
        "_coordinates",
        lambda _, forest: np.random.default_rng(0).random((forest._model.training.n_rows, 2)),
    )


@pytest.fixture
def trial():
    generator = np.random.default_rng(0)
    age, arm = generator.integers(30, 90, 300), generator.choice(["drug", "placebo"], 300)
    y = censored((age - 60) / 15 + (arm == "placebo"), generator)
    frame = pd.DataFrame(
        {
            "age": age,
            "arm": arm,
            "entry": pd.to_datetime(generator.integers(18000, 19000, 300), unit="D"),
            "days": np.ceil(300 * y["time"]),
            "died": np.where(y["event"], "yes", "no"),
        }
    )
    frame.to_csv("trial.csv", index=False)
    return frame


def test_a_table_goes_to_risks_and_chances(run, trial):
    trial.loc[0, "died"], trial.loc[1, "days"] = None, None
    trial.to_csv("trial.csv", index=False)
    found = json.loads(run(f"{FIT} --model m --json", tune=True).out)
    assert (found["task"], found["event"], found["n_rows"]) == ("survival", "died", 298)
    assert found["n_events"] == (trial.died[2:] == "yes").sum()
    assert list(found["columns"]) == ["age", "arm", "entry"]
    assert min(found["oob_score"], found["later_score"]) > 0.7
    assert found["importances"][0]["column"] == "age"
    assert found["warnings"] == ["Left out 2 rows with no value of 'days' or of 'died'."]

    table = pd.read_csv(io.StringIO(run("predict m trial.csv --at 365 --at 30.5").out))
    assert list(table) == ["risk", "survival_365", "survival_30.5"]
    forest, X = gf.load("m"), trial[["age", "arm", "entry"]]
    assert_allclose(table.risk, forest.predict(X))
    assert_allclose(table.iloc[:, 1:], forest.predict_survival_function(X, True, times=[365, 30.5]))
    assert "No training row was followed" in run("predict m trial.csv --at 1e6").err


def test_an_audit_lists_a_row_that_lasted_against_all_odds(run, trial):
    trial.loc[7, ["age", "arm", "days", "died"]] = 89, "placebo", 900, "no"
    trial.to_csv("trial.csv", index=False)
    command = "audit trial.csv --target days --event died --set min_samples_leaf=15 --top 3"
    listed = json.loads(run(f"{command} --json").out)["outliers"]
    assert list(listed[0]) == ["row", "outlier_score", "given", "event", "risk"]
    assert 7 in [each["row"] for each in listed]
    assert "OOB concordance: 0.7" in run(f"{command} --report page.html").out
    page = Path("page.html").read_text(encoding="utf-8")
    for text in ("Out-of-bag concordance", 'id="risk-groups"', "Highest risk", "900, censored"):
        assert text in page


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit trial.csv --target days --event arm", "column 'arm', must be yes or no"),
        ("fit trial.csv --target age --event days", "column 'days', must be yes or no"),
        ("fit trial.csv --target days --event days", "cannot be in --target"),
        ("fit trial.csv --target days --event died --task regress", "leave --task out"),
        ("audit trial.csv --event died", "--event needs --target"),
        ("fit trial.csv --target days --event died --set criterion=gini", "has no parameter"),
        ("predict m trial.csv --at 365", "--at needs a model that was fitted with --event"),
        ("predict m trial.csv --at soon", "is not a time"),
    ],
)
def test_a_slip_gets_one_line(run, trial, command, message):
    gf.RandomForestRegressor(1).fit(trial[["age"]], trial.days).save("m")
    assert message in run(command, status=1).err


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize("parameters", [{"bootstrap": False}, {"low_memory": True}])
@pytest.mark.parametrize("n_events", [1, 40])
def test_a_report_needs_neither_bags_nor_many_events(parameters, n_events):
    X, y = cohort(40)
    y = pd.DataFrame(lifetimes(np.arange(40) < n_events, y["time"]))
    forest = gf.RandomSurvivalForest(10, random_state=0, **parameters).fit(X, y)
    assert ('id="risk-groups"' in gf.report(forest, X, y).html) == forest.bootstrap


def test_the_groups_curves_are_kaplan_meiers():
    (_, y), times = cohort(60, decimals=1), np.linspace(0, 3, 9)
    weights = 1 + np.arange(60) % 3 / 2
    assert_allclose(kaplan_meier(y, weights, times), estimates(y, weights, times)[0])


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_files_durations_are_days_whatever_its_tick(run, trial, unit):
    trial.loc[0, "days"] = None
    trial.assign(days=pd.to_timedelta(trial.days, "D").dt.as_unit(unit)).to_parquet("t.parquet")
    assert "read as days" in run("fit t.parquet --target days --event died --model m").err
    assert_allclose(gf.load("m").unique_times_, np.unique(trial.days[1:]))


@pytest.mark.parametrize(
    ("copied", "said"), [("days", "for the events' times"), ("died", "whether the event happened")]
)
def test_a_copy_of_the_time_or_of_the_event_is_called_a_leak(run, trial, copied, said):
    table = trial.drop(columns=["age", "entry"])
    table.assign(leak=trial[copied]).to_csv("trial.csv", index=False)
    (verdict,) = json.loads(run(f"{FIT} --json").out)["verdicts"]
    assert verdict.startswith("Column 'leak' all but gives the target away")
    assert said in verdict
