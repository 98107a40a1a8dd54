"""Plots of a whole forest."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import Bunch, check_scalar
from sklearn.utils.validation import check_is_fitted

from gapforest.plot._common import VERBATIM, axes_for, one_each, shortened

# A figure grows with its names, up to this height.
_MAX_INCHES = 100


def oob_curve(forest: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the out-of-bag error against the number of trees.

    Parameters
    ----------
    forest : classifier or regressor
        Fitted with `oob_score` or a stopping rule.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(forest)
    if hasattr(forest, "predict_survival_function"):
        raise ValueError("A survival forest has no out-of-bag curve, only its oob_score_.")
    if not hasattr(forest, "oob_error_curve_"):
        raise ValueError("The forest has no out-of-bag curve; refit it with oob_score=True.")
    errors = forest.oob_error_curve_
    ax = axes_for(ax)
    ax.plot(np.arange(1, len(errors) + 1), errors, marker="o", markevery=[-1])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    measure = "error rate" if is_classifier(forest) else "mean squared error"
    ax.set(xlabel="Trees", ylabel=f"Out-of-bag {measure}")
    return ax


def importances(
    result: Bunch,
    feature_names: ArrayLike | None = None,
    *,
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Plot importances as bars, the largest on top.

    The error bars span one standard error on each side.

    Parameters
    ----------
    result : sklearn.utils.Bunch
        From `oob_importance`, `oob_permutation_importance`, or scikit-learn's
        `permutation_importance`.
    feature_names : array-like of shape (n_features,), optional
        By default those in `result`, or else the features' numbers.
    max_features : int, default=20
        How many of the most important features to show.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_scalar(max_features, "max_features", (int, np.integer), min_val=1)
    means = result["importances_mean"]
    n_features = len(means)
    names = result.get("feature_names") if feature_names is None else feature_names
    names = one_each(np.arange(n_features) if names is None else names, n_features, "feature_names")
    shown = np.argsort(-means, kind="stable")[:max_features]
    errors = result.get("standard_errors")
    if errors is None:
        errors = result["importances_std"] / math.sqrt(result["importances"].shape[1])

    ax = axes_for(ax, figsize=(7.0, min(1.2 + 0.22 * len(shown), _MAX_INCHES)))
    heights = np.arange(len(shown))[::-1]
    ax.barh(heights, means[shown], xerr=errors[shown])
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.locator_params(axis="x", nbins=5)
    ax.set_ylim(-0.7, len(shown) - 0.3)
    ax.set_yticks(heights, [shortened(name) for name in names[shown]], **VERBATIM)
    ax.set_xlabel("Permutation importance" if "importances" in result else "Out-of-bag gain")
    return ax
