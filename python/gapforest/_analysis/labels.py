"""Rows whose label the forest doubts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from gapforest._analysis import oob, prediction
from gapforest._data.features import Features
from gapforest._model import FittedForest
from gapforest._model.figures import margins
from gapforest._runtime import Runtime

Shares = NDArray[np.float64]
ClassNumbers = NDArray[np.intp]


def label_issues(
    model: FittedForest,
    X: "Features | None",
    y: NDArray[np.float64] | None,
    method: str,
    hard_voting: bool,
    runtime: Runtime,
) -> Bunch:
    """Among the training rows, or among new rows `X` with the class numbers `y`."""
    if method not in ("margin", "confident"):
        raise ValueError(f"method must be 'margin' or 'confident', not {method!r}.")
    model.require_single_output("label_issues")
    if X is None or method == "confident":
        consequence = "their labels are not checked" if X is None else "they set no threshold"
        shares, given = oob.class_shares(model, "label_issues", consequence, hard_voting, runtime)
    rule = _ConfidentRule.learn(shares, given) if method == "confident" else None
    if X is not None:
        if y is None:
            raise ValueError("label_issues needs the labels y of the new rows X.")
        shares, given = prediction.means(model, X, hard_voting, runtime), y[:, 0].astype(np.intp)

    margin = margins(shares, given)
    rows = np.flatnonzero(margin < 0)
    if rule is not None:
        rows = rows[rule.doubts(shares[rows], given[rows])]
    rows = rows[np.argsort(margin[rows], kind="stable")]
    assert model.classes is not None
    return Bunch(
        rows=rows,
        given=model.classes[0][given[rows]],
        suggested=model.classes[0][shares[rows].argmax(axis=1)],
        margin=margin[rows],
    )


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
    def learn(cls, shares: Shares, given: ClassNumbers) -> Self:
        is_covered, n_classes = ~np.isnan(shares[:, 0]), shares.shape[1]
        shares, given = shares[is_covered], given[is_covered]
        counts = np.bincount(given, minlength=n_classes)
        totals = np.bincount(given, oob.own_shares(shares, given), n_classes)
        # A class that wins no vote at all is no evidence against any other.
        thresholds = np.where(totals > 0, totals, np.nan) / np.maximum(counts, 1)

        is_confident = shares >= thresholds
        likeliest = np.where(is_confident, shares, -1).argmax(axis=1)
        leads = {}
        for label, rows in enumerate(np.split(given.argsort(), np.cumsum(counts)[:-1])):
            # The rows that reach some threshold stand for all the rows of their label.
            verdicts = likeliest[rows[is_confident[rows].any(axis=1)]]
            for rival, count in enumerate(np.bincount(verdicts).tolist()):
                if count and rival != label:
                    n_pruned = round(count * len(rows) / len(verdicts))
                    lead = np.sort(shares[rows, rival] - shares[rows, label])[-n_pruned]
                    leads[label, rival] = float(lead)
        return cls(thresholds, leads)

    def doubts(self, shares: Shares, given: ClassNumbers) -> NDArray[np.bool_]:
        own = oob.own_shares(shares, given)
        has_rival = (shares >= self.thresholds).any(axis=1)
        for (label, rival), lead in self.leads.items():
            has_rival |= (given == label) & (shares[:, rival] - own >= lead)
        is_doubted: NDArray[np.bool_] = has_rival & ~(own >= self.thresholds[given])
        return is_doubted
