"""Models of earlier formats keep their reading of a table, in cases that no saved model covers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gapforest as gf
import saved
from gapforest import _core
from gapforest._data.columns import Columns
from gapforest._io.old_columns import columns_3, with_imputers_numbers
from gapforest._runtime import Runtime

pytestmark = pytest.mark.filterwarnings("error")


def released(version, name):
    """As loaded, and as saved again."""
    model = gf.load(saved.FOLDER / f"version-{version}/{name}.gapforest")
    return model, pickle.loads(pickle.dumps(model))


def test_a_version_1_model_counts_a_time_in_its_own_unit():
    old = Columns.from_entries(
        columns_3({"n_features": 1, "feature_names": None, "categories": None})
    )
    for columns in (old, Columns.from_entries(old.entries())):
        assert columns.read(np.array([["1970-01-01T00:00:01"]], "M8[ms]"), "Forest") == 1000


def test_a_version_1_imputer_gives_floats_for_integers():
    X = saved.features("ForestImputer", 1)
    X["length"] = X["length"].round().astype("Int64")
    for imputer in released(1, "ForestImputer"):
        filled = imputer.set_output(transform="pandas").transform(X)
        assert filled["length"].dtype == np.float64
        assert (filled["length"] % 1).any()


def test_a_version_2_model_knows_no_range_even_after_a_warm_start():
    model = released(2, "ExtraTreesRegressor")[1].set_params(n_estimators=17, warm_start=True)
    columns = model.fit(**saved.jobs(2)["ExtraTreesRegressor"][1])._fitted().columns
    assert (columns.dates, columns.time_ranges) == ([3], {})


def test_a_forest_inside_a_version_1_imputer_routes_the_imputers_numbers_as_before():
    generator = np.random.default_rng(0)
    seen = [
        generator.choice([1, 2, 5, 7], 200),
        generator.random(200),
        generator.choice([0, 3, 4], 200),
    ]
    forest = gf.RandomForestRegressor(5, categorical_features=[0, 2], random_state=0)
    forest.fit(np.column_stack(seen), generator.random(200))
    model = forest._fitted()
    entries = {"categories": model.columns.categories, "forest": model.forest.to_arrays()}
    renumbered = _core.Forest(with_imputers_numbers(entries)["forest"])
    rows = np.column_stack([np.arange(90) % 9, generator.random(90), np.arange(90) % 5])
    with pytest.warns(UserWarning, match="unseen"):
        expected = _core.apply(model.forest, forest._read(rows), Runtime(1).step())
    assert_array_equal(_core.apply(renumbered, rows, Runtime(1).step()), expected)
