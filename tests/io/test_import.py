import pickle
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import make_pipeline

import gapforest as gf
from gapforest._compat import RELEASE
from helpers import CLASSIFIERS, SUPERVISED, oob_outputs, outputs, same_partition, table


def theirs(kind, n_estimators=4, **parameters):
    return getattr(ensemble, kind.__name__)(n_estimators, **{"random_state": 0, **parameters})


def data(kind, n_rows=120):
    """float64 features with gaps."""
    X, y = table(kind, n_rows)
    X = X.astype(np.float64) / 3
    X[np.random.default_rng(0).random(X.shape) < [0.2, 0.2, 0, 0, 0]] = np.nan
    return X, y


def routable(kind, n_rows=120):
    """The same, without NaN where scikit-learn would not route them as its fit did."""
    X, y = data(kind, n_rows)
    return np.nan_to_num(X) if RELEASE < (1, 8) else X, y


def rows_where_rounding_decides(source):
    """The float32 around each threshold, the ties between those, and the ties' neighbours."""
    cuts = np.concatenate([tree.tree_.threshold for tree in source.estimators_])
    cuts = np.unique(cuts[np.abs(cuts) < 3e38])
    near = cuts.astype(np.float32)
    near = np.float64([np.nextafter(near, -np.inf), near, np.nextafter(near, np.inf)])
    ties = (near[1:] + near[:-1]) / 2
    values = np.vstack([cuts, near, ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
    return np.repeat(values.reshape(-1, 1), source.n_features_in_, axis=1)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_it_predicts_as_its_source(kind):
    X, y = data(kind)
    source = theirs(kind).fit(X, y)
    forest = gf.from_sklearn(source)
    gaps = np.where(np.random.default_rng(1).random(X.shape) < 0.4, np.nan, X)
    rows = np.vstack([X, gaps, rows_where_rounding_decides(source)])
    assert type(forest) is kind
    assert source.get_params().items() <= forest.get_params().items()
    for each in (rows, rows.astype(np.float32), csr_array(np.nan_to_num(rows))):
        assert_allclose(outputs(forest, each), outputs(source, each), atol=1e-14)
    assert all(map(same_partition, forest.apply(rows).T, source.apply(rows).T))
    assert_allclose(forest.feature_importances_, source.feature_importances_)
    assert_allclose(outputs(forest.to_sklearn(), rows), outputs(source, rows), atol=1e-14)


@settings(max_examples=30)
@given(st.lists(st.floats(-(2.0**120), 2.0**120, width=32), min_size=2, max_size=12), st.booleans())
def test_thresholds_of_any_size_are_moved_exactly(x, is_random):
    kind = gf.ExtraTreesRegressor if is_random else gf.RandomForestRegressor
    source = theirs(kind, 1, bootstrap=False).fit(np.c_[x], np.arange(len(x)))
    rows = rows_where_rounding_decides(source)
    assert_array_equal(gf.from_sklearn(source).predict(rows), source.predict(rows))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        *((kind, {}) for kind in SUPERVISED),
        (gf.RandomForestClassifier, {"class_weight": "balanced_subsample", "min_samples_leaf": 4}),
        (gf.RandomForestClassifier, {"class_weight": "balanced", "min_samples_leaf": 4}),
        (gf.RandomForestClassifier, {"class_weight": {0: 1, 1: 2, 2: 1}, "max_leaf_nodes": 9}),
        (gf.RandomForestRegressor, {"max_samples": 0.5, "ccp_alpha": 0.01}),
    ],
)
def test_with_its_data_it_has_its_sources_bags(kind, parameters, weighted):
    X, y = routable(kind, 60)
    weights = np.arange(60) % 3 / 2 + (np.arange(60) > 9) if weighted else None
    source = theirs(kind, 35, bootstrap=True, oob_score=True, **parameters).fit(X, y, weights)
    forest = gf.from_sklearn(source, X, y, sample_weight=weights)
    assert_array_equal(forest.estimators_samples_, source.estimators_samples_)
    assert_allclose(oob_outputs(forest), oob_outputs(source), atol=1e-14)
    # scikit-learn's own score ignores the weights.
    if kind in CLASSIFIERS:
        score = accuracy_score(y, oob_outputs(source).argmax(axis=1), sample_weight=weights)
    else:
        score = r2_score(y, oob_outputs(source), sample_weight=weights)
    assert forest.oob_score_ == pytest.approx(score)
    targets = np.eye(3)[y] if kind in CLASSIFIERS else y
    assert_allclose(forest.proximity() @ targets, oob_outputs(source), atol=1e-5)


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (gf.RandomForestRegressor, {"criterion": "absolute_error", "min_samples_leaf": 4}),
        (gf.ExtraTreesRegressor, {"criterion": "poisson", "max_depth": 4}),
        (gf.RandomForestRegressor, {"monotonic_cst": [0, 0, 1, -1, 0]}),
        (gf.RandomForestClassifier, {"monotonic_cst": [0, 0, 1, -1, 0]}),
        (gf.ExtraTreesClassifier, {"class_weight": "balanced", "max_depth": 4}),
        (gf.ExtraTreesClassifier, {"class_weight": "balanced_subsample", "max_depth": 4}),
    ],
)
def test_only_the_training_data_is_taken(kind, parameters, bootstrap):
    X, y = data(gf.RandomForestRegressor)
    source = theirs(kind, bootstrap=bootstrap, **parameters)
    # Before 1.9, scikit-learn takes no NaN with absolute_error.
    X = np.nan_to_num(X) if RELEASE < (1, 9) else X
    y, weights = y > 0.5 if kind in CLASSIFIERS else np.abs(y), 1 + np.arange(120) / 50
    source.fit(X, y, weights)
    forest = gf.from_sklearn(source, X, y, sample_weight=weights)
    assert_allclose(outputs(forest, X), outputs(source, X), atol=1e-14)
    assert_allclose(forest.proximity(X).sum(axis=1), 1, rtol=1e-5)
    wrong = [
        (X[::-1] + 0.1, y, weights),
        (X, y[::-1] == 0 if kind in CLASSIFIERS else y + 1, weights),
        (X[:99], y[:99], weights[:99]),
        tuple(np.concatenate([each, each[:5]]) for each in (X, y, weights)),
        (X, y, weights * (np.arange(120) % 2)),
    ]
    for other_X, other_y, other_weights in wrong:
        with pytest.raises(ValueError, match="not the forest's training data"):
            gf.from_sklearn(source, other_X, other_y, sample_weight=other_weights)


@pytest.mark.skipif(RELEASE >= (1, 8), reason="scikit-learn has mended this")
def test_trees_that_route_nan_unlike_their_fit_are_named_as_the_cause():
    X, y = data(gf.RandomForestRegressor)
    source = theirs(gf.RandomForestRegressor, 30).fit(X, y)
    with pytest.raises(ValueError, match=r"NaN are the cause.*without X and y"):
        gf.from_sklearn(source, X, y)


def test_its_gap_proximities_are_forestgeoms():
    forestgeom = pytest.importorskip("forestgeom")
    X, y = table(gf.RandomForestClassifier)
    source = theirs(gf.RandomForestClassifier, 30).fit(X, y)
    expected = forestgeom.Proximity(source, weight_scheme="gap").fit_transform(X, y)
    found = gf.from_sklearn(source, X, y).proximity()
    assert_allclose(found.toarray(), expected.toarray(), atol=1e-6)


def test_several_outputs_names_and_text_labels():
    X, y = routable(gf.RandomForestClassifier)
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcde"))
    labels = np.column_stack([np.where(X[:, 2] > 0, "yes", "no"), np.array(list("xyz"))[y]])
    source = theirs(gf.ExtraTreesClassifier, max_depth=4).fit(frame, labels)
    forest = gf.from_sklearn(source, frame, labels)
    assert list(forest.feature_names_in_) == list("abcde")
    assert_array_equal(forest.predict(frame), source.predict(frame))
    assert_allclose(np.hstack(outputs(forest, frame)), np.hstack(outputs(source, frame)))
    numbers = np.column_stack([y, X[:, 3], 0 * y])
    source = theirs(gf.RandomForestRegressor).fit(X, numbers)
    assert_allclose(gf.from_sklearn(source, X, numbers).predict(X), source.predict(X))


@pytest.mark.parametrize("with_data", [False, True])
def test_it_saves_loads_explains_and_grows(with_data, tmp_path):
    X, y = routable(gf.RandomForestClassifier)
    y = np.array(["a", "b", "c"], object)[y]
    source = theirs(gf.RandomForestClassifier, 30, oob_score=True).fit(X, y)
    forest = gf.from_sklearn(source, X, y) if with_data else gf.from_sklearn(source)
    forest.save(tmp_path / "model")
    for twin in (gf.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest))):
        explanation = twin.explain(X)
        shares = explanation.base_values + explanation.values.sum(axis=1)
        assert_allclose(shares, source.predict_proba(X), atol=1e-13)
        assert twin.oob_score_ == source.oob_score_
        if with_data:
            assert (twin.proximity() != forest.proximity()).nnz == 0
            assert twin.oob_permutation_importance(X, y).importances_mean[:2].min() > 0
        else:
            with pytest.raises(ValueError, match="without its training data"):
                twin.proximity()
        twin.set_params(warm_start=True, oob_score=False, n_estimators=32).fit(X, y)
        assert_array_equal(twin.apply(X)[:, :30], forest.apply(X))


def test_it_shares_nothing_with_its_source():
    X, y = data(gf.RandomForestClassifier)
    source = theirs(gf.RandomForestClassifier, class_weight={0: 1, 1: 1, 2: 2}).fit(X, y)
    forest, expected = gf.from_sklearn(source), source.predict(X)
    source.classes_[:] = source.class_weight[0] = source.estimators_[0].tree_.threshold[0] = 7
    assert_array_equal(forest.predict(X), expected)
    assert forest.class_weight[0] == 1


def test_what_is_no_fitted_forest_is_refused():
    X, y = data(gf.RandomForestRegressor)
    source = theirs(gf.RandomForestRegressor)
    with pytest.raises(NotFittedError):
        gf.from_sklearn(source)
    source.fit(X, y)
    others = [None, type(source), make_pipeline(source), source[0], gf.from_sklearn(source)]
    for other in [*others, ensemble.IsolationForest(n_estimators=1).fit(X)]:
        with pytest.raises(ValueError, match="takes a fitted RandomForestClassifier"):
            gf.from_sklearn(other)
    with pytest.raises(ValueError, match="import it without X and y"):
        gf.from_sklearn(gf.from_sklearn(source).to_sklearn(), X, y)
    for part in ({"X": X}, {"y": y}, {"sample_weight": y}):
        with pytest.raises(ValueError, match="as X and y"):
            gf.from_sklearn(source, **part)


@pytest.mark.skipif(RELEASE < (1, 10), reason="scikit-learn has no categorical splits yet")
def test_categorical_splits_are_refused():
    X, y = np.arange(40.0)[:, None] % 4, np.arange(40) % 2
    source = theirs(gf.RandomForestClassifier, categorical_features=[0]).fit(X, y)
    with pytest.raises(ValueError, match="categorical splits"):
        gf.from_sklearn(source)


@pytest.fixture(scope="module")
def sound():
    return theirs(gf.RandomForestClassifier, 2).fit(*data(gf.RandomForestClassifier))


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        *(("children_left", 0, value) for value in (0, -1, 2**32 + 1)),
        *(("children_right", 0, value) for value in (1, -1, 10**6)),
        *(("feature", 0, value) for value in (-1, 5, 2**32)),
        ("threshold", 0, np.nan),
        ("value", -1, np.nan),
        ("value", -1, 2),
        ("n_node_samples", 0, -1),
        ("weighted_n_node_samples", 0, np.inf),
    ],
)
def test_a_damaged_tree_is_refused(sound, name, place, value):
    source = deepcopy(sound)
    getattr(source.estimators_[1].tree_, name)[place] = value
    with pytest.raises(ValueError, match="Cannot import this forest"):
        gf.from_sklearn(source)


@pytest.mark.parametrize(
    "change",
    [
        {"estimators_": []},
        {"estimators_": [None]},
        {"n_features_in_": 1},
        {"n_outputs_": 2},
        {"classes_": np.arange(2)},
        {"classes_": np.zeros(3)},
        {"feature_names_in_": ["a"]},
    ],
    ids=str,
)
def test_an_inconsistent_forest_is_refused(sound, change):
    source = deepcopy(sound)
    vars(source).update(change)
    with pytest.raises(ValueError, match="Cannot import this forest"):
        gf.from_sklearn(source)
