"""Calibrated probabilities, judged on new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import log_loss

import gapforest as gf
from gapforest._analysis.leaf_rates import LeafRates


def risks(n_rows, offset=0.0, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, 4)).astype(np.float32)
    return X, (generator.random(n_rows) < expit(2 * X[:, 0] + X[:, 1] + offset)).astype(int)


def forest(n_trees=50, **parameters):
    return gf.RandomForestClassifier(n_trees, random_state=0, **parameters)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: make_classification(6000, n_informative=8, flip_y=0.05, random_state=0),
        lambda: make_classification(6000, n_informative=8, weights=[0.95], random_state=0),
        lambda: load_digits(return_X_y=True),
    ],
    ids=["balanced", "rare", "ten classes"],
)
def test_one_fit_is_as_good_as_five_refits(make):
    X, y = make()
    train, test = slice(None, None, 3), np.arange(len(y)) % 3 > 0
    ours = forest(100).fit(X[train], y[train]).predict_calibrated_proba(X[test])
    theirs = CalibratedClassifierCV(forest(100)).fit(X[train], y[train]).predict_proba(X[test])
    assert_allclose(ours.sum(axis=1), 1)
    assert log_loss(y[test], ours) < 1.03 * log_loss(y[test], theirs)


@pytest.mark.slow
@pytest.mark.parametrize("leaf", [1, 20])
@pytest.mark.parametrize(
    ("class_weight", "offset"),
    [("balanced", -5), ("balanced", -1), ("balanced_subsample", -5), ({0: 1, 1: 50}, -4)],
)
def test_class_weights_are_undone(class_weight, offset, leaf):
    (X, y), (new, truth) = risks(2500, offset), risks(5000, offset, seed=1)
    model = forest(class_weight=class_weight, min_samples_leaf=leaf).fit(X, y)
    found = model.predict_calibrated_proba(new)[:, 1]
    assert found.mean() == pytest.approx(y.mean(), rel=0.15)
    assert log_loss(truth, found) < 1.25 * log_loss(truth, expit(new[:, :2] @ [2, 1] + offset))


@pytest.mark.slow
@pytest.mark.parametrize(("offset", "weight"), [(0, 2), (-5, 20)])
def test_sample_weights_are_followed(offset, weight):
    (X, y), (new, truth) = risks(4000, offset), risks(8000, offset, seed=1)
    weights = np.where(y, weight, 1)
    found = forest(min_samples_leaf=5).fit(X, y, weights).predict_calibrated_proba(new)[:, 1]
    mean = np.average(found, weights=np.where(truth, weight, 1))
    assert mean == pytest.approx(np.average(y, weights=weights), abs=0.03)


def test_on_noise_every_row_gets_about_the_rate():
    X, _ = risks(2000)
    y = np.random.default_rng(1).random(2000) < 0.2
    found = forest().fit(X, y).predict_calibrated_proba(risks(500, seed=2)[0])[:, 1]
    assert np.abs(found - y.mean()).max() < 0.06


def test_groups_are_not_mistaken_for_skill():
    generator = np.random.default_rng(0)
    groups = np.arange(1500) // 10
    X = generator.normal(size=(150, 4))[groups] + generator.normal(0, 0.01, (1500, 4))
    y = (generator.random(150) < 0.5)[groups]
    found = forest().fit(X, y, groups=groups).predict_calibrated_proba(risks(500)[0])
    assert found[:, 1].std() < 0.1


def test_training_rows_are_out_of_bag_and_keep_their_order():
    X, y = risks(800)
    model = forest(oob_score=True).fit(X, y)
    found = model.predict_calibrated_proba()[:, 1]
    assert found.mean() == pytest.approx(y.mean(), abs=1e-4)
    assert (np.diff(found[model.oob_decision_function_[:, 1].argsort()]) > -1e-12).all()


def test_a_class_without_weight_has_no_chance():
    X, y = risks(400)
    y[:50] = 2
    found = forest().fit(X, y, y != 2).predict_calibrated_proba(X)
    assert_array_equal(found[:, 2], 0)
    assert_allclose(found.sum(axis=1), 1)
    assert_array_equal(forest().fit(X, np.zeros(400)).predict_calibrated_proba(X), 1)


@pytest.mark.parametrize("parameters", [{}, {"class_weight": "balanced"}, {"voting": "hard"}])
def test_the_result_outlives_saving_and_does_not_depend_on_the_batch(parameters, tmp_path):
    X, y = risks(600, -4)
    frame = pd.DataFrame({"x": np.where(X[:, 2] > 1, np.nan, X[:, 0]), "text": X[:, 1] > 0})
    frame["text"] = frame["text"].map({True: "high", False: "low"})
    model = forest(**parameters).fit(frame, np.where(y, "yes", "no"))
    found = model.predict_calibrated_proba(frame)
    model.save(tmp_path / "model")
    for twin in (gf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict_calibrated_proba(frame[:3]), found[:3])


def test_sparse_rows_and_recorded_shares_give_the_same():
    X, y = risks(300)
    expected = forest().fit(X, y).predict_calibrated_proba(X)
    light = forest(oob_score=True, store_leaf_samples=False).fit(X, y)
    assert_allclose(light.predict_calibrated_proba(csr_array(X)), expected)


def test_leaf_rates_are_those_of_the_rows_in_each_leaf():
    (X, y), (new, _) = risks(300, -3), risks(20, seed=1)
    model = forest(10, class_weight="balanced").fit(X, y)
    shared = model.apply(new)[:, None] == model.apply(X)
    expected = ((shared * y[:, None]).sum(axis=1) / shared.sum(axis=1)).mean(axis=1)
    found = LeafRates.of(model._model).of_new_rows(model._model, new, model._runtime())
    assert_allclose(found[:, 1], expected)
    with pytest.warns(UserWarning, match="never out of bag .* probabilities are NaN"):
        assert np.isnan(model.predict_calibrated_proba()[y == 1]).any()


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bootstrap": False}, "bootstrap=True"),
        ({"store_leaf_samples": False}, "needs leaf samples"),
        (
            {"store_leaf_samples": False, "oob_score": True, "class_weight": "balanced"},
            "class 1 are in nearly every bag",
        ),
    ],
)
def test_what_is_lacking_is_named(parameters, message):
    X, y = risks(300, -4)
    with pytest.raises(ValueError, match=message):
        forest(**parameters).fit(X, y).predict_calibrated_proba(X)


def test_several_outputs_are_refused():
    X, y = risks(100)
    with pytest.raises(ValueError, match="single output"):
        forest().fit(X, np.c_[y, y]).predict_calibrated_proba(X)
