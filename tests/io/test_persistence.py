"""Model files and pickles: round trips, earlier versions, and damage."""

import contextlib
import copy
import functools
import inspect
import pickle
import warnings

import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.metrics import r2_score

import gapforest as gf
import saved
from gapforest._io import archive, migrations
from gapforest._io.migrations import FORMAT_VERSION
from gapforest._persistence import CLASSES
from helpers import table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs")

NAMES = list(CLASSES)
FIRST_VERSIONS = {"UnsupervisedForest": 2, "RandomSurvivalForest": 3}
# By version, the classes that it had.
RELEASED = [
    (version, name)
    for name in NAMES
    for version in range(FIRST_VERSIONS.get(name, 1), FORMAT_VERSION + 1)
]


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


def released(version, name):
    """The model from its file and from its pickle, and what it did when it was saved."""
    stem = saved.FOLDER / f"version-{version}" / name
    pickled = pickle.loads(stem.with_suffix(".pickle").read_bytes())
    with np.load(stem.with_suffix(".expected.npz")) as members:
        return [gf.load(stem.with_suffix(".gapforest")), pickled], dict(members)


def assert_behaves(model, expected, version):
    results = saved.behaviour(model, version)
    assert results.keys() == expected.keys()
    for key, values in expected.items():
        if values.dtype.kind == "f":
            # Logarithms differ in the last bit between C libraries.
            assert_allclose(results[key], values)
        else:
            assert_array_equal(results[key], values)


@pytest.mark.parametrize(("version", "name"), RELEASED)
def test_the_models_of_every_release_open_and_can_be_saved_again(version, name, path):
    models, expected = released(version, name)
    for model in models:
        assert_behaves(model, expected, version)
        model.save(path)
        assert_behaves(gf.load(path), expected, version)


@pytest.mark.parametrize(("version", "name"), RELEASED)
def test_the_models_of_every_release_clone_refit_and_grow(version, name):
    fresh, arguments = saved.jobs(version)[name]
    expected = saved.behaviour(fresh.fit(**arguments), version)
    for model in released(version, name)[0]:
        assert_equal(saved.behaviour(clone(model).fit(**arguments), version), expected)
        assert_equal(saved.behaviour(copy.copy(model).fit(**arguments), version), expected)
        if "warm_start" in model.get_params():
            bags = model.estimators_samples_
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "class_weight presets")
                model.set_params(n_estimators=20, warm_start=True).fit(**arguments)
            assert len(model) == 20
            assert_equal(model.estimators_samples_[:16], bags)


@pytest.mark.parametrize(("version", "name"), RELEASED)
def test_older_models_outlive_new_parameters(version, name, monkeypatch):
    kind = CLASSES[name]
    init, signature = kind.__init__, inspect.signature(kind.__init__)

    def later_init(self, *arguments, plain=1, changed="new way", **parameters):
        init(self, *arguments, **parameters)
        self.plain, self.changed = plain, changed

    added = list(inspect.signature(later_init).parameters.values())[2:4]
    later_init.__signature__ = signature.replace(
        parameters=[*signature.parameters.values(), *added]
    )
    migration = migrations.Migration({name: {"changed": "old way"}}, lambda *given: given[-1])
    monkeypatch.setattr(kind, "__init__", later_init)
    monkeypatch.setitem(migrations.MIGRATIONS, FORMAT_VERSION + 1, migration)
    monkeypatch.setattr(migrations, "FORMAT_VERSION", FORMAT_VERSION + 1)

    models, expected = released(version, name)
    for model in models:
        assert_behaves(model, expected, version)
        refitted = clone(model).fit(**saved.jobs(version)[name][1])
        assert (refitted.plain, refitted.changed) == (1, "old way")


@pytest.mark.parametrize("name", ["IsolationForest", "RandomTreesEmbedding"])
def test_forests_from_before_they_took_levels_still_read_numbers(name):
    assert [model.categorical_features for model in released(1, name)[0]] == [None, None]


def test_metadata_requests_are_kept(path):
    X, y = table(gf.RandomForestRegressor)
    with sklearn.config_context(enable_metadata_routing=True):
        forest = gf.RandomForestRegressor(2).set_fit_request(sample_weight="w", groups=True)
        forest.set_score_request(sample_weight=False)
    forest.fit(X, y).save(path)
    for twin in (gf.load(path), pickle.loads(pickle.dumps(forest)), copy.copy(forest)):
        routing = twin.get_metadata_routing()
        assert routing.fit.requests == {"sample_weight": "w", "groups": True}
        assert routing.score.requests == {"sample_weight": False}


@pytest.mark.parametrize("kind", [gf.RandomForestClassifier, gf.RandomForestRegressor])
def test_a_model_without_leaf_samples_holds_no_copy_of_the_targets(kind, path):
    X, y = table(kind)
    kind(30, oob_score=True, store_leaf_samples=False, random_state=0).fit(X, y).save(path)
    with np.load(path) as members:
        assert not [name for name in members if np.array_equal(members[name].ravel(), y)]
    with pytest.raises(ValueError, match="requires y"):
        gf.load(path).rebuild_leaf_samples(X)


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
    with np.load(path, allow_pickle=False) as members:
        assert {members[name].dtype.kind for name in members} <= set("biufU")


def test_a_callable_can_be_pickled_but_not_saved(path):
    forest = gf.RandomForestRegressor(20, oob_score=r2_score).fit(*table(gf.RandomForestRegressor))
    assert pickle.loads(pickle.dumps(forest)).oob_score is r2_score
    with pytest.raises(ValueError, match="oob_score"):
        forest.save(path)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_earlier_file(models, tmp_path, monkeypatch, error):
    def fail_midway(*_):
        raise error

    target = tmp_path / "model"
    target.write_bytes(b"earlier")
    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", fail_midway)
    with pytest.raises(error):
        models["IsolationForest"].save(target)
    assert (list(tmp_path.iterdir()), target.read_bytes()) == ([target], b"earlier")


def test_a_newer_version_is_refused_by_name(models, path):
    state = models["IsolationForest"].__getstate__() | {"gapforest_format": FORMAT_VERSION + 1}
    archive.write(path, state)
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


@settings(max_examples=150)
@given(
    name=st.sampled_from(NAMES), place=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255)
)
def test_a_file_that_is_cut_or_changed_is_refused_or_unharmed(models, path, name, place, flip):
    data = bytearray((saved.FOLDER / f"version-{FORMAT_VERSION}/{name}.gapforest").read_bytes())
    path.write_bytes(data)
    expected = saved.behaviour(gf.load(path))
    data[int(place * len(data))] ^= flip
    path.write_bytes(data if flip % 8 else data[: int(place * len(data))])
    try:
        model = gf.load(path)
    except ValueError:
        return
    assert_equal(saved.behaviour(model), expected)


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
@settings(max_examples=300)
@given(name=st.sampled_from(NAMES), seed=st.integers(0, 2**32), as_file=st.booleans())
# Rewritten levels may be sound, and no longer those of the table.
@pytest.mark.filterwarnings("ignore:Many values are unseen")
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
    try:
        if as_file:
            archive.write(path, state)
            model = gf.load(path)
        else:
            model.__setstate__(state)
    except ValueError as error:
        refusal = str(error)
    else:
        # What loads may still be refused at its first use, but never with another error.
        with contextlib.suppress(ValueError):
            saved.behaviour(model)
        return
    assert "it is damaged" in refusal
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("forest", "left"), 2**20),
        (("forest", "features"), 6),
        (("forest", "node_counts"), 1),
        (("forest", "kinds"), 7),
        (("leaves",), 0),
        (("leaves",), 2**20),
        (("training", "targets"), 3),
        (("training", "groups"), -1),
        (("oob", "untold_classes"), 3),
    ],
)
def test_an_index_out_of_range_is_refused_on_loading(models, path, keys, value):
    state = copy.deepcopy(models["RandomForestClassifier"].__getstate__())
    functools.reduce(dict.get, keys, state["fitted"]).flat[0] = value
    archive.write(path, state)
    with pytest.raises(ValueError, match="it is damaged"):
        gf.load(path)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "RandomForestClassifier"])
def test_a_model_under_the_name_of_another_kind_is_refused(models, path, name):
    other = "IsolationForest" if name == "ExtraTreesClassifier" else "RandomForestClassifier"
    archive.write(
        path, models[name].__getstate__() | {"fitted": models[other].__getstate__()["fitted"]}
    )
    with pytest.raises(ValueError, match="it is damaged"):
        gf.load(path)
