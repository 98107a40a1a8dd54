"""The curves of a survival forest."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from gapforest._data.tables import as_table
from gapforest.plot._common import VERBATIM, axes_for, one_each, shortened

# More steps than this are finer than a screen.
_MAX_TIMES = 400
# The colours of matplotlib's cycle.
_MAX_NAMED_ROWS = 10
_MAX_ROWS = 5000


def survival_curves(
    forest: Any, X: Any, labels: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot each row's chance of having had no event, against time.

    Up to ten rows are named in a legend. More are coloured by their risk.

    Parameters
    ----------
    forest : RandomSurvivalForest
        Fitted, with leaf samples.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        At most 5,000 rows.
    labels : array-like of shape (n_samples,), optional
        The rows' names; by default a frame's index, or their positions.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not hasattr(forest, "predict_survival_function"):
        raise TypeError(f"survival_curves needs a survival forest, not {type(forest).__name__}.")
    check_is_fitted(forest)
    n_rows = as_table(X, "survival_curves").shape[0]
    if n_rows > _MAX_ROWS:
        raise ValueError(f"A plot holds {_MAX_ROWS:,} curves, not {n_rows:,}. Pass a sample of X.")
    if labels is None:
        index = getattr(X, "index", None)
        labels = [str(each) for each in (index if hasattr(index, "shape") else range(n_rows))]  # type: ignore[union-attr]
    names = one_each(labels, n_rows, "labels")
    times = np.union1d(0, forest.unique_times_)
    if len(times) > _MAX_TIMES:
        # Both where the times are dense, and where they are sparse.
        steps = np.linspace(0, 1, _MAX_TIMES // 2)
        times = np.union1d(np.quantile(times, steps, method="lower"), steps * times[-1])
    curves = forest.predict_survival_function(X, return_array=True, times=times)

    ax = axes_for(ax)
    if n_rows <= _MAX_NAMED_ROWS:
        lines = ax.step(times, curves.T, where="post")
        legend = ax.legend(lines, [shortened(name) for name in names], title="Row")
        for text in legend.get_texts():
            text.set(**VERBATIM)
    else:
        corners = np.broadcast_arrays(times.repeat(2)[1:], curves.repeat(2, axis=1)[:, :-1])
        many = LineCollection(list(np.stack(corners, axis=2)), linewidths=0.8, alpha=0.7)
        many.set_array(forest.predict(X))
        ax.add_collection(many)
        ax.figure.colorbar(many, ax=ax, label="Risk")
    ax.set(xlabel="Time", ylabel="Chance of no event yet", ylim=(0, 1.02), xlim=(0, times[-1] or 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
