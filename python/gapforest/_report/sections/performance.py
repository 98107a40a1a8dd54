"""The sections on how well the forest predicts."""

import numpy as np

from gapforest._report import measures
from gapforest._report.charts import Axis, dots
from gapforest._report.findings import MAX_DOTS
from gapforest._report.sections.subject import Section, Subject
from gapforest._report.wording import cell

_MAX_CLASSES = 12
_MAX_CURVE_POINTS = 500
_MAX_BINS, _ROWS_A_BIN = 10, 40
# A reliability curve is off if this share of its bins miss the diagonal; chance makes it 5%.
_MANY_BINS = 0.25
_FLAGGED_SHARE = 0.1


def score(subject: Subject) -> Section:
    findings = subject.findings
    errors = np.asarray(getattr(findings.forest, "oob_error_curve_", ()))
    known = np.flatnonzero(np.isfinite(errors))
    # A forest that always predicts one class has a flat error rate, however few its trees.
    if len(known) < 2 or not findings.can_audit:
        return None
    known = known[np.unique(np.linspace(0, len(known) - 1, _MAX_CURVE_POINTS, dtype=np.intp))]
    is_share = not findings.is_supervised or findings.is_classifier
    errors = errors[known] if is_share else np.sqrt(errors[known])
    across, up = Axis.around(0, known + 1), Axis.around(0, errors, is_share=is_share)
    return {"x": across, "y": up, "points": dots(across, up, known + 1, errors)}


def ranking(subject: Subject) -> Section:
    task, rows = subject.findings.task, subject.findings.oob
    if task is None or rows is None or not np.ptp(rows.given):
        return None
    slot, label = task.outputs[0]
    false, true = measures.roc_curve(rows, slot)
    rate = float(rows.weights @ (rows.given == slot))
    # Evenly along the curve, so that a steep start keeps its shape.
    lengths = np.linspace(0, 2, _MAX_CURVE_POINTS)
    shown = np.unique(np.searchsorted(false + true, lengths).clip(max=len(true) - 1))
    axis = Axis(0, 1, is_share=True)
    return {
        "label": label,
        "rate": rate,
        "flagged": _FLAGGED_SHARE,
        "caught": float(np.interp(_FLAGGED_SHARE, rate * true + (1 - rate) * false, true)),
        "axis": axis,
        "points": dots(axis, axis, false[shown], true[shown]),
    }


def reliability(subject: Subject) -> Section:
    task, rows = subject.findings.task, subject.findings.oob
    if task is None or rows is None or not np.ptp(rows.given):
        return None
    slot, label = task.outputs[0]
    n_bins = int(np.clip(len(rows) // _ROWS_A_BIN, 2, _MAX_BINS))
    means, rates, (lows, highs) = measures.reliability(rows, slot, n_bins)
    axis = Axis.around(0, means, highs, is_share=True)
    # A hundredth of the axis is no miss that anyone could see, or would mind.
    misses = np.abs(means - means.clip(lows, highs)) > (axis.high - axis.low) / 100
    return {
        "label": label,
        "axis": axis,
        "points": dots(axis, axis, means, rates),
        "limits": [
            *zip(dots(axis, axis, means, lows), dots(axis, axis, means, highs), strict=True)
        ],
        "is_off": misses.mean() > _MANY_BINS,
    }


def later(subject: Subject) -> Section:
    found = subject.checks.later
    return None if found is None else {"later": found}


def confusion(subject: Subject) -> Section:
    findings = subject.findings
    rows = findings.judged
    if findings.oob_values is None or len(rows) == 0:
        return None
    classes = findings.forest.classes_
    shown = np.sort(findings.commonest_classes(_MAX_CLASSES))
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
    return {
        "labels": labels,
        "counts": counts.tolist(),
        "hits": hits.tolist(),
        "overlooked": subject.checks.overlooked,
    }


def residuals(subject: Subject) -> Section:
    findings = subject.findings
    if findings.y is None or findings.oob_values is None:
        return None
    rows = np.intersect1d(findings.sample(MAX_DOTS), findings.judged)
    if len(rows) == 0:
        return None
    given, predicted = findings.y[rows].astype(np.float64), findings.oob_values[rows]
    both, up = Axis.around(given, predicted), Axis.around(given - predicted, predicted - given)
    return {
        "n_sampled": len(rows),
        "axis": both,
        "fits": dots(both, both, predicted, given),
        "error_axis": up,
        "errors": dots(both, up, predicted, given - predicted),
    }
