"""Intervals and sets that hold a new row's target as often as they claim: conformal, out of bag."""

import math
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from gapforest._analysis import oob, prediction
from gapforest._data.features import Features
from gapforest._model import FittedForest
from gapforest._runtime import Runtime

# Keeps a product that should be whole, such as 10 x 0.7, from being rounded up past it.
_ROUNDING = 1e-9


def label_set(
    model: FittedForest,
    X: "Features | None",
    coverage: float,
    per_class: bool,
    hard_voting: bool,
    runtime: Runtime,
) -> NDArray[np.bool_]:
    _check_coverage(coverage)
    consequence = "they calibrate nothing" + (", and their sets are full" if X is None else "")
    shares, given = oob.class_shares(model, "predict_set", consequence, hard_voting, runtime)
    # Negated, so that the worse a row is predicted, the larger its value.
    misfits = -oob.own_shares(shares, given)
    if per_class:
        assert model.classes is not None
        ends = np.cumsum(np.bincount(given, minlength=shares.shape[1]))
        parts = zip(np.split(misfits[given.argsort()], ends[:-1]), model.classes[0], strict=True)
        limits = [_conformal_quantile(part, coverage, f"rows of class {c}") for part, c in parts]
    else:
        limits = [_conformal_quantile(misfits, coverage, "rows")]
    if X is not None:
        shares = prediction.means(model, X, hard_voting, runtime)
    is_ruled_out: NDArray[np.bool_] = -shares > limits
    return ~is_ruled_out


def _check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(
            f"coverage must be a number between 0 and 1, such as 0.9, not {coverage!r}."
        )


def _conformal_quantile(values: NDArray[np.float64], coverage: float, what: str) -> float:
    """What one more such value stays within, with a chance of at least `coverage`."""
    known = values[~np.isnan(values)]
    rank = max(1, math.ceil((len(known) + 1) * coverage - _ROUNDING))
    if rank > len(known):
        needed = max(1, math.ceil(coverage / (1 - coverage) - _ROUNDING))
        raise ValueError(
            f"coverage={coverage} needs at least {needed:,} out-of-bag {what}, and there are "
            f"{len(known):,}. Ask for a lower coverage, or train on more rows."
        )
    return float(np.partition(known, rank - 1)[rank - 1])
