"""Small forests and tables that many tests share."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import gapforest as gf

CLASSIFIERS = [gf.RandomForestClassifier, gf.ExtraTreesClassifier]
REGRESSORS = [gf.RandomForestRegressor, gf.ExtraTreesRegressor]
SUPERVISED = CLASSIFIERS + REGRESSORS
FORESTS = [*SUPERVISED, gf.IsolationForest, gf.RandomTreesEmbedding]


def full_tree(kind, **parameters):
    return kind(1, **{"bootstrap": False, "max_features": None, "random_state": 0, **parameters})


def table(kind, n_rows=120, n_features=5, seed=0):
    """float32 features, and noisy targets of the sort that `kind` learns."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_features)).astype(np.float32)
    y = X[:, 0] + X[:, 1] ** 2 + generator.normal(0, 0.3, n_rows)
    return X, np.digitize(y, [0, 1.5]) if kind in CLASSIFIERS else y


def outputs(forest, X):
    """The most detailed numbers that a fitted forest gives for X."""
    if is_classifier(forest):
        return forest.predict_proba(X)
    if isinstance(forest, gf.IsolationForest):
        return forest.score_samples(X)
    return forest.apply(X) if isinstance(forest, gf.RandomTreesEmbedding) else forest.predict(X)


def oob_outputs(forest):
    return forest.oob_decision_function_ if is_classifier(forest) else forest.oob_prediction_


def assert_alike(found, expected, **tolerances):
    """`assert_allclose` with strict=True, which NumPy 1.26 lacks."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected, **tolerances)


def same_partition(first, second):
    """Whether two labellings group the rows alike."""
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
