import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.tree import export_text
from sklearn.utils import check_random_state, estimator_html_repr

import gapforest as gf
from gapforest._compat import RELEASE

SUPERVISED = [
    gf.RandomForestClassifier,
    gf.RandomForestRegressor,
    gf.ExtraTreesClassifier,
    gf.ExtraTreesRegressor,
]

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 5)).astype(np.float32)
X[rng.random(X.shape) < [0.2, 0.2, 0, 0, 0]] = np.nan
# That the first feature is missing tells more than its value, which calls for a split at infinity.
y = 2 * np.isnan(X[:, 0]) + (X[:, 2] > 0)
NEW = np.where(rng.random((200, 5)) < 0.2, np.nan, rng.normal(size=(200, 5))).astype(np.float32)


def output(forest, X):
    return forest.predict_proba(X) if is_classifier(forest) else forest.predict(X)


def rows_at_thresholds(export):
    """Rows whose every value is one of the three float32 nearest to a threshold."""
    cuts = np.concatenate([tree.tree_.threshold for tree in export.estimators_])
    cuts = cuts[np.isfinite(cuts)].astype(np.float32)
    values = np.concatenate([np.nextafter(cuts, -np.inf), cuts, np.nextafter(cuts, np.inf)])
    return np.repeat(values[:, None], export.n_features_in_, axis=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", SUPERVISED)
def test_the_export_agrees_on_float32_input(kind, dtype):
    forest = kind(8, random_state=0).fit(X.astype(dtype) / 3, y)
    export = pickle.loads(pickle.dumps(forest.to_sklearn()))
    rows = np.vstack([X, NEW, rows_at_thresholds(export)])
    assert type(export) is getattr(ensemble, kind.__name__)
    assert_array_equal(export.apply(rows), forest.apply(rows))
    assert_allclose(output(export, rows), output(forest, rows), atol=1e-12)
    assert_allclose(export.feature_importances_, forest.feature_importances_)
    # Before 1.8, scikit-learn's decision_path sends every NaN right.
    traced = np.nan_to_num(NEW) if RELEASE < (1, 8) else NEW
    assert (export.decision_path(traced)[0] != forest.decision_path(traced)[0]).nnz == 0


def test_a_split_of_nan_against_the_rest_is_exported():
    x = np.float32([[1], [2], [np.nan], [np.nan]])
    export = gf.RandomForestClassifier(1, bootstrap=False).fit(x, [0, 0, 1, 1]).to_sklearn()
    assert export.estimators_[0].tree_.threshold[0] == np.inf
    assert_array_equal(export.predict(np.float32([[-3e38], [3e38], [np.nan]])), [0, 0, 1])


@pytest.mark.parametrize(
    "forest",
    [
        gf.RandomForestClassifier(criterion="entropy", class_weight="balanced_subsample"),
        gf.RandomForestClassifier(max_features_per_tree=2, max_leaf_nodes=6),
        gf.RandomForestRegressor(criterion="absolute_error", max_depth=3),
        gf.RandomForestRegressor(criterion="poisson", ccp_alpha=0.01),
        gf.ExtraTreesRegressor(monotonic_cst=[0, 0, 1, 0, 0]),
    ],
    ids=repr,
)
def test_options_survive_the_export(forest):
    forest = clone(forest).set_params(n_estimators=4, random_state=0).fit(np.nan_to_num(X), y)
    export = forest.to_sklearn()
    rows = csr_array(np.nan_to_num(NEW))
    assert export.get_params().items() <= forest.get_params().items()
    assert_allclose(output(export, rows), output(forest, rows), atol=1e-12)


def test_several_outputs_may_differ_in_their_classes():
    labels = np.column_stack([np.where(y > 1, "yes", "no"), np.array(list("abcd"))[y]])
    forest = gf.RandomForestClassifier(5, min_samples_leaf=9, random_state=0).fit(X, labels)
    export = forest.to_sklearn()
    assert_array_equal(export.predict(NEW), forest.predict(NEW))
    assert_allclose(np.hstack(export.predict_proba(NEW)), np.hstack(forest.predict_proba(NEW)))


def test_several_regression_targets_are_exported():
    forest = gf.ExtraTreesRegressor(5, random_state=0).fit(X, np.column_stack([y, X[:, 3], 0 * y]))
    assert_allclose(forest.to_sklearn().predict(NEW), forest.predict(NEW), atol=1e-12)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_shap_values_of_the_export_sum_to_our_prediction(kind):
    shap = pytest.importorskip("shap")
    forest = kind(5, max_depth=6, random_state=0).fit(X, y)
    explainer = shap.TreeExplainer(forest.to_sklearn())
    total = explainer.shap_values(NEW).sum(axis=1) + explainer.expected_value
    assert_allclose(total, output(forest, NEW), atol=1e-9)


def test_estimators_are_trees_that_average_to_the_forest():
    forest = gf.RandomForestClassifier(4, max_depth=2, random_state=0).fit(X, y * 10)
    shares = [tree.predict_proba(NEW) for tree in forest.estimators_]
    assert_allclose(np.mean(shares, axis=0), forest.predict_proba(NEW))
    assert [(tree.get_depth(), tree.max_features_) for tree in forest.estimators_] == [(2, 2)] * 4
    assert "feature_2 <=" in "".join(map(export_text, forest.estimators_))


def test_the_export_keeps_names_and_oob_figures_and_shares_nothing():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcde"))
    forest = gf.RandomForestClassifier(40, oob_score=True, random_state=0).fit(frame, y)
    export = forest.to_sklearn()
    assert list(export.feature_names_in_) == list("abcde")
    assert export.oob_score_ == forest.oob_score_
    export.classes_[:] = -1
    export.estimators_[0].tree_.threshold[0] = 99
    assert_array_equal(forest.classes_, range(4))
    assert forest.estimators_[0].tree_.threshold[0] != 99


def test_the_export_counts_the_trees_that_were_grown():
    forest = gf.RandomForestClassifier(500, oob_target_error=0.3, random_state=0).fit(X, y)
    assert forest.to_sklearn().n_estimators == forest.n_estimators_ < 500


def test_a_subclass_is_exported_as_its_base():
    class Tuned(gf.ExtraTreesRegressor):
        pass

    assert type(Tuned(2).fit(X, y).to_sklearn()) is ensemble.ExtraTreesRegressor


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"splitter": "oblique"}, "oblique"),
        ({"categorical_features": [0]}, "categorical"),
        ({"voting": "hard"}, "hard voting"),
    ],
)
def test_what_scikit_learn_lacks_is_refused(options, cause):
    forest = gf.RandomForestClassifier(3, **options).fit(np.column_stack([y, X[:, 2]]), y)
    with pytest.raises(ValueError, match=cause):
        forest.to_sklearn()
    with pytest.raises(AttributeError, match=cause):
        _ = forest.estimators_


def test_an_unfitted_forest_is_refused():
    with pytest.raises(NotFittedError):
        gf.RandomForestRegressor().to_sklearn()


@pytest.mark.parametrize("kind", [*SUPERVISED, gf.IsolationForest])
def test_asking_the_export_for_bags_that_no_seed_gives_raises(kind):
    export = pickle.loads(pickle.dumps(kind(n_estimators=3, bootstrap=True).fit(X, y).to_sklearn()))
    with pytest.raises(AttributeError):
        _ = export.estimators_samples_
    # As tools do that redraw the bags for themselves.
    with pytest.raises(ValueError, match="ask the original forest"):
        check_random_state(export.estimators_[0].random_state)
    assert kind.__name__ in estimator_html_repr(export)
    assert len(export.fit(X, y).estimators_samples_) == 3


def test_bags_of_all_rows_are_carried_out():
    forest = gf.ExtraTreesRegressor(3).fit(X, y)
    assert_array_equal(forest.to_sklearn().estimators_samples_, forest.estimators_samples_)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("kind", [*SUPERVISED, gf.IsolationForest])
@pytest.mark.parametrize(
    "x",
    [1.7e9 + rng.uniform(0, 600, 300), 1.7e9 + np.arange(60.0), 51.5 + rng.random(300) / 1e5],
    ids=["times", "seconds", "latitudes"],
)
def test_thresholds_that_float32_cannot_hold_are_told(x, kind, form, tmp_path):
    table = form(np.column_stack([rng.normal(size=len(x)), x]))
    forest = kind(n_estimators=5, random_state=0).fit(table, x > np.median(x))
    forest.save(tmp_path / "model")
    with pytest.warns(UserWarning, match="float32 cannot hold the thresholds of column 1"):
        gf.load(tmp_path / "model").to_sklearn()


@pytest.mark.filterwarnings("error")
def test_an_export_that_agrees_on_the_training_rows_is_silent():
    times = 1.7e9 + rng.uniform(0, 600, (300, 1))
    for table in (X / np.float64(3), np.float32(times), np.float64(np.float32(times))):
        forest = gf.RandomForestRegressor(5, random_state=0).fit(table, y)
        assert_array_equal(forest.to_sklearn().apply(table), forest.apply(table))
    # No split reads the time stamps.
    table = np.column_stack([y, times])
    forest = gf.RandomForestRegressor(5, random_state=0).fit(table, y)
    assert_array_equal(forest.to_sklearn().predict(table), y)


CHANGED_SCIKIT_LEARN = """
    import pickle, numpy as np, sklearn.ensemble
    from sklearn.ensemble import _iforest
    from sklearn.tree import _tree
    from sklearn.utils import _param_validation

    def constructor(n_features, n_classes, n_outputs, n_categories, novelty): ...

    del _tree.NODE_DTYPE, _iforest._average_path_length, _param_validation.InvalidParameterError
    _tree.Tree = constructor
    import gapforest as gf

    X, y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2
    for kind in (gf.RandomForestClassifier, gf.ExtraTreesRegressor, gf.IsolationForest):
        kind(n_estimators=3).fit(X, y).save({path!r})
        forest = pickle.loads(pickle.dumps(gf.load({path!r})))
        assert len(forest.predict(X)) == len(forest.explain(X).values) == 20
        assert not hasattr(forest, "estimators_") and forest._repr_html_()
        try:
            forest.to_sklearn()
        except ValueError as error:
            print(error)
"""


def test_changed_private_names_break_nothing_but_the_export(run_python, tmp_path):
    printed = run_python(CHANGED_SCIKIT_LEARN.format(path=str(tmp_path / "model")))
    assert printed.count("Upgrade gapforest, or export with one of those") == 3


def test_a_changed_tree_constructor_is_named(monkeypatch):
    forest = gf.RandomForestClassifier(2).fit(X, y)
    monkeypatch.setattr("sklearn.tree._tree.Tree", lambda *_, novelty: None)
    with pytest.raises(ValueError, match=r"private interface.*novelty"):
        forest.to_sklearn()


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        (gf.RandomForestClassifier, "predict_proba"),
        (gf.ExtraTreesRegressor, "predict"),
        (gf.IsolationForest, "score_samples"),
        (gf.RandomTreesEmbedding, "transform"),
    ],
)
def test_an_export_that_would_predict_something_else_is_refused(kind, method, monkeypatch):
    forest, namesake = kind(n_estimators=2).fit(X, y + 1), getattr(ensemble, kind.__name__)
    right = getattr(namesake, method)
    monkeypatch.setattr(namesake, method, lambda *arguments: right(*arguments) / 2)
    with pytest.raises(ValueError, match="predicts something else"):
        forest.to_sklearn()
