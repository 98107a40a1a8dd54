"""Rows whose label the forest doubts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from gapforest._analysis import prediction
from gapforest._analysis.audited_rows import AuditedRows
from gapforest._analysis.oob import ClassShares, own_shares, rows_by_class
from gapforest._data.features import Features
from gapforest._fit.oob import name_classes
from gapforest._model import FittedForest
from gapforest._model.figures import margins
from gapforest._runtime import Runtime, warn

Shares = NDArray[np.float64]
ClassNumbers = NDArray[np.intp]

# If the forest recognises less of a class than this, its vote against that label is no evidence.
_MIN_RECALL = 0.25
# Chance alone recognises half of each of two classes. So a class's share must also be higher in its
# own rows than in the others, by this many standard errors.
_MIN_EVIDENCE = 2.5


class UnauditedClassesWarning(UserWarning):
    """Carries the labels, so that the report can name them."""

    classes: NDArray[Any]


def label_issues(
    model: FittedForest,
    X: "Features | None",
    y: NDArray[np.float64] | None,
    method: str,
    hard_voting: bool,
    runtime: Runtime,
) -> Bunch:
    """Among the rows `X` with the class numbers `y`; by default, the training rows."""
    if method not in ("margin", "confident"):
        raise ValueError(f"method must be 'margin' or 'confident', not {method!r}.")
    model.require_single_output("label_issues")
    if X is not None and y is None:
        raise ValueError("label_issues needs the labels y of the rows X.")
    audited, known = AuditedRows.of(model, X, runtime), None
    has_known = audited.known.size > 0
    if has_known or method == "confident" or ClassShares.are_available(model):
        consequence = "their labels are not checked" if has_known else "they set no threshold"
        purpose = "label_issues" if has_known else "label_issues with method='confident'"
        known = ClassShares.of(model, purpose, consequence, hard_voting, runtime)
        oob_shares, given, hard_voting = known.shares, known.given, known.hard_voting
    shares = audited.join(
        lambda rows: oob_shares[rows],
        lambda new: prediction.means(model, new, hard_voting, runtime),
    )
    if y is not None:
        given = y[:, 0].astype(np.intp)

    margin = margins(shares, given)
    rows = np.flatnonzero((margin < 0) & ~audited.weighs_nothing(model))
    if known is not None:
        rows = rows[_is_auditable(model, known, given[rows])]
        if method == "confident":
            rows = rows[_ConfidentRule.learn(known).doubts(shares[rows], given[rows])]
    rows = rows[np.argsort(margin[rows], kind="stable")]
    assert model.classes is not None
    return Bunch(
        rows=rows,
        given=model.classes[0][given[rows]],
        suggested=model.classes[0][shares[rows].argmax(axis=1)],
        margin=margin[rows],
    )


def _is_auditable(
    model: FittedForest, known: ClassShares, labels: ClassNumbers
) -> NDArray[np.bool_]:
    """By label, whether the forest recognises its class out of bag. Warns of those it does not."""
    is_auditable = _is_recognised(known)
    verdicts: NDArray[np.bool_] = is_auditable[labels]
    if not verdicts.all():
        assert model.classes is not None
        numbers = np.unique(labels[~verdicts])
        warning = UnauditedClassesWarning(
            f"The labels of {name_classes(model, numbers)} cannot be audited, "
            "and none of them is listed: out of bag, the forest recognises under "
            f"{_MIN_RECALL:.0%} of such a class, or no more than chance would, so it votes against "
            "right labels too. An audit needs more rows of the class, or features that set it "
            "apart."
        )
        warning.classes = model.classes[0][numbers]
        warn(warning)
    return verdicts


def _is_recognised(known: ClassShares) -> NDArray[np.bool_]:
    """By class. The test against chance is a correlation, of its share with having its label."""
    counts, n_classes = known.weights > 0, known.shares.shape[1]
    if not counts.any():
        return np.zeros(n_classes, np.bool_)
    shares, given = known.shares[counts], known.given[counts]
    weights = known.weights[counts] / known.weights.sum()
    sizes = np.bincount(given, weights, n_classes)
    recognised = np.bincount(given, weights * (shares.argmax(axis=1) == given), n_classes)
    is_recognised: NDArray[np.bool_] = (sizes > 0) & (recognised >= _MIN_RECALL * sizes)
    if np.count_nonzero(sizes) == 1:
        return is_recognised

    shares -= weights @ shares
    covariances = np.bincount(given, weights * own_shares(shares, given), n_classes)
    variances = np.einsum("i,ij,ij->j", weights, shares, shares) * sizes * (1 - sizes).clip(0)
    # Doubled, since a row both is judged and judges others; see folds.py.
    errors = np.sqrt(2 * variances * (weights @ weights))
    is_recognised &= covariances > _MIN_EVIDENCE * errors
    return is_recognised


@dataclass(frozen=True, eq=False)
class _ConfidentRule:
    """Confident learning with pruning by noise rate (Northcutt, Jiang and Chuang 2021).

    It is kept as limits on one row's shares, so that no new row's verdict depends on its batch.
    """

    # By class, its mean share among its own rows; NaN, which no share reaches, if that is unknown.
    thresholds: Shares
    # By label and rival class, the lead of the rival from which such rows are pruned.
    leads: dict[tuple[int, int], float]

    @classmethod
    def learn(cls, known: ClassShares) -> Self:
        counts, n_classes = known.weights > 0, known.shares.shape[1]
        shares, given, weights = known.shares[counts], known.given[counts], known.weights[counts]
        sizes = np.bincount(given, weights, n_classes)
        totals = np.bincount(given, weights * own_shares(shares, given), n_classes)
        # A class that wins no vote at all is no evidence against any other.
        thresholds = np.divide(totals, sizes, out=np.full(n_classes, np.nan), where=totals > 0)

        is_confident = shares >= thresholds
        likeliest = np.where(is_confident, shares, -1).argmax(axis=1)
        leads = {}
        for label, rows in enumerate(rows_by_class(given, n_classes)):
            # The rows that reach some threshold stand for all the rows of their label.
            judged = rows[is_confident[rows].any(axis=1)]
            verdicts = np.bincount(likeliest[judged], weights[judged])
            for rival in np.flatnonzero(verdicts).tolist():
                if rival != label:
                    lead = shares[rows, rival] - shares[rows, label]
                    noise_rate = verdicts[rival] / verdicts.sum()
                    leads[label, rival] = _least_of_top(lead, weights[rows], noise_rate)
        return cls(thresholds, leads)

    def doubts(self, shares: Shares, given: ClassNumbers) -> NDArray[np.bool_]:
        own = own_shares(shares, given)
        has_rival = (shares >= self.thresholds).any(axis=1)
        for (label, rival), lead in self.leads.items():
            has_rival |= (given == label) & (shares[:, rival] - own >= lead)
        is_doubted: NDArray[np.bool_] = has_rival & ~(own >= self.thresholds[given])
        return is_doubted


def _least_of_top(values: Shares, weights: NDArray[np.float64], share: float) -> float:
    """The least of the largest values that make up `share` of the weight, to the nearest row."""
    # Which of two equal values comes first can matter, if their weights differ.
    order = np.argsort(-values, kind="stable")
    midpoints = np.cumsum(weights[order]) - weights[order] / 2
    count = np.searchsorted(midpoints, share * weights.sum(), side="right")
    return float(values[order[max(count, 1) - 1]])
