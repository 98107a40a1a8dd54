"""`OOBSearch`, against plain fits and on new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble, metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gapforest as gf
from gapforest._data.columns import Columns
from gapforest._tuning import climb
from helpers import SUPERVISED, oob_outputs, outputs, table

LEAVES = {"min_samples_leaf": [1, 5, 40]}


def classifier(n_trees=40, **parameters):
    return gf.RandomForestClassifier(n_trees, **{"random_state": 0, **parameters})


def regressor(n_trees=40, **parameters):
    return gf.RandomForestRegressor(n_trees, **{"random_state": 0, **parameters})


def noisy(n_rows, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, 3)).astype(np.float32)
    return X, X[:, 0] + generator.normal(0, 2, n_rows)


def brier(y, shares, sample_weight=None):
    return -metrics.brier_score_loss(y, shares[:, 1], sample_weight=sample_weight, pos_label="b")


@pytest.mark.slow
@parametrize_with_checks(
    [gf.OOBSearch(classifier(5), ["max_features"]), gf.OOBSearch(regressor(5), {"max_depth": [9]})],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "A weight is a chance of being drawn."
        for kind in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("scoring", "by_hand"),
    [
        (None, brier),
        ("neg_brier_score", brier),
        ("roc_auc", lambda y, p, **weights: metrics.roc_auc_score(y, p[:, 1], **weights)),
        ("neg_log_loss", lambda y, p, **weights: -metrics.log_loss(y, p, **weights)),
        ("accuracy", lambda y, p, **w: metrics.accuracy_score(y == "b", p.argmax(axis=1), **w)),
    ],
)
def test_a_grid_is_scored_as_plain_fits_are(scoring, by_hand, is_weighted):
    X, y = noisy(200)
    y, weights = np.where(y > 0, "b", "a"), np.arange(200) % 3 if is_weighted else None
    search = gf.OOBSearch(classifier(100), LEAVES, scoring=scoring).fit(X, y, weights)
    plain = [classifier(100, oob_score=True, **each) for each in search.results_["params"]]
    expected = [
        by_hand(y, oob_outputs(each.fit(X, y, weights)), sample_weight=weights) for each in plain
    ]
    assert_allclose(search.results_["oob_score"], expected)
    assert search.best_index_ == np.argmax(expected)
    assert search.best_score_ == pytest.approx(max(expected))


@pytest.mark.parametrize("grid", [None, LEAVES])
@pytest.mark.parametrize("kind", SUPERVISED)
def test_the_winner_is_a_plain_forest(kind, grid, tmp_path):
    X, y = table(kind)
    given = kind(30, bootstrap=True, random_state=0, oob_score=True, store_leaf_samples=False)
    search = gf.OOBSearch(given, grid).fit(X, y)
    plain = clone(given).set_params(**search.best_params_).fit(X, y)
    search.best_estimator_.save(tmp_path / "model")
    for found in (search.best_estimator_, gf.load(tmp_path / "model")):
        assert found.get_params() == plain.get_params()
        assert found.oob_score_ == plain.oob_score_
        assert found._model.leaves is None
        assert_array_equal(outputs(found, X), outputs(plain, X))
    assert not hasattr(given, "n_features_in_")
    assert pd.DataFrame(search.results_)["params"][search.best_index_] == search.best_params_


def test_the_default_search_smooths_a_noisy_table():
    (X, y), (new, truth) = noisy(1000), noisy(3000, seed=1)
    search = gf.OOBSearch(regressor()).fit(X, y)
    errors = [np.mean((each.predict(new) - truth) ** 2) for each in (search, regressor().fit(X, y))]
    assert errors[0] < 0.93 * errors[1]
    assert search.best_score_ == pytest.approx(-errors[0], rel=0.15)
    assert search.results_["params"][0] == {"max_features": 1.0, "min_samples_leaf": 1}


@pytest.mark.slow
def test_small_forests_foretell_the_error_of_a_large_one(monkeypatch):
    monkeypatch.setattr(climb, "_MAX_TREES", 12)
    monkeypatch.setattr(climb, "_MAX_CANDIDATES", 1)
    X, y = noisy(2000)
    search = gf.OOBSearch(regressor(200)).fit(X, y)
    assert search.results_["oob_score"][0] < 1.15 * search.best_score_
    assert search.results_["expected_score"][0] == pytest.approx(search.best_score_, rel=0.04)


@pytest.mark.slow
def test_a_lead_within_chance_changes_nothing():
    def luck(estimator, rows, y, sample_weight=None):
        return np.mean(np.sin(1e6 * estimator.predict(rows)))

    searches = [gf.OOBSearch(regressor(), scoring=luck).fit(*noisy(100, seed)) for seed in range(8)]
    leaders = [np.argmax(each.results_["expected_score"]) for each in searches]
    assert any(
        leader and not each.best_index_ for leader, each in zip(leaders, searches, strict=True)
    )


def test_the_default_search_can_be_confined():
    search = gf.OOBSearch(regressor(max_features=2), ["min_samples_leaf"]).fit(*noisy(300))
    assert list(search.best_params_) == ["min_samples_leaf"]
    assert search.best_estimator_.max_features == 2


@pytest.mark.slow
@pytest.mark.parametrize("group_size", [None, 2, 500])
def test_candidates_see_a_sample_of_a_large_table_and_the_winner_all(group_size, monkeypatch):
    monkeypatch.setattr(climb, "_SAMPLE_ROWS", 400)
    X, y = noisy(2000)
    y, groups = (
        np.where(np.arange(2000) % 400, y > 0, 2),
        group_size and np.arange(2000) // group_size,
    )
    search = gf.OOBSearch(classifier(60), scoring="roc_auc_ovr").fit(X, y, groups=groups)
    assert search.results_["n_rows"][0] == pytest.approx(400, rel=0.2)
    plain = classifier(60, **search.best_params_).fit(X, y, groups=groups)
    assert_array_equal(search.predict_proba(X), plain.predict_proba(X))


@pytest.mark.slow
@pytest.mark.parametrize("grid", [None, LEAVES])
def test_with_groups_learning_them_by_heart_does_not_win(grid):
    X, y = noisy(150)
    groups = np.arange(750) // 5
    X, y = X[groups] + np.random.default_rng(0).normal(0, 0.01, (750, 3)), y[groups]
    search = gf.OOBSearch(regressor(), grid)
    assert search.fit(X, y).best_params_["min_samples_leaf"] == 1
    assert search.fit(X, y, groups=groups).best_params_["min_samples_leaf"] > 5


@pytest.mark.parametrize("grid", [None, LEAVES])
def test_a_frame_is_read_once(grid, monkeypatch):
    X, y = noisy(200)
    frame = pd.DataFrame(
        {
            "number": np.where(X[:, 1] > 1, np.nan, X[:, 0]),
            "text": np.where(X[:, 2] > 0, "up", "down"),
            "day": pd.date_range("2020-01-01", periods=200),
        }
    )
    readings, learn = [], Columns.learn
    monkeypatch.setattr(Columns, "learn", lambda *a, **k: readings.append(1) or learn(*a, **k))
    search = gf.OOBSearch(classifier(), grid).fit(frame, y > 0)
    assert len(readings) == 1
    assert list(search.feature_names_in_) == list(frame)
    twin = pickle.loads(pickle.dumps(search))
    expected = search.best_estimator_.predict_calibrated_proba(frame)
    assert_array_equal(twin.predict_calibrated_proba(frame), expected)


def test_a_grid_may_change_the_reading():
    levels = np.arange(600) % 60
    y = np.random.default_rng(0).normal(size=60)[levels]
    grid = {"categorical_features": [None, [0]]}
    search = gf.OOBSearch(regressor(max_depth=2), grid).fit(levels[:, None], y)
    assert search.best_estimator_.feature_kinds_ == ["category"]


def test_sparse_rows_tiny_targets_and_several_outputs_make_the_same_choice():
    X, y = noisy(300)
    expected = gf.OOBSearch(regressor(), LEAVES).fit(X, y).best_params_
    for rows, targets in [(csr_array(X), y), (X, y * 2.0**-600), (X, np.c_[y, y])]:
        assert gf.OOBSearch(regressor(), LEAVES).fit(rows, targets).best_params_ == expected
    assert expected != {"min_samples_leaf": 1}


def test_candidates_share_their_bags_without_a_seed():
    search = gf.OOBSearch(regressor(random_state=None), {"max_depth": [3, 3]}).fit(*noisy(100))
    assert len(set(search.results_["oob_score"])) == 1
    assert search.best_estimator_.random_state is None


def test_it_has_the_methods_of_its_forest_and_works_in_a_pipeline():
    X, y = noisy(200)
    search = gf.OOBSearch(regressor(), scoring="neg_mean_absolute_error")
    assert not hasattr(search, "predict_proba")
    with pytest.raises(NotFittedError):
        search.predict_interval(X)
    pipeline = make_pipeline(StandardScaler(), search).fit(X, y)
    assert pipeline.score(X, y) == -metrics.mean_absolute_error(y, pipeline.predict(X))


@pytest.mark.parametrize("grid", [None, LEAVES])
def test_progress_is_one_bar_and_only_if_asked_for(grid, capsys):
    gf.OOBSearch(regressor(), grid).fit(*noisy(50))
    assert capsys.readouterr().err == ""
    gf.OOBSearch(regressor(verbose=1), grid).fit(*noisy(50))
    assert "Trying candidates: 100%" in capsys.readouterr().err


def test_rows_that_are_never_out_of_bag_are_told_of_once():
    X, y = noisy(300)
    with pytest.warns(UserWarning, match="never out of bag") as caught:
        gf.OOBSearch(classifier(class_weight="balanced"), LEAVES).fit(X, y > 2.5)
    assert len(caught) == 1


def test_no_candidate_wins_by_keeping_a_class_in_every_bag():
    X, y = noisy(300)
    y, balanced = y > np.sort(y)[-7], classifier(class_weight="balanced")
    with pytest.warns(UserWarning, match="cannot win: the rows of class True"):
        search = gf.OOBSearch(classifier(), {"class_weight": ["balanced", None]}).fit(X, y)
    assert search.best_params_ == {"class_weight": None}
    assert np.isnan(search.results_["oob_score"][0])
    with pytest.raises(ValueError, match=r"No candidate .* class True .*balanced_subsample"):
        gf.OOBSearch(balanced, LEAVES).fit(X, y)
    with pytest.warns(UserWarning, match="no out-of-bag score to choose by"):
        search = gf.OOBSearch(balanced, scoring="roc_auc").fit(X, y)
    assert search.results_["params"] == [{"max_features": "sqrt", "min_samples_leaf": 1}]
    assert np.isnan(search.best_score_)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_scorer_without_weights_sees_each_class_at_its_size(class_weight):
    X, y = noisy(300)
    forest = classifier(6, class_weight=class_weight)
    search = gf.OOBSearch(forest, scoring=lambda estimator, rows, y: y.mean())
    with pytest.warns(UserWarning, match="never out of bag"):
        search.fit(X, y > 2)
    assert search.best_score_ == pytest.approx(np.mean(y > 2), abs=0.003)


def test_the_brier_score_of_new_rows_takes_two_named_classes():
    X, y = noisy(100)
    y = np.where(y > 0, "b", "a")
    search = gf.OOBSearch(classifier(), LEAVES, scoring="neg_brier_score").fit(X, y)
    assert search.score(X, y) == pytest.approx(brier(y, search.predict_proba(X)))


@pytest.mark.parametrize(
    ("search", "error", "message"),
    [
        (gf.OOBSearch(regressor(), {}), ValueError, "param_grid is empty"),
        (gf.OOBSearch(regressor(), []), ValueError, "param_grid is empty"),
        (gf.OOBSearch(regressor(), {"max_depth": []}), ValueError, "max_depth.* non-empty"),
        (gf.OOBSearch(regressor(), {"max_depth": 3}), TypeError, "max_depth.* list"),
        (gf.OOBSearch(regressor(), {"depth": [3]}), ValueError, "Invalid parameter 'depth'"),
        (gf.OOBSearch(regressor(), {"max_depth": [3, -1]}), ValueError, "'max_depth' parameter"),
        (gf.OOBSearch(regressor(), ["max_depth"]), ValueError, "For max_depth, give the values"),
        (gf.OOBSearch(regressor(), {"bootstrap": [True, False]}), ValueError, "bootstrap=True"),
        (gf.OOBSearch(gf.ExtraTreesRegressor()), ValueError, "bootstrap=True"),
        (gf.OOBSearch(regressor(), scoring="auc"), ValueError, "'auc' is not a valid scoring"),
        (gf.OOBSearch(regressor(), scoring=["r2"]), ValueError, "scoring must be"),
        (gf.OOBSearch(regressor(), scoring="roc_auc"), AttributeError, "Regressor has none"),
        (gf.OOBSearch(regressor(), scoring=lambda *_: np.nan), ValueError, "gives NaN"),
        (gf.OOBSearch(regressor(), scoring=lambda e, *a: e.score(*a)), AttributeError, "stand-in"),
        (gf.OOBSearch(ensemble.RandomForestRegressor()), TypeError, "gapforest's supervised"),
        (gf.OOBSearch(gf.RandomForestRegressor), TypeError, "got the class"),
    ],
)
def test_bad_input_is_named(search, error, message):
    with pytest.raises(error, match=message):
        search.fit(*noisy(50))
    assert not hasattr(search, "best_estimator_")
