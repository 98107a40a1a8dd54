"""Proximities, and the other sums over a forest's leaf samples.

`X=None` queries the training rows; any other `X` has been read, and counts as new rows. Of an
unsupervised forest's training table, only the real rows count, as queries and as neighbours.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import check_scalar

from gapforest import _core
from gapforest._analysis.prediction import leaves_of_new_rows
from gapforest._data.features import Features
from gapforest._fit.oob import warn_never_out_of_bag
from gapforest._model import FittedForest, Training
from gapforest._runtime import Runtime, require_memory


def n_training_rows(model: FittedForest) -> int:
    return model.n_real_rows or model.training.n_rows


@contextmanager
def suggesting(remedy: str) -> Iterator[None]:
    """Add `remedy` to the core's refusal, which cannot know what the called method accepts."""
    try:
        yield
    except MemoryError as error:
        raise MemoryError(f"{str(error).rstrip('.')}. {remedy}") from None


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
    n_rows = n_training_rows(model)
    remedy = "Keep fewer for each row with top_k, or query fewer rows at a time (rows or X)."
    if kind != "oob":
        remedy += " Or use proximity_operator, which never forms the matrix."
    with suggesting(remedy), runtime.running("Finding proximities") as execution:
        offsets, columns, weights = asked.matrix(min(top_k or n_rows, n_rows), execution)
    return csr_array((weights, columns, offsets), shape=(len(asked), n_rows))


def nearest_rows(
    model: FittedForest,
    X: "Features | None",
    k: int,
    kind: str,
    runtime: Runtime,
    remedy: str = "Lower k, or pass fewer rows at a time as X.",
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    check_scalar(k, "k", Integral, min_val=1, max_val=_core.MAX_ROWS)
    n_queries = _n_queries(model, X)
    require_memory(8 * n_queries * int(k), f"{k:,} neighbours of {n_queries:,} rows", remedy)
    asked = queries(model, "nearest_rows", X, kind, runtime)
    with suggesting(remedy), runtime.running("Finding nearest rows") as execution:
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
        shape=(len(asked), n_training_rows(model)),
        dtype=np.dtype(np.float64),
        matvec=lambda vector: product.multiply(vector, runtime.step()),
        rmatvec=lambda vector: product.multiply_transposed(vector, runtime.step()),
    )


def closeness_to_class(
    model: FittedForest,
    X: "Features | None",
    rows: NDArray[np.intp] | None,
    classes: NDArray[np.intp],
    kind: str,
    runtime: Runtime,
) -> NDArray[np.float64]:
    """By query, the sum of its squared proximities to the other rows of its entry in `classes`."""
    asked = queries(model, "outlier_scores", X, kind, runtime, rows)
    remedy = "Use kind='gap' or 'original', whose cost does not grow with the size of the leaves."
    with suggesting(remedy), runtime.running("Scoring outliers") as execution:
        return asked.squared_proximity_to_class(classes, execution)


def quantiles(
    model: FittedForest, X: "Features | None", wanted: Any, runtime: Runtime
) -> NDArray[np.float64]:
    levels = np.atleast_1d(np.asarray(wanted, np.float64))
    if levels.ndim != 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"quantiles must be a list of numbers from 0 to 1, not {levels}.")
    model.leaf_samples("predict_quantiles")
    assert model.training.y is not None
    n_queries = _n_queries(model, X)
    # The result is held twice while it is put in the order of `wanted`.
    n_bytes = 2 * levels.nbytes * n_queries * model.training.y.shape[1]
    remedy = "Ask for fewer quantiles, or pass fewer rows at a time as X."
    require_memory(n_bytes, f"{levels.size:,} quantiles of {n_queries:,} rows", remedy)
    rising, places = np.unique(levels, return_inverse=True)
    asked = queries(model, "predict_quantiles", X, "gap", runtime)
    with suggesting(remedy), runtime.running("Finding quantiles") as execution:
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
        with runtime.running("Finding leaves") as execution:
            leaves = leaves_of_new_rows(model.forest, X, execution)
        return _core.Queries(index, model.forest, leaves, np.arange(X.shape[0]), False)

    numbers = _row_numbers(rows, n_training_rows(model))
    asked = _core.Queries(index, model.forest, leaves, numbers, True)
    if warn:
        uncovered = np.unique(numbers[asked.count_trees(runtime.step()) == 0])
        warn_never_out_of_bag(model, uncovered, "they have no proximities")
    return asked


def _index(model: FittedForest, kind: str, runtime: Runtime) -> _core.LeafIndex:
    if not isinstance(kind, str) or kind not in _core.ProximityKind.__members__:
        raise ValueError(f"kind must be 'gap', 'original' or 'oob', not {kind!r}.")

    def build() -> _core.LeafIndex:
        assert model.leaves is not None
        member, training = _core.ProximityKind[kind], model.training
        sampling, targets = training.bags.sampling(), _index_targets(training, kind)
        with runtime.running("Indexing leaves") as execution:
            return _core.LeafIndex(
                member, model.forest, model.leaves, sampling, targets, execution, model.n_real_rows
            )

    # An index is as large as the leaf samples, so only that of the latest kind is kept.
    return model.cache.get_or_build("index", build, variant=kind)


def _index_targets(training: Training, kind: str) -> _core.Targets:
    """Rows of weight 0 go into an extra class, so that outlier scores count them in no other."""
    weights, n_classes = training.sample_weight, training.n_classes
    # RF-GAP gives such rows no weight anyway, and needs the true classes to redraw the bags.
    if kind == "gap" or weights is None or weights.all() or n_classes is None:
        return training.targets()
    assert training.y is not None
    classes = np.where(weights[:, None] > 0, training.y[:, :1], n_classes[0])
    return _core.Targets(classes, [n_classes[0] + 1])


def _n_queries(model: FittedForest, X: "Features | None") -> int:
    return n_training_rows(model) if X is None else X.shape[0]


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
