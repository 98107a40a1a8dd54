import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.tree import export_text

import gapforest as gf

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
    assert (export.decision_path(NEW)[0] != forest.decision_path(NEW)[0]).nnz == 0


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
    forest = gf.RandomForestClassifier(4, max_depth=3, random_state=0).fit(X, y * 10)
    shares = [tree.predict_proba(NEW) for tree in forest.estimators_]
    assert_allclose(np.mean(shares, axis=0), forest.predict_proba(NEW))
    assert [(tree.get_depth(), tree.max_features_) for tree in forest.estimators_] == [(3, 2)] * 4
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
