"""The entries for the columns of models that were saved before format version 3."""

from typing import Any

import numpy as np

from gapforest import _core
from gapforest._data.checks import Entries, require
from gapforest._data.refill import Grain

# The kind of node that splits on a set of levels; see docs/file-format.md.
_SUBSET = 1


def columns_3(fitted: Entries) -> Entries:
    """Of a forest or an imputer. Every level was stored, and nothing else is known of them.

    Version 1 had no `times`, and version 2 wrote None for such a model and for an imported one.
    """
    categories, times = fitted["categories"], fitted.get("times")
    require(categories is None or len(categories) == fitted["n_features"], "categories")
    unknown = {"is_identifier": False, "singleton_share": 0.0, "spellings": []}
    return {name: value for name, value in fitted.items() if name != "categories"} | {
        "levels": [
            [column, {"values": values} | unknown]
            for column, values in enumerate(categories or [])
            if values is not None
        ],
        "times": [] if times is None else times,
        "time_ranges": [],
        "times_as_counts": times is None,
        "cycles": [],
        "notations": [],
    }


def grains_3(imputer: Entries) -> Any:
    """An imputer of version 1 gave every column of numbers back as floats."""
    grains = imputer.get("grains")
    return np.full(len(imputer["start"]), Grain.FLOAT, np.uint8) if grains is None else grains


def with_imputers_numbers(fitted: Entries) -> Entries:
    """A forest inside an imputer, with its levels numbered as the imputer numbers them.

    In version 1, such a forest took the imputer's numbers for levels, and numbered those that it
    saw afresh. Both orders rise, and a number that a node does not list goes the way of NaN, as
    an unseen level did. So replacing the numbers in the level sets moves no row.
    """
    categories, trees = fitted["categories"], fitted["forest"]
    if fitted.get("times") is not None or categories is None:
        return fitted
    # The core checks every count and index that is followed below.
    _core.Forest(trees)
    set_counts, is_subset = trees["level_set_counts"].astype(np.intp), trees["kinds"] == _SUBSET
    first_sets = np.repeat(np.cumsum(set_counts) - set_counts, trees["node_counts"])[is_subset]
    set_columns = np.full(set_counts.sum(), -1)
    set_columns[first_sets + trees["values"][is_subset].astype(np.intp)] = trees["features"][
        is_subset
    ]
    level_columns = np.repeat(set_columns, trees["level_set_lengths"])

    levels, numbered = trees["levels"].copy(), list(categories)
    for column, seen in enumerate(categories):
        if seen is not None:
            numbers = np.array(seen, np.intp)
            require(0 <= numbers.min() <= numbers.max() < _core.MAX_LEVELS, "categories")
            levels[level_columns == column] = numbers[levels[level_columns == column]]
            numbered[column] = list(range(numbers.max() + 1))
    return fitted | {"forest": trees | {"levels": levels}, "categories": numbered, "times": []}
