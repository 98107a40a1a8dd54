"""The rounds of the two imputation methods, on tables of numbers with NaN for gaps.

A categorical column holds level numbers; `n_levels` has their count, or 0 for a numeric column.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from tqdm.auto import trange

from gapforest._analysis import prediction, proximity
from gapforest._data.columns import Columns
from gapforest._fit import supervised
from gapforest._fit.options import (
    ClassifierOptions,
    ImputerOptions,
    RegressorOptions,
    SupervisedOptions,
)
from gapforest._fit.unsupervised import fit_unsupervised
from gapforest._model import FittedForest
from gapforest._model.filler import Filler
from gapforest._runtime import Runtime

Table: TypeAlias = NDArray[np.float64]

_WHO = "ForestImputer"
# The smallest node to split, as for regression in Breiman's program.
_REGRESSION_SPLIT = 5


def fill(filler: Filler, table: Table, runtime: Runtime) -> Table:
    filled = np.where(np.isnan(table), filler.start, table)
    rows = np.flatnonzero(np.isnan(table).any(axis=1))
    if rows.size and filler.donors is not None and filler.fills is not None:
        is_known, known = _training_rows(filler.donors, filler.fills, table[rows])
        filled[rows[is_known]] = known
        rows = rows[~is_known]
    if not rows.size:
        return filled
    gappy, guess, quiet = table[rows], filled[rows], Runtime(runtime.n_jobs, 0)
    for _ in trange(filler.n_rounds, desc="Filling gaps", disable=not runtime.verbose):
        if filler.donors is not None:
            forest = filler.forests[0]
            asked = proximity.queries(forest, _WHO, guess, filler.kind, quiet)
            n_levels = filler.columns.n_levels
            _refill(guess, asked.fill_gaps(gappy, filler.donors, n_levels, quiet.step()))
            continue
        for column, forest in enumerate(filler.forests):
            _predict_gaps(forest, guess, np.isnan(gappy[:, column]), column, quiet)
    filled[rows] = guess
    return filled


def _training_rows(donors: Table, fills: Table, rows: Table) -> tuple[NDArray[np.bool_], Table]:
    """Which of these rows with gaps were training rows, and those rows as the fit filled them.

    Taken for new, such a row would land in the leaves that were grown around its own label.
    """
    known = donors[np.isnan(donors).any(axis=1)]
    keys, first = np.unique(_row_keys(known), return_index=True)
    known[np.isnan(known)] = fills
    wanted = _row_keys(rows)
    is_known = np.isin(wanted, keys)
    return is_known, known[first[np.searchsorted(keys, wanted[is_known])]]


def _row_keys(table: Table) -> NDArray[np.void]:
    """Equal for equal rows, whatever the signs of their zeros and the bits of their NaN."""
    cells = np.ascontiguousarray(np.where(np.isnan(table), np.inf, table + 0.0))
    return cells.view(np.dtype((np.void, cells.shape[1] * cells.itemsize))).ravel()


def learn(
    options: ImputerOptions,
    columns: Columns,
    grains: NDArray[np.uint8],
    table: Table,
    y: NDArray[Any] | None,
) -> Filler:
    gaps, n_levels = np.isnan(table), columns.n_levels
    start = np.array([_typical(*column) for column in zip(table.T, n_levels, strict=True)])
    guess = np.where(gaps, start, table)
    n_rounds = options.max_iter if gaps.any() else 1
    settings = {
        "who": options.who,
        "n_estimators": options.n_estimators,
        "n_jobs": options.n_jobs,
        "random_state": check_random_state(options.random_state),
    }
    by_proximity, quiet = options.method == "proximity", Runtime(options.n_jobs, 0)
    # The original proximity counts the trees that have seen a row's label.
    kind = "gap" if y is not None and options.kind == "original" else options.kind
    forests: list[FittedForest] = []
    for done in trange(1, n_rounds + 1, desc="Imputing", disable=not options.verbose):
        if by_proximity:
            forests = [_proximity_forest(guess, n_levels, y, settings)]
            rows = range(len(table))
            asked = proximity.queries(forests[0], "", None, kind, quiet, rows, warn=False)
            _refill(guess, asked.fill_gaps(table, table, n_levels, quiet.step()))
        elif len(n_levels) > 1:
            forests = _missforest_round(guess, gaps, n_levels, settings, done == n_rounds)
    donors = table if by_proximity else None
    fills = guess[gaps] if by_proximity and y is not None else None
    max_iter = int(options.max_iter)
    return Filler(columns, start, n_rounds, max_iter, forests, donors, options.kind, grains, fills)


def _typical(column: Table, n_levels: int) -> float:
    observed = column[~np.isnan(column)]
    return float(
        np.bincount(observed.astype(np.intp)).argmax() if n_levels else np.median(observed)
    )


def _refill(guess: Table, cells: Table) -> None:
    """A gap for which no neighbour has a value keeps its earlier guess."""
    better = cells.reshape(guess.shape)
    np.copyto(guess, better, where=~np.isnan(better))


def _forest_options(is_for_classes: bool, settings: dict[str, Any]) -> SupervisedOptions:
    if is_for_classes:
        return ClassifierOptions(**settings)
    return RegressorOptions(max_features=1 / 3, min_samples_split=_REGRESSION_SPLIT, **settings)


def _fit(options: SupervisedOptions, X: Table, n_levels: list[int], y: Any) -> FittedForest:
    table = supervised.read_targets(options, y, len(X))
    classes = supervised.classes_of(options, table)
    training = supervised.describe(options, X, table, classes)
    return supervised.grow(options, Columns.numbered(n_levels), X, training, classes)


def _proximity_forest(
    guess: Table, n_levels: list[int], y: NDArray[Any] | None, settings: dict[str, Any]
) -> FittedForest:
    if y is None:
        options, columns = ClassifierOptions(**settings), Columns.numbered(n_levels)
        return fit_unsupervised(options, columns, guess, settings["random_state"])
    y = y[:, 0] if y.shape[1:] == (1,) else y
    return _fit(_forest_options(_are_labels(y), settings), guess, n_levels, y)


def _are_labels(y: NDArray[Any]) -> bool:
    """Whole numbers are amounts, not labels, if few rows share each."""
    if y.dtype.kind not in "iuf":
        return True
    return bool((y == np.round(y)).all()) and len(np.unique(y)) ** 2 <= 4 * len(y)


def _missforest_round(
    guess: Table,
    gaps: NDArray[np.bool_],
    n_levels: list[int],
    settings: dict[str, Any],
    is_last: bool,
) -> list[FittedForest]:
    """Refill `guess`, fullest column first. The last round returns a forest for every column."""
    forests = {}
    for column in np.argsort(gaps.sum(axis=0), kind="stable").tolist():
        missing = gaps[:, column]
        if not (is_last or missing.any()):
            continue
        others = n_levels[:column] + n_levels[column + 1 :]
        options = _forest_options(n_levels[column] > 0, settings | {"store_leaf_samples": False})
        known = np.delete(guess[~missing], column, axis=1)
        forest = _fit(options, known, others, guess[~missing, column])
        _predict_gaps(forest, guess, missing, column, options.runtime)
        if is_last:
            forests[column] = forest
    return [forests[column] for column in sorted(forests)]


def _predict_gaps(
    forest: FittedForest, guess: Table, missing: NDArray[np.bool_], column: int, runtime: Runtime
) -> None:
    if missing.any():
        others = np.delete(guess[missing], column, axis=1)
        guess[missing, column] = prediction.predict(forest, others, False, runtime)
