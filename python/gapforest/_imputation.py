"""The rounds of the two imputation methods, on tables of numbers with NaN for gaps.

A categorical column holds level numbers; `n_levels` has their count, or 0 for a numeric column.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import trange

from gapforest._classifiers import RandomForestClassifier
from gapforest._execution import step
from gapforest._regressors import RandomForestRegressor

Table: TypeAlias = NDArray[np.float64]

FOREST_CLASSES: dict[str, Any] = {
    kind.__name__: kind for kind in (RandomForestClassifier, RandomForestRegressor)
}
# The smallest node to split, as for regression in Breiman's program.
_REGRESSION_SPLIT = 5


@dataclass(frozen=True, eq=False)
class Filler:
    """The last round of a fit. It is repeated on new rows, from the same start."""

    # By column, its median or mode.
    start: Table
    n_rounds: int
    # For missForest, one a column, or none if there is only one column. Else just one.
    forests: list[Any]
    # None for missForest. Else the training table with its gaps, and the proximity to use.
    donors: Table | None
    kind: str

    def fill(self, table: Table, n_levels: list[int], n_jobs: int | None, verbose: int) -> Table:
        filled = np.where(np.isnan(table), self.start, table)
        rows = np.flatnonzero(np.isnan(table).any(axis=1))
        if not rows.size:
            return filled
        for forest in self.forests:
            forest.n_jobs = n_jobs
        gappy, guess = table[rows], filled[rows]
        for _ in trange(self.n_rounds, desc="Filling gaps", disable=not verbose):
            if self.donors is not None:
                queries = self.forests[0]._queries("ForestImputer", guess, self.kind)
                _refill(guess, queries.fill_gaps(gappy, self.donors, n_levels, step(n_jobs)))
                continue
            for column, forest in enumerate(self.forests):
                _predict_gaps(forest, guess, np.isnan(gappy[:, column]), column)
        filled[rows] = guess
        return filled


def learn(
    imputer: Any,
    table: Table,
    n_levels: list[int],
    y: NDArray[Any] | None,
    generator: np.random.RandomState,
) -> tuple[Filler, int]:
    """A filler with the settings of `imputer`, and the number of rounds that it took."""
    gaps = np.isnan(table)
    start = np.array([_typical(*column) for column in zip(table.T, n_levels, strict=True)])
    guess = np.where(gaps, start, table)
    n_rounds = imputer.max_iter if gaps.any() else 1
    settings = {
        "n_estimators": imputer.n_estimators,
        "n_jobs": imputer.n_jobs,
        "random_state": generator,
    }
    by_proximity = imputer.method == "proximity"
    forests: list[Any] = []
    for done in trange(1, n_rounds + 1, desc="Imputing", disable=not imputer.verbose):
        if by_proximity:
            forests = [_proximity_forest(guess, n_levels, y, settings)]
            queries = forests[0]._queries("", None, imputer.kind, range(len(table)), warn=False)
            _refill(guess, queries.fill_gaps(table, table, n_levels, step(imputer.n_jobs)))
        elif len(n_levels) > 1:
            forests = _missforest_round(guess, gaps, n_levels, settings, done == n_rounds)
    for forest in forests:
        # The generator may be the user's, and is of no further use.
        forest.random_state = None
    donors = table if by_proximity else None
    return Filler(start, int(imputer.max_iter), forests, donors, imputer.kind), n_rounds


def _typical(column: Table, n_levels: int) -> float:
    observed = column[~np.isnan(column)]
    return float(
        np.bincount(observed.astype(np.intp)).argmax() if n_levels else np.median(observed)
    )


def _refill(guess: Table, cells: Table) -> None:
    """A gap for which no neighbour has a value keeps its earlier guess."""
    better = cells.reshape(guess.shape)
    np.copyto(guess, better, where=~np.isnan(better))


def _new_forest(is_for_classes: bool, n_levels: list[int], settings: dict[str, Any]) -> Any:
    categorical = np.flatnonzero(n_levels).tolist() or None
    if is_for_classes:
        return RandomForestClassifier(categorical_features=categorical, **settings)
    return RandomForestRegressor(
        categorical_features=categorical,
        max_features=1 / 3,
        min_samples_split=_REGRESSION_SPLIT,
        **settings,
    )


def _proximity_forest(
    guess: Table, n_levels: list[int], y: NDArray[Any] | None, settings: dict[str, Any]
) -> Any:
    if y is None:
        shuffled = np.column_stack([settings["random_state"].permutation(each) for each in guess.T])
        is_real = np.repeat([True, False], len(guess))
        return _new_forest(True, n_levels, settings).fit(np.vstack([guess, shuffled]), is_real)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    return _new_forest(_are_labels(y), n_levels, settings).fit(guess, y)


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
) -> list[Any]:
    """Refill `guess`, fullest column first. The last round returns a forest for every column."""
    forests = {}
    for column in np.argsort(gaps.sum(axis=0), kind="stable").tolist():
        missing = gaps[:, column]
        if not (is_last or missing.any()):
            continue
        others = n_levels[:column] + n_levels[column + 1 :]
        forest = _new_forest(n_levels[column] > 0, others, settings | {"store_leaf_samples": False})
        forest.fit(np.delete(guess[~missing], column, axis=1), guess[~missing, column])
        _predict_gaps(forest, guess, missing, column)
        if is_last:
            forests[column] = forest
    return [forests[column] for column in sorted(forests)]


def _predict_gaps(forest: Any, guess: Table, missing: NDArray[np.bool_], column: int) -> None:
    if missing.any():
        guess[missing, column] = forest.predict(np.delete(guess[missing], column, axis=1))
