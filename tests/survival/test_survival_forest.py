"""What users give a survival forest, and what the other tools make of one."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import gapforest as gf
from lifetimes import censored, cohort, concordance, lifetimes

Forest = gf.RandomSurvivalForest
X, Y = cohort()
EVENTS, TIMES = Y["event"], Y["time"]


def clinic(n_rows, seed):
    """Text, a date and missing values all matter; `noise` and `ward` do not."""
    generator = np.random.default_rng(seed)
    site, day = generator.integers(12, size=n_rows), generator.integers(700, size=n_rows)
    dose = np.where(generator.random(n_rows) < 0.3, np.nan, generator.normal(size=n_rows))
    frame = pd.DataFrame(
        {
            "site": [f"site {each}" for each in site],
            "day": pd.to_datetime(day, unit="D"),
            "dose": dose,
            "noise": generator.normal(size=n_rows),
            "ward": [f"ward {each}" for each in generator.integers(30, size=n_rows)],
        }
    )
    return frame, censored((site % 3 - 1) * 0.7 + day / 400 + np.isnan(dose) - 1, generator)


@pytest.fixture(scope="module")
def fitted():
    frame, y = clinic(1500, 0)
    return Forest(40, min_samples_leaf=8, oob_score=True, random_state=0).fit(frame, y), frame, y


@pytest.mark.parametrize(
    "y",
    [
        pd.DataFrame({"died": EVENTS, "days": TIMES}),
        pd.DataFrame({"days": TIMES, "died": EVENTS * 1}),
        pd.DataFrame({"died": np.where(EVENTS, "Yes", "no"), "days": TIMES}).astype(
            {"died": "category"}
        ),
        pd.DataFrame({"died": EVENTS, "days": TIMES}).convert_dtypes(),
        pl.DataFrame({"died": EVENTS, "days": TIMES}),
        pa.table({"died": EVENTS, "days": TIMES}),
        np.rec.fromarrays([EVENTS * 1.0, TIMES], names="Status,Survival_in_days"),
        np.column_stack([EVENTS, TIMES]),
        Y.tolist(),
        list(Y),
    ],
)
def test_every_form_of_y_gives_the_same_forest(y):
    expected, found = (Forest(2, random_state=0).fit(X, each) for each in (Y, y))
    assert_array_equal(found.predict(X), expected.predict(X))
    assert found.score(X, y) == pytest.approx(concordance(Y, expected.predict(X)))


HOURS = np.ceil(100 * TIMES).astype("m8[h]")


@pytest.mark.parametrize(
    "y",
    [
        np.rec.fromarrays([EVENTS, HOURS]),
        pd.DataFrame({"followed": HOURS.astype("m8[ns]"), "died": EVENTS}),
        pl.DataFrame({"died": EVENTS, "followed": HOURS.astype("m8[ms]")}),
        pa.table({"died": EVENTS, "followed": HOURS.astype("m8[s]")}),
        list(zip(EVENTS, HOURS.tolist(), strict=True)),
    ],
)
def test_durations_are_read_as_days(y):
    assert_array_equal(Forest(1).fit(X, y).unique_times_, np.unique(HOURS).astype(int) / 24)


def test_an_event_that_is_named_for_its_opposite_is_doubted():
    with pytest.warns(UserWarning, match="'is_censored' of y.*says the opposite"):
        Forest(1).fit(X, pd.DataFrame({"is_censored": ~EVENTS, "days": TIMES}))
    for name in ("cens", "uncensored", "not_censored"):
        Forest(1).fit(X, pd.DataFrame({name: EVENTS, "days": TIMES}))


def test_step_functions_are_equal_by_value(fitted):
    forest, frame, _ = fitted
    first, other, again = forest.predict_survival_function(frame.iloc[[0, 1, 0]])
    assert first == again != other


def changed(values, value):
    return [value, *values[1:].tolist()]


@pytest.mark.parametrize(
    ("events", "times", "message"),
    [
        (EVENTS & False, TIMES, "no event: every row is censored"),
        (EVENTS, changed(TIMES, -1), r"time, column 't' of y.*not negative.*-1"),
        (EVENTS, changed(TIMES, np.inf), "time, column 't' of y, must be a finite"),
        (EVENTS, changed(TIMES, "soon"), "time, column 't' of y.*'soon'"),
        (EVENTS, changed(TIMES, np.nan), "time, column 't' of y, is missing in 1 of"),
        (changed(EVENTS, None), TIMES, "event, column 'e' of y, is missing in 1 of"),
        (EVENTS + 1, TIMES, r"event, column 'e' of y, must be yes or no.*holds 1, 2\."),
        (np.where(EVENTS, "dead", "alive"), TIMES, "column 'e' of y, must be yes or no.*'dead'"),
        (EVENTS, pd.to_datetime(TIMES, unit="D"), "'t' of y holds dates"),
        (EVENTS, pd.to_timedelta(changed(TIMES, None), unit="D"), "'t' of y, is missing in 1 of"),
        (EVENTS, pd.to_timedelta(changed(TIMES, -1), unit="D"), "'t' of y.*not negative"),
        (EVENTS[1:], TIMES[1:], "150 rows and y has 149"),
    ],
)
@pytest.mark.parametrize("order", [["e", "t"], ["t", "e"]])
def test_bad_lifetimes_are_refused_by_name(events, times, message, order):
    with pytest.raises(ValueError, match=message):
        Forest(1).fit(X, pd.DataFrame({"e": events, "t": times})[order])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.fit(X, None), "requires y"),
        (lambda f: f.fit(X, TIMES), r"two columns.*shape is \(150,\)"),
        (lambda f: f.fit(X, X), r"two columns.*shape is \(150, 4\)"),
        (lambda f: f.fit(X, np.ma.masked_less(np.c_[EVENTS, TIMES], 0.1)), "missing values"),
        (lambda f: f.fit(X, Y, ~EVENTS), "every row with a weight above 0 is censored"),
        (lambda f: f.score(X, lifetimes(True, np.ones(150))), "needs a pair of rows"),
        (lambda f: f.predict_survival_function(X, [1, 2]), "Times go by name"),
        (lambda f: f.predict_survival_function(X, times=[]), "one time or a list"),
        (lambda f: f.predict_survival_function(X, times=[1, -1]), "not negative; got -1"),
        (lambda f: f.predict_survival_function(X, times=np.nan), "finite"),
        (lambda f: f.predict_survival_function(X, times=[pd.Timedelta(days=1)]), "plain numbers"),
        (lambda f: f.set_params(low_memory=True).fit(X, Y).predict_survival_function(X), "low_mem"),
        (
            lambda f: f.set_params(bootstrap=False).fit(X, Y).predict_survival_function(),
            "bootstrap",
        ),
        (lambda f: f.set_params(n_estimators=3, warm_start=True).fit(X[1:], Y[1:]), "one training"),
        (
            lambda f: f.set_params(n_estimators=3, warm_start=True).fit(
                X, np.c_[EVENTS, 2 * TIMES]
            ),
            "one training",
        ),
        (lambda f: f.rebuild_leaf_samples(X, Y[::-1]), "y is not the training data"),
        (lambda f: f.oob_permutation_importance(X, Y), "Use oob_importance"),
        (lambda f: gf.plot.oob_curve(f), "only its oob_score_"),
        (lambda f: f.to_sklearn(), "no survival trees"),
        (lambda f: gf.OOBSearch(f, scoring="r2").fit(X, Y), "nothing of censoring"),
    ],
)
def test_what_cannot_work_says_why(call, message):
    with pytest.raises(ValueError, match=message):
        call(Forest(2, random_state=0).fit(X, Y))


def test_it_has_no_trees_of_scikit_learns_and_can_still_be_displayed(fitted):
    with pytest.raises(AttributeError, match="no survival trees"):
        _ = fitted[0].estimators_
    assert "unique_times_" in dir(fitted[0])
    assert "RandomSurvivalForest" in fitted[0]._repr_html_()


def test_the_out_of_bag_concordance_is_that_of_new_rows(fitted):
    held_out = fitted[0].score(*clinic(4000, 1))
    assert held_out > 0.69
    assert fitted[0].oob_score_ == pytest.approx(held_out, abs=0.02)
    assert cross_val_score(Forest(10, random_state=0), X, Y, cv=2).min() > 0.6


def test_noise_has_no_concordance_and_no_importance():
    noise = np.random.default_rng(5).normal(size=(1500, 10))
    forest = Forest(40, oob_score=True, random_state=0).fit(noise, cohort(1500)[1])
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.03)
    assert forest.oob_importance().z_scores.max() < 3


def test_importances_and_selection_find_the_planted_columns(fitted):
    forest, frame, y = fitted
    z_scores = forest.oob_importance().z_scores
    assert z_scores[:3].min() > 5
    assert z_scores[3:].max() < 3
    assert forest.feature_importances_[0] > forest.feature_importances_[4]
    for targets in (y, pd.DataFrame(y)):
        selector = gf.ForestSelector(random_state=0).fit(frame[:500], targets[:500])
        assert list(selector.get_feature_names_out()) == ["site", "day", "dose"]


def test_explanations_are_of_the_risk(fitted):
    forest, frame, _ = fitted
    rows, risks = frame[:30], forest.predict(frame[:30])
    explanation = forest.explain(rows)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, risks)
    dependence = forest.partial_dependence(rows, "site")
    expected = [forest.predict(rows.assign(site=each)).mean() for each in dependence.grid_values[0]]
    assert_allclose(dependence.average[0], expected)


def test_onnx_gives_the_risk():
    runtime = pytest.importorskip("onnxruntime")
    forest = Forest(5, random_state=0).fit(X, Y)
    session = runtime.InferenceSession(forest.to_onnx().SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0].ravel(), forest.predict(X), rtol=1e-6)


def test_rows_are_close_to_rows_of_like_risk(fitted):
    forest, frame, _ = fitted
    proximities = forest.proximity()
    assert_allclose(proximities.sum(axis=1), 1, rtol=1e-5)
    risks = forest.predict(frame)
    assert np.corrcoef(proximities @ risks, risks)[0, 1] > 0.85


def test_a_search_goes_by_concordance_or_by_a_callable():
    search = gf.OOBSearch(Forest(30, oob_score=True, random_state=0)).fit(X, Y)
    assert search.best_score_ == pytest.approx(search.best_estimator_.oob_score_)
    assert search.predict_survival_function(X, True).shape == (150, len(search.unique_times_))
    grid = {"min_samples_leaf": [75, 5]}
    search.set_params(param_grid=grid, scoring=lambda f, X, y: concordance(y, f.predict(X)))
    assert search.fit(X, Y).best_params_ == {"min_samples_leaf": 5}
    assert search.best_score_ == pytest.approx(search.best_estimator_.oob_score_)


def test_copied_rows_are_told_of_and_groups_mend_them():
    noise, y = np.random.default_rng(1).normal(size=(150, 5)).repeat(3, axis=0), Y.repeat(3)
    forest = Forest(30, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="exact copies"):
        assert forest.fit(noise, y).oob_score_ > 0.7
    assert forest.fit(noise, y, groups=np.arange(450) // 3).oob_score_ < 0.58


def test_the_plot_draws_each_rows_curve(fitted):
    forest, frame, _ = fitted
    ax = gf.plot.survival_curves(forest, frame[5:7], ax=Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["5", "6"]
    times, chances = ax.lines[1].get_data()
    assert_allclose(chances, forest.predict_survival_function(frame[6:7])[0](times))
    ax = gf.plot.survival_curves(forest, frame[:30], ax=Figure().add_subplot())
    assert_allclose(ax.collections[0].get_array(), forest.predict(frame[:30]))
    with pytest.raises(TypeError, match="needs a survival forest"):
        gf.plot.survival_curves(gf.RandomForestRegressor(), frame)
