"""The private modules and attributes of scikit-learn that gapforest uses.

Exports need those of its forests and trees; `_io/to_sklearn.py` also knows how a `Tree` is laid
out. The others serve the choice of `set_output`, the type of a parameter's error, and the bags of
imported forests; none of these raises if its name is gone. No private module is imported early.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray

RELEASE = tuple(int(part) for part in re.findall(r"\d+", sklearn.__version__)[:2])
# Where `set_output` keeps its choice.
OUTPUT_CONFIG = "_sklearn_output_config"
# What a `Tree` records for the kind of a node, and for a feature without categories.
_LEAF, _NUMERIC, _NO_CATEGORIES = -1, 0, -1


def grid_percentiles(values: NDArray[Any], shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """The ends of a partial dependence's grid, where the installed scikit-learn places them."""
    if RELEASE >= (1, 10):
        return np.asarray(np.quantile(values, shares), np.float64)
    # Imported only where scikit-learn itself still needs it.
    from scipy.stats.mstats import mquantiles

    return np.asarray(mquantiles(values, shares), np.float64)


def output_container(transformer: Any) -> str:
    """What `transform` is asked to return: "default", "pandas" or "polars"."""
    chosen = getattr(transformer, OUTPUT_CONFIG, {}).get("transform")
    return str(chosen or sklearn.get_config()["transform_output"])


@dataclass(frozen=True)
class _Header:
    """Of the data frame interchange protocol, the part that gives a table's names."""

    labels: Sequence[Any]
    shape: tuple[int, ...]

    def __dataframe__(self) -> "_Header":
        return self

    def column_names(self) -> Sequence[Any]:
        return self.labels


def for_name_checks(table: Any, labels: Sequence[Any] | None) -> Any:
    """Before 1.9, scikit-learn finds names only by that protocol, which polars 2 lacks."""
    if RELEASE >= (1, 9) or labels is None or hasattr(table, "iloc"):
        return table
    return _Header(labels, table.shape)


def parameter_error(message: str) -> ValueError:
    """The error that scikit-learn's estimators raise for a bad parameter, or else its base."""
    try:
        error: ValueError = _private("utils._param_validation", "InvalidParameterError")(message)
    except (ImportError, AttributeError):
        return ValueError(message)
    return error


def _private(module: str, name: str) -> Any:
    return getattr(import_module(f"sklearn.{module}"), name)


class NoExportError(ValueError):
    """The forest cannot be written as scikit-learn's."""


@contextmanager
def explaining_changes() -> Iterator[None]:
    """Around an export: turns a change in scikit-learn's private interface into a clear error."""
    try:
        yield
    except NoExportError:
        raise
    except (ImportError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise NoExportError(
            f"gapforest cannot build the trees of scikit-learn {sklearn.__version__}, whose "
            f"private interface is not that of 1.7 to 1.10 ({type(error).__name__}: {error}). "
            "Upgrade gapforest, or export with one of those. Fitting, predicting, saving, explain "
            "and to_onnx do not depend on it."
        ) from error


def forest_class(name: str) -> Any:
    """From its own module, in case a program has put ours in its place in `sklearn.ensemble`."""
    return _private("ensemble._iforest" if name == "IsolationForest" else "ensemble._forest", name)


def tree_module() -> Any:
    """Holds `Tree`, `NODE_DTYPE`, `TREE_LEAF` and `TREE_UNDEFINED`."""
    return import_module("sklearn.tree._tree")


def new_tree(n_features: int, widths: NDArray[np.intp], nodes: NDArray[Any], **state: Any) -> Any:
    """A `Tree` of numeric splits. `widths` has the number of values of each output."""
    trees, n_categories = tree_module(), []
    # From 1.10 a tree may have categorical splits.
    if "split_kind" in trees.NODE_DTYPE.names:
        nodes["split_kind"] = np.where(nodes["left_child"] == trees.TREE_LEAF, _LEAF, _NUMERIC)
        n_categories = [np.full(n_features, _NO_CATEGORIES, np.intp)]
    structure = trees.Tree(n_features, widths, len(widths), *n_categories)
    structure.__setstate__({"node_count": len(nodes), "nodes": nodes, **state})
    return structure


def mark_as_numeric(estimator: Any) -> None:
    """Tell a tree or a forest that could have categorical features that it has none."""
    if hasattr(estimator, "categorical_features"):
        estimator.is_categorical_ = None


def add_path_lengths(export: Any) -> None:
    """Give an isolation forest the tables from which scikit-learn scores."""
    expected_depth = _private("ensemble._iforest", "_average_path_length")
    structures = [tree.tree_ for tree in export.estimators_]
    export._max_samples = export.max_samples_
    export._max_features = min(structure.n_features for structure in structures)
    export._decision_path_lengths = [structure.compute_node_depths() for structure in structures]
    # A leaf holds its whole path length in this unit; scikit-learn wants the part below the leaf.
    unit = expected_depth([export.max_samples_])[0]
    export._average_path_length_per_tree = [
        structure.value[:, 0, 0] * unit - (depths - 1)
        for structure, depths in zip(structures, export._decision_path_lengths, strict=True)
    ]


def set_output_width(export: Any, width: int) -> None:
    """Tell a random trees embedding how many columns it writes."""
    export._n_features_out = width


def row_count(forest: Any) -> int | None:
    """How many rows one of scikit-learn's forests was fitted on, if it tells."""
    return getattr(forest, "_n_samples", None)


def draws_by_weight(forest: Any) -> bool:
    """From 1.9, weights are the chances of the draws. Before, they multiply each row's count."""
    return hasattr(forest, "_sample_weight")


def set_row_count(export: Any, n_rows: int) -> None:
    """All that `estimators_samples_` needs of a forest whose trees have seen every row."""
    export._n_samples = n_rows
