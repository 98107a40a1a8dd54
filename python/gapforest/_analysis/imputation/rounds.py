"""What the methods share: the first guess, and the forests that a round of the fit grows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from tqdm.auto import trange

from gapforest._data.columns import Columns
from gapforest._data.cycles import Cycles, Extent, find_cycles
from gapforest._fit import supervised
from gapforest._fit.options import (
    ClassifierOptions,
    ImputerOptions,
    RegressorOptions,
    SupervisedOptions,
)
from gapforest._fit.unsupervised import fit_unsupervised
from gapforest._model import FittedForest
from gapforest._runtime import Runtime

Table: TypeAlias = NDArray[np.float64]

# The smallest node to split, as for regression in Breiman's program.
_REGRESSION_SPLIT = 5


@dataclass(frozen=True, eq=False)
class Rounds:
    """One fit of an imputer."""

    options: ImputerOptions
    n_levels: list[int]
    # Those of the table's dates. Its forests split on them, but the table does not hold them.
    cycles: Cycles
    table: Table
    # By column, its median or mode.
    start: NDArray[np.float64]
    count: int
    generator: np.random.RandomState

    @classmethod
    def of(cls, options: ImputerOptions, columns: Columns, table: Table) -> Self:
        n_levels, generator = columns.n_levels, check_random_state(options.random_state)
        cycles = find_cycles((each, Extent.of(table[:, each])) for each in sorted(columns.dates))
        start = np.array([_typical(*column) for column in zip(table.T, n_levels, strict=True)])
        count = options.max_iter if np.isnan(table).any() else 1
        return cls(options, n_levels, cycles, table, start, count, generator)

    def numbers(self) -> Iterable[int]:
        """From 1 to `count`, with a progress bar if one is wanted."""
        return trange(1, self.count + 1, desc="Imputing", disable=not self.options.verbose)

    @property
    def runtime(self) -> Runtime:
        """For the steps within a round, which show no progress of their own."""
        return Runtime(self.options.n_jobs, 0)

    def columns(self, without: int | None = None) -> Columns:
        """The reading of the table by a forest, which may lack one of its columns."""
        kept = [column for column in range(len(self.n_levels)) if column != without]
        cycles = [(kept.index(each), period) for each, period in self.cycles if each != without]
        return Columns.numbered([self.n_levels[each] for each in kept], tuple(cycles))

    def grow(
        self, X: Table, columns: Columns, y: Any, are_labels: bool, **more: Any
    ) -> FittedForest:
        """A forest that predicts `y`. `more` are further options."""
        settings = self._settings() | more
        options: SupervisedOptions = (
            ClassifierOptions(**settings)
            if are_labels
            else RegressorOptions(
                max_features=1 / 3, min_samples_split=_REGRESSION_SPLIT, **settings
            )
        )
        table = supervised.read_targets(options, y, len(X))
        classes = supervised.classes_of(options, table)
        features = columns.widen(X)
        training = supervised.describe(options, features, table, classes)
        return supervised.grow(options, columns, features, training, classes)

    def grow_unsupervised(self, X: Table) -> FittedForest:
        options = ClassifierOptions(**self._settings())
        return fit_unsupervised(options, self.columns(), X, self.generator)

    def _settings(self) -> dict[str, Any]:
        return {
            "who": self.options.who,
            "n_estimators": self.options.n_estimators,
            "n_jobs": self.options.n_jobs,
            "random_state": self.generator,
        }


def first_guess(table: Table, start: NDArray[np.float64]) -> Table:
    return np.where(np.isnan(table), start, table)


def filling_rounds(count: int, runtime: Runtime) -> Iterable[int]:
    return trange(count, desc="Imputing", disable=not runtime.verbose)


def _typical(column: Table, n_levels: int) -> float:
    observed = column[~np.isnan(column)]
    return float(
        np.bincount(observed.astype(np.intp)).argmax() if n_levels else np.median(observed)
    )
