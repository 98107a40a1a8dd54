"""Proximities, and the other sums over a forest's leaf samples.

`X=None` queries the training rows; any other `X` has been read, and counts as new rows.
"""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import check_scalar

from gapforest import _core
from gapforest._data.features import Features
from gapforest._fit.oob import warn_never_out_of_bag
from gapforest._model import FittedForest
from gapforest._runtime import Runtime

_UNROUTED = np.iinfo(np.uint32).max


def matrix(
    model: FittedForest,
    X: "Features | None",
    kind: str,
    rows: Any,
    top_k: int | None,
    runtime: Runtime,
) -> "csr_array[np.float32]":
    if top_k is not None:
        check_scalar(top_k, "top_k", Integral, min_val=1)
    asked = queries(model, "proximity", X, kind, runtime, rows)
    n_rows = model.training.n_rows
    with runtime.running("Finding proximities") as execution:
        offsets, columns, weights = asked.matrix(min(top_k or n_rows, n_rows), execution)
    return csr_array((weights, columns, offsets), shape=(len(asked), n_rows))


def nearest_rows(
    model: FittedForest, X: "Features | None", k: int, kind: str, runtime: Runtime
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    check_scalar(k, "k", Integral, min_val=1, max_val=_core.MAX_ROWS)
    asked = queries(model, "nearest_rows", X, kind, runtime)
    with runtime.running("Finding nearest rows") as execution:
        _, indices, weights = asked.nearest_rows(k, execution)
    return weights.reshape(-1, k), indices.reshape(-1, k)


def operator(
    model: FittedForest, X: "Features | None", kind: str, runtime: Runtime
) -> "LinearOperator[Any]":
    if kind == "oob":
        raise ValueError(
            "kind='oob' has no operator, because its divisor differs from pair to pair; use "
            "'gap' or 'original'."
        )
    asked = queries(model, "proximity_operator", X, kind, runtime)
    product = _core.ProximityOperator(asked, runtime.step())
    return LinearOperator(
        shape=(len(asked), model.training.n_rows),
        dtype=np.dtype(np.float64),
        matvec=lambda vector: product.multiply(vector, runtime.step()),
        rmatvec=lambda vector: product.multiply_transposed(vector, runtime.step()),
    )


def closeness_to_class(
    model: FittedForest,
    X: "Features | None",
    classes: NDArray[np.intp],
    kind: str,
    runtime: Runtime,
) -> NDArray[np.float64]:
    """By query, the sum of its squared proximities to the other rows of its entry in `classes`."""
    asked = queries(model, "outlier_scores", X, kind, runtime)
    with runtime.running("Scoring outliers") as execution:
        return asked.squared_proximity_to_class(classes, execution)


def quantiles(
    model: FittedForest, X: "Features | None", wanted: Any, runtime: Runtime
) -> NDArray[np.float64]:
    levels = np.atleast_1d(np.asarray(wanted, np.float64))
    if levels.ndim != 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"quantiles must be a list of numbers from 0 to 1, not {wanted!r}.")
    rising, places = np.unique(levels, return_inverse=True)
    asked = queries(model, "predict_quantiles", X, "gap", runtime)
    with runtime.running("Finding quantiles") as execution:
        found = asked.quantiles(model.training.targets(), rising, execution)
    return model.drop_single_output(found.reshape(len(asked), len(rising), -1)[:, places])


def queries(
    model: FittedForest,
    purpose: str,
    X: "Features | None",
    kind: str,
    runtime: Runtime,
    rows: Any = None,
    *,
    warn: bool = True,
) -> _core.Queries:
    """New rows `X`, or else the training rows, or those of them that `rows` picks."""
    leaves = model.leaf_samples(purpose)
    if X is not None and rows is not None:
        raise ValueError("rows picks training rows, so it cannot be combined with X.")
    index = _index(model, kind, runtime)
    if X is not None:
        leaves = np.full((len(model.forest), X.shape[0]), _UNROUTED, np.uint32)
        with runtime.running("Finding leaves") as execution:
            _core.route_out_of_bag(model.forest, X, leaves, execution)
        return _core.Queries(index, model.forest, leaves, np.arange(X.shape[0]), False)

    numbers = _row_numbers(rows, model.training.n_rows)
    asked = _core.Queries(index, model.forest, leaves, numbers, True)
    if warn:
        uncovered = np.unique(numbers[asked.count_trees(runtime.step()) == 0])
        warn_never_out_of_bag(model, uncovered, "they have no proximities")
    return asked


def _index(model: FittedForest, kind: str, runtime: Runtime) -> _core.LeafIndex:
    if not isinstance(kind, str) or kind not in _core.ProximityKind.__members__:
        raise ValueError(f"kind must be 'gap', 'original' or 'oob', not {kind!r}.")
    # An index is as large as the leaf samples, so only the latest is kept.
    cached_kind, index = model.cache.get("index", (None, None))
    if cached_kind != kind:
        assert model.leaves is not None
        member, training = _core.ProximityKind[kind], model.training
        sampling, targets = training.bags.sampling(), training.targets()
        with runtime.running("Indexing leaves") as execution:
            index = _core.LeafIndex(
                member, model.forest, model.leaves, sampling, targets, execution
            )
        model.cache["index"] = kind, index
    found: _core.LeafIndex = index
    return found


def _row_numbers(rows: Any, n_rows: int) -> NDArray[np.intp]:
    numbers = np.arange(n_rows)
    if rows is None:
        return numbers
    try:
        index: Any = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        picked: NDArray[np.intp] = numbers[index] if np.size(index) else numbers[:0]
    except IndexError as error:
        raise ValueError(f"rows must pick among the {n_rows} training rows: {error}") from error
    if picked.ndim != 1:
        raise ValueError(f"rows must have one dimension, not {picked.ndim}.")
    return picked
