"""The section on a survival forest's curves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._report.charts import SHADES, Axis, dots
from gapforest._report.measures import Floats, placements
from gapforest._report.sections.subject import Section, Subject
from gapforest._report.survival import kaplan_meier
from gapforest._report.wording import number

_NAMES = {
    1: ["all rows"],
    2: ["lower risk", "higher risk"],
    3: ["lowest risk", "middle risk", "highest risk"],
    4: ["lowest risk", "low risk", "high risk", "highest risk"],
}
_ROWS_A_GROUP = 25
# A curve ends where only this many of its rows are left, since the last few make it leap.
_FEWEST_AT_RISK = 5
_OBSERVED_TIMES, _PREDICTED_TIMES = 200, 25


def risk_groups(subject: Subject) -> Section:
    findings = subject.findings
    rows = findings.oob
    if rows is None or not rows.given["event"].any():
        return None
    n_groups = int(np.clip(len(rows) // _ROWS_A_GROUP, 2, max(_NAMES)))
    # Equal risks share a group, so there may be fewer.
    places = np.minimum(placements(rows.predicted, rows.weights) * n_groups, n_groups - 1).astype(
        int
    )
    members = [places == place for place in np.unique(places)]
    ends = [_last_time(rows.given[each]) for each in members]
    if not max(ends):
        return None
    across, up = Axis(0, max(ends)), Axis(0, 1, is_share=True)
    times = np.linspace(0, max(ends), _PREDICTED_TIMES)
    curves = findings.forest.predict_survival_function(None, True, times=times)[findings.judged]
    shades = np.linspace(0, SHADES - 1, len(members)).round().astype(int)

    groups = []
    for each, end, name, shade in zip(members, ends, _NAMES[len(members)], shades, strict=True):
        lifetimes, weights = rows.given[each], rows.weights[each]
        steps = np.linspace(0, end, _OBSERVED_TIMES)
        observed = kaplan_meier(lifetimes, weights, steps)
        predicted = np.average(curves[each], axis=0, weights=weights)
        groups.append(
            {
                "name": name,
                "style": f"shade{shade}",
                "observed": dots(across, up, steps.repeat(2)[1:], observed.repeat(2)[:-1]),
                "predicted": dots(across, up, times[times <= end], predicted[times <= end]),
                "n_rows": len(lifetimes),
                "n_events": int(lifetimes["event"].sum()),
                "median": _median(lifetimes, weights),
            }
        )
    return {"x": across, "y": up, "groups": groups}


def _last_time(lifetimes: NDArray[Any]) -> float:
    times = np.sort(lifetimes["time"])
    return float(times[-min(_FEWEST_AT_RISK, (len(times) + 1) // 2)])


def _median(lifetimes: NDArray[Any], weights: Floats) -> str:
    """The first time by which the event had come for half."""
    times = np.unique(lifetimes["time"])
    reached = times[kaplan_meier(lifetimes, weights, times).round(12) <= 0.5]
    return number(reached[0]) if len(reached) else "not reached"
