"""Names, times and levels, where they meet the conventions of scikit-learn and shap."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gapforest as gf


@pytest.fixture(scope="module")
def flats():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.random((80, 3)), columns=["age", "floor", "area"])
    return X, X["area"] - X["age"] + generator.normal(size=80)


@pytest.mark.parametrize("by_name", [dict, pd.Series])
def test_monotonic_constraints_may_be_given_by_name(flats, by_name):
    X, y = flats
    named, listed = (
        gf.RandomForestRegressor(5, monotonic_cst=signs, random_state=0).fit(X, y)
        for signs in (by_name({"area": 1, "age": -1}), [-1, 0, 1])
    )
    assert_array_equal(named.predict(X), listed.predict(X))
    assert named.to_sklearn().monotonic_cst == [-1, 0, 1]


@pytest.mark.parametrize("by_name", [dict, pd.Series])
def test_constraints_by_name_are_saved(flats, by_name, tmp_path):
    forest = gf.ExtraTreesRegressor(2, monotonic_cst=by_name({"area": 1}))
    forest.fit(*flats).save(tmp_path / "model")
    assert gf.load(tmp_path / "model").monotonic_cst == {"area": 1}


@pytest.mark.parametrize(
    ("signs", "as_array", "cause"),
    [
        ({"size": 1}, False, "names 'size', but X has no such column"),
        ({"area": 1}, True, "X has no feature names"),
        ({"area": 2}, False, "-1, 0 or 1"),
    ],
)
def test_bad_constraints_by_name_are_refused(flats, signs, as_array, cause):
    X, y = flats
    with pytest.raises(ValueError, match=f"monotonic_cst.*{cause}"):
        gf.RandomForestRegressor(2, monotonic_cst=signs).fit(X.to_numpy() if as_array else X, y)


@pytest.mark.parametrize("unit", ["M8[us]", "m8[ns]"])
def test_an_export_says_that_it_takes_times_as_seconds(unit):
    days = np.arange(7)
    X = pd.DataFrame({"when": days.astype(f"{unit[0]}8[D]").astype(unit)})
    forest = gf.RandomForestRegressor(3, random_state=0).fit(X, days)
    with pytest.warns(UserWarning, match="times in column 'when' as seconds"):
        export = forest.to_sklearn()
    assert_allclose(export.predict(X.assign(when=days * 86_400)), forest.predict(X))


def test_an_object_is_the_level_that_str_made_of_it():
    quarters = pd.DataFrame({"x": pd.period_range("2020Q1", periods=3, freq="Q")})
    forest = gf.RandomForestRegressor(2).fit(quarters.astype(str), range(3))
    assert forest._read(quarters)[:, 0].tolist() == [0, 1, 2]


def test_shaps_scatter_and_violin_draw_times_gaps_and_unseen_levels(flats):
    shap, pyplot = map(pytest.importorskip, ["shap", "matplotlib.pyplot"])
    pyplot.switch_backend("agg")
    X = pd.DataFrame(
        {
            "sold": pd.to_datetime([None, *range(79)], unit="D"),
            "town": ["Ayr", "Bath", None, "Ayr"] * 20,
            "rooms": pd.Categorical([10, 20, 40, None] * 20),
        }
    )
    forest = gf.RandomForestRegressor(3, random_state=0).fit(X, flats[1])
    X.loc[0, "town"] = "Cork"
    explanation = shap.Explanation(**forest.explain(X))
    assert_array_equal(explanation.data[:4, 2], [10, 20, 40, np.nan])
    for name, colour in [("sold", "town"), ("town", "rooms"), ("rooms", "sold")]:
        axes = shap.plots.scatter(explanation[:, name], color=explanation[:, colour], show=False)
        axes.figure.canvas.draw()
        assert axes.get_xlabel() == name
        if name == "town":
            ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
            assert (ticks["Ayr"], ticks["Bath"]) == (0, 1)
    pyplot.figure()
    shap.plots.violin(explanation, show=False)
    assert {label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels()} == set(X)
    pyplot.close("all")
