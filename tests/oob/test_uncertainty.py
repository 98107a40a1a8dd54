"""Calibrated sets."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification

import gapforest as gf
from helpers import table


def conformal(values, coverage):
    return np.sort(values)[int(np.ceil((len(values) + 1) * coverage)) - 1]


@pytest.mark.parametrize("store", [True, False])
def test_sets_follow_the_definition(store):
    X, y = table(gf.RandomForestClassifier, 400)
    forest = gf.RandomForestClassifier(40, oob_score=True, store_leaf_samples=store, random_state=0)
    shares, y = forest.fit(X[:300], y[:300]).oob_decision_function_, y[:300]
    own = shares[np.arange(300), y]
    overall = -conformal(-own, 0.87)
    by_class = [-conformal(-own[y == label], 0.87) for label in range(3)]
    for rows, seen in [(None, shares), (X[300:], forest.predict_proba(X[300:]))]:
        assert_array_equal(forest.predict_set(rows, coverage=0.87), seen >= overall)
        assert_array_equal(
            forest.predict_set(rows, coverage=0.87, per_class=True), seen >= by_class
        )


def test_sets_cover_a_rare_class_on_request():
    X, y = make_classification(16_000, 8, weights=[0.95], class_sep=0.7, random_state=0)
    forest = gf.RandomForestClassifier(random_state=0).fit(X[:6000], y[:6000])
    X, y = X[6000:], y[6000:]
    holds = forest.predict_set(X)[np.arange(len(y)), y]
    assert holds.mean() == pytest.approx(0.9, abs=0.025)
    assert holds[y == 1].mean() < 0.6
    holds = forest.predict_set(X, per_class=True)[np.arange(len(y)), y]
    assert min(holds[y == 0].mean(), holds[y == 1].mean()) > 0.87


@pytest.mark.parametrize(
    ("kind", "method"),
    [(gf.RandomForestClassifier, "predict_set")],
)
def test_what_cannot_be_calibrated_is_refused(kind, method):
    X, y = table(kind)
    predict = getattr(kind(40, random_state=0).fit(X, y), method)
    for coverage in (0, 1, 90, -0.1, np.nan, "0.9", None):
        with pytest.raises(ValueError, match="between 0 and 1"):
            predict(X, coverage=coverage)
    with pytest.raises(ValueError, match="at least 199 out-of-bag rows, and there are 120"):
        predict(X, coverage=0.995)
    for lacking, cause in [("bootstrap", "bootstrap=True"), ("store_leaf_samples", "leaf samples")]:
        with pytest.raises(ValueError, match=cause):
            getattr(kind(3, **{lacking: False}).fit(X, y), method)(X)


def test_a_class_too_small_for_its_coverage_is_named():
    X, _ = table(gf.RandomForestClassifier)
    forest = gf.RandomForestClassifier(40).fit(X, np.where(np.arange(120) < 5, "rare", "usual"))
    with pytest.raises(ValueError, match="9 out-of-bag rows of class rare, and there are 5"):
        forest.predict_set(X, per_class=True)
