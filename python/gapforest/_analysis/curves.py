"""A survival forest's curves: the mean, over trees, of an estimate from each leaf's rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._analysis.prediction import leaves_of_new_rows
from gapforest._data.features import Features
from gapforest._data.lifetimes import Timeline
from gapforest._fit.copies import warn_if_flattered
from gapforest._fit.oob import warn_never_out_of_bag
from gapforest._model import FittedForest
from gapforest._runtime import Runtime, require_memory, warn


class StepFunction:
    """One row's curve, which is called with times, as scikit-survival's namesake is.

    Attributes
    ----------
    x, y : ndarray of shape (n_times,)
        Rising times, and the curve's value from each until the next.
    domain : tuple of float
        The least and the greatest time that it may be called with.
    a, b : float
        Always 1 and 0: the scale and the offset that scikit-survival's has.
    """

    a, b = 1.0, 0.0

    def __init__(
        self, x: NDArray[np.float64], y: NDArray[np.float64], start: float | None = None
    ) -> None:
        """`start` is the value from 0 until the first time, if that is known."""
        self.x, self.y, self._start = x, y, start
        self.domain = (float(x[0]) if start is None else 0.0, float(x[-1]))

    def __call__(self, times: Any) -> Any:
        """The curve's value at a time, or at each of an array of them."""
        asked, (low, high) = _as_floats(times), self.domain
        if not ((asked >= low) & (asked <= high)).all():
            raise ValueError(f"This curve is known for times from {low:g} to {high:g} only.")
        places = np.searchsorted(self.x, asked, side="right") - 1
        return np.where(places < 0, self._start or 0.0, self.y[places])[()]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StepFunction):
            return NotImplemented
        return (
            self.domain == other.domain
            and np.array_equal(self.x, other.x)
            and np.array_equal(self.y, other.y)
        )

    def __repr__(self) -> str:
        return f"StepFunction(x={self.x!r}, y={self.y!r})"


def timeline_of(model: FittedForest) -> Timeline:
    assert model.training.timeline is not None
    return model.training.timeline


def predict_curves(
    model: FittedForest,
    X: "Features | None",
    times: Any,
    runtime: Runtime,
    *,
    is_hazard: bool,
    return_array: bool,
) -> NDArray[Any]:
    """Rows x times, or a StepFunction for each row. Without `X`, the training rows, out of bag."""
    if times is None:
        rising, places = timeline_of(model).times, None
    else:
        rising, places = np.unique(asked := _read_times(times, model), return_inverse=True)
        places = None if not return_array or np.array_equal(rising, asked) else places
    n_rows = model.training.n_rows if X is None else X.shape[0]
    require_memory(
        8 * n_rows * (len(rising) + (0 if places is None else len(places))),
        f"The curves of {n_rows:,} rows at {len(rising):,} times",
        "Name the few that you need in times, or pass fewer rows at once.",
    )
    curves = _average(model, X, rising, is_hazard, runtime)
    if return_array:
        return curves if places is None else curves.take(places, axis=1)
    # The functions share one copy, so that no edit of theirs reaches the model.
    x, start = rising.copy(), None if times is not None else float(not is_hazard)
    return np.fromiter((StepFunction(x, y, start) for y in curves), object, n_rows)


def _average(
    model: FittedForest,
    X: "Features | None",
    times: NDArray[np.float64],
    is_hazard: bool,
    runtime: Runtime,
) -> NDArray[np.float64]:
    purpose = "predict_cumulative_hazard_function" if is_hazard else "predict_survival_function"
    leaves, timeline, training = model.leaf_samples(purpose), timeline_of(model), model.training
    if X is None:
        model.bagged_training(f"Without X, {purpose}")
    curve = _core.Curve.hazard if is_hazard else _core.Curve.incidence

    def build() -> _core.LeafCurves:
        data = training.bags.sampling(), training.targets(), len(timeline.event_times)
        with runtime.running("Estimating the leaves' curves") as execution:
            return _core.LeafCurves(curve, model.forest, leaves, *data, execution)

    of_leaves = model.cache.get_or_build(f"{curve.name} curves", build)
    queries = leaves if X is None else leaves_of_new_rows(model.forest, X, runtime.step())
    with runtime.running("Averaging curves") as execution:
        curves = of_leaves.average(model.forest, queries, timeline.count_events(times), execution)
    if X is None:
        warn_never_out_of_bag(model, np.flatnonzero(np.isnan(curves[:, 0])), "their curves are NaN")
        warn_if_flattered(model, runtime)
    if not is_hazard:
        # Rounding may take the incidence just past 1.
        np.maximum(np.subtract(1, curves, out=curves), 0, out=curves)
    return curves


def _as_floats(times: Any) -> NDArray[np.float64]:
    array = np.asarray(times)
    try:
        if array.dtype.kind in "iufO":
            return array.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"times must be plain numbers, in the unit of y (days for durations); got {times!r}."
    )


def _read_times(times: Any, model: FittedForest) -> NDArray[np.float64]:
    asked = np.atleast_1d(_as_floats(times))
    if asked.ndim != 1 or not asked.size:
        raise ValueError(f"times must be one time or a list of them; its shape is {asked.shape}.")
    if (wrong := asked[~((asked >= 0) & np.isfinite(asked))]).size:
        raise ValueError(f"times must be finite and not negative; got {wrong[0]:g}.")
    if asked.max() > (last := timeline_of(model).times[-1]):
        warn(
            f"No training row was followed beyond time {last:g}, so nothing is known of time "
            f"{asked.max():g}. The curves stay level from there, which understates the risk."
        )
    return asked
