"""An imputer that is given `y` must be no worse for it, and gain where it can."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import r2_score, roc_auc_score

import gapforest as gf
from gapforest._analysis.imputation import supervision
from gapforest._io import filler

slow = pytest.mark.slow


def twins(n_columns, n_rows=1200):
    """Column 1 nearly equals column 0. Returns the table, and a copy that lacks 30% of it."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, n_columns))
    X[:, 1] = X[:, 0] + 0.1 * generator.normal(size=n_rows)
    gappy = X.copy()
    gappy[generator.random(n_rows) < 0.3, 1] = np.nan
    return X, gappy


def scores(X, gappy, y, score=r2_score, **parameters):
    """Of the fills of column 1: in the 800 training rows, and in the others."""
    imputer = gf.ForestImputer(random_state=0, **parameters)
    filled = imputer.fit(gappy[:800], None if y is None else y[:800]).transform(gappy)
    rows = np.flatnonzero(np.isnan(gappy[:, 1]))
    return np.array([score(X[p, 1], filled[p, 1]) for p in (rows[rows < 800], rows[rows >= 800])])


@pytest.mark.parametrize(
    "target", ["labels", pytest.param("numbers", marks=slow), pytest.param("noise", marks=slow)]
)
def test_targets_that_tell_nothing_of_a_column_leave_its_fills_as_good(target):
    X, gappy = twins(3)
    y = {"labels": X[:, 2] > 0, "numbers": X[:, 2], "noise": np.arange(len(X)) % 2}[target]
    found = scores(X, gappy, y)
    assert found.min() >= 0.8
    assert (found >= scores(X, gappy, None) - 0.01).all()


@slow
def test_targets_help_to_find_the_columns_that_matter():
    X, gappy = twins(25)
    assert (scores(X, gappy, X[:, 0] > 0) > scores(X, gappy, None) + 0.15).all()


@slow
def test_targets_help_to_fill_levels():
    X, gappy = twins(12)
    y = X[:, 0]
    X[:, 1] = np.floor(y) % 2
    gappy[:, 1] = np.where(np.isnan(gappy[:, 1]), np.nan, X[:, 1])
    common = {"score": lambda truth, fills: np.mean(truth == fills), "categorical_features": [1]}
    assert (scores(X, gappy, y, **common) > scores(X, gappy, None, **common) + 0.05).all()


@pytest.fixture(scope="module")
def helped():
    """An imputer that takes column 1 from the forest that learnt `y`, with its table and `y`."""
    X, gappy = twins(20, 800)
    coins = np.arange(800) % 2
    y = np.column_stack([X[:, 0], coins])
    gappy[:, 1] += coins
    imputer = gf.ForestImputer(n_estimators=40, max_iter=3, random_state=0).fit(gappy, y)
    assert imputer._model.supervised.shares[1] > 0.5
    return imputer, gappy, y


def test_fills_that_gain_from_targets_do_not_carry_them(helped):
    imputer, gappy, y = helped
    rows = np.isnan(gappy[:, 1])
    # Observed values carry the coin, but nothing else in a row tells it.
    unexplained = imputer.transform(gappy)[rows, 1] - gappy[rows, 0]
    assert roc_auc_score(y[rows, 1], unexplained) < 0.6


def test_blended_fills_survive_saving_and_do_not_depend_on_the_batch(helped, tmp_path):
    imputer, gappy, _ = helped
    batch = np.vstack([gappy[:50], gappy[:50] + 0.01])
    filled = imputer.transform(batch)
    imputer.save(tmp_path / "imputer")
    for twin in (gf.load(tmp_path / "imputer"), pickle.loads(pickle.dumps(imputer))):
        assert_array_equal(twin.transform(batch[::-3]), filled[::-3])


def test_training_rows_are_sorted_for_the_first_transform_only(helped, monkeypatch):
    imputer, gappy, _ = helped
    imputer.transform(gappy)
    monkeypatch.setattr(supervision, "_training_rows", None)
    assert np.isfinite(imputer.transform(gappy)).all()


def test_targets_that_do_not_help_are_not_kept():
    X, gappy = twins(3, 300)
    imputer = gf.ForestImputer(random_state=0)
    filled = imputer.fit_transform(gappy, X[:, 2] > 0)
    assert imputer._model.supervised is None
    assert_array_equal(filled, imputer.fit_transform(gappy))


@pytest.mark.parametrize("share", [-0.1, 1.1, np.nan])
def test_saved_shares_are_checked(helped, share):
    entries = filler.capture(helped[0]._model)
    entries["supervised"]["shares"] = np.full(20, share)
    with pytest.raises(ValueError, match="shares"):
        filler.restore(entries)
