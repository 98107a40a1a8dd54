"""Statistics of censored rows. Their `given` values are lifetimes, and their predictions risks."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._data.lifetimes import Timeline
from gapforest._fit import survival
from gapforest._report.measures import Floats, Scored

# A row's hazard is read at the next of this many times, which hold equal numbers of event times.
_HAZARD_TIMES = 20
# Rows like this one may have had no event yet, which does not make an event impossible.
_LEAST_RELATIVE_HAZARD = 0.02


def _stages(rows: Scored) -> Floats:
    return Timeline.of(rows.given).stages(rows.given)[:, 0]


def concordance(rows: Scored) -> float:
    """NaN if no row outlived another's event."""
    if not rows.given["event"].any():
        return math.nan
    return survival.concordance(_stages(rows), rows.predicted, rows.weights)


def log_rank_scores(rows: Scored) -> Floats:
    if not rows.given["event"].any():
        return np.zeros(len(rows))
    return survival.log_rank_scores(_stages(rows), rows.weights)


def kaplan_meier(lifetimes: NDArray[Any], weights: Floats, times: Floats) -> Floats:
    if not lifetimes["event"].any():
        return np.ones(len(times))
    timeline = Timeline.of(lifetimes)
    steps = survival.hazard_steps(timeline.stages(lifetimes)[:, 0], weights)
    return np.asarray(np.cumprod(1 - steps)[timeline.count_events(times)])


def deviances(forest: Any) -> Floats:
    """By training row, the size of its deviance residual, out of bag; NaN if it has no weight.

    That is sqrt(2 (H - event - event log H)), with H the row's predicted hazard up to its own time.
    """
    training = forest._fitted().training
    timeline, stages, weights = training.timeline, training.y[:, 0], training.row_weights()
    numbers = stages.astype(np.intp)
    usual = survival.hazard_steps(stages, weights).cumsum()
    marks = np.unique(np.ceil(np.linspace(0, len(timeline.event_times), _HAZARD_TIMES + 1)[1:]))
    marks = marks.astype(np.intp)
    times = timeline.event_times[marks - 1]
    relative = forest.predict_cumulative_hazard_function(None, True, times=times) / usual[marks]
    own = relative[np.arange(len(stages)), np.searchsorted(marks, numbers)]
    hazards = np.maximum(own, _LEAST_RELATIVE_HAZARD) * usual[numbers]
    events = stages == numbers
    halves = hazards - events - np.log(np.where(events, hazards, 1))
    return np.where(weights > 0, np.sqrt(2 * np.maximum(halves, 0)), np.nan)
