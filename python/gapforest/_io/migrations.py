"""Bringing the state in an older file or pickle up to date, one version at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gapforest._data.checks import Entries, require, typed
from gapforest._io.old_columns import columns_3, grains_3, with_imputers_numbers
from gapforest._io.old_weights import recover_sample_weight


@dataclass(frozen=True)
class Migration:
    """From the version before to this one."""

    # By class, the added parameters whose default is not what an older model did, with the value
    # that is. Any other added parameter takes its default, and needs no entry.
    parameters: dict[str, dict[str, Any]]
    # From the class's name, its parameters and its `fitted` entries, to the new entries.
    fitted: Callable[[str, Entries, Entries], Entries]


def _fitted_2(name: str, _parameters: Entries, fitted: Entries) -> Entries:
    """All forests have the same entries, and those inside an imputer are no longer estimators."""
    if name == "ForestImputer":
        inner = [_fitted_2(each["estimator"], {}, each["fitted"]) for each in fitted["forests"]]
        return fitted | {"forests": inner}
    figures = dict.fromkeys(["score", "error_curve", "prediction", "decision_function", "margin"])
    isolation = None
    if name == "IsolationForest":
        isolation = {key: fitted[key] for key in ("max_samples", "offset", "subspace_sizes")}
    return fitted | {
        "training": fitted["training"] | {"groups": None, "draws": None},
        "classes": fitted.get("classes"),
        # Where version 1 has a margin it also has the targets, so no class is untold.
        "oob": fitted.get("oob", figures) | {"untold_classes": None},
        "isolation": isolation,
        "n_real_rows": None,
        "fine_features": [],
    }


def _fitted_3(name: str, parameters: Entries, fitted: Entries) -> Entries:
    if name == "ForestImputer":
        return _imputer_3(fitted)
    return _forest_3(parameters, _trees_3(fitted))


def _imputer_3(fitted: Entries) -> Entries:
    """A forest that learnt `y` is kept apart. Here it is the only one, and fills every column."""
    forests = [_forest_3({}, with_imputers_numbers(_trees_3(each))) for each in fitted["forests"]]
    entries = columns_3(fitted) | {"grains": grains_3(fitted)}
    fills = entries.pop("fills", None)
    if fills is None:
        return entries | {"forests": forests, "supervised": None}
    require(len(forests) == 1, "forests")
    shares = np.ones(fitted["start"].shape)
    supervised = {"forest": forests[0], "shares": shares, "fills": fills, "from_start": True}
    return entries | {"forests": [], "supervised": supervised}


def _forest_3(parameters: Entries, fitted: Entries) -> Entries:
    """Sample weights are kept apart from class weights, and OOB shares record their voting."""
    sample_weight = recover_sample_weight(parameters.get("class_weight"), fitted)
    added = {
        "sample_weight": sample_weight,
        "originals": None,
        "row_hashes": None,
        "timeline": None,
    }
    return columns_3(fitted) | {
        "training": fitted["training"] | added,
        "oob": fitted["oob"] | {"hard_voting": parameters.get("voting") == "hard"},
    }


def _trees_3(fitted: Entries) -> Entries:
    """A tree may hold orders of levels. These hold none."""
    trees, none = typed(fitted, "forest", dict), np.zeros(0, np.uint8)
    counts = np.zeros(np.size(trees["seeds"]), np.uint8)
    orders = {"order_counts": counts, "order_lengths": none, "ranks": none}
    return fitted | {"forest": trees | orders}


_ONLY_NUMBERS = {"categorical_features": None}
MIGRATIONS = {
    2: Migration(
        {"IsolationForest": _ONLY_NUMBERS, "RandomTreesEmbedding": _ONLY_NUMBERS}, _fitted_2
    ),
    3: Migration({}, _fitted_3),
}
FORMAT_VERSION = max(MIGRATIONS)


class NewerFormatError(Exception):
    """Not a sign of damage."""


def version_of(state: Any) -> int:
    version = state.get("gapforest_format") if isinstance(state, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("It states no gapforest format version.")
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"it has format version {version}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade gapforest."
        )
    return version


def migrate(state: Entries, name: str, defaults: dict[str, Any]) -> Entries:
    """The state of an estimator of our class `name`, whose parameters have these defaults."""
    parameters, fitted = typed(state, "parameters", dict), state["fitted"]
    newer = range(version_of(state) + 1, FORMAT_VERSION + 1)
    for version in newer:
        migration = MIGRATIONS[version]
        parameters = migration.parameters.get(name, {}) | parameters
        fitted = None if fitted is None else migration.fitted(name, parameters, fitted)
    return state | {"parameters": defaults | parameters if newer else parameters, "fitted": fitted}
