"""Where rows go in the trees, and what the trees say of them."""

from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils import gen_batches

from gapforest import _core
from gapforest._data.features import Features
from gapforest._model import FittedForest, Leaves
from gapforest._runtime import Runtime

_UNROUTED = np.iinfo(np.uint32).max
# The most class shares that a prediction of labels holds at once: 32 MB.
_BLOCK_SHARES = 2**22


def means(
    model: FittedForest, X: Features, hard_voting: bool, runtime: Runtime
) -> NDArray[np.float64]:
    """Rows x slots: the mean over trees."""
    with runtime.running("Predicting") as execution:
        return _core.predict(model.forest, X, hard_voting, execution)


def predict(model: FittedForest, X: Features, hard_voting: bool, runtime: Runtime) -> NDArray[Any]:
    if model.classes is None:
        return model.drop_single_output(means(model, X, hard_voting, runtime))
    outputs = zip(likeliest(model, X, hard_voting, runtime), model.classes, strict=True)
    labels: list[NDArray[Any]] = [classes[numbers] for numbers, classes in outputs]
    return labels[0] if len(labels) == 1 else np.column_stack(labels)


def likeliest(
    model: FittedForest, X: Features, hard_voting: bool, runtime: Runtime
) -> list[NDArray[np.intp]]:
    """By output, the number of each row's predicted class."""
    assert model.classes is not None
    n_rows, size = X.shape[0], max(1, _BLOCK_SHARES // sum(map(len, model.classes)))

    def of_block(rows: Features, execution: _core.Execution) -> list[NDArray[np.intp]]:
        slots = _core.predict(model.forest, rows, hard_voting, execution)
        return [shares.argmax(axis=1) for shares in model.split_slots(slots)]

    with runtime.bar("Predicting") as bar:
        if n_rows <= size:
            return of_block(X, runtime.step(bar))
        blocks = [
            of_block(X[rows], runtime.step(bar, rows.start / n_rows, rows.stop / n_rows))
            for rows in gen_batches(n_rows, size)
        ]
    return [np.concatenate(output) for output in zip(*blocks, strict=True)]


def apply(model: FittedForest, X: Features, runtime: Runtime) -> NDArray[np.intp]:
    with runtime.running("Finding leaves") as execution:
        return _core.apply(model.forest, X, execution)


def leaves_of_new_rows(forest: _core.Forest, X: Features, execution: _core.Execution) -> Leaves:
    """In the form of leaf samples, with every row out of every bag."""
    leaves = np.full((len(forest), X.shape[0]), _UNROUTED, np.uint32)
    _core.route_out_of_bag(forest, X, leaves, execution)
    return leaves


def decision_path(
    model: FittedForest, X: Features, runtime: Runtime
) -> tuple[Any, NDArray[np.int64]]:
    with runtime.running("Tracing paths") as execution:
        indptr, indices = _core.decision_path(model.forest, X, execution)
    offsets = np.concatenate([[0], np.cumsum(model.forest.node_counts)])
    ones = np.ones(len(indices), np.intp)
    return _sparse((ones, indices, indptr), (X.shape[0], int(offsets[-1]))), offsets


def one_hot_leaves(model: FittedForest, X: Features, runtime: Runtime) -> Any:
    with runtime.running("Finding leaves") as execution:
        columns = _core.leaf_columns(model.forest, X, execution)
    n_rows, n_trees = columns.shape
    # If the offsets were wider than the columns, SciPy would copy the columns to match.
    index_type = np.int32 if columns.size < 2**31 else np.int64
    offsets = np.arange(0, columns.size + 1, n_trees, dtype=index_type)
    return _sparse((np.ones(columns.size), columns.ravel(), offsets), (n_rows, model.n_leaves))


def _sparse(parts: Any, shape: tuple[int, int]) -> Any:
    """A CSR array or matrix, as scikit-learn is set to return."""
    wants_array = sklearn.get_config().get("sparse_interface") == "sparray"
    return csr_array(parts, shape=shape) if wants_array else csr_matrix(parts, shape=shape)
