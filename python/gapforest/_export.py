"""Fitted forests as their namesakes in scikit-learn, which shap and other tools can read.

Nodes keep their numbers, so `apply` and `decision_path` agree too. Thresholds are copied as they
are: scikit-learn widens a float32 value before it compares it, as the core does.
"""

from collections.abc import Iterable, Iterator
from copy import copy, deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_outlier_detector
from sklearn.ensemble import _forest, _iforest
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree

from gapforest import _core
from gapforest._options import feature_count

# From their own modules, in case a program has put ours in their place in `sklearn.ensemble`.
_NAMESAKES = {
    kind.__name__: kind
    for kind in (
        _forest.RandomForestClassifier,
        _forest.RandomForestRegressor,
        _forest.ExtraTreesClassifier,
        _forest.ExtraTreesRegressor,
        _forest.RandomTreesEmbedding,
        _iforest.IsolationForest,
    )
}
# Copied to the export wherever the forest has them.
_SHARED_ATTRIBUTES = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "classes_",
    "n_classes_",
    "oob_score_",
    "oob_prediction_",
    "oob_decision_function_",
    "max_samples_",
    "offset_",
    "estimators_features_",
    "one_hot_encoder_",
    "_n_features_out",
)
# The core's NodeKind::oblique.
_OBLIQUE_SPLIT = 2


def to_sklearn(estimator: Any) -> Any:
    """The scikit-learn forest that agrees with the fitted `estimator` on all float32 input."""
    if getattr(estimator, "voting", "soft") == "hard":
        raise ValueError("scikit-learn's forests have no hard voting; set voting='soft' to export.")
    export = _unfitted_namesake(estimator).set_params(n_estimators=estimator.n_estimators_)
    for name in _SHARED_ATTRIBUTES:
        if hasattr(estimator, name):
            setattr(export, name, deepcopy(getattr(estimator, name)))
    export.estimator_ = estimator.estimator_
    export.estimators_ = list(_trees(estimator, export))
    if is_outlier_detector(export):
        _add_path_lengths(export)
    return export


def _unfitted_namesake(estimator: Any) -> Any:
    # Looks through the bases, so that a user's subclass is exported too.
    names = (base.__name__ for base in type(estimator).__mro__)
    namesake: Any = next(_NAMESAKES[name] for name in names if name in _NAMESAKES)()
    return namesake.set_params(**_parameters(estimator, namesake.get_params(deep=False)))


def _parameters(estimator: Any, names: Iterable[str]) -> dict[str, Any]:
    return {name: deepcopy(getattr(estimator, name)) for name in names}


def _trees(estimator: Any, export: Any) -> Iterator[Any]:
    forest = estimator._forest
    template = clone(export.estimator_).set_params(**_parameters(export, export.estimator_params))
    widths = np.ones(getattr(export, "n_outputs_", 1), dtype=np.intp)
    if is_classifier(export):
        widths[:] = export.n_classes_
    levels = estimator._categories or []
    categorical = [feature for feature, known in enumerate(levels) if known is not None]

    for index, seed in enumerate(forest.seeds.tolist()):
        arrays = _core.tree_arrays(forest, index)
        _require_plain_splits(arrays, categorical)
        n_features = forest.n_features
        if is_outlier_detector(export):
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
        raise ValueError(
            "scikit-learn's trees have no oblique splits; refit with another splitter to export."
        )
    if np.isin(arrays["feature"][is_split], categorical).any():
        raise ValueError(
            "scikit-learn's trees have no categorical splits; to export, encode those columns as "
            "numbers and refit with categorical_features=None."
        )


def _tree_structure(
    arrays: dict[str, NDArray[Any]], n_features: int, widths: NDArray[np.intp]
) -> Any:
    """`widths` has the number of classes of each output, or ones in regression."""
    left = arrays["left"].astype(np.intp)
    is_split = left != 0
    nodes = np.zeros(len(left), dtype=NODE_DTYPE)
    nodes["left_child"] = np.where(is_split, left, TREE_LEAF)
    nodes["right_child"] = np.where(is_split, left + 1, TREE_LEAF)
    nodes["feature"] = np.where(is_split, arrays["feature"].astype(np.intp), TREE_UNDEFINED)
    nodes["threshold"] = np.where(is_split, arrays["threshold"], TREE_UNDEFINED)
    nodes["missing_go_to_left"] = is_split & (arrays["missing_goes_right"] == 0)
    nodes["impurity"] = arrays["impurities"]
    nodes["n_node_samples"] = arrays["row_counts"]
    nodes["weighted_n_node_samples"] = arrays["weights"]

    # Our outputs lie end to end; scikit-learn pads each to the width of the widest.
    values = np.zeros((len(nodes), len(widths), widths.max()))
    values[:, np.arange(widths.max()) < widths[:, None]] = arrays["values"]

    structure = Tree(n_features, widths, len(widths))
    depth = int(arrays["depths"].max())
    structure.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return structure


def _set_fitted_state(tree: Any, structure: Any) -> None:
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


def _add_path_lengths(export: Any) -> None:
    """The private tables from which scikit-learn's isolation forest scores."""
    structures = [tree.tree_ for tree in export.estimators_]
    export._max_samples = export.max_samples_
    export._max_features = min(structure.n_features for structure in structures)
    export._decision_path_lengths = [structure.compute_node_depths() for structure in structures]
    export._average_path_length_per_tree = [
        _iforest._average_path_length(structure.n_node_samples) for structure in structures
    ]
