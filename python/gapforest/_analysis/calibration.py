"""Class probabilities, calibrated on the out-of-bag shares.

A class with the share s gets the logit a * log(s + floor) + b * s + c, with its own a, b >= 0 and
c, fitted by weighted likelihood. That holds Platt's sigmoid, temperature scaling and, for two
classes, beta calibration. The intercepts are free, so the mean probability is the class's rate.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from gapforest._analysis import prediction
from gapforest._analysis.leaf_rates import LeafRates
from gapforest._analysis.oob import ClassShares, rows_by_class
from gapforest._data.features import Features
from gapforest._fit.copies import warn_if_flattered
from gapforest._fit.oob import name_classes, oob_counts, warn_never_out_of_bag
from gapforest._model import FittedForest
from gapforest._runtime import Runtime

_PURPOSE = "predict_calibrated_proba"
# Gaussian priors on the slopes, as their precisions: their means lie near those that change
# nothing, and each class's lie near the means.
_MEAN_PRECISION, _CLASS_PRECISION = np.array([[0.5], [0.05]]), np.array([[10.0], [1.0]])
_PLAIN_SLOPES = np.array([[1.0], [0.0]])
_MIN_FLOOR = 0.002
# The fit reads about this many shares, from at least this many rows of each class.
_MAX_SHARES, _MIN_CLASS_ROWS = 2**19, 5
# Weights can put a class in nearly every bag. Its shares then come from so few trees that they
# are not like those of new rows: fewer than this, and than this share of the other classes'.
_FEW_TREES, _FEW_TREES_SHARE = 15, 0.25


def calibrated_probabilities(
    model: FittedForest, X: "Features | None", hard_voting: bool, runtime: Runtime
) -> NDArray[np.float64]:
    """Rows x classes, for new rows `X` or else for the training rows out of bag."""
    model.bagged_training(_PURPOSE)
    model.require_single_output(_PURPOSE)
    fitted = model.cache.get_or_build(
        "calibration", lambda: _Calibration.fit(model, hard_voting, runtime), variant=hard_voting
    )
    if X is None:
        shares = fitted.known.shares if fitted.rates is None else fitted.rates.out_of_bag(model)
        if fitted.rates is not None:
            uncovered = np.flatnonzero(np.isnan(shares[:, 0]))
            warn_never_out_of_bag(model, uncovered, "their probabilities are NaN")
    elif fitted.rates is None:
        shares = prediction.means(model, X, fitted.known.hard_voting, runtime)
    else:
        shares = fitted.rates.of_new_rows(model, X, runtime)
    a, b, c = fitted.coefficients
    return np.asarray(softmax(a * np.log(shares + _floor(model)) + b * shares + c, axis=1))


@dataclass(frozen=True, eq=False)
class _Calibration:
    # 3 x classes: a, b and c. A class without weight has c = -inf.
    coefficients: NDArray[np.float64]
    known: ClassShares
    # If not None, these take the place of the forest's shares.
    rates: LeafRates | None

    @classmethod
    def fit(cls, model: FittedForest, hard_voting: bool, runtime: Runtime) -> Self:
        training, rates = model.training, None
        if training.y is not None and (seldom := _seldom_out_of_bag(model, training.y[:, 0])).size:
            warn_if_flattered(model, runtime)
            rates = LeafRates.of(model)
            shares = rates.as_if_new(model, seldom)
            weights = training.row_weights() * ~np.isnan(shares[:, 0])
            totals, covered = (
                np.bincount(rates.given, w) for w in (training.row_weights(), weights)
            )
            weights *= (totals / np.where(covered > 0, covered, 1))[rates.given]
            known = ClassShares(shares, rates.given, weights, hard_voting)
        else:
            consequence = "they calibrate nothing, and have no probabilities of their own"
            known = ClassShares.of(model, _PURPOSE, consequence, hard_voting, runtime)
            if training.y is None and (seldom := _seldom_out_of_bag(model, known.given)).size:
                raise ValueError(
                    f"The rows of {name_classes(model, seldom)} are in nearly every bag, so "
                    f"{_PURPOSE} needs leaf samples. Fit with store_leaf_samples=True, or with "
                    "class_weight='balanced_subsample'."
                )
        if not known.weights.any():
            raise ValueError(f"{_PURPOSE} needs rows that were out of bag; grow more trees.")
        rows, weights = _sample(known)
        present, given = np.unique(known.given[rows], return_inverse=True)
        coefficients = np.zeros((3, known.shares.shape[1]))
        coefficients[2] = -np.inf
        terms = _terms(known.shares[np.ix_(rows, present)], _floor(model))
        coefficients[:, present] = _most_likely(terms, given, weights)
        return cls(coefficients, known, rates)


def _seldom_out_of_bag(model: FittedForest, classes: NDArray[Any]) -> NDArray[np.intp]:
    """Those that have weight, but far fewer OOB trees than another."""
    training, given = model.training, classes.astype(np.intp)
    if model.leaves is None:
        n_trees = training.bags.chances_of_absence() * len(model.forest)
    else:
        n_trees = oob_counts(model.leaves).astype(np.float64)
    totals = np.bincount(given, training.row_weights())
    numbers = np.flatnonzero(totals)
    means = np.bincount(given, training.row_weights() * n_trees)[numbers] / totals[numbers]
    return numbers[means < min(_FEW_TREES, _FEW_TREES_SHARE * means.max())]


def _floor(model: FittedForest) -> float:
    """One tree's vote: a share of 0 only says that the chance is about that low."""
    return max(1 / (len(model.forest) + 1), _MIN_FLOOR)


def _terms(shares: NDArray[np.float64], floor: float) -> NDArray[np.float64]:
    """2 x classes x rows."""
    return np.ascontiguousarray([np.log(shares.T + floor), shares.T])


def _sample(known: ClassShares) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Enough rows of each class, and weights that sum to their effective number."""
    n_classes, generator = known.shares.shape[1], np.random.default_rng(0)
    limit, weights = max(_MAX_SHARES // n_classes**2, _MIN_CLASS_ROWS), known.weights.copy()
    weights /= weights.max()
    n_effective = weights.sum() ** 2 / np.square(weights).sum()
    for members in rows_by_class(known.given, n_classes):
        if np.count_nonzero(weights[members]) > limit:
            total = weights[members].sum()
            weights[members] = (
                total / limit * generator.multinomial(limit, weights[members] / total)
            )
    rows = np.flatnonzero(weights)
    return rows, weights[rows] * (n_effective / weights.sum())


def _most_likely(
    terms: NDArray[np.float64], given: NDArray[np.intp], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The coefficients, 3 x classes, of the greatest posterior density. The problem is convex."""
    n_classes, total = terms.shape[1], weights.sum()
    own, rates = (given, np.arange(len(given))), np.bincount(given, weights) / total
    # Centred terms part the slopes from the intercepts, and a rare class's coefficients bend the
    # loss less. Allowing for both lets the solver finish in a few dozen steps.
    centres, units = (terms * weights).sum(axis=2) / total, np.sqrt(rates)
    terms = terms - centres[:, :, None]

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        slopes, (intercepts,) = np.split(flat.reshape(3, -1) / units, [2])
        logs = log_softmax(np.einsum("tc,tcr->cr", slopes, terms) + intercepts[:, None], axis=0)
        errors = np.exp(logs)
        errors[own] -= 1
        errors *= weights
        means = slopes.mean(axis=1, keepdims=True)
        apart, away = slopes - means, means - _PLAIN_SLOPES
        prior = ((_CLASS_PRECISION * apart**2).sum() + (_MEAN_PRECISION * away**2).sum()) / 2
        pulls = _CLASS_PRECISION * apart + _MEAN_PRECISION * away / n_classes
        gradient = np.vstack([np.einsum("cr,tcr->tc", errors, terms) + pulls, errors.sum(axis=1)])
        return (prior - (logs[own] * weights).sum()) / total, (gradient / units).ravel() / total

    start = np.vstack([np.ones(n_classes), np.zeros(n_classes), centres[0]]) * units
    bounds = [(0.0, np.inf)] * (2 * n_classes) + [(-np.inf, np.inf)] * n_classes
    limits: Any = {"ftol": 1e-11, "gtol": 1e-6, "maxiter": 200}
    found = minimize(
        loss, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=limits
    )
    coefficients: NDArray[np.float64] = found.x.reshape(3, -1) / units
    coefficients[2] -= (coefficients[:2] * centres).sum(axis=0)
    return coefficients
