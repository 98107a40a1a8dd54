"""Accuracy on public data, against the figures in the README of gxf1027/randomforests."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import gapforest as gf

pytestmark = pytest.mark.slow

SETTINGS = {"n_estimators": 200, "max_depth": 40, "min_samples_split": 5, "oob_score": True}


@pytest.fixture(scope="module")
def mnist(dataset):
    data = dataset("mnist")
    forest = gf.RandomForestClassifier(max_features=27, random_state=0, **SETTINGS)
    return data, forest.fit(data["X"], data["y"])


def test_mnist_errors(mnist):
    data, forest = mnist
    assert forest.oob_error_curve_[-1] <= 0.0335
    assert 1 - forest.score(data["X_test"], data["y_test"]) <= 0.0315


def test_the_four_that_looks_like_a_seven_stands_out(mnist):
    data, forest = mnist
    scores = np.where(data["y"] == 4, forest.outlier_scores(), 0)
    assert 59915 in np.argsort(scores)[-3:]


def test_mnist_is_saved_in_a_fraction_of_scikit_learns_pickle(mnist, tmp_path):
    _, forest = mnist
    # Its pickle holds 64 bytes and a float64 for each class in every node.
    their_size = forest._model.forest.node_counts.sum() * (64 + 8 * 10)
    forest.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size <= their_size / 3


def test_margins_find_changed_labels(dataset):
    data, generator = dataset("mnist"), np.random.default_rng(0)
    is_changed = generator.random(60_000) < 0.02
    y = (data["y"] + is_changed * generator.integers(1, 10, 60_000)) % 10
    forest = gf.RandomForestClassifier(max_features=27, random_state=0, **SETTINGS).fit(
        data["X"], y
    )
    assert average_precision_score(is_changed, -forest.oob_margin_) >= 0.94


@pytest.mark.parametrize(
    ("name", "kind", "max_features", "published"),
    [
        ("pendigits", gf.RandomForestClassifier, 4, 0.00881),
        ("spambase", gf.RandomForestClassifier, 7, 0.0451),
        ("power_plant", gf.RandomForestRegressor, 2, 9.95),
        ("elevators", gf.RandomForestRegressor, 10, 7.19e-6),
    ],
)
def test_oob_errors_match_the_published(dataset, name, kind, max_features, published):
    data = dataset(name)
    forests = (kind(max_features=max_features, random_state=seed, **SETTINGS) for seed in range(3))
    errors = [forest.fit(data["X"], data["y"]).oob_error_curve_[-1] for forest in forests]
    assert np.mean(errors) <= 1.05 * published


def test_oob_quantiles_cover_their_share(dataset):
    data = dataset("power_plant")
    forest = gf.RandomForestRegressor(max_features=2, random_state=0, **SETTINGS)
    low, high = forest.fit(data["X"], data["y"]).predict_quantiles(quantiles=[0.05, 0.95]).T
    assert 0.88 <= np.mean((low <= data["y"]) & (data["y"] <= high)) <= 0.93
