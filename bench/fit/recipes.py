"""Recipes for data."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.datasets import make_classification, make_friedman1

from bench.harness.data import Array, Data, Unavailable, split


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


def friedman(rows: int = 100_000, features: int = 30) -> Data:
    X, y = make_friedman1(rows + 20_000, features, noise=1.0, random_state=0)
    return split(X, y, rows)


def wide(rows: int = 2_000) -> Data:
    """200 of the 20,000 features shift with the class."""
    rng = np.random.default_rng(0)
    X, y = (
        rng.standard_normal((rows + 2_000, 20_000), np.float32),
        rng.integers(2, size=rows + 2_000),
    )
    X[:, ::100] += 0.3 * y[:, None]
    return split(X, y, rows)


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


def cycles() -> Data:
    """One of six features has 150 cycles, which only cuts close to its ends can tell from noise."""
    rng = np.random.default_rng(0)
    X = rng.random((30_000, 6))
    return split(X, np.sin(2 * np.pi * 150 * X[:, 0]) + rng.normal(0, 0.1, len(X)), 20_000)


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


def one_hot() -> Data:
    """Ten columns of 20 levels each, as 200 columns of zeros and ones."""
    rng = np.random.default_rng(0)
    X = np.eye(20)[rng.integers(20, size=(40_000, 10))].reshape(40_000, 200)
    return split(X, X @ rng.standard_normal(200) + rng.standard_normal(40_000), 20_000)


def mixed() -> Data:
    """Friedman's ten numbers; useful columns of 8 and 100 levels; useless ones of 20 and 500."""
    rng = np.random.default_rng(0)
    X, y = make_friedman1(20_000, noise=1.0, random_state=0)
    levels = rng.integers([8, 100, 20, 500], size=(20_000, 4))
    y += 2 * rng.standard_normal(8)[levels[:, 0]] + 2 * rng.standard_normal(100)[levels[:, 1]]
    return split(np.hstack([X, levels]), y, 10_000)


def projected(make: Callable[[], Data], columns: int) -> Data:
    """The features times a random matrix: dense and continuous, as embeddings are."""
    data = make()
    matrix = np.random.default_rng(0).standard_normal((data.X.shape[1], columns), np.float32)
    return replace(data, X=data.X @ matrix, X_test=data.X_test @ matrix)


def with_targets(data: Data, change: Callable[[Array], Array]) -> Data:
    """`change` gets the training and the test targets as one array."""
    y, y_test = np.split(change(np.concatenate([data.y, data.y_test])), [len(data.y)])
    return replace(data, y=y, y_test=y_test)


def by_quantile(values: Array, classes: int) -> Array:
    edges = np.quantile(values, np.arange(1, classes) / classes)
    return np.asarray(np.digitize(values, edges))


def as_classes(make: Callable[[], Data]) -> Data:
    """Whether the target is above its median."""
    return with_targets(make(), lambda y: by_quantile(y, 2))


def as_numbers(make: Callable[[], Data]) -> Data:
    """The class, plus a random linear function of the features, plus noise."""
    data, rng = make(), np.random.default_rng(0)
    slopes = rng.standard_normal(data.X.shape[1], np.float32)
    trend = np.concatenate(
        [(X if issparse(X) else np.nan_to_num(X)) @ slopes for X in (data.X, data.X_test)]
    )
    noise = rng.normal(0, 0.3, len(trend))
    return with_targets(data, lambda y: y / y.std() + trend / trend.std() + noise)


def as_counts(make: Callable[[], Data]) -> Data:
    rng = np.random.default_rng(0)
    return with_targets(make(), lambda y: rng.poisson(np.maximum(y, 0) / 3).astype(float))


def three_outputs(classes: int | None = None) -> Data:
    """Noisy linear functions of 20 features, each cut into `classes` if that is given."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40_000, 20))
    y = X @ rng.standard_normal((20, 3)) + rng.standard_normal((40_000, 3))
    return split(X, np.apply_along_axis(by_quantile, 0, y, classes) if classes else y, 20_000)
