"""Out-of-bag figures weigh rows by sample_weight, and make up for rows that every bag holds."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score

import gapforest as gf
import reference
import saved
from gapforest._io.old_weights import recover_sample_weight
from helpers import CLASSIFIERS, SUPERVISED, oob_outputs, table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs")


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(SUPERVISED), st.sampled_from([90, 2100]), st.booleans(), st.integers(0, 99))
def test_the_curve_and_the_score_equal_the_reference(kind, n_rows, is_grouped, seed):
    X, y = table(kind, n_rows, seed=seed)
    weights = np.random.default_rng(seed).choice([0, 0.5, 1, 2, 7], n_rows, p=[*[0.22] * 4, 0.12])
    groups = np.arange(n_rows) // 2 if is_grouped else None
    forest = kind(bootstrap=True, oob_score=True, max_depth=4, warm_start=True, random_state=seed)
    chances = (1 - weights / weights.sum()) ** n_rows
    bands = 0 * weights if is_grouped else np.digitize(chances, [0.0005, 0.005, 0.05])
    expected = []
    for n_trees in (2, 9):
        means = oob_outputs(forest.set_params(n_estimators=n_trees).fit(X, y, weights, groups))
        is_covered = ~np.isnan(means.reshape(n_rows, -1)[:, 0])
        classes = y if kind in CLASSIFIERS else 0 * y
        counts = reference.oob_weights(weights, is_covered, classes, bands)
        means = np.nan_to_num(means)
        losses = means.argmax(axis=1) != y if kind in CLASSIFIERS else (means - y) ** 2
        expected.append(np.average(losses, weights=counts))
    assert_allclose(forest.oob_error_curve_[[1, 8]], expected)
    score = 1 - expected[1] if kind in CLASSIFIERS else r2_score(y, means, sample_weight=counts)
    assert forest.oob_score_ == pytest.approx(score)


@pytest.mark.parametrize("junk", [-999, 1e90])
def test_rows_of_weight_zero_count_for_nothing(junk):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1000, 3))
    y, counts = 2 * X[:, 0] + generator.normal(size=1000), np.arange(1000) % 5 > 0
    forest = gf.RandomForestRegressor(oob_score=True, n_iter_no_change=10, random_state=0)
    clean = copy.copy(forest.fit(X, y, counts))
    forest.fit(X, np.where(counts, y, junk), counts)
    assert_allclose(forest.oob_error_curve_, clean.oob_error_curve_)
    assert forest.oob_score_ == pytest.approx(clean.oob_score_)
    assert forest.oob_score_ == pytest.approx(clean.fit(X[counts], y[counts]).oob_score_, abs=0.02)


def easy_and_hard_rows(n_rows, hard_share, seed):
    """The labels of the hard rows are tossed coins."""
    generator = np.random.default_rng(seed)
    is_hard = generator.random(n_rows) < hard_share
    X = np.column_stack([generator.normal(size=(n_rows, 2)), is_hard])
    return X, np.where(is_hard, generator.random(n_rows) < 0.5, X[:, 0] > 0), is_hard


@pytest.mark.parametrize(("hard_share", "weight"), [(0.2, 4), (0.1, 9)])
def test_accuracy_is_the_weighted_truth(hard_share, weight):
    """The hard rows carry half of the weight. With weight 9, half of them are in every bag."""
    X, y, is_hard = easy_and_hard_rows(5000, hard_share, seed=0)
    forest = gf.RandomForestClassifier(oob_score=True, random_state=0)
    forest.fit(X, y, np.where(is_hard, weight, 1))
    assert forest.oob_score_ == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {True: 12}])
def test_a_rare_class_counts_at_its_size_whatever_its_class_weight(class_weight):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(4000, 4)), generator.random(4000) < 0.07
    forest = gf.RandomForestClassifier(oob_score=True, class_weight=class_weight, random_state=0)
    forest.fit(X[:2000], y[:2000])
    assert forest.oob_score_ == pytest.approx(forest.score(X[2000:], y[2000:]), abs=0.02)
    assert forest.oob_error_curve_[-1] == pytest.approx(1 - forest.oob_score_)


@pytest.mark.parametrize("takes_weights", [True, False])
def test_a_callable_scorer_is_weighted(takes_weights):
    X, y = table(gf.RandomForestRegressor)
    scorer = mean_absolute_error if takes_weights else lambda a, b: np.abs(a - b).mean()
    forest = gf.RandomForestRegressor(oob_score=scorer, random_state=0)
    weights = np.arange(120) % 4
    errors = np.abs(forest.fit(X, y, weights).oob_prediction_ - y)
    assert forest.oob_score_ == pytest.approx(np.average(errors, weights=weights))


@pytest.mark.parametrize("class_weight", [None, {0: 2, 1: 1, 2: 1}])
def test_an_imported_forest_keeps_its_sample_weights(class_weight):
    X, y = table(gf.RandomForestClassifier)
    weights = np.arange(120) % 3
    source = ensemble.RandomForestClassifier(
        90, oob_score=True, class_weight=class_weight, random_state=0
    ).fit(X, y, weights)
    forest = gf.from_sklearn(source, X, y, sample_weight=weights)
    votes = source.oob_decision_function_.argmax(axis=1)
    assert forest.oob_score_ == pytest.approx(accuracy_score(y, votes, sample_weight=weights))
    assert_array_equal(np.isnan(forest.outlier_scores()), weights == 0)


def test_sample_weights_are_saved_apart_from_class_weights(tmp_path):
    X, y = table(gf.RandomForestClassifier)
    weights = np.arange(120) % 3 * (1 + y)
    forest = gf.RandomForestClassifier(3, class_weight="balanced").fit(X, y, weights)
    forest.save(tmp_path / "model")
    for twin in (gf.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest))):
        assert_array_equal(twin._model.training.sample_weight, weights)


@pytest.mark.parametrize("store", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
@pytest.mark.parametrize("class_weight", [None, "balanced_subsample", {0: 3}, "balanced"])
def test_older_models_get_their_sample_weights_back(class_weight, is_weighted, store):
    X, y = table(gf.RandomForestClassifier)
    weights = np.arange(120.0) % 3 if is_weighted else None
    forest = gf.RandomForestClassifier(
        5, class_weight=class_weight, oob_score=True, store_leaf_samples=store
    )
    entries = forest.fit(X, y, weights).__getstate__()["fitted"]
    del entries["training"]["sample_weight"]
    found = recover_sample_weight(class_weight, entries)
    if not is_weighted:
        assert found is None
        return
    if class_weight == "balanced":
        # Only their ratios within a class survive.
        weights /= np.array([weights[(y == label) & (weights > 0)].mean() for label in range(3)])[y]
    assert_allclose(found, weights)


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_model_has_its_sample_weights(version):
    forest = gf.load(saved.FOLDER / f"version-{version}" / "RandomForestRegressor.gapforest")
    given = saved.jobs(version)["RandomForestRegressor"][1]["sample_weight"]
    assert_array_equal(forest._model.training.sample_weight, given)


@pytest.mark.parametrize("kind", [gf.RandomForestClassifier, gf.RandomForestRegressor])
def test_editing_the_oob_attributes_changes_no_advice(kind):
    X, y = table(kind)
    edited, intact = (kind(40, oob_score=True, random_state=0).fit(X, y) for _ in range(2))
    oob_outputs(edited)[:] = 0
    methods = ["outlier_scores", "predict_interval"]
    if kind in CLASSIFIERS:
        edited.oob_margin_[:] = 1
        methods[1] = "predict_set"
        assert_array_equal(edited.label_issues().rows, intact.label_issues().rows)
    for name in methods:
        assert_array_equal(getattr(edited, name)(), getattr(intact, name)())
