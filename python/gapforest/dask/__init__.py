"""Fit and predict on a dask.distributed cluster. Needs the ``dask`` extra."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed
from distributed import Client, get_client
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from gapforest._data.columns import Columns
from gapforest._estimators.supervised import SupervisedForest
from gapforest._fit.options import SurvivalOptions
from gapforest._fit.supervised import fit_supervised
from gapforest.dask._cluster import ClusterGrower, threads_per_task
from gapforest.dask._partitions import fit_partitions, gather, row_blocks

__all__ = ["fit", "predict", "predict_proba"]

_Forest = TypeVar("_Forest", bound=SupervisedForest)


def fit(
    estimator: _Forest,
    X: Any,
    y: Any,
    *,
    client: Client | None = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> _Forest:
    """Fit a random forest or extra trees on the workers of a cluster.

    With `X` in memory, every worker gets all of it and grows ranges of trees. The result equals
    ``estimator.fit(X, y)`` bit for bit, out-of-bag figures, stopping point and proximities
    included.

    With a Dask array or data frame, each partition of rows grows trees in proportion to its
    length, so rows should be spread over partitions at random. No tree sees the whole table:
    `oob_score`, the stopping rules, `groups` and warm starts are refused, and the out-of-bag and
    proximity methods of the result raise.

    Parameters
    ----------
    estimator : RandomForestClassifier, RandomForestRegressor, or their ExtraTrees namesakes
        Or, with `X` in memory, a RandomSurvivalForest.
        Its `n_jobs` is the number of threads of each task; None means one, because Dask runs a
        task on each of a worker's threads, and -1 means all the threads of the worker.
    X : array-like, sparse matrix, data frame, Dask array or Dask data frame
    y : array-like or Dask collection of shape (n_samples,) or (n_samples, n_outputs)
        Matched to the rows of `X` by position; it may be partitioned differently. It is computed
        in one graph with `X`, so the two may come from one shuffle.
    client : distributed.Client, default=None
        None means the current client.
    sample_weight, groups : array-like or Dask collection of shape (n_samples,), optional
        As for the estimator's `fit`, and matched to the rows as `y` is.

    Returns
    -------
    estimator : object
        The given estimator, fitted. If the fit fails, it is left as it was.
    """
    if not isinstance(estimator, SupervisedForest):
        raise TypeError(
            "gapforest.dask.fit takes one of gapforest's RandomForest or ExtraTrees estimators, "
            f"not {type(estimator).__module__}.{type(estimator).__name__}."
        )
    client = _current_client() if client is None else client
    options, earlier = estimator._options(), estimator._earlier()
    if not is_dask_collection(X):
        given = gather(client, [y, sample_weight, groups])
        grower = partial(ClusterGrower, client)
        return estimator._adopt_grown(
            fit_supervised(options, X, *given, earlier=earlier, make_grower=grower)
        )
    if isinstance(options, SurvivalOptions):
        raise ValueError(
            "The trees of a survival forest must share one training table, whose event times "
            "define the risk, but X is partitioned. Pass X in memory."
        )
    if options.needs_oob or earlier is not None or groups is not None:
        raise ValueError(
            "oob_score, oob_target_error, n_iter_no_change, groups and warm starts need every tree "
            "to see the whole table, but X is partitioned. Switch them off, or pass X in memory."
        )
    return estimator._adopt(fit_partitions(client, options, X, y, sample_weight))


def predict(estimator: Any, X: Any) -> da.Array:
    """Predict lazily, one block of rows at a time.

    Parameters
    ----------
    estimator : fitted classifier, regressor or IsolationForest
        Copied, so that a later refit does not change the result.
    X : Dask array or Dask data frame

    Returns
    -------
    y : dask.array.Array
        What ``estimator.predict`` gives, with one chunk for each block of `X`.
    """
    (predictions,) = _by_block(estimator, "predict", X)
    return predictions


def predict_proba(estimator: Any, X: Any) -> da.Array | list[da.Array]:
    """Predict class probabilities lazily, one block of rows at a time.

    Parameters
    ----------
    estimator : fitted classifier
        Copied, so that a later refit does not change the result.
    X : Dask array or Dask data frame

    Returns
    -------
    p : dask.array.Array of shape (n_samples, n_classes), or a list of them for several outputs
        Columns are in the order of ``estimator.classes_``.
    """
    outputs = _by_block(estimator, "predict_proba", X)
    return outputs[0] if len(outputs) == 1 else outputs


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError as error:
        raise ValueError(
            "There is no Dask client. Pass one, or start a local cluster with distributed.Client()."
        ) from error


def _by_block(estimator: Any, method: str, X: Any) -> list[da.Array]:
    """One lazy array for each array that `method` returns."""
    check_is_fitted(estimator)
    if not is_dask_collection(X):
        raise TypeError(
            f"X must be a Dask array or data frame; for data in memory call estimator.{method}(X)."
        )
    model = copy.copy(estimator).set_params(verbose=0)
    empty = _empty_results(model, method)
    # One node of the graph, so that the model travels once to each worker.
    shared = delayed(model, traverse=False)
    results = [
        delayed(_call)(shared, method, block, empty) for block in row_blocks(X, optimize=True)
    ]
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(results)
    return [
        da.concatenate(
            [
                da.from_delayed(result[output], (length, *meta.shape[1:]), meta=meta)
                for result, length in zip(results, lengths, strict=True)
            ]
        )
        for output, meta in enumerate(empty)
    ]


def _empty_results(estimator: Any, method: str) -> list[NDArray[Any]]:
    """What `method` would return for no rows, which tells Dask the types and shapes."""
    # A model of numbered columns takes a row of zeros, whatever the real columns hold.
    model = estimator._fitted()
    plain = copy.copy(estimator)._adopt(
        replace(model, columns=Columns.numbered([0] * model.columns.width))
    )
    row = np.zeros((1, model.columns.width))
    return [result[:0] for result in _call(plain, method, row, [])]


def _call(estimator: Any, method: str, block: Any, empty: list[NDArray[Any]]) -> list[NDArray[Any]]:
    if block.shape[0] == 0:
        return empty
    local = copy.copy(estimator)
    local.n_jobs = threads_per_task(estimator.n_jobs)
    result = getattr(local, method)(block)
    return result if isinstance(result, list) else [result]
