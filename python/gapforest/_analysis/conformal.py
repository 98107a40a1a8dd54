"""The conformal quantile: a limit that one more value stays within, with a given chance.

With equal weights it is the ceil((n + 1) x coverage)-th smallest of n values. With weights w it is
the weighted quantile at coverage x (1 + 1 / n), where n = sum(w)^2 / sum(w^2) is Kish's effective
number of rows. Values that are NaN, or whose weight is 0, count for nothing.
"""

import math
from numbers import Real

import numpy as np
from numpy.typing import NDArray

# In rows. Keeps a product that should be whole, such as 10 x 0.7, from being rounded up past it.
_ROUNDING = 1e-9


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(
            f"coverage must be a number between 0 and 1, such as 0.9, not {coverage!r}."
        )


def conformal_quantile(
    values: NDArray[np.float64], weights: NDArray[np.float64] | None, coverage: float
) -> float:
    """Infinite if the rows are too few for this coverage."""
    values, weights = _counted(values, weights)
    if not len(values):
        return math.inf
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    # The row to come is drawn by weight, so this is the weight to expect of it.
    next_weight = (weights**2).sum() / totals[-1]
    place = np.searchsorted(totals, (totals[-1] + next_weight) * float(coverage) - _ROUNDING)
    return float(values[order[place]]) if place < len(values) else math.inf


def finite_conformal_quantile(
    values: NDArray[np.float64], weights: NDArray[np.float64] | None, coverage: float
) -> float:
    """Raises if the rows are too few for this coverage."""
    limit = conformal_quantile(values, weights, coverage)
    if limit < math.inf:
        return limit
    values, weights = _counted(values, weights)
    found = f"there are {len(values):,}"
    if (weights < 1).any():
        effective = weights.sum() ** 2 / (weights**2).sum()
        found += f", which count as {effective:,.1f} because sample_weight is so uneven"
    raise ValueError(
        f"coverage={coverage} needs at least {rows_needed(coverage):,} out-of-bag rows, and "
        f"{found}. Ask for a lower coverage, or train on more rows."
    )


def rows_needed(coverage: float) -> int:
    """The fewest rows of equal weight whose conformal quantile is finite."""
    return max(1, math.ceil(coverage / (1 - coverage) - _ROUNDING))


def _counted(
    values: NDArray[np.float64], weights: NDArray[np.float64] | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The values that count, and their weights over the largest, so that equal ones sum exactly."""
    weights = np.ones(len(values)) if weights is None else weights
    counts = ~np.isnan(values) & (weights > 0)
    return values[counts], weights[counts] / weights[counts].max(initial=0)
