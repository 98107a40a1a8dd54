"""The supervised forests among scikit-learn's other tools."""

import inspect

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils._test_common.instance_generator import PER_ESTIMATOR_XFAIL_CHECKS
from sklearn.utils.estimator_checks import parametrize_with_checks

import gapforest as gf
from helpers import SUPERVISED, table


def namesake(kind):
    return getattr(ensemble, kind.__name__, None)


def expected_failures(forest):
    """Under a bootstrap, a weight is a chance of being drawn, and so differs from repeating."""
    theirs = PER_ESTIMATOR_XFAIL_CHECKS.get(namesake(type(forest)), {})
    return {name: why for name, why in theirs.items() if "sample_weight_equivalence" in name}


@parametrize_with_checks(
    # An unsupervised forest always scores its rows out of bag, so each must be left out once.
    [*(kind(5) for kind in SUPERVISED), gf.UnsupervisedForest(40, random_state=0)],
    expected_failed_checks=expected_failures,
)
# One check sets this parameter on whatever has it, and extra trees draw no bags by default.
@pytest.mark.filterwarnings("ignore:n_iter_no_change needs bootstrap")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [*SUPERVISED, gf.IsolationForest, gf.RandomTreesEmbedding])
def test_every_parameter_method_and_attribute_of_the_namesake_exists(kind):
    ours, theirs = (inspect.signature(each).parameters for each in (kind, namesake(kind)))
    unannotated = [ours[name].replace(annotation=inspect.Parameter.empty) for name in theirs]
    # From 1.10 scikit-learn has this too. Its default is to become ours in 1.13.
    expected = [
        each.replace(default="from_dtype") if name == "categorical_features" else each
        for name, each in theirs.items()
    ]
    assert unannotated == expected
    X, y = table(kind)
    ours, theirs = (each(n_estimators=2).fit(X, y) for each in (kind, namesake(kind)))
    public = [name for name in dir(theirs) if name[0] != "_" and hasattr(theirs, name)]
    wanted = [name for name in public if name[-1] == "_" or inspect.ismethod(getattr(theirs, name))]
    assert [name for name in wanted if not hasattr(ours, name)] == []


def test_a_grid_search_over_a_pipeline_runs_in_other_processes():
    X, y = table(gf.RandomForestClassifier, 300)
    pipeline = make_pipeline(StandardScaler(), gf.RandomForestClassifier(20, random_state=0))
    search = GridSearchCV(pipeline, {"randomforestclassifier__max_depth": [1, 6]}, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"randomforestclassifier__max_depth": 6}
    assert search.best_score_ > 0.7


def test_sample_weights_are_routed():
    X, y = table(gf.RandomForestRegressor)
    weights = np.arange(len(y)) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        forest = gf.RandomForestRegressor(5, random_state=0).set_fit_request(sample_weight=True)
        routed = make_pipeline(forest).fit(X, y, sample_weight=weights).predict(X)
    assert_array_equal(routed, forest.fit(X, y, weights).predict(X))


def test_probabilities_can_be_calibrated():
    X, y = table(gf.RandomForestClassifier, 400)
    model = CalibratedClassifierCV(gf.RandomForestClassifier(20, random_state=0), cv=3)
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.7


@pytest.mark.parametrize("kind", SUPERVISED)
def test_selection_and_inspection_find_the_true_features(kind):
    X, y = table(kind, 400)
    forest = kind(20, random_state=0).fit(X, y)
    assert list(SelectFromModel(forest, prefit=True).get_support(indices=True)) == [0, 1]
    means = permutation_importance(forest, X, y, n_repeats=2, random_state=0).importances_mean
    assert set(np.argsort(means)[-2:]) == {0, 1}
    curve = partial_dependence(forest, X, [0], grid_resolution=4).average[-1]
    assert (np.diff(curve) > 0).all()
