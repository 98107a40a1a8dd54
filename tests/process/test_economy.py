"""Calls take no more memory, and repeat no more work, than their results need."""

import inspect
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.utils import estimator_html_repr

import gapforest as gf
from gapforest import _core
from gapforest._analysis import prediction
from gapforest._estimators import forest as forest_module
from gapforest._fit import budget
from gapforest._fit.grower import LocalGrower
from helpers import FORESTS, table


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or original(*a, **k))
    return calls


@pytest.mark.parametrize("kind", FORESTS)
def test_showing_a_forest_builds_nothing(kind, monkeypatch):
    forest = kind(n_estimators=3).fit(*table(kind))
    bags = count_calls(monkeypatch, type(forest._model.training.bags), "sampling")
    assert kind.__name__ in estimator_html_repr(forest) + forest._repr_mimebundle_()["text/html"]
    assert {"fit", "n_estimators_"} <= dict(inspect.getmembers(forest)).keys()
    assert (forest._model.cache, bags) == ({}, [])


@pytest.mark.parametrize("kind", [gf.RandomForestRegressor, gf.ExtraTreesClassifier])
def test_trees_that_would_not_fit_in_memory_are_refused_after_one(kind, monkeypatch):
    X, y = table(kind, 2000)
    monkeypatch.setattr(budget, "memory_limit", lambda: 10**6)
    batches = count_calls(monkeypatch, LocalGrower, "grow")
    with pytest.raises(MemoryError, match=r"40 trees of about .* nodes.*min_samples_leaf"):
        kind(40).fit(X, y)
    assert len(batches) == 1
    # The remedy works, and the trial changes no tree.
    small = kind(40, min_samples_leaf=30, random_state=0)
    leaves = small.fit(X, y).apply(X)
    monkeypatch.undo()
    assert_array_equal(small.fit(X, y).apply(X), leaves)


def test_a_model_that_just_fits_in_memory_is_not_refused(monkeypatch):
    X, y = table(gf.RandomForestRegressor, 1000)
    forest = gf.RandomForestRegressor(20, random_state=0).fit(X, y)
    size = sum(each.nbytes for each in forest._model.forest.to_arrays().values())
    monkeypatch.setattr(budget, "memory_limit", lambda: size + forest._model.leaves.nbytes)
    assert len(forest.fit(X, y)) == 20
    # In a warm start, the earlier trees count at their own size.
    forest.set_params(n_estimators=60, max_depth=1).fit(X, y)
    forest.set_params(n_estimators=62, max_depth=None, warm_start=True)
    assert len(forest.fit(X, y)) == 62
    with pytest.raises(MemoryError, match="30 trees"):
        forest.set_params(n_estimators=92).fit(X, y)


def test_labels_of_many_classes_are_predicted_in_blocks():
    X = np.arange(6000.0)[:, None]
    forest = gf.RandomForestClassifier(1, bootstrap=False).fit(X, np.arange(6000) // 2)
    tracemalloc.start()
    labels = forest.predict(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_array_equal(labels, np.arange(6000) // 2)
    assert peak < 6000 * 3000 * 8 / 3


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, csr_array])
def test_blocks_give_the_labels_of_the_whole(form, monkeypatch):
    X, y = table(gf.RandomForestClassifier)
    forest = gf.RandomForestClassifier(5).fit(X, np.column_stack([y, y % 2]))
    expected = np.column_stack([shares.argmax(axis=1) for shares in forest.predict_proba(X)])
    monkeypatch.setattr(prediction, "_BLOCK_SHARES", 5 * 7)
    blocks = count_calls(monkeypatch, _core, "predict")
    assert_array_equal(forest.predict(form(X)), expected)
    assert len(blocks) == 18


@pytest.mark.parametrize(
    ("owner", "builder", "call"),
    [
        (_core, "LeafIndex", lambda forest: forest.nearest_rows(np.zeros((1, 5)))),
        (forest_module, "to_trees", lambda forest: forest.estimators_),
    ],
    ids=["proximities", "estimators_"],
)
def test_threads_that_ask_together_share_one_build(owner, builder, call, monkeypatch):
    forest = gf.RandomForestRegressor(20).fit(*table(gf.RandomForestRegressor, 1000))
    builds, start = count_calls(monkeypatch, owner, builder), Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: (start.wait(), call(forest)), range(8)))
    assert len(builds) == 1
