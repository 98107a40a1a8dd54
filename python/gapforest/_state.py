"""What is saved of each estimator, as plain values, and the checks it passes on its way back.

The names of the entries are the file format (docs/file-format.md). The attributes that they fill
are private to a release, and this module is the only place where the two meet.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._training import Training

# Saved entries by their names in the format, or attributes by theirs on the estimator.
Entries: TypeAlias = dict[str, Any]

_OUTPUT_CONFIG = "_sklearn_output_config"
_TRAINING_SCALARS = {
    "x_fingerprint": int,
    "y_fingerprint": int,
    "scheme": str,
    "n_rows": int,
    "n_draws": int,
    "balance": bool,
    "obstacle": str,
}


@dataclass(frozen=True)
class Part:
    """A group of fitted attributes that several estimators may share."""

    attributes: tuple[str, ...]
    # From an estimator's attributes to entries.
    capture: Callable[[Entries], Entries]
    # From entries, and the attributes of the earlier parts, to this part's attributes.
    restore: Callable[[Entries, Entries], Entries]


def capture(estimator: Any) -> Entries:
    attributes = vars(estimator)
    fitted: Entries | None = None
    if _is_fitted(estimator):
        fitted = {}
        for part in _layout(type(estimator)):
            fitted |= part.capture(attributes)
    return {
        "parameters": estimator.get_params(deep=False),
        "output": attributes.get(_OUTPUT_CONFIG, {}).get("transform"),
        "fitted": fitted,
    }


def other_attributes(estimator: Any) -> Entries:
    """What a subclass, scikit-learn or the user has attached. Only a pickle can carry it."""
    known = {"_cache", _OUTPUT_CONFIG, *estimator.get_params(deep=False)}
    if _is_fitted(estimator):
        known.update(name for part in _layout(type(estimator)) for name in part.attributes)
    return {name: value for name, value in vars(estimator).items() if name not in known}


def restore(kind: type, state: Entries) -> Entries:
    """The attributes of an estimator of class `kind`. Raises unless `state` is consistent."""
    attributes: Entries = {}
    if state["fitted"] is not None:
        attributes["_cache"] = {}
        for part in _layout(kind):
            attributes |= part.restore(state["fitted"], attributes)
    if state["output"] is not None:
        attributes[_OUTPUT_CONFIG] = {"transform": _typed(state, "output", str)}
    return {**state["parameters"], **attributes}


def _is_fitted(estimator: Any) -> bool:
    return bool(estimator.__sklearn_is_fitted__())


def _layout(kind: type) -> tuple[Part, ...]:
    own = (base for base in kind.__mro__ if base.__module__.startswith("gapforest."))
    return next(LAYOUTS[base.__name__] for base in own if base.__name__ in LAYOUTS)


def _require(condition: bool, name: str) -> None:
    if not condition:
        raise ValueError(f"The entry {name!r} has the wrong type, size or value.")


def _typed(entries: Entries, name: str, kind: type) -> Any:
    _require(type(entries[name]) is kind, name)
    return entries[name]


def _array(value: Any, name: str, shape: tuple[int, ...], dtype: Any = None) -> NDArray[Any]:
    _require(isinstance(value, np.ndarray) and value.shape == shape, name)
    # A pickle keeps the byte order of the machine that wrote it.
    native = value.dtype.newbyteorder("=")
    _require(dtype is None or native == dtype, name)
    return np.asarray(value, native, order="C")


def _optional_array(entries: Entries, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
    return None if entries[name] is None else _array(entries[name], name, shape, dtype)


def _one_or_all(by_output: list[Any]) -> Any:
    """scikit-learn's attributes are lists only if there are several outputs."""
    return by_output[0] if len(by_output) == 1 else by_output


# Columns


def _capture_columns(attributes: Entries) -> Entries:
    names = attributes.get("feature_names_in_")
    return {
        "n_features": int(attributes["n_features_in_"]),
        "feature_names": None if names is None else names.tolist(),
        "categories": attributes.get("_categories"),
    }


def _restore_columns(entries: Entries, _: Entries) -> Entries:
    n_features = _typed(entries, "n_features", int)
    _require(1 <= n_features <= _core.MAX_FEATURES, "n_features")
    names, categories = entries["feature_names"], entries["categories"]
    attributes = {"n_features_in_": n_features, "_categories": categories}
    if names is not None:
        _require(_is_list(names, str) and len(names) == n_features, "feature_names")
        attributes["feature_names_in_"] = np.array(names, dtype=object)
    if categories is not None:
        _require(_is_list(categories, list | None) and len(categories) == n_features, "categories")
        _require(all(each is None or _are_levels(each) for each in categories), "categories")
    return attributes


def _is_list(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _are_levels(levels: list[Any]) -> bool:
    is_plain = _is_list(levels, str | int | float)
    return is_plain and len(set(levels)) == len(levels) <= _core.MAX_LEVELS


# Trees, and the record of their training


def _capture_trees(attributes: Entries) -> Entries:
    training = attributes["_training"]
    return {
        "forest": attributes["_forest"].to_arrays(),
        "leaves": attributes["_leaves"],
        "training": {
            **{name: kind(getattr(training, name)) for name, kind in _TRAINING_SCALARS.items()},
            "weights": training.weights,
            "targets": training.y,
        },
    }


def _restore_trees(entries: Entries, attributes: Entries) -> Entries:
    forest = _core.Forest(_typed(entries, "forest", dict))
    _require(forest.n_features == attributes["n_features_in_"], "n_features")
    training = _restore_training(_typed(entries, "training", dict), forest)
    leaves = _optional_array(entries, "leaves", (len(forest), training.n_rows), np.uint32)
    if leaves is not None:
        _require(training.y is not None, "targets")
        _core.validate_leaves(forest, leaves)
    return {"_forest": forest, "_training": training, "_leaves": leaves}


def _restore_training(entries: Entries, forest: _core.Forest) -> Training:
    scalars = {name: _typed(entries, name, kind) for name, kind in _TRAINING_SCALARS.items()}
    _require(scalars["scheme"] in _core.Scheme.__members__, "scheme")
    for name in ("n_rows", "n_draws"):
        _require(1 <= scalars[name] <= _core.MAX_ROWS, name)
    _require(forest.n_classes is not None or not scalars["balance"], "balance")
    n_rows = scalars["n_rows"]
    training = Training(
        **scalars,
        n_classes=forest.n_classes,
        weights=_optional_array(entries, "weights", (n_rows,), np.float64),
        y=_optional_array(entries, "targets", (n_rows, forest.n_outputs), np.float64),
    )
    # The core checks the values as it takes them.
    training.sampling()
    if training.y is not None:
        training.targets()
    return training


# Outputs


def _capture_classes(attributes: Entries) -> Entries:
    classes = attributes["classes_"]
    return {"classes": classes if isinstance(classes, list) else [classes]}


def _restore_classes(entries: Entries, attributes: Entries) -> Entries:
    counts = attributes["_forest"].n_classes
    saved = _typed(entries, "classes", list)
    _require(counts is not None and len(saved) == len(counts), "classes")
    classes = [_array(each, "classes", (n,)) for each, n in zip(saved, counts, strict=True)]
    return {
        "classes_": _one_or_all(classes),
        "n_classes_": _one_or_all(counts),
        "n_outputs_": len(counts),
    }


def _restore_numeric_outputs(_: Entries, attributes: Entries) -> Entries:
    forest = attributes["_forest"]
    _require(forest.n_classes is None, "n_classes")
    return {"n_outputs_": forest.n_outputs}


# Out-of-bag figures

_OOB_ATTRIBUTES = {
    "score": "oob_score_",
    "error_curve": "oob_error_curve_",
    "prediction": "oob_prediction_",
    "decision_function": "oob_decision_function_",
    "margin": "oob_margin_",
}


def _capture_oob(attributes: Entries) -> Entries:
    return {"oob": {key: attributes.get(name) for key, name in _OOB_ATTRIBUTES.items()}}


def _restore_oob(entries: Entries, attributes: Entries) -> Entries:
    saved = _typed(entries, "oob", dict)
    forest, n_rows = attributes["_forest"], attributes["_training"].n_rows
    by_output = () if forest.n_outputs == 1 else (forest.n_outputs,)
    shapes = {
        "error_curve": (len(forest),),
        "prediction": (n_rows, *by_output),
        "decision_function": (n_rows, max(forest.n_classes or [0]), *by_output),
        "margin": (n_rows, *by_output),
    }
    figures = {key: _optional_array(saved, key, shape, np.float64) for key, shape in shapes.items()}
    # A callable `oob_score` may return anything.
    figures["score"] = saved["score"]
    return {_OOB_ATTRIBUTES[key]: value for key, value in figures.items() if value is not None}


# The isolation forest


def _capture_isolation(attributes: Entries) -> Entries:
    return {
        "max_samples": int(attributes["max_samples_"]),
        "offset": float(attributes["offset_"]),
        "subspace_sizes": attributes["_subspace_sizes"],
    }


def _restore_isolation(entries: Entries, attributes: Entries) -> Entries:
    forest = attributes["_forest"]
    sizes = _array(entries["subspace_sizes"], "subspace_sizes", (len(forest),), np.int64)
    _require(bool(((sizes >= 1) & (sizes <= forest.n_features)).all()), "subspace_sizes")
    _require(1 <= _typed(entries, "max_samples", int) <= _core.MAX_ROWS, "max_samples")
    return {
        "max_samples_": entries["max_samples"],
        "offset_": _typed(entries, "offset", float),
        "_subspace_sizes": sizes,
    }


# The imputer


def _capture_filler(attributes: Entries) -> Entries:
    filler = attributes["_filler"]
    return {
        "n_iter": int(attributes["n_iter_"]),
        "start": filler.start,
        "n_rounds": filler.n_rounds,
        "forests": [{"estimator": type(each).__name__, **capture(each)} for each in filler.forests],
        "donors": filler.donors,
        "kind": filler.kind,
    }


def _restore_filler(entries: Entries, attributes: Entries) -> Entries:
    # That module imports the forests, which import this one.
    from gapforest._imputation import FOREST_CLASSES, Filler

    forests = []
    for state in _typed(entries, "forests", list):
        forest = FOREST_CLASSES[state["estimator"]]()
        vars(forest).update(restore(type(forest), state))
        _require(_is_fitted(forest), "forests")
        forests.append(forest)
    n_features, donors = attributes["n_features_in_"], entries["donors"]
    if donors is None:
        widths = [n_features - 1] * n_features if n_features > 1 else []
    else:
        widths, donors = (
            [n_features],
            _array(donors, "donors", (len(donors), n_features), np.float64),
        )
    _require([forest.n_features_in_ for forest in forests] == widths, "forests")
    _require(_typed(entries, "n_rounds", int) >= 1, "n_rounds")
    _require(_typed(entries, "kind", str) in _core.ProximityKind.__members__, "kind")
    start = _array(entries["start"], "start", (n_features,), np.float64)
    filler = Filler(start, entries["n_rounds"], forests, donors, entries["kind"])
    return {"_filler": filler, "n_iter_": _typed(entries, "n_iter", int)}


_COLUMNS = Part(
    ("n_features_in_", "feature_names_in_", "_categories"), _capture_columns, _restore_columns
)
_TREES = Part(("_forest", "_training", "_leaves"), _capture_trees, _restore_trees)
_CLASSES = Part(("classes_", "n_classes_", "n_outputs_"), _capture_classes, _restore_classes)
_NUMERIC_OUTPUTS = Part(("n_outputs_",), lambda _: {}, _restore_numeric_outputs)
_OOB = Part(tuple(_OOB_ATTRIBUTES.values()), _capture_oob, _restore_oob)
_ISOLATION = Part(
    ("max_samples_", "offset_", "_subspace_sizes"), _capture_isolation, _restore_isolation
)
_FILLER = Part(("_filler", "n_iter_"), _capture_filler, _restore_filler)

LAYOUTS: dict[str, tuple[Part, ...]] = {
    "RandomForestClassifier": (_COLUMNS, _TREES, _CLASSES, _OOB),
    "ExtraTreesClassifier": (_COLUMNS, _TREES, _CLASSES, _OOB),
    "RandomForestRegressor": (_COLUMNS, _TREES, _NUMERIC_OUTPUTS, _OOB),
    "ExtraTreesRegressor": (_COLUMNS, _TREES, _NUMERIC_OUTPUTS, _OOB),
    "IsolationForest": (_COLUMNS, _TREES, _ISOLATION),
    "RandomTreesEmbedding": (_COLUMNS, _TREES),
    "ForestImputer": (_COLUMNS, _FILLER),
}
