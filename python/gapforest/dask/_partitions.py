"""Fitting on a Dask collection: each block of rows grows its share of the trees."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.base import is_dask_collection
from dask.delayed import Delayed
from dask.tokenize import tokenize
from distributed import Client
from numpy.typing import NDArray
from scipy.sparse import csr_array, find, issparse
from sklearn.utils import check_random_state

from gapforest import _core
from gapforest._data.columns import Columns
from gapforest._data.survey import Survey
from gapforest._data.tables import as_table
from gapforest._data.targets import Classes
from gapforest._data.weights import as_weights
from gapforest._fit import supervised
from gapforest._fit.options import SupervisedOptions
from gapforest._model import FittedForest
from gapforest.dask._cluster import results, threads_per_task


def row_blocks(X: Any, optimize: bool = False) -> list[Any]:
    """The delayed blocks of a Dask collection, each with all columns.

    Optimising gives each collection a graph of its own, and so its own run of any shuffle.
    """
    if isinstance(X, Delayed):
        return [X]
    if isinstance(X, da.Array):
        whole_rows = X.rechunk({1: -1}) if X.ndim == 2 and X.numblocks[1] > 1 else X
        return list(whole_rows.to_delayed(optimize_graph=optimize).ravel())
    return list(X.to_delayed(optimize_graph=optimize))


def gather(client: Client, values: list[Any]) -> list[Any]:
    """`values` with each Dask collection among them in memory, all from one run of one graph."""
    return _joined(client, values, _persist(client, values))


def _persist(client: Client, values: list[Any]) -> list[list[Any]]:
    """By value, the futures of its blocks; none if it is in memory already."""
    blocks = [row_blocks(value) if is_dask_collection(value) else [] for value in values]
    everything = [block for each in blocks for block in each]
    futures = iter(client.compute(everything, optimize_graph=False) if everything else [])
    return [[next(futures) for _ in each] for each in blocks]


def _joined(client: Client, values: list[Any], futures: list[list[Any]]) -> list[Any]:
    return [
        np.concatenate([np.asarray(block) for block in client.gather(blocks)]) if blocks else value
        for value, blocks in zip(values, futures, strict=True)
    ]


@dataclass(frozen=True)
class _Survey:
    """What the other blocks need to know about one."""

    n_rows: int
    # None if the block is empty.
    table: Survey | None
    digest: str


@dataclass(frozen=True, eq=False)
class _Share:
    """What one block is to grow."""

    options: SupervisedOptions
    columns: Columns
    classes: Classes | None
    targets: NDArray[Any]
    weights: NDArray[np.float64] | None
    digest: str

    def fit(self, block: Any) -> FittedForest:
        # A lost worker's block is computed again, which a shuffle may do in another order.
        if _digest(block) != self.digest:
            raise RuntimeError("A partition of X came out differently when recomputed; fit again.")
        options = replace(self.options, n_jobs=threads_per_task(self.options.n_jobs))
        X = self.columns.read(block, options.who)
        training = supervised.describe(options, X, self.targets, self.classes, self.weights)
        return supervised.grow(options, self.columns, X, training, self.classes)


def fit_partitions(
    client: Client, options: SupervisedOptions, X: Any, y: Any, sample_weight: Any
) -> FittedForest:
    supervised.check_sampling(options, None)
    blocks, *others = _persist(client, [X, y, sample_weight])
    surveys = client.gather(client.map(_survey, blocks, options=options, pure=False))
    lengths = np.array([each.n_rows for each in surveys])
    ends = np.cumsum(lengths)
    # Targets are small beside X, and having them here lets them be partitioned in any way.
    y, sample_weight = _joined(client, [y, sample_weight], others)
    if not lengths.any():
        raise ValueError("X has 0 sample(s); at least 1 is required.")
    targets = supervised.read_targets(options, y, int(ends[-1]))
    weights = as_weights(sample_weight, len(targets))
    spans = [slice(end - length, end) for end, length in zip(ends, lengths, strict=True)]
    masses = lengths if weights is None else np.array([weights[span].sum() for span in spans])

    survey = Survey.merge([each.table for each in surveys if each.n_rows])
    columns = Columns.decide(survey, with_cycles=True)
    classes = supervised.classes_of(options, targets)
    seeds = check_random_state(options.random_state).randint(2**31, size=len(blocks)).tolist()
    lean = replace(options, verbose=0, store_leaf_samples=False)
    tasks = []
    for index, n_trees in enumerate(_share_out(options.n_estimators, masses)):
        if n_trees:
            own, span = replace(lean, n_estimators=n_trees, random_state=seeds[index]), spans[index]
            own_weights = None if weights is None else weights[span]
            share = _Share(own, columns, classes, targets[span], own_weights, surveys[index].digest)
            tasks.append(client.submit(share.fit, blocks[index], pure=False))

    parts: dict[int, FittedForest] = {}
    with options.runtime.bar("Growing trees") as bar, closing(results(client, tasks)) as arrivals:
        for position, part in arrivals:
            parts[position] = part
            if bar is not None:
                bar.update(min(1 / len(tasks), 1 - bar.n))
    return replace(
        parts[0],
        forest=reduce(_core.Forest.join, (parts[position].forest for position in sorted(parts))),
        training=replace(parts[0].training, obstacle="it was fitted on Dask partitions"),
    )


def _survey(block: Any, options: SupervisedOptions) -> _Survey:
    n_rows = block.shape[0]
    choice, who = options.categorical_features, options.who
    table = Survey.of(as_table(block, who), choice, is_part=True) if n_rows else None
    return _Survey(n_rows, table, _digest(block) if n_rows else "")


def _digest(block: Any) -> str:
    """Of the rows' values, in order. Dask hashes buffers, whose layout changes as a block moves."""
    if issparse(block):
        matrix: Any = block  # The stubs narrow it to a base class that `find` does not take.
        return tokenize(*find(csr_array(matrix)))
    table = (
        block if isinstance(block, pd.DataFrame) else pd.DataFrame(np.asarray(block), copy=False)
    )
    # pandas hashes a number's bytes, which pickling may swap, and it cannot hash a long double.
    plain = {
        name: np.float64 if dtype.char == "g" else dtype.newbyteorder("=")
        for name, dtype in table.dtypes.items()
        if isinstance(dtype, np.dtype) and (dtype.char == "g" or not dtype.isnative)
    }
    table = table.astype(plain) if plain else table
    return tokenize(pd.util.hash_pandas_object(table, index=False).to_numpy())


def _share_out(n_trees: int, masses: NDArray[Any]) -> list[int]:
    """Trees in proportion to the rows or weight of each block; at least one if it has any."""
    n_blocks = int(np.count_nonzero(masses))
    if n_trees < n_blocks:
        raise ValueError(
            f"n_estimators={n_trees} would leave some of the {n_blocks} partitions unused; grow "
            "more trees, or repartition X."
        )
    ends = np.rint(np.cumsum(masses) / masses.sum() * (n_trees - n_blocks)).astype(np.intp)
    shares: list[int] = (np.diff(ends, prepend=0) + (masses > 0)).tolist()
    return shares
