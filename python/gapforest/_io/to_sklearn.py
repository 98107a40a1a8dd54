"""Fitted forests as their namesakes in scikit-learn, which shap and other tools can read.

Nodes keep their numbers, so `apply` and `decision_path` agree too. Thresholds are copied as they
are: scikit-learn widens a float32 value before it compares it, as the core does.
"""

from collections.abc import Collection, Iterator
from copy import copy, deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_classifier

from gapforest import _compat, _core
from gapforest._fit.counts import feature_count, in_column_order
from gapforest._model import FittedForest
from gapforest._runtime import Runtime, warn

# The core's NodeKind::oblique.
_OBLIQUE_SPLIT = 2
_MAX_NAMED_COLUMNS = 5
_TOLERANCE = 1e-9
# Whoever seeds a generator with this gets a ValueError that ends "... cannot be used to seed".
_NO_SEED = "a tree from gapforest (ask the original forest for estimators_samples_ and OOB figures)"


def to_sklearn(
    model: FittedForest,
    name: str,
    parameters: dict[str, Any],
    attributes: dict[str, Any],
    template: BaseEstimator,
) -> Any:
    """scikit-learn's forest `name`, which agrees with `model` on all float32 input.

    It takes those of `parameters` that it knows, and all the fitted `attributes`.
    """
    with _compat.explaining_changes():
        export = _with_trees(model, name, parameters, attributes, template)
        if model.isolation is not None:
            _compat.add_path_lengths(export)
        if name == "RandomTreesEmbedding":
            _compat.set_output_width(export, model.n_leaves)
        _settle_bags(model, export)
        _check_first_tree(model, export)
        _check_prediction(model, export)
    if model.columns.times:
        _warn_of_times(model)
    if model.fine_features:
        _warn_of_rounding(model)
    return export


def to_trees(
    model: FittedForest,
    name: str,
    parameters: dict[str, Any],
    attributes: dict[str, Any],
    template: BaseEstimator,
) -> list[Any]:
    """Only the trees of that export, each with a number as its `random_state`."""
    with _compat.explaining_changes():
        export = _with_trees(model, name, parameters, attributes, template)
        _check_first_tree(model, export)
        return list(export.estimators_)


def _with_trees(
    model: FittedForest,
    name: str,
    parameters: dict[str, Any],
    attributes: dict[str, Any],
    template: BaseEstimator,
) -> Any:
    if parameters.get("voting") == "hard":
        raise _compat.NoExportError(
            "scikit-learn's forests have no hard voting; set voting='soft' to export."
        )
    export = _compat.forest_class(name)()
    shared = parameters.keys() & export.get_params(deep=False).keys()
    export.set_params(**{each: deepcopy(parameters[each]) for each in shared})
    export.set_params(n_estimators=len(model.forest))
    if "categorical_features" in shared and model.columns.is_categorical is not None:
        # No exported tree splits on those columns, and a tree that is refitted gets numbers.
        export.categorical_features = None
    if "monotonic_cst" in shared:
        export.monotonic_cst = in_column_order(export.monotonic_cst, model.columns)
    vars(export).update(deepcopy(attributes), estimator_=template)
    _compat.mark_as_numeric(export)
    export.estimators_ = list(_trees(model, export))
    return export


def _settle_bags(model: FittedForest, export: Any) -> None:
    """scikit-learn keeps no bags: it, and the tools that read its forests, redraw them from seeds.

    No seed gives our bags, so any number there would silently give wrong ones. Without a row
    count, `estimators_samples_` raises an AttributeError; any other kind would break `dir`.
    """
    training = model.training
    if getattr(export, "bootstrap", False):
        for tree in export.estimators_:
            tree.random_state = _NO_SEED
    elif not (training.bags.leave_rows_out or training.obstacle):
        _compat.set_row_count(export, training.n_rows)


def _check_first_tree(model: FittedForest, export: Any) -> None:
    """A private name that has only changed its meaning must not give a wrong export either."""
    tree = export.estimators_[0]
    row = np.zeros((1, model.forest.n_features), np.float32)
    leaf = _core.apply(model.forest.head(1), row, Runtime(1).step())[0, 0]
    if tree.apply(row[:, : tree.n_features_in_])[0] != leaf:
        raise RuntimeError("An exported tree sends a row to another leaf")


def _check_prediction(model: FittedForest, export: Any) -> None:
    """The same for the whole forest, through the method that its user will call."""
    quiet = copy(export).set_params(n_jobs=None, verbose=0)
    vars(quiet).pop("feature_names_in_", None)
    row = np.zeros((1, model.forest.n_features), np.float32)
    expected = _core.predict(model.forest, row, False, Runtime(1).step())
    row = row[:, : export.n_features_in_]
    if hasattr(export, "transform"):
        found, expected = quiet.transform(row).sum(), np.array(float(len(model.forest)))
    elif model.isolation is not None:
        # scikit-learn scores a forest of single rows as 1 / 2, whatever its leaves hold.
        found = -np.log2(-quiet.score_samples(row)) if export.max_samples_ > 1 else expected
    else:
        found = np.hstack(quiet.predict_proba(row)) if model.classes else quiet.predict(row)
    # The sum over trees may cancel, so its error goes by the size of their values.
    size = max(np.abs(tree.tree_.value).max() for tree in export.estimators_)
    if not np.allclose(np.ravel(found), expected.ravel(), rtol=0, atol=_TOLERANCE * size):
        raise RuntimeError("The exported forest predicts something else")


def _named(model: FittedForest, columns: Collection[int]) -> str:
    labels = [repr(model.columns.label(each)) for each in columns]
    listed = ", ".join(labels[:_MAX_NAMED_COLUMNS] + ["..."] * (len(labels) > _MAX_NAMED_COLUMNS))
    return f"column{'s' * (len(labels) > 1)} {listed}"


def _warn_of_times(model: FittedForest) -> None:
    warn(
        f"The trees split the times in {_named(model, model.columns.times)} as seconds. "
        "scikit-learn counts a date or a duration in its own unit, so on the same table the export "
        "predicts differently. Give it those times as numbers of seconds (for dates, since 1970 "
        "in UTC), or use this forest's own explain."
    )


def _warn_of_rounding(model: FittedForest) -> None:
    warn(
        f"float32 cannot hold the thresholds of {_named(model, model.fine_features)}. "
        "scikit-learn rounds its input to float32, which carries training rows across them, so "
        "the export predicts differently. Shift or rescale such a column and refit, or use "
        "explain and to_onnx, which are exact."
    )


def _trees(model: FittedForest, export: Any) -> Iterator[Any]:
    forest = model.forest
    settings = {name: deepcopy(getattr(export, name)) for name in export.estimator_params}
    template = clone(export.estimator_).set_params(**settings)
    widths = np.array(forest.n_classes or [1] * forest.n_outputs, np.intp)
    categorical = np.flatnonzero(model.columns.n_levels).tolist()

    for index, seed in enumerate(forest.seeds.tolist()):
        arrays = _core.tree_arrays(forest, index)
        _require_plain_splits(arrays, categorical)
        _require_no_cycles(model, arrays["feature"][arrays["left"] != 0])
        n_features = model.columns.n_features
        if model.isolation is not None:
            # Each tree of scikit-learn's isolation forest is shown only its own columns.
            subspace = export.estimators_features_[index]
            arrays["feature"] = np.searchsorted(subspace, arrays["feature"])
            n_features = len(subspace)
        tree = copy(template)
        tree.random_state = seed % 2**31
        _set_fitted_state(tree, _tree_structure(arrays, n_features, widths))
        yield tree


def _require_plain_splits(arrays: dict[str, NDArray[Any]], categorical: list[int]) -> None:
    is_split = arrays["left"] != 0
    if (arrays["kind"][is_split] == _OBLIQUE_SPLIT).any():
        raise _compat.NoExportError(
            "scikit-learn's trees have no oblique splits; refit with another splitter to export."
        )
    if np.isin(arrays["feature"][is_split], categorical).any():
        raise _compat.NoExportError(
            "scikit-learn's trees have no categorical splits; to export, encode those columns as "
            "numbers and refit with categorical_features=None."
        )


def _require_no_cycles(model: FittedForest, split_columns: NDArray[np.int64]) -> None:
    derived = split_columns[split_columns >= model.columns.n_features]
    if derived.size:
        dates = np.unique(model.columns.sources[derived]).tolist()
        raise _compat.NoExportError(
            f"The trees split {_named(model, dates)} by the time of the day, week or year, which "
            "scikit-learn's trees cannot. To export, pass such a column as numbers, such as its "
            "seconds, hour and weekday, and refit."
        )


def _tree_structure(
    arrays: dict[str, NDArray[Any]], n_features: int, widths: NDArray[np.intp]
) -> Any:
    """`widths` has the number of classes of each output, or ones in regression."""
    trees = _compat.tree_module()
    left = arrays["left"].astype(np.intp)
    is_split = left != 0
    nodes = np.zeros(len(left), dtype=trees.NODE_DTYPE)
    nodes["left_child"] = np.where(is_split, left, trees.TREE_LEAF)
    nodes["right_child"] = np.where(is_split, left + 1, trees.TREE_LEAF)
    nodes["feature"] = np.where(is_split, arrays["feature"].astype(np.intp), trees.TREE_UNDEFINED)
    nodes["threshold"] = np.where(is_split, arrays["threshold"], trees.TREE_UNDEFINED)
    nodes["missing_go_to_left"] = is_split & (arrays["missing_goes_right"] == 0)
    nodes["impurity"] = arrays["impurities"]
    nodes["n_node_samples"] = arrays["row_counts"]
    nodes["weighted_n_node_samples"] = arrays["weights"]

    # Our outputs lie end to end; scikit-learn pads each to the width of the widest.
    values = np.zeros((len(nodes), len(widths), widths.max()))
    values[:, np.arange(widths.max()) < widths[:, None]] = arrays["values"]

    depth = int(arrays["depths"].max())
    return _compat.new_tree(n_features, widths, nodes, values=values, max_depth=depth)


def _set_fitted_state(tree: Any, structure: Any) -> None:
    _compat.mark_as_numeric(tree)
    tree.tree_ = structure
    tree.n_features_in_ = structure.n_features
    tree.n_outputs_ = structure.n_outputs
    tree.max_features_ = feature_count(tree.max_features, structure.n_features)
    if is_classifier(tree):
        # As in scikit-learn's forests, a tree knows the classes only by number.
        classes = [np.arange(width, dtype=np.float64) for width in structure.n_classes]
        widths = structure.n_classes.copy()
        has_one_output = structure.n_outputs == 1
        tree.classes_ = classes[0] if has_one_output else classes
        tree.n_classes_ = widths[0] if has_one_output else widths
