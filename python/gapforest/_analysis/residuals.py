"""How large a regressor's errors are, place by place: the scale of intervals and outlier scores.

    scale(row) = trend(its prediction) x factor(its sketch)

The trend is a smooth curve (residual_trend.py). The factor comes from a second forest, fitted to
what the trend leaves, on sketches of the rows (row_sketch.py).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gapforest._analysis import prediction
from gapforest._analysis.audited_rows import AuditedRows
from gapforest._analysis.residual_trend import Trend
from gapforest._analysis.row_sketch import Sketcher
from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._fit import supervised
from gapforest._fit.copies import warn_if_flattered
from gapforest._fit.loop import without_leaf_samples
from gapforest._fit.oob import oob_means, warn_never_out_of_bag
from gapforest._fit.options import RegressorOptions
from gapforest._fit.strata import Strata
from gapforest._model import FittedForest, Leaves
from gapforest._runtime import Runtime

# The second forest. In smaller leaves, a residual shows through those of its neighbours, whose
# predictions it moved, and intervals cover too little.
_TREES = 50
_LEAF_ROWS = 25
_MOST_DRAWS = 20_000
# It learns log(1 + size / (_KNEE x trend)). That is nearly linear for ordinary residuals, and keeps
# a wild one from outweighing its leaf.
_KNEE = 5.0
# Added to the factor, for places where every residual is 0.
_FLOOR = 0.02


@dataclass(frozen=True, eq=False)
class Residuals:
    """The arrays are training rows x outputs, with NaN for rows that were never out of bag."""

    predictions: NDArray[np.float64]
    sizes: NDArray[np.float64]
    # The usual size, from trees that saw neither the row nor its group.
    scales: NDArray[np.float64]
    # By row, what it counts for.
    weights: NDArray[np.float64]
    # By output.
    trends: list[Trend]
    sketcher: Sketcher
    second: FittedForest

    @classmethod
    def of(cls, model: FittedForest, purpose: str, consequence: str, runtime: Runtime) -> Self:
        """Fitted on first use. Warns, each time, of the rows that it lacks."""
        model.bagged_training(purpose)
        leaves = model.leaf_samples(purpose)
        found = model.cache.get_or_build(
            "residuals", lambda: cls._fit(model, leaves, purpose, runtime)
        )
        lacking = np.flatnonzero(np.isnan(found.sizes[:, 0]))
        warn_never_out_of_bag(model, lacking, consequence)
        warn_if_flattered(model, runtime)
        return found

    @classmethod
    def _fit(cls, model: FittedForest, leaves: Leaves, purpose: str, runtime: Runtime) -> Self:
        training = model.training
        assert training.y is not None
        means = oob_means(model, False, runtime)
        sizes = _sizes(model, training.y, means)
        weights = Strata.of(training).row_weights(~np.isnan(means[:, 0]))
        rows = np.flatnonzero(weights)
        groups = None if training.bags.groups is None else training.bags.groups[rows]
        n_units = len(rows if groups is None else np.unique(groups))
        if n_units < 2:
            raise ValueError(f"{purpose} needs rows that are out of bag; grow more trees.")

        weights /= weights.max()

        sketcher = Sketcher.of(model, leaves, weights)
        table, sketched = sketcher.training_rows(model, leaves, means, runtime)
        by_output = zip(sketched[rows].T, sizes[rows].T, strict=True)
        trends = [Trend.fit(*output, weights[rows], n_units) for output in by_output]
        usual = _along(trends, sketched)
        excess = np.log1p(sizes[rows] / (_KNEE * usual[rows]))

        columns = sketcher.columns
        second = _grow(columns, table[rows], excess, weights[rows], groups, n_units, runtime)
        expected = np.full_like(sizes, np.nan)
        expected[rows] = oob_means(second, False, runtime)
        # To the second forest, rows of weight 0 are new.
        if (is_new := np.isnan(expected[:, 0])).any():
            expected[is_new] = prediction.means(second, table[is_new], False, runtime)
        scales = usual * _factors(expected)
        return cls(means, sizes, scales, weights, trends, sketcher, without_leaf_samples(second))

    def at(
        self, model: FittedForest, X: "Features | None", runtime: Runtime
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The predictions and scales of new rows, or else of the training rows."""
        if X is None:
            return self.predictions, self.scales
        means = prediction.means(model, X, False, runtime)
        table, sketched = self.sketcher.new_rows(model, X, means, runtime)
        expected = prediction.means(self.second, table, False, runtime)
        return means, _along(self.trends, sketched) * _factors(expected)


def outlier_scores(
    model: FittedForest,
    X: "Features | None",
    y: NDArray[np.float64] | None,
    normalize: bool,
    runtime: Runtime,
) -> NDArray[np.float64]:
    """A regressor's outlier scores; with several outputs, each row's largest."""
    if X is not None and y is None:
        raise ValueError("A regressor's outlier_scores needs the targets y of the new rows X.")
    rows = AuditedRows.of(model, X, runtime)
    consequence = "they have no score" if rows.known.size else "they do not shape the scale"
    residuals = Residuals.of(model, "outlier_scores", consequence, runtime)
    both = rows.join(
        lambda known: np.hstack([residuals.predictions[known], residuals.scales[known]]),
        lambda new: np.hstack(residuals.at(model, new, runtime)),
    )
    means, scales = np.hsplit(both, 2)
    sizes = residuals.sizes if y is None else _sizes(model, y, means)
    scores: NDArray[np.float64] = (sizes / scales if normalize else sizes).max(axis=1)
    scores[rows.weighs_nothing(model)] = np.nan
    return scores


def rounding_errors(model: FittedForest, means: NDArray[np.float64]) -> NDArray[np.float64]:
    """How far a mean over the trees may lie from the value that all of them give."""
    return np.abs(means) * (len(model.forest) * np.finfo(np.float64).eps)


def _sizes(
    model: FittedForest, y: NDArray[np.float64], means: NDArray[np.float64]
) -> NDArray[np.float64]:
    """|y - means|, or 0 where that is only rounding."""
    sizes = np.abs(y - means)
    return np.where(sizes <= rounding_errors(model, means), 0, sizes)


def _grow(
    columns: Columns,
    table: NDArray[np.float64],
    targets: NDArray[np.float64],
    weights: NDArray[np.float64],
    groups: NDArray[np.int32] | None,
    n_units: int,
    runtime: Runtime,
) -> FittedForest:
    n_rows, is_weighted = len(table), weights.min() < weights.max()
    if is_weighted and groups is None:
        # Groups are drawn evenly, so as a group of one, a heavy row too is often out of bag.
        groups = np.arange(n_rows, dtype=np.int32)
    options = RegressorOptions(
        who="The forest of residuals",
        n_estimators=_TREES,
        min_samples_leaf=_LEAF_ROWS,
        max_features=None,
        max_samples=max(1, n_units * min(_MOST_DRAWS, n_rows) // n_rows),
        random_state=0,
        n_jobs=runtime.n_jobs,
        verbose=runtime.verbose,
    )
    sample_weight = weights if is_weighted else None
    training = supervised.describe(options, table, targets, None, sample_weight, groups)
    return supervised.grow(options, columns, table, training, None)


def _along(trends: list[Trend], means: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.column_stack([trend.at(each) for trend, each in zip(trends, means.T, strict=True)])


def _factors(expected: NDArray[np.float64]) -> NDArray[np.float64]:
    """From what the second forest predicts, back to a multiple of the trend."""
    factors: NDArray[np.float64] = _KNEE * np.expm1(expected) + _FLOOR
    return factors
