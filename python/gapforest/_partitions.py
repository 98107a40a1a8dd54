"""Fitting on a Dask collection: each block of rows grows its share of the trees."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed
from distributed import Client
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.utils import check_random_state

from gapforest import _categories, _core
from gapforest._categories import Categories
from gapforest._cluster import results, threads_per_task
from gapforest._execution import progress_bar
from gapforest._supervised import SupervisedForest


def row_blocks(X: Any) -> list[Any]:
    """The delayed blocks of a Dask array or data frame, each with all columns."""
    if isinstance(X, da.Array):
        whole_rows = X.rechunk({1: -1}) if X.ndim == 2 and X.numblocks[1] > 1 else X
        return list(whole_rows.to_delayed().ravel())
    return list(X.to_delayed())


@dataclass(frozen=True)
class _Survey:
    """What the other blocks need to know about one."""

    n_rows: int
    categories: Categories | None


def fit_partitions(client: Client, estimator: SupervisedForest, X: Any, y: Any) -> None:
    estimator._check_parameters()
    if estimator._needs_oob() or estimator._keeps_earlier_fit():
        raise ValueError(
            "oob_score, oob_target_error, n_iter_no_change and warm starts need every tree to see "
            "the whole table, but X is partitioned. Switch them off, or pass X in memory."
        )
    blocks = row_blocks(X)
    survey = delayed(_survey)
    surveys = client.gather(
        client.compute([survey(block, estimator.categorical_features) for block in blocks])
    )
    lengths = np.array([each.n_rows for each in surveys])
    shares = _share_out(estimator.n_estimators, lengths)
    categories = _merged([each.categories for each in surveys if each.n_rows])
    # Targets are small beside X, and having them here lets them be partitioned in any way.
    given = client.compute(y).result() if is_dask_collection(y) else y
    targets = estimator._read_targets(given, int(lengths.sum()))
    columns = targets.reshape(len(targets), -1).T
    classes = [np.unique(column) for column in columns] if is_classifier(estimator) else None

    seeds = check_random_state(estimator.random_state).randint(2**31, size=len(blocks)).tolist()
    template = clone(estimator).set_params(
        n_jobs=threads_per_task(estimator.n_jobs), verbose=0, store_leaf_samples=False
    )
    parts = zip(blocks, np.split(targets, np.cumsum(lengths)[:-1]), shares, seeds, strict=True)
    tasks = [
        delayed(_fit_block)(
            clone(template).set_params(n_estimators=share, random_state=seed),
            block,
            block_targets,
            delayed((categories, classes), traverse=False),
        )
        for block, block_targets, share, seed in parts
        if share
    ]
    fitted: dict[int, SupervisedForest] = {}
    with (
        progress_bar("Growing trees", estimator.verbose) as bar,
        closing(results(client, client.compute(tasks))) as arrivals,
    ):
        for position, part in arrivals:
            fitted[position] = part
            if bar is not None:
                bar.update(min(1 / len(tasks), 1 - bar.n))
    _adopt(estimator, [fitted[position] for position in sorted(fitted)])


def _survey(block: Any, categorical_features: Any) -> _Survey:
    n_rows = block.shape[0]
    return _Survey(
        n_rows, _categories.find_categories(block, categorical_features) if n_rows else None
    )


def _share_out(n_trees: int, lengths: NDArray[np.intp]) -> list[int]:
    """Trees in proportion to the rows of each block, and at least one if it has any."""
    n_blocks = int(np.count_nonzero(lengths))
    if n_blocks == 0:
        raise ValueError("X has 0 sample(s); at least 1 is required.")
    if n_trees < n_blocks:
        raise ValueError(
            f"n_estimators={n_trees} would leave some of the {n_blocks} partitions unused; grow "
            "more trees, or repartition X."
        )
    ends = np.rint(np.cumsum(lengths) / lengths.sum() * (n_trees - n_blocks)).astype(np.intp)
    shares: list[int] = (np.diff(ends, prepend=0) + (lengths > 0)).tolist()
    return shares


def _merged(by_block: list[Categories | None]) -> Categories | None:
    found = [each for each in by_block if each is not None]
    return [
        None
        if all(levels is None for levels in column)
        else _categories.sort_levels((level for each in column for level in each or []), number)
        for number, column in enumerate(zip(*found, strict=True))
    ] or None


def _fit_block(forest: SupervisedForest, X: Any, y: Any, known: tuple[Any, Any]) -> Any:
    categories, classes = known
    return forest._fit(X, y, categories=categories, classes=classes)


def _adopt(estimator: SupervisedForest, parts: list[SupervisedForest]) -> None:
    first = parts[0]
    assert first._training is not None
    with estimator._refitting():
        for name, value in vars(first).items():
            if name in first._private_state or name.endswith("_"):
                setattr(estimator, name, value)
        estimator._forest = reduce(_core.Forest.join, (part._forest for part in parts))
        estimator._training = replace(first._training, obstacle="it was fitted on Dask partitions")
