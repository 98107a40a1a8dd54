"""The data sets. To add one, add an entry to DATASETS."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.datasets import make_classification, make_friedman1

from bench.harness.data import Data, Dataset, Unavailable, split


def from_file(name: str) -> Data:
    """A file without test rows gives up a random fifth of its rows."""
    folder = os.environ.get("GAPFOREST_DATA")
    if not folder or not (path := Path(folder, f"{name}.npz")).exists():
        raise Unavailable(f"set GAPFOREST_DATA to a folder that holds {name}.npz")
    with np.load(path) as file:
        X, y = file["X"], file["y"]
        if "X_test" in file:
            return split(np.vstack([X, file["X_test"]]), np.hstack([y, file["y_test"]]), len(y))
    order = np.random.default_rng(0).permutation(len(y))
    return split(X[order], y[order], len(y) * 4 // 5)


def clusters(rows: int, features: int = 20, test_rows: int = 20_000, **recipe: Any) -> Data:
    recipe = {"n_informative": 14, "n_clusters_per_class": 4, "flip_y": 0.05} | recipe
    X, y = make_classification(rows + test_rows, features, random_state=0, **recipe)
    return split(X, y, rows)


def tall() -> Data:
    return clusters(200_000, 28, 50_000, n_informative=20, n_redundant=4, n_clusters_per_class=8)


def friedman() -> Data:
    X, y = make_friedman1(120_000, 30, noise=1.0, random_state=0)
    return split(X, y, 100_000)


def wide() -> Data:
    """200 of the 20,000 features shift with the class."""
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((4_000, 20_000), np.float32), rng.integers(2, size=4_000)
    X[:, ::100] += 0.3 * y[:, None]
    return split(X, y, 2_000)


def text() -> Data:
    """Word counts under Zipf's law, 0.1% non-zero; every word leans to one class or the other."""
    rng = np.random.default_rng(0)
    rows, words, length = 25_000, 50_000, 58
    frequency = 1 / np.arange(1, words + 1)
    tokens = rng.choice(words, rows * length, p=frequency / frequency.sum()).astype(np.int32)
    documents = np.arange(rows, dtype=np.int32).repeat(length)
    X = csr_array((np.ones(len(tokens)), (documents, tokens)), shape=(rows, words))
    leaning = X @ rng.standard_normal(words)
    return split(X, (leaning > np.median(leaning)).astype(int), 20_000)


def skewed() -> Data:
    """The target depends on the far tails, which global quantile bins cannot resolve."""
    X = np.random.default_rng(0).lognormal(0, 2, (70_000, 20))
    return split(X, np.sqrt(X[:, :3]).sum(axis=1), 50_000)


def missing() -> Data:
    data, rng = clusters(50_000), np.random.default_rng(0)
    for X in (data.X, data.X_test):
        X[rng.random(X.shape) < 0.2] = np.nan
    return data


def weighted() -> Data:
    return replace(clusters(50_000), weights=np.random.default_rng(0).lognormal(0, 0.5, 50_000))


def anomalies(rows: int) -> Data:
    """Normal rows, 1% of them (class 1) spread half as wide again. The same rows are scored."""
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((rows, 20), np.float32), rng.random(rows) < 0.01
    X[y] *= 1.5
    return Data(X, y, X, y)


mnist = partial(from_file, "mnist")
medium = partial(clusters, 50_000)
REGRESSOR = "RandomForestRegressor"

# Fitted by every peer.
RACES = {
    "mnist": Dataset(mnist, 200, limit=120, max_features=27),
    "tall": Dataset(tall, 200, limit=45),
    "friedman": Dataset(friedman, 200, REGRESSOR, limit=45, max_features=10),
    "mnist-extra": Dataset(mnist, 200, "ExtraTreesClassifier", limit=20, max_features=27),
    "pendigits": Dataset(partial(from_file, "pendigits"), 200, max_features=4),
    "spambase": Dataset(partial(from_file, "spambase"), 200, max_features=7),
    "power_plant": Dataset(partial(from_file, "power_plant"), 200, REGRESSOR, max_features=2),
    "elevators": Dataset(partial(from_file, "elevators"), 100, REGRESSOR, max_features=10),
    "small": Dataset(partial(clusters, 1_000), 200),
    "wide": Dataset(wide, 100),
    "sparse": Dataset(text, 100),
    "100-classes": Dataset(partial(medium, n_classes=100, n_clusters_per_class=1), 20),
    "skewed": Dataset(skewed, 20, REGRESSOR, max_features=7),
    "missing": Dataset(missing, 20),
    "weighted": Dataset(weighted, 20),
    "entropy": Dataset(medium, 20, criterion="entropy"),
    "2m-rows": Dataset(partial(clusters, 2_000_000), 4, limit=10),
}

DATASETS = RACES | {
    "200k-rows": Dataset(partial(clusters, 200_000), 10),
    "isolation": Dataset(partial(anomalies, 500_000), 100, "IsolationForest"),
    "embedding": Dataset(partial(anomalies, 200_000), 100, "RandomTreesEmbedding"),
}
