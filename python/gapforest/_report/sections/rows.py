"""The sections on single rows. No row is quoted twice on a page."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._report.charts import CLASS_COLOURS, Axis, dots, shades
from gapforest._report.columns import column_of
from gapforest._report.sections.subject import Section, Subject
from gapforest._report.wording import cell, first_few, number

_MAX_CELLS = 7


def label_issues(subject: Subject) -> Section:
    findings = subject.findings
    issues = findings.label_issues
    if issues is None:
        return None
    rows = findings.listed_suspects
    notes = [cell(label) for label in issues.suggested[: len(rows)]]
    return {
        "n_suspects": len(issues.rows),
        "is_possible": findings.can_audit,
        "n_audited": int(findings.is_audited.sum()),
        "n_unaudited_classes": len(issues.unaudited),
        "unaudited": first_few([cell(label) for label in issues.unaudited]),
        "listing": _listing(subject, rows, {"Suggested": notes}),
    }


def outliers(subject: Subject) -> Section:
    findings = subject.findings
    rows = findings.listed_outliers
    if findings.outlier_scores is None or len(rows) == 0:
        return None
    notes = {
        "Score": [
            f"{value:.3g}" if value < 100 else number(value)
            for value in findings.outlier_scores[rows]
        ]
    }
    if findings.oob_predictions is not None:
        notes["Risk" if findings.is_survival else "Predicted"] = [
            cell(value) for value in findings.oob_predictions[rows]
        ]
    return {
        "listing": _listing(subject, rows, notes),
        "follows_suspects": len(findings.listed_suspects) > 0,
        "are_all_confirmed": findings.confirms(rows),
    }


def _listing(
    subject: Subject, rows: NDArray[np.intp], notes: dict[str, list[str]]
) -> dict[str, Any] | None:
    """Each row with its notes and its most telling cells, and then its nearest rows."""
    if len(rows) == 0:
        return None
    findings = subject.findings
    table, shown = findings.table, findings.ranked_features[:_MAX_CELLS]
    cells = [column_of(table, position) for position in shown]

    def line(row: int) -> dict[str, Any]:
        return {
            "row": int(subject.origin.rows[row]),
            "target": None if findings.y is None else cell(findings.y[row]),
            "cells": [cell(column[int(row)].as_py()) for column in cells],
        }

    return {
        "notes": notes,
        "has_target": findings.y is not None,
        "names": [table.names[position] for position in shown],
        "groups": [(line(row), [line(other) for other in findings.nearest[row]]) for row in rows],
    }


def proximity_map(subject: Subject) -> Section:
    findings = subject.findings
    # A map of noise would still show clusters, since the trees were fitted to it.
    if subject.checks.has_learnt_nothing or findings.map is None:
        return None
    rows, (x, y) = findings.map.rows, findings.map.coordinates.T
    legend, scale = [], None
    styles = ["class0"] * len(rows)
    if findings.y is not None and findings.is_classifier:
        shown = findings.commonest_classes(CLASS_COLOURS)
        style_of = {code: f"class{place}" for place, code in enumerate(shown)}
        styles = [style_of.get(code, "none") for code in findings.codes[rows]]
        legend = [(style, cell(findings.forest.classes_[code])) for code, style in style_of.items()]
        legend += [("none", "other classes")] if "none" in styles else []
    elif findings.y is not None:
        values = findings.y[rows]
        if findings.is_survival:
            values, legend = (
                np.where(values["event"], values["time"], np.nan),
                [("none", "censored")],
            )
        ends = np.fmin.reduce(values := values.astype(np.float64)), np.fmax.reduce(values)
        styles, scale = shades(values), tuple(map(number, ends))
    places = dots(Axis.around(x), Axis.around(y), x, y)
    is_ringed = np.isin(rows, findings.listed)
    return {
        "marks": list(zip(places, styles, subject.origin.rows[rows].tolist(), strict=True)),
        "rings": [places[i] for i in np.flatnonzero(is_ringed)],
        "legend": legend,
        "is_sampled": findings.map.is_sampled,
        "scale": scale,
    }
