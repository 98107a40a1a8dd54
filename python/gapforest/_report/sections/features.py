"""The sections on the columns: what they hold, which matter, and how they act."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._report.charts import Axis, DateAxis, dots, shades, swarm
from gapforest._report.columns import describe, numbers_of
from gapforest._report.effects import Effect, Effects
from gapforest._report.findings import Findings
from gapforest._report.sections.subject import Section, Subject
from gapforest._report.tasks import Output
from gapforest._report.wording import number, percent, percent_with_error

# These keep the page readable, and its size independent of the table's.
_MAX_COLUMNS = 200
_MAX_BARS = 12
_MAX_SWARMS = 10
_MAX_EFFECTS = 6
_MAX_LEVELS = 12
_MAX_WARNINGS = 50


def columns(subject: Subject) -> Section:
    findings, origin = subject.findings, subject.origin
    table = findings.table
    listed = sorted(findings.ranked_features[:_MAX_COLUMNS])
    return {
        "columns": [describe(table, position) for position in listed],
        "warned": {name for name, _ in origin.warnings},
        "warnings": [message for _, message in origin.warnings[:_MAX_WARNINGS]],
        "n_warnings": len(origin.warnings),
    }


def importances(subject: Subject) -> Section:
    findings = subject.findings
    if not findings.is_supervised:
        return None
    gains, shown = findings.gains, findings.ranked_features[:_MAX_BARS]
    if gains is None:
        values, errors = findings.forest.feature_importances_[shown], np.zeros(len(shown))
        texts = [percent(value) for value in values]
    else:
        values, errors = gains.shares[shown], gains.share_errors[shown]
        texts = list(map(" \N{PLUS-MINUS SIGN} ".join, map(percent_with_error, values, errors)))
        errors = np.nan_to_num(errors)
    axis = Axis.around(0, values - errors, values + errors)
    bars = [
        {
            "name": findings.table.names[position],
            "value": text,
            "span": axis.place(sorted([0, value])),
            "error": axis.place([value - error, value + error]),
            "is_at_chance": findings.is_at_chance[position],
        }
        for position, value, error, text in zip(shown, values, errors, texts, strict=True)
    ]
    n_telling = None if gains is None else int(gains.beats_chance.sum())
    # The second column is level with the first if they differ by under two standard errors.
    is_level = (n_telling or 0) > 1 and values[0] - values[1] < 2 * np.hypot(*errors[:2])
    return {"bars": bars, "axis": axis, "n_telling": n_telling, "is_level": is_level}


def contributions(subject: Subject) -> Section:
    findings = subject.findings
    if subject.checks.has_learnt_nothing or (found := findings.explanation) is None:
        return None
    panels = [
        {"label": label} | _swarms(findings, found.rows, found.shap[..., slot])
        for slot, label in (findings.task.outputs if findings.task else [Output(0, None)])
    ]
    return {"panels": panels, "n_sampled": len(found.rows)}


def _swarms(
    findings: Findings, rows: NDArray[np.intp], shap: NDArray[np.float64]
) -> dict[str, Any]:
    shown = findings.ranked(np.abs(shap).mean(axis=0))[:_MAX_SWARMS]
    axis = Axis.around(0, shap[:, shown], is_share=findings.is_classifier)
    lines = []
    for position in shown:
        places = axis.place(shap[:, position])
        styles = shades(numbers_of(findings.table, position)[rows])
        marks = list(zip(places.tolist(), swarm(places).tolist(), styles, strict=True))
        name, is_at_chance = findings.table.names[position], findings.is_at_chance[position]
        lines.append({"name": name, "dots": marks, "is_at_chance": is_at_chance})
    return {"axis": axis, "lines": lines}


def effects(subject: Subject) -> Section:
    findings = subject.findings
    leading = [i for i in findings.ranked_features[:_MAX_EFFECTS] if not findings.is_at_chance[i]]
    if findings.task is None or not leading:
        return None
    source, found = Effects(findings), list[Effect]()
    for position in leading:
        found += source.of(position) if len(found) < _MAX_EFFECTS else []
    if not found:
        return None
    panels = []
    for slot, label in findings.task.outputs:
        mean = float(source.mean[slot])
        # One scale for all, so that a weak effect looks weak.
        values = [effect.values[slot] for effect in found]
        axis = Axis.around(mean, *values, is_share=findings.is_classifier)
        charts = [_chart(effect, slot, axis, mean) for effect in found[:_MAX_EFFECTS]]
        panels.append({"label": label, "axis": axis, "mean": axis.place(mean), "charts": charts})
    return {"panels": panels, "n_sampled": source.n_averaged}


def _chart(effect: Effect, slot: int, axis: Axis, mean: float) -> dict[str, Any]:
    values, text = effect.values[slot], percent if axis.is_share else number
    chart: dict[str, Any] = {
        "title": effect.title,
        "missing": None if effect.missing is None else text(effect.missing[slot]),
        "bars": None,
    }
    if effect.form in ("curve", "dates"):
        grid = effect.grid.astype(np.float64)
        across = (DateAxis if effect.form == "dates" else Axis).around(grid)
        step = int((grid == np.round(grid)).all())
        return chart | {"x": across, "least_step": step, "points": dots(across, axis, grid, values)}
    shown = (
        np.argsort(-values, kind="stable") if effect.form == "levels" else np.arange(len(values))
    )
    if len(shown) > _MAX_LEVELS:
        shown = np.append(shown[: _MAX_LEVELS // 2], shown[-_MAX_LEVELS // 2 :])
    bars = [
        {
            "name": effect.grid[i],
            "span": axis.place(sorted([mean, values[i]])),
            "is_above": values[i] > mean,
            "value": text(values[i]),
        }
        for i in shown
    ]
    return chart | {"bars": bars, "n_between": len(values) - len(shown)}
