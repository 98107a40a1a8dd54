"""Small files that would take much memory or time, or fail later, are refused on loading."""

import copy
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import gapforest as gf
import saved
from gapforest._io import archive

X = np.random.default_rng(0).normal(size=(40, 2))


def state_of(model):
    return copy.deepcopy(model.__getstate__())


@pytest.mark.parametrize("admits_its_size", [True, False])
def test_deflated_zeros_are_refused_before_they_are_inflated(admits_its_size, tmp_path):
    path, size = tmp_path / "model", 2**25
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("header.npy", bytes(size))
    if not admits_its_size:
        path.write_bytes(path.read_bytes().replace(struct.pack("<I", size), struct.pack("<I", 99)))
    tracemalloc.start()
    with pytest.raises(ValueError, match="would inflate" if admits_its_size else "damaged"):
        gf.load(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size / 16


def test_a_missforest_with_a_class_that_is_no_level_is_refused(tmp_path):
    state = state_of(gf.ForestImputer("missforest", n_estimators=2).fit(saved.frame()[0]))
    (classes,) = next(each["classes"] for each in state["fitted"]["forests"] if each["classes"])
    classes[-1] = 1000
    archive.write(tmp_path / "model", state)
    with pytest.raises(ValueError, match=r"damaged.*classes"):
        gf.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("forest", "extras", "names"),
    [
        (gf.RandomForestRegressor(), {}, ["n_draws"]),
        (gf.RandomForestRegressor(), {"sample_weight": np.arange(40.0)}, ["n_draws"]),
        (gf.RandomForestRegressor(), {"groups": np.arange(40)}, ["n_draws"]),
        (gf.RandomForestRegressor(store_leaf_samples=False), {}, ["n_rows", "n_draws"]),
        (gf.ExtraTreesRegressor(store_leaf_samples=False), {}, ["n_rows"]),
        (gf.IsolationForest(bootstrap=True), {}, ["n_draws"]),
    ],
)
def test_more_draws_than_the_trees_saw_are_refused(forest, extras, names, tmp_path):
    state = state_of(forest.set_params(n_estimators=2).fit(X, X[:, 0], **extras))
    state["fitted"]["training"].update(dict.fromkeys(names, 10**9))
    archive.write(tmp_path / "model", state)
    with pytest.raises(ValueError, match=r"damaged.*n_draws"):
        gf.load(tmp_path / "model")


@pytest.mark.parametrize("groups", [None, np.arange(40) // 2])
@pytest.mark.parametrize("weights", [None, 1e-9 ** np.arange(-1, 39).clip(max=1)])
@pytest.mark.parametrize("n_draws", [1, 20, 10_000])
def test_any_true_number_of_draws_loads(n_draws, weights, groups, tmp_path):
    forest = gf.RandomForestRegressor(2, max_samples=n_draws).fit(X, X[:, 0], weights, groups)
    forest.save(tmp_path / "model")
    assert gf.load(tmp_path / "model")._model.training.bags.n_draws == n_draws
