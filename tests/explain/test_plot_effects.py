import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gapforest as gf

Figure = pytest.importorskip("matplotlib.figure").Figure

# Invalid mathtext, which raises when parsed.
ODD = r"$\oops{$"


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def riders():
    """Twenty years without a trend, in which weekends are quiet."""
    generator, n = np.random.default_rng(0), 7_000
    X = pd.DataFrame(
        {
            "day": pd.date_range("2000-01-01", periods=n),
            ODD: generator.choice([ODD, "bus", "tram"], n),
            "stop": generator.integers(0, 50, n).astype(str).astype(object) + " Street",
            "heat": generator.normal(size=n),
            "wait": pd.to_timedelta(generator.integers(0, 10, n), "h"),
        }
    )
    y = 10.0 * (X.day.dt.day_of_week < 5) + (X[ODD] == "bus") - (X[ODD] == ODD) + X.heat
    forest = gf.RandomForestRegressor(3, max_depth=8, max_features=None, random_state=0)
    return forest.fit(X, y), X, y


def test_a_number_gets_its_curve_and_some_rows_theirs(riders, ax):
    forest, X, _ = riders
    assert gf.plot.effects(forest, X, "heat", kind="both", ax=ax) is ax
    result = forest.partial_dependence(X, "heat")
    assert_allclose(ax.lines[0].get_xydata().T, [result.grid_values[0], result.average[0]])
    assert len(ax.collections[0].get_segments()) == 200
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("heat", "Prediction")


def test_levels_get_sorted_bars_from_the_mean_and_stay_text(riders, ax):
    forest, X, _ = riders
    gf.plot.effects(forest, X, ODD, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == [ODD, "tram", "bus"]
    assert_allclose([bar.get_x() for bar in ax.patches], forest.predict(X).mean())
    ends = [bar.get_x() + bar.get_width() for bar in ax.patches]
    assert_allclose(ends, np.sort(forest.partial_dependence(X, ODD).average[0]))
    ax.figure.savefig(io.BytesIO(), format="svg")


def test_a_pair_gets_a_map_with_its_levels_beside_it(riders, ax):
    forest, X, _ = riders
    gf.plot.effects(forest, X, (ODD, "heat"), ax=ax)
    expected = forest.partial_dependence(X, (ODD, "heat")).average[0]
    assert_allclose(ax.collections[0].get_array(), expected[[0, 2, 1]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("heat", ODD)


def test_a_weekly_cycle_shows_no_false_waves(riders):
    forest, X, _ = riders
    curve, pair = Figure().subplots(2)
    gf.plot.effects(forest, X, ["day", ("day", ODD)], ax=[curve, pair])
    smooth, fine = (line.get_ydata() for line in curve.lines)
    assert np.ptp(smooth) < 1.5
    assert np.ptp(fine) > 9
    assert np.ptp(pair.collections[0].get_array()[0]) < 2


def test_each_item_gets_a_panel(riders):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    forest, X, _ = riders
    stops, waits = gf.plot.effects(forest, X, ["stop", 4], kind="individual")
    assert "15 highest and 15 lowest of 50 levels" in stops.get_ylabel()
    assert waits.get_xlabel() == "wait (hours)"
    assert not waits.lines
    pyplot.close("all")


@pytest.mark.parametrize(
    ("classes", "output", "label"),
    [(["a", "b"], None, "b"), (["a", ODD], ODD, ODD), ([1, 2, 3], 1, 1), (list("abc"), 2, "c")],
)
def test_the_output_is_a_label_or_a_position(ax, classes, output, label):
    X = np.arange(30.0)[:, None]
    forest = gf.RandomForestClassifier(2).fit(X, np.repeat(classes, 30 // len(classes)))
    gf.plot.effects(forest, X, 0, output=output, ax=ax)
    shares = forest.predict_proba(X)[:, forest.classes_.tolist().index(label)]
    assert_allclose(ax.lines[0].get_ydata(), shares)
    assert ax.get_ylabel() == f"Probability of class {label}"
    assert not ax.yaxis.label.get_parse_math()


@pytest.mark.parametrize(
    ("features", "options", "cause"),
    [
        (0, {}, r"choose one with output=, a class \('a', 'b', 'c'\)"),
        (0, {"output": "d"}, "output must be a class"),
        ([], {}, "1 to 24 panels"),
        ((0, 1, 2), {}, "one column or a pair"),
        (0, {"kind": "ice"}, "kind must be"),
        ((0, 1), {"kind": "both"}, "only kind='average'"),
        ([0, 1], {"output": 0}, "one Axes for each panel"),
    ],
)
def test_what_cannot_be_drawn_is_refused(ax, features, options, cause):
    forest = gf.RandomForestClassifier(1).fit(np.eye(3), list("abc"))
    with pytest.raises(ValueError, match=cause):
        gf.plot.effects(forest, np.eye(3), features, ax=ax, **options)


def test_only_supervised_forests_have_effects():
    with pytest.raises(TypeError, match="supervised forests; got IsolationForest"):
        gf.plot.effects(gf.IsolationForest(n_estimators=1).fit(np.eye(3)), np.eye(3), 0)


def test_a_survival_forest_shows_its_risk(ax):
    X = np.arange(40.0)[:, None]
    y = pd.DataFrame({"event": True, "time": 50 - X[:, 0]})
    forest = gf.RandomSurvivalForest(5, random_state=0).fit(X, y)
    assert gf.plot.effects(forest, X, 0, ax=ax).get_ylabel() == "Risk"
    assert_allclose(ax.lines[0].get_ydata(), forest.predict(X))
