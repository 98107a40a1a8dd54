"""What judges predicted risks: Harrell's C, and the log-rank scores that stand in for a target."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data.lifetimes import Timeline, are_events
from gapforest._model import Training
from gapforest._runtime import Runtime

# Risks this close count as tied, as in scikit-survival.
_TIED_RISKS = 1e-8


def concordance(
    stages: NDArray[np.float64], risks: NDArray[np.float64], weights: NDArray[np.float64]
) -> float:
    """NaN if no row outlived another's event. A pair weighs the product of its rows' weights."""
    targets, shares = _core.Targets(stages.reshape(-1, 1), None), weights / (weights.max() or 1)
    return _core.concordance(targets, risks.ravel(), shares, _TIED_RISKS, Runtime(1).step())


def score_risks(
    lifetimes: NDArray[Any], risks: NDArray[np.float64], weights: NDArray[np.float64] | None
) -> float:
    """Harrell's C, for any rows."""
    stages = Timeline.of(lifetimes, weights).stages(lifetimes)
    found = concordance(stages, risks, np.ones(len(risks)) if weights is None else weights)
    if np.isnan(found):
        raise ValueError(
            "The concordance needs a pair of rows in which one outlived the other's event, and y "
            "has none."
        )
    return found


def hazard_steps(stages: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Entry r is the weight of the events at the r-th event time, over the weight then at risk."""
    numbers = stages.astype(np.intp)
    at_risk = np.bincount(numbers, weights)[::-1].cumsum()[::-1]
    events = np.bincount(numbers, weights * are_events(stages))
    steps: NDArray[np.float64] = events / np.where(at_risk > 0, at_risk, 1)
    return steps


def log_rank_scores(
    stages: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """By row, event - H(time), with H the Nelson-Aalen hazard of all the rows."""
    hazards = hazard_steps(stages, weights).cumsum()
    scores: NDArray[np.float64] = are_events(stages) - hazards[stages.astype(np.intp)]
    return scores


def numeric_targets(training: Training) -> NDArray[np.float64]:
    """Rows x outputs that a good prediction rises with: the targets, or their log-rank scores."""
    assert training.y is not None
    if training.timeline is None:
        return training.y
    return log_rank_scores(training.y[:, 0], training.row_weights())[:, None]
