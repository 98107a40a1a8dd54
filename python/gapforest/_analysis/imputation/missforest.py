"""missForest (Stekhoven and Bühlmann): each column in turn is predicted from the others."""

import numpy as np
from numpy.typing import NDArray

from gapforest._analysis import prediction
from gapforest._analysis.imputation.rounds import Rounds, Table, filling_rounds, first_guess
from gapforest._model import FittedForest
from gapforest._model.filler import Filler
from gapforest._runtime import Runtime


def learn(rounds: Rounds) -> list[FittedForest]:
    """The last round's forest for each column; none if there is only one column."""
    n_levels = rounds.n_levels
    if len(n_levels) == 1:
        return []
    is_missing, guess = np.isnan(rounds.table), first_guess(rounds.table, rounds.start)
    fullest_first = np.argsort(is_missing.sum(axis=0), kind="stable").tolist()
    forests = {}
    for number in rounds.numbers():
        is_last = number == rounds.count
        for column in fullest_first:
            missing = is_missing[:, column]
            if not (is_last or missing.any()):
                continue
            others = rounds.columns(without=column)
            X, y = np.delete(guess[~missing], column, axis=1), guess[~missing, column]
            forest = rounds.grow(X, others, y, n_levels[column] > 0, store_leaf_samples=False)
            _refill(guess, forest, missing, column, rounds.runtime)
            if is_last:
                forests[column] = forest
    return [forests[column] for column in sorted(forests)]


def fill(filler: Filler, table: Table, runtime: Runtime) -> Table:
    guess, quiet = first_guess(table, filler.start), Runtime(runtime.n_jobs, 0)
    for _ in filling_rounds(filler.n_rounds, runtime):
        for column, forest in enumerate(filler.forests):
            _refill(guess, forest, np.isnan(table[:, column]), column, quiet)
    return guess


def _refill(
    guess: Table, forest: FittedForest, missing: NDArray[np.bool_], column: int, runtime: Runtime
) -> None:
    if missing.any():
        others = forest.columns.widen(np.delete(guess[missing], column, axis=1))
        guess[missing, column] = prediction.predict(forest, others, False, runtime)
