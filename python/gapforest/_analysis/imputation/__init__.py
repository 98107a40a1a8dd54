"""The two imputation methods, on tables of numbers with NaN for missing values.

A categorical column holds level numbers; `n_levels` has their count, or 0 for a numeric column.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._analysis.imputation import by_proximity, missforest, supervision
from gapforest._analysis.imputation.rounds import Rounds, Table
from gapforest._data.columns import Columns
from gapforest._fit.options import ImputerOptions
from gapforest._model.filler import Filler
from gapforest._runtime import Runtime


def learn(
    options: ImputerOptions,
    columns: Columns,
    grains: NDArray[np.uint8],
    table: Table,
    y: NDArray[Any] | None,
) -> Filler:
    # The core reads donors row by row, and would copy any other layout at each call.
    table = np.ascontiguousarray(table)
    rounds = Rounds.of(options, columns, table)
    filler = Filler(
        columns=columns,
        start=rounds.start,
        n_iter=rounds.count,
        n_rounds=int(options.max_iter),
        forests=[],
        donors=None,
        kind=options.kind,
        grains=grains,
        supervised=None,
    )
    if options.method == "missforest":
        return replace(filler, forests=missforest.learn(rounds))
    forest, filled = by_proximity.learn(rounds, None)
    filler = replace(filler, forests=[forest], donors=table)
    return filler if y is None else supervision.learn(rounds, filler, filled, y)


def fill(filler: Filler, table: Table, runtime: Runtime) -> Table:
    filled = np.where(np.isnan(table), filler.start, table)
    rows = np.flatnonzero(np.isnan(table).any(axis=1))
    if not rows.size:
        return filled
    if filler.donors is None:
        filled[rows] = missforest.fill(filler, table[rows], runtime)
    elif filler.forests:
        filled[rows] = by_proximity.fill(filler, filler.forests[0], table[rows], runtime)
    if filler.supervised is not None:
        filled[rows] = supervision.blend(filler, table[rows], filled[rows], runtime)
    return filled
