"""Small things that a program around a forest relies on."""

import copy
import inspect
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import gapforest as gf
from gapforest._persistence import CLASSES
from helpers import FORESTS, table

X, Y = table(gf.RandomForestClassifier)


@pytest.mark.parametrize("kind", FORESTS)
def test_an_unfitted_forest_is_true(kind):
    forest = kind()
    assert (forest or None) is forest


@pytest.mark.parametrize("kind", CLASSES.values())
def test_a_copy_shares_the_model_and_nothing_that_changes(kind):
    y = np.column_stack([Y > 0, 1 + Y]) if kind is gf.RandomSurvivalForest else Y
    original = kind(n_estimators=30, random_state=0).fit(X, y)
    model, twin = original._model, copy.copy(original)
    assert twin._model is model
    twin.set_params(n_estimators=31).fit(X[:, :2], y)
    assert (original._model, original.n_estimators, original.n_features_in_) == (model, 30, 5)


@pytest.mark.parametrize("kind", CLASSES.values())
@pytest.mark.parametrize("count", [10**9, 10**30])
def test_an_absurd_number_of_trees_is_refused(kind, count):
    with pytest.raises(ValueError, match=r"n_estimators.*from 1 to 1,000,000"):
        kind(n_estimators=count).fit(X, Y)


def test_leaf_samples_that_cannot_fit_are_refused_before_the_work():
    with pytest.raises(MemoryError, match="store_leaf_samples=False"):
        gf.RandomForestRegressor(10**6).fit(np.zeros((10**6, 1)), np.zeros(10**6))


@pytest.mark.parametrize("kind", CLASSES.values())
def test_every_parameter_is_checked_and_documented(kind):
    for name in inspect.signature(kind).parameters:
        assert f"\n{name} : " in kind.__doc__
        with pytest.raises(ValueError, match=f"The '{name}' parameter of {kind.__name__} must be"):
            kind(**{name: object()}).fit(X, Y)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gf.RandomForestClassifier(2, oob_score=True).fit(X, Y),
        lambda: gf.RandomForestClassifier(2).fit(X, Y).outlier_scores(),
        lambda: gf.RandomForestClassifier(2, max_samples=0.01).fit(X, Y),
        lambda: gf.RandomForestClassifier(2, class_weight="balanced", warm_start=True).fit(X, Y),
        lambda: gf.RandomForestRegressor(2).fit(X, Y[:, None]),
        lambda: gf.ExtraTreesRegressor(2, n_iter_no_change=1).fit(X, Y),
        lambda: gf.IsolationForest(max_samples=1000).fit(X),
        lambda: gf.RandomTreesEmbedding(2, warm_start=True).fit(X).fit_transform(X),
        lambda: make_pipeline(gf.RandomForestRegressor(2, oob_score=r2_score)).fit(X, Y),
    ],
)
def test_warnings_point_at_the_callers_line(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    assert {(each.filename, each.lineno) for each in caught} == {
        (__file__, call.__code__.co_firstlineno)
    }


@pytest.mark.parametrize("dtype", [bytes, object])
def test_labels_may_be_bytes(dtype, tmp_path):
    labels = np.array([b"a", b"b", b"\xff"], dtype)
    forest = gf.RandomForestClassifier(30, oob_score=True, random_state=0)
    expected = forest.set_params(class_weight={1: 3}).fit(X, Y).predict(X)
    forest.set_params(class_weight={b"b": 3}).fit(X, labels[Y]).save(tmp_path / "model")
    assert_array_equal(gf.load(tmp_path / "model").predict(X), labels[expected])
    assert forest.score(X, labels[Y]) == np.mean(expected == Y)


@pytest.mark.parametrize(
    ("labels", "keys"),
    [(["10", "20"], ["10", "20"]), (["10", "20"], [10, 20]), (["01", "1"], ["01", "1"])],
)
def test_class_weights_are_matched_to_labels_that_look_like_numbers(labels, keys):
    y, forest = Y % 2, gf.RandomForestClassifier(5, random_state=0)
    expected = forest.fit(X, y, sample_weight=1 + 2 * y).predict_proba(X)
    forest.set_params(class_weight={keys[0]: 1, keys[1]: 3}).fit(X, np.array(labels)[y])
    assert_array_equal(forest.predict_proba(X), expected)


def test_a_mistyped_class_weight_is_refused():
    with pytest.raises(ValueError, match=r"\['b'\], are not in class_weight"):
        gf.RandomForestClassifier(class_weight={"a": 1, "B": 2}).fit([[0], [1]], ["a", "b"])


def test_assigned_attributes_take_effect_and_are_saved(tmp_path):
    classifier = gf.RandomForestClassifier(5).fit(X, Y)
    numbers, classifier.classes_ = classifier.predict(X), np.array(["x", "y", "z"])
    classifier.save(tmp_path / "model")
    assert_array_equal(gf.load(tmp_path / "model").predict(X), np.array(["x", "y", "z"])[numbers])
    detector = gf.IsolationForest(n_estimators=5).fit(X)
    detector.offset_ = 0
    detector.save(tmp_path / "model")
    assert (gf.load(tmp_path / "model").predict(X) == -1).all()
