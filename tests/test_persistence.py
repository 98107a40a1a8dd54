"""Model files and pickles: round trips, earlier versions, and damage."""

import contextlib
import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.metrics import r2_score

import gapforest as gf
import saved
from gapforest._io import archive as _archive
from gapforest._io.migrations import FORMAT_VERSION
from gapforest._persistence import CLASSES
from helpers import table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs")

NAMES = [name for name in CLASSES if name != "UnsupervisedForest"]


@pytest.fixture(scope="module")
def models():
    return saved.fit_all()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model"


@pytest.mark.parametrize("name", NAMES)
def test_files_pickles_and_copies_keep_everything(models, name, path):
    model = models[name]
    model.save(path)
    for twin in (gf.load(path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert (type(twin), twin.get_params()) == (type(model), model.get_params())
        assert_equal(saved.behaviour(twin), saved.behaviour(model))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", NAMES)
def test_the_models_of_every_release_open(version, name):
    stem = saved.FOLDER / f"version-{version}" / name
    pickled = pickle.loads(stem.with_suffix(".pickle").read_bytes())
    with np.load(stem.with_suffix(".expected.npz")) as archive:
        expected = dict(archive)
    for model in (gf.load(stem.with_suffix(".gapforest")), pickled):
        results = saved.behaviour(model)
        assert results.keys() == expected.keys()
        for key, values in expected.items():
            # Logarithms differ in the last bit between C libraries.
            (assert_allclose if values.dtype.kind == "f" else assert_array_equal)(
                results[key], values
            )


def test_a_missforest_imputer_keeps_its_output_setting(path):
    X, _ = saved.frame()
    imputer = gf.ForestImputer("missforest", n_estimators=3).set_output(transform="pandas").fit(X)
    imputer.save(path)
    assert gf.load(path).transform(X).equals(imputer.transform(X))


def test_a_loaded_forest_goes_on_growing(path):
    X, y = table(gf.RandomForestRegressor)
    whole = gf.RandomForestRegressor(20, oob_score=True, warm_start=True, random_state=0)
    clone(whole).set_params(n_estimators=5).fit(X, y).save(path)
    grown = gf.load(path).set_params(n_estimators=20).fit(X, y)
    assert_array_equal(grown.oob_prediction_, whole.fit(X, y).oob_prediction_)


def test_a_file_is_an_archive_of_plain_arrays(models, path):
    models["RandomForestClassifier"].save(path)
    with np.load(path, allow_pickle=False) as archive:
        assert {archive[name].dtype.kind for name in archive} <= set("biufU")


def test_a_callable_can_be_pickled_but_not_saved(path):
    forest = gf.RandomForestRegressor(20, oob_score=r2_score).fit(*table(gf.RandomForestRegressor))
    assert pickle.loads(pickle.dumps(forest)).oob_score is r2_score
    with pytest.raises(ValueError, match="oob_score"):
        forest.save(path)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_earlier_file(models, tmp_path, monkeypatch, error):
    def fail_midway(file, **_):
        file.write(b"PK")
        raise error

    target = tmp_path / "model"
    target.write_bytes(b"earlier")
    monkeypatch.setattr(np, "savez", fail_midway)
    with pytest.raises(error):
        models["IsolationForest"].save(target)
    assert (list(tmp_path.iterdir()), target.read_bytes()) == ([target], b"earlier")


def test_a_newer_version_is_refused_by_name(models, path):
    state = models["IsolationForest"].__getstate__() | {"gapforest_format": FORMAT_VERSION + 1}
    _archive.write(path, state)
    for load in (lambda: gf.load(path), lambda: gf.IsolationForest().__setstate__(state)):
        with pytest.raises(ValueError, match=f"format version {FORMAT_VERSION + 1}"):
            load()


def test_other_files_are_refused(models, tmp_path):
    np.savez(tmp_path / "arrays.npz", X=[1])
    (tmp_path / "empty").touch()
    (tmp_path / "pickle").write_bytes(pickle.dumps(models["IsolationForest"]))
    for other in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a gapforest model"):
            gf.load(other)


@settings(max_examples=200)
@given(
    name=st.sampled_from(NAMES), place=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255)
)
def test_a_file_that_is_cut_or_changed_is_refused_or_unharmed(models, path, name, place, flip):
    data = bytearray((saved.FOLDER / f"version-{FORMAT_VERSION}/{name}.gapforest").read_bytes())
    path.write_bytes(data)
    expected = saved.behaviour(gf.load(path))
    data[int(place * len(data))] ^= flip
    path.write_bytes(data if flip % 8 else data[: int(place * len(data))])
    with contextlib.suppress(ValueError):
        assert_equal(saved.behaviour(gf.load(path)), expected)


def numeric_entries(state):
    """The container and key of every integer and every array of numbers."""
    for key, value in state.items() if isinstance(state, dict) else enumerate(state):
        if isinstance(value, dict | list):
            yield from numeric_entries(value)
        elif isinstance(value, np.ndarray) and value.size and value.dtype.kind in "iuf":
            yield state, key
        elif type(value) is int and key not in ("n_rounds", "n_draws", "n_rows"):
            # A larger count of those is a valid model that merely takes long.
            yield state, key


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=500)
@given(name=st.sampled_from(NAMES), seed=st.integers(0, 2**32), as_file=st.booleans())
def test_rewritten_numbers_are_refused_or_harmless(models, path, name, seed, as_file):
    generator = np.random.default_rng(seed)
    state = copy.deepcopy(models[name].__getstate__())
    entries = list(numeric_entries(state["fitted"]))
    holder, key = entries[generator.integers(len(entries))]
    number = generator.choice([-1, 0, 1, 2, 3, 7, 40, 255, 2**16, 2**31 - 1, 2**32 - 1, 2**62])
    if type(holder[key]) is int:
        holder[key] = int(number)
    elif number == 7:
        holder[key] = holder[key][:-1]
    else:
        holder[key].flat[generator.integers(holder[key].size)] = number.astype(holder[key].dtype)

    model = clone(models[name])
    with contextlib.suppress(ValueError):
        if as_file:
            _archive.write(path, state)
            model = gf.load(path)
        else:
            model.__setstate__(state)
        assert saved.behaviour(model).keys() == saved.behaviour(models[name]).keys()
