"""Breiman's imputation: a fill is the proximity-weighted mean or mode of its column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._analysis import proximity
from gapforest._analysis.imputation.rounds import Rounds, Table, filling_rounds, first_guess
from gapforest._model import FittedForest
from gapforest._model.filler import Filler
from gapforest._runtime import Runtime

_WHO = "ForestImputer"


def learn(rounds: Rounds, y: NDArray[Any] | None) -> tuple[FittedForest, Table]:
    """The last round's forest, which learns `y` if there is one, and the table as it filled it."""
    table, kind, runtime = rounds.table, rounds.options.kind, rounds.runtime
    if y is not None and kind == "original":
        # That proximity counts the trees that have seen a row's target.
        kind = "gap"
    guess = first_guess(table, rounds.start)
    for _ in rounds.numbers():
        forest = grow(rounds, guess, y)
        asked = proximity.queries(forest, _WHO, None, kind, runtime, warn=False)
        _refill(guess, asked, table, table, rounds.n_levels, runtime)
    return forest, guess


def grow(
    rounds: Rounds, guess: Table, y: NDArray[Any] | None, rows: Any = slice(None)
) -> FittedForest:
    """A forest on these `rows` of a filled table."""
    if y is None:
        return rounds.grow_unsupervised(guess[rows])
    y = y[:, 0] if y.shape[1:] == (1,) else y
    return rounds.grow(guess[rows], rounds.columns(), y[rows], _are_labels(y))


def fill(
    filler: Filler, forest: FittedForest, table: Table, runtime: Runtime, from_start: bool = True
) -> Table:
    """Fill new rows. Unless `from_start`, the first round routes them with their missing values."""
    assert filler.donors is not None
    guess, quiet = first_guess(table, filler.start), Runtime(runtime.n_jobs, 0)
    routed = guess if from_start else table
    for _ in filling_rounds(filler.n_rounds, runtime):
        asked = proximity.queries(forest, _WHO, forest.columns.widen(routed), filler.kind, quiet)
        _refill(guess, asked, table, filler.donors, filler.columns.n_levels, quiet)
        routed = guess
    return guess


def _refill(
    guess: Table,
    asked: _core.Queries,
    table: Table,
    donors: Table,
    n_levels: list[int],
    runtime: Runtime,
) -> None:
    """A cell for which no neighbour has a value keeps its earlier guess."""
    better = asked.impute(table, donors, n_levels, runtime.step()).reshape(guess.shape)
    np.copyto(guess, better, where=~np.isnan(better))


def _are_labels(y: NDArray[Any]) -> bool:
    """Whole numbers are amounts, not labels, if few rows share each."""
    if y.dtype.kind not in "iuf":
        return True
    return bool((y == np.round(y)).all()) and len(np.unique(y)) ** 2 <= 4 * len(y)
