"""What each section of the page shows. A function gives None if its section does not apply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapforest._fit.magnify import r_squared
from gapforest._report.charts import CLASS_COLOURS, Axis, dots, shades, swarm
from gapforest._report.columns import column_of, describe, numbers_of
from gapforest._report.findings import MAX_DOTS, ROWS_LISTED, Findings
from gapforest._report.wording import cell, first_few, number, percent, with_error

Section: TypeAlias = dict[str, Any] | None

# These keep the page readable, and its size independent of the table's.
_MAX_COLUMNS = 200
_MAX_CLASSES = 12
_MAX_BARS = 15
_MAX_SWARMS = 10
_MAX_EXPLAINED_CLASSES = 6
_MAX_CELLS = 7
_MAX_CURVE_POINTS = 500
_MAX_WARNINGS = 50


@dataclass(frozen=True)
class Origin:
    """What the forest cannot know about its data."""

    name: str | None
    target: str | None
    # The number by which the user knows each row.
    rows: NDArray[np.intp]
    # (column, message), with None for the table as a whole.
    warnings: Sequence[tuple[str | None, str]]


def columns(findings: Findings, origin: Origin) -> Section:
    table = findings.table
    listed = sorted(findings.ranked_features[:_MAX_COLUMNS])
    return {
        "columns": [describe(table, position) for position in listed],
        "warned": {name for name, _ in origin.warnings},
        "warnings": [message for _, message in origin.warnings[:_MAX_WARNINGS]],
        "n_warnings": len(origin.warnings),
    }


def score(findings: Findings, origin: Origin) -> Section:
    figures = _figures(findings)
    if not figures:
        return None
    section: dict[str, Any] = {"figures": figures, "curve": None}
    errors = np.asarray(getattr(findings.forest, "oob_error_curve_", ()))
    known = np.flatnonzero(np.isfinite(errors))
    if len(known) > 1:
        known = known[np.unique(np.linspace(0, len(known) - 1, _MAX_CURVE_POINTS, dtype=np.intp))]
        is_share = not findings.is_supervised or findings.is_classifier
        errors = errors[known] if is_share else np.sqrt(errors[known])
        across, up = Axis.around(0, known + 1), Axis.around(0, errors, is_share=is_share)
        section["curve"] = {"x": across, "y": up, "points": dots(across, up, known + 1, errors)}
    return section


def _figures(findings: Findings) -> list[tuple[str, str, str]]:
    """The name, value and meaning of each headline figure."""
    rows = findings.judged
    if findings.y is None or findings.oob_predictions is None or len(rows) < 2:
        value = getattr(findings.forest, "oob_score_", np.nan)
        meaning = "" if findings.is_supervised else "near 0.5 if the columns are unrelated"
        return [] if np.isnan(value) else [("Out-of-bag score", f"{value:.3f}", meaning)]
    given, predicted = findings.y[rows], findings.oob_predictions[rows]
    weights = findings.judged_weights / findings.judged_weights.sum()
    if findings.is_classifier:
        sizes = np.bincount(findings.codes[rows], weights)
        hits = np.bincount(findings.codes[rows], weights * (given == predicted))
        commonest = f"the commonest class alone gives {percent(sizes.max() / sizes.sum())}"
        balanced = float(np.mean(hits[sizes > 0] / sizes[sizes > 0]))
        return [
            ("Out-of-bag accuracy", percent(hits.sum() / sizes.sum()), commonest),
            ("Balanced accuracy", percent(balanced), "every class counts the same"),
        ]
    given = given.astype(np.float64)
    errors, deviations = given - predicted, given - weights @ given
    order = np.argsort(np.abs(errors))
    median = abs(errors[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]])
    return [
        (
            "Out-of-bag R\N{SUPERSCRIPT TWO}",
            f"{r_squared(given, predicted, sample_weight=weights):.3f}",
            "share of variance explained",
        ),
        (
            "RMS error",
            number(np.sqrt(weights @ errors**2)),
            f"the mean alone gives {number(np.sqrt(weights @ deviations**2))}",
        ),
        ("Median error", number(float(median)), "half of the rows are closer"),
    ]


def _commonest_classes(findings: Findings, limit: int) -> NDArray[np.intp]:
    """In the order of `classes_`."""
    return np.sort(np.argsort(-np.bincount(findings.codes), kind="stable")[:limit])


def confusion(findings: Findings, origin: Origin) -> Section:
    rows = findings.judged
    if not findings.is_classifier or findings.oob_values is None or len(rows) == 0:
        return None
    classes = findings.forest.classes_
    shown = _commonest_classes(findings, _MAX_CLASSES)
    # The rarer classes share a last row and column.
    places = np.full(len(classes), len(shown))
    places[shown] = np.arange(len(shown))
    labels = [cell(label) for label in classes[shown]]
    if len(shown) < len(classes):
        labels.append(f"{len(classes) - len(shown):,} others")
    given, predicted = findings.codes[rows], findings.oob_values[rows].argmax(axis=1)
    counts = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(counts, (places[given], places[predicted]), 1)
    hits = np.bincount(places[given], given == predicted, minlength=len(labels))
    return {"labels": labels, "counts": counts.tolist(), "hits": hits.tolist()}


def residuals(findings: Findings, origin: Origin) -> Section:
    if findings.is_classifier or findings.y is None or findings.oob_values is None:
        return None
    rows = np.intersect1d(findings.sample(MAX_DOTS), findings.judged)
    if len(rows) == 0:
        return None
    given, predicted = findings.y[rows].astype(np.float64), findings.oob_values[rows]
    both, up = Axis.around(given, predicted), Axis.around(given - predicted, predicted - given)
    return {
        "n_rows": len(rows),
        "axis": both,
        "fits": dots(both, both, predicted, given),
        "error_axis": up,
        "errors": dots(both, up, predicted, given - predicted),
    }


def importances(findings: Findings, origin: Origin) -> Section:
    if not findings.is_supervised:
        return None
    gains, shown = findings.gains, findings.ranked_features[:_MAX_BARS]
    if gains is None:
        values, errors = findings.forest.feature_importances_[shown], np.zeros(len(shown))
        texts = [percent(value) for value in values]
    else:
        values, errors = gains.importances_mean[shown], gains.standard_errors[shown]
        pairs = map(with_error, values, errors)
        texts = [f"{value} \N{PLUS-MINUS SIGN} {error}" for value, error in pairs]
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


def contributions(findings: Findings, origin: Origin) -> Section:
    found = findings.explanation
    if found is None:
        return None
    outputs: list[tuple[int, str | None]] = [(0, None)]
    if findings.is_classifier:
        classes = findings.forest.classes_
        # Of two classes, each is the other's mirror image.
        shown = [1] if len(classes) == 2 else _commonest_classes(findings, _MAX_EXPLAINED_CLASSES)
        outputs = [(int(output), cell(classes[output])) for output in shown]
    panels = [
        {"label": label} | _swarms(findings, found.rows, found.shap[..., output])
        for output, label in outputs
    ]
    return {"panels": panels, "n_rows": len(found.rows)}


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


def label_issues(findings: Findings, origin: Origin) -> Section:
    issues = findings.label_issues
    if issues is None:
        return None
    notes = [cell(label) for label in issues.suggested[:ROWS_LISTED]]
    listing = _listing(findings, origin, issues.rows[:ROWS_LISTED], {"Suggested": notes})
    return {
        "n_rows": len(issues.rows),
        "n_audited": int(findings.is_audited.sum()),
        "n_unaudited_classes": len(issues.unaudited),
        "unaudited": first_few([cell(label) for label in issues.unaudited]),
        "listing": listing,
    }


def outliers(findings: Findings, origin: Origin) -> Section:
    rows = findings.most_doubtful[:ROWS_LISTED]
    if findings.outlier_scores is None or len(rows) == 0:
        return None
    notes = {
        "Score": [
            f"{value:.3g}" if value < 100 else number(value)
            for value in findings.outlier_scores[rows]
        ]
    }
    if findings.oob_predictions is not None:
        notes["Predicted"] = [cell(value) for value in findings.oob_predictions[rows]]
    listing = _listing(findings, origin, rows, notes)
    return {"listing": listing, "are_all_confirmed": findings.confirms(rows)}


def _listing(
    findings: Findings, origin: Origin, rows: NDArray[np.intp], notes: dict[str, list[str]]
) -> dict[str, Any] | None:
    """Each row with its notes and its most telling cells, and then its nearest rows."""
    if len(rows) == 0:
        return None
    table, shown = findings.table, findings.ranked_features[:_MAX_CELLS]
    cells = [column_of(table, position) for position in shown]

    def line(row: int) -> dict[str, Any]:
        return {
            "row": int(origin.rows[row]),
            "target": None if findings.y is None else cell(findings.y[row]),
            "cells": [cell(column[int(row)].as_py()) for column in cells],
        }

    return {
        "notes": notes,
        "has_target": findings.y is not None,
        "names": [table.names[position] for position in shown],
        "groups": [
            (line(row), [line(other) for other in nearest])
            for row, nearest in zip(rows, findings.nearest(rows), strict=True)
        ],
    }


def proximity_map(findings: Findings, origin: Origin) -> Section:
    if findings.map is None:
        return None
    rows, (x, y) = findings.map.rows, findings.map.coordinates.T
    legend, scale = [], None
    styles = ["class0"] * len(rows)
    if findings.y is not None and findings.is_classifier:
        shown = _commonest_classes(findings, CLASS_COLOURS)
        style_of = {code: f"class{place}" for place, code in enumerate(shown)}
        styles = [style_of.get(code, "none") for code in findings.codes[rows]]
        legend = [(style, cell(findings.forest.classes_[code])) for code, style in style_of.items()]
        legend += [("none", "other classes")] if "none" in styles else []
    elif findings.y is not None:
        values = findings.y[rows].astype(np.float64)
        styles, scale = shades(values), (number(values.min()), number(values.max()))
    places = dots(Axis.around(x), Axis.around(y), x, y)
    is_ringed = np.isin(rows, findings.most_doubtful[:ROWS_LISTED])
    return {
        "dots": list(zip(places, styles, origin.rows[rows].tolist(), strict=True)),
        "rings": [places[i] for i in np.flatnonzero(is_ringed)],
        "legend": legend,
        "is_sampled": findings.map.is_sampled,
        "scale": scale,
    }


# In the order of the page, by the name of each one's template.
SECTIONS = {
    "columns": columns,
    "score": score,
    "confusion": confusion,
    "residuals": residuals,
    "importances": importances,
    "contributions": contributions,
    "label-issues": label_issues,
    "outliers": outliers,
    "map": proximity_map,
}
