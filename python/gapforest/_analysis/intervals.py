"""Intervals that hold a new row's target as often as they claim: conformal, out of bag."""

import numpy as np
from numpy.typing import NDArray

from gapforest._analysis.conformal import check_coverage, finite_conformal_quantile
from gapforest._analysis.residuals import Residuals, rounding_errors
from gapforest._data.features import Features
from gapforest._model import FittedForest
from gapforest._runtime import Runtime


def predict_interval(
    model: FittedForest, X: "Features | None", coverage: float, runtime: Runtime
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    check_coverage(coverage)
    consequence = "they calibrate nothing" + (", and have no interval" if X is None else "")
    residuals = Residuals.of(model, "predict_interval", consequence, runtime)
    multiples, floors, ceilings = model.cache.get_or_build(
        "interval", lambda: _calibrate(model, residuals, coverage), variant=coverage
    )
    if X is not None:
        model.columns.warn_if_later(X, "intervals")
    centres, scales = residuals.at(model, X, runtime)
    reach = scales * multiples + rounding_errors(model, centres)
    low, high = np.maximum(centres - reach, floors), np.minimum(centres + reach, ceilings)
    return model.drop_single_output(low), model.drop_single_output(high)


def _calibrate(model: FittedForest, residuals: Residuals, coverage: float) -> NDArray[np.float64]:
    """By output: how many scales an interval reaches, and its least and greatest end."""
    assert model.training.y is not None
    weights = residuals.weights
    ratios = residuals.sizes / residuals.scales
    multiples = [finite_conformal_quantile(each, weights, coverage) for each in ratios.T]
    y = model.training.y[model.training.row_weights() > 0]
    floors = np.where(y.min(axis=0) >= 0, 0, -np.inf)
    ceilings = np.where(y.max(axis=0) <= 0, 0, np.inf)
    return np.array([multiples, floors, ceilings])
