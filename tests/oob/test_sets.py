"""Prediction sets: their definition, and their coverage of each class on new rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits

import gapforest as gf
from helpers import table


def lowest_covered(shares, coverage):
    return np.sort(shares)[::-1][int(np.ceil((len(shares) + 1) * coverage)) - 1]


def coverage_by_class(forest, X, y, weights=None):
    holds = forest.predict_set(X)[np.arange(len(y)), y]
    weights = np.ones(len(y)) if weights is None else weights
    return np.bincount(y, holds * weights) / np.bincount(y, weights)


@pytest.mark.parametrize("store", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
def test_sets_follow_the_definition(store, is_weighted):
    X, y = table(gf.RandomForestClassifier, 400)
    counts = np.arange(300) % 6 > (0 if is_weighted else -1)
    forest = gf.RandomForestClassifier(60, oob_score=True, store_leaf_samples=store, random_state=0)
    shares, y = forest.fit(X[:300], y[:300], 3 * counts).oob_decision_function_, y[:300]
    own = shares[np.arange(300), y]
    pooled = lowest_covered(own[counts], 0.77)
    by_class = [lowest_covered(own[counts & (y == label)], 0.77) for label in range(3)]
    for rows, seen in [(None, shares), (X[300:], forest.predict_proba(X[300:]))]:
        is_predicted = np.eye(3, dtype=bool)[seen.argmax(axis=1)]
        for per_class, limits in [(False, pooled), (True, by_class)]:
            found = forest.predict_set(rows, coverage=0.77, per_class=per_class)
            assert_array_equal(found, (seen >= limits) | is_predicted)


def test_a_set_holds_the_predicted_class():
    X, y = load_digits(return_X_y=True)
    forest = gf.RandomForestClassifier(40, random_state=0).fit(X[::2], y[::2])
    assert forest.predict_set(X[1::2])[np.arange(898), forest.predict(X[1::2])].all()
    assert forest.predict_set(per_class=False).any(axis=1).all()


def test_a_class_that_is_too_small_takes_the_pooled_limit():
    X, _ = table(gf.RandomForestClassifier)
    forest = gf.RandomForestClassifier(40, random_state=0)
    forest.fit(X, np.where(X[:, 0] < np.sort(X[:, 0])[5], "rare", "usual"))
    with pytest.warns(UserWarning, match="class rare: coverage=0.9 needs 9") as caught:
        members = forest.predict_set(X)
    assert len(caught) == 1
    assert_array_equal(members[:, 0], forest.predict_set(X, per_class=False)[:, 0])


def test_a_class_of_weight_zero_is_in_no_set():
    X, y = table(gf.RandomForestClassifier)
    forest = gf.RandomForestClassifier(60, random_state=0).fit(X, y, y < 2)
    assert not forest.predict_set(X, coverage=0.95)[:, 2].any()


@pytest.mark.parametrize("oob_score", [True, False])
@pytest.mark.parametrize(("before", "after"), [("soft", "hard"), ("hard", "soft")])
def test_a_change_of_voting_keeps_the_coverage(oob_score, before, after):
    X, y = population("continuous", 6000, seed=0)[:2]
    forest = gf.RandomForestClassifier(
        50, min_samples_leaf=25, oob_score=oob_score, voting=before, random_state=0
    ).fit(X[:3000], y[:3000])
    X, y = X[3000:], y[3000:]
    members, issues = forest.predict_set(X), forest.label_issues(X[y < 2], y[y < 2])
    forest.set_params(voting=after)
    assert coverage_by_class(forest, X, y).min() > 0.85
    if oob_score:
        members[np.arange(3000), forest.predict(X)] = True
        assert (forest.predict_set(X) != members).mean() < 0.002
        assert_array_equal(forest.label_issues(X[y < 2], y[y < 2]).rows, issues.rows)


def test_sets_for_later_dates_are_told():
    X, y = table(gf.RandomForestClassifier)
    X = pd.DataFrame({"x": X[:, 0], "day": pd.date_range("2020", periods=120)})
    forest = gf.RandomForestClassifier(40, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="day"):
        forest.predict_set(X.assign(day=X["day"] + pd.Timedelta(days=200)))


def test_what_cannot_be_calibrated_is_refused():
    X, y = table(gf.RandomForestClassifier)
    forest = gf.RandomForestClassifier(40, random_state=0).fit(X, y)
    for coverage in (0, 1, 90, -0.1, np.nan, "0.9", None):
        with pytest.raises(ValueError, match="between 0 and 1"):
            forest.predict_set(X, coverage=coverage)
    with pytest.raises(ValueError, match="at least 199 out-of-bag rows, and there are 120"):
        forest.predict_set(X, coverage=0.995)
    for lacking, cause in [("bootstrap", "bootstrap=True"), ("store_leaf_samples", "leaf samples")]:
        with pytest.raises(ValueError, match=cause):
            gf.RandomForestClassifier(3, **{lacking: False}).fit(X, y).predict_set(X)


@pytest.mark.parametrize("seed", range(6))
def test_a_limit_does_not_shut_out_a_whole_cell_of_equal_rows(seed):
    """A sixth of each class lies among the other class, so the limit falls within that cell."""
    generator = np.random.default_rng(seed)
    y = generator.integers(2, size=6000)
    X = (y ^ (generator.random(6000) < 1 / 6))[:, None]
    forest = gf.RandomForestClassifier(random_state=seed).fit(X[:5000], y[:5000])
    assert coverage_by_class(forest, X[5000:], y[5000:]).min() > 0.87


def population(features, n_rows, seed, group_size=1):
    """Three overlapping classes, the last of them rare. Rows are noisier where `is_hard`."""
    generator = np.random.default_rng(seed)
    groups = np.arange(n_rows) // group_size
    values = generator.normal(size=(n_rows, 4))[groups]
    n_discrete = {"continuous": 0, "mixed": 2, "discrete": 4}[features]
    values[:, :n_discrete] = np.digitize(values[:, :n_discrete], [-0.5, 0.5]) - 1
    is_hard = values[:, 1] > 0.6
    noise = np.where(is_hard, 2, 0.5) * generator.normal(size=n_rows)[groups]
    score = 1.5 * values[:, 0] + values[:, 2] + noise + 0.2 * generator.normal(size=n_rows)
    X = pd.DataFrame(values).add_prefix("x")
    if features == "mixed":
        X["x0"] = X["x0"].map({-1: "low", 0: "middle", 1: "high"}).astype("category")
        X["x2"] = X["x2"].mask(generator.random(n_rows) < 0.05)
    return X, np.digitize(score, [0.25, 2.8]), is_hard, groups


@pytest.mark.slow
@pytest.mark.parametrize("features", ["continuous", "discrete", "mixed"])
@pytest.mark.parametrize("n_trees", [100, 1000])
@pytest.mark.parametrize("design", ["plain", "weights", "groups"])
@pytest.mark.filterwarnings("ignore:Some inputs")
def test_sets_hold_each_class_of_new_rows(features, n_trees, design):
    """Coverage is a mean over training sets; one with 240 rare rows is off by 2 to 3%."""
    found, sizes = [], []
    for seed in range(6 if n_trees == 100 else 2):
        X, y, is_hard, groups = population(features, 4000, seed, 2 if design == "groups" else 1)
        X_new, y_new, is_hard_new, _ = population(features, 6000, 100 + seed)
        given = {"weights": {"sample_weight": 1 + 3 * is_hard}, "groups": {"groups": groups}}
        forest = gf.RandomForestClassifier(n_trees, random_state=seed)
        forest.fit(X, y, **given.get(design, {}))
        weights = 1 + 3 * is_hard_new if design == "weights" else None
        found.append(coverage_by_class(forest, X_new, y_new, weights))
        sizes.append(forest.predict_set(X_new[:500])[:, :2].sum(axis=1).mean())
    assert np.mean(found, axis=0).min() >= 0.87
    # Full sets would cover too. The rare class may rightly be in all of them: its limit is 0 if
    # over a tenth of its rows win no out-of-bag vote. The common classes must be told apart.
    assert np.mean(sizes) < 1.7
