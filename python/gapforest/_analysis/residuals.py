"""How large a regressor's errors are, place by place: a second forest, fitted to its residuals.

That forest sees each row as the first one's leaves sketch it, so it needs no training features.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._analysis import prediction
from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._fit import supervised
from gapforest._fit.loop import without_leaf_samples
from gapforest._fit.oob import oob_means, warn_never_out_of_bag
from gapforest._fit.options import RegressorOptions
from gapforest._model import FittedForest, Leaves
from gapforest._runtime import Runtime

# A row is sketched by this many trees, sought among the first `_SKETCH_TREES`, on its most
# important features. More of any does not make intervals narrower.
_WITNESSES = 16
_SKETCH_TREES = 64
_SKETCH_FEATURES = 32
# The second forest. In smaller leaves, a residual shows through those of its neighbours, whose
# predictions it moved, and intervals cover too little.
_TREES = 50
_LEAF_ROWS = 25
_MOST_DRAWS = 20_000
# Added to the scale, in mean residuals, for places where every residual is 0.
_FLOOR = 0.02


@dataclass(frozen=True, eq=False)
class Residuals:
    """The arrays are training rows x outputs, with NaN for rows that were never out of bag."""

    predictions: NDArray[np.float64]
    sizes: NDArray[np.float64]
    # The expected size, from trees that saw neither the row nor its group.
    scales: NDArray[np.float64]
    # By output, the mean size; the second forest predicts in this unit.
    unit: NDArray[np.float64]
    features: list[int]
    second: FittedForest

    @classmethod
    def of(cls, model: FittedForest, purpose: str, consequence: str, runtime: Runtime) -> Self:
        """Fitted on first use. Warns, each time, of the rows that it lacks."""
        model.bagged_training(purpose)
        leaves = model.leaf_samples(purpose)
        if "residuals" not in model.cache:
            model.cache["residuals"] = cls._fit(model, leaves, purpose, runtime)
        found: Self = model.cache["residuals"]
        warn_never_out_of_bag(model, np.flatnonzero(np.isnan(found.sizes[:, 0])), consequence)
        return found

    @classmethod
    def _fit(cls, model: FittedForest, leaves: Leaves, purpose: str, runtime: Runtime) -> Self:
        assert model.training.y is not None
        known = model.oob.prediction
        means = oob_means(model, False, runtime) if known is None else known.reshape(len(known), -1)
        sizes = np.abs(model.training.y - means)
        rows = np.flatnonzero(~np.isnan(means[:, 0]))
        groups = None if model.training.bags.groups is None else model.training.bags.groups[rows]
        n_units = len(rows if groups is None else np.unique(groups))
        if n_units < 2:
            raise ValueError(f"{purpose} needs rows that are out of bag; grow more trees.")
        unit = sizes[rows].mean(axis=0)
        unit[unit == 0] = 1

        ranking = np.argsort(-_core.impurity_importances(model.forest), kind="stable")
        features: list[int] = ranking[:_SKETCH_FEATURES].tolist()
        table = _sketch(model, leaves[:_SKETCH_TREES], features, means, runtime)[rows]
        n_levels = model.columns.n_levels
        columns = Columns.numbered([n_levels[each] for each in features] + [0] * model.n_outputs)
        options = RegressorOptions(
            who=purpose,
            n_estimators=_TREES,
            min_samples_leaf=_LEAF_ROWS,
            max_features=None,
            max_samples=max(1, n_units * min(_MOST_DRAWS, len(rows)) // len(rows)),
            random_state=0,
            n_jobs=runtime.n_jobs,
            verbose=runtime.verbose,
        )
        training = supervised.describe(options, table, sizes[rows] / unit, None, None, groups)
        second = supervised.grow(options, columns, table, training, None)
        scales = np.full_like(sizes, np.nan)
        scales[rows] = (np.nan_to_num(oob_means(second, False, runtime), nan=1) + _FLOOR) * unit
        return cls(means, sizes, scales, unit, features, without_leaf_samples(second))

    def at(
        self, model: FittedForest, X: Features, runtime: Runtime
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The predictions and scales of new rows."""
        means = prediction.means(model, X, False, runtime)
        witnesses = model.forest.head(min(_WITNESSES, len(model.forest)))
        leaves = prediction.leaves_of_new_rows(witnesses, X, runtime.step())
        table = _sketch(model, leaves, self.features, means, runtime)
        return means, (prediction.means(self.second, table, False, runtime) + _FLOOR) * self.unit


def _sketch(
    model: FittedForest,
    leaves: Leaves,
    features: list[int],
    means: NDArray[np.float64],
    runtime: Runtime,
) -> NDArray[np.float64]:
    """Errors often grow with the prediction, so that is a column too."""
    trees = model.forest.head(len(leaves))
    return np.hstack(
        [_core.sketch_rows(trees, leaves, features, _WITNESSES, runtime.step()), means]
    )
