"""SHAP values: how much each feature moves each row's output away from the forest's mean."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from gapforest import _core
from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._model import FittedForest
from gapforest._runtime import Runtime, require_memory

# About 1,900 years, within which Python has dates on both sides of 1970. Others stay numbers.
_MAX_SECONDS = 6e10


class Explanation(Bunch):
    """A Bunch whose `values` are the SHAP values, and not the method that every dict has."""

    @property
    def values(self) -> Any:
        return self["values"]


def explain(model: FittedForest, X: Features, hard_voting: bool, runtime: Runtime) -> Bunch:
    """The arguments of `shap.Explanation`. The classes of several outputs lie end to end."""
    n_rows, n_features = X.shape[0], model.columns.n_features
    n_slots = sum(model.forest.n_classes or [model.n_outputs])
    # One more slot stands for the dense copy of X that the result may hold.
    require_memory(
        n_rows * n_features * (n_slots + 1) * np.float64().itemsize,
        f"The SHAP values of {n_rows:,} rows x {n_features:,} features x {n_slots:,} outputs",
        "Explain a sample of the rows, or a batch at a time: a row's values do not depend on the "
        "other rows.",
    )
    with runtime.running("Explaining") as execution:
        values, base_values = _core.shap_values(
            model.forest, X, model.columns.derived_from, hard_voting, execution
        )
    if model.isolation is not None:
        # Its leaves hold path lengths as multiples of this.
        unit = _core.expected_depth(model.isolation.max_samples)
        values *= unit
        base_values *= unit
    names, (data, display_data) = model.columns.names, _data(model.columns, X)
    has_labels = model.n_outputs == 1 and n_slots > 1
    return Explanation(  # type: ignore[no-untyped-call]
        values=model.drop_single_output(values),
        base_values=model.drop_single_output(np.tile(base_values, (n_rows, 1))),
        data=data,
        display_data=display_data,
        feature_names=None if names is None else list(names),
        output_names=list(map(str, model.classes[0])) if model.classes and has_labels else None,
    )


def _data(columns: Columns, X: Features) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The table as floats, which shap's plots compute with; and as objects, which label them.

    The second is None if all columns are numbers. An unseen level is missing, as to the trees.
    """
    numbers = X[:, : columns.n_features] if isinstance(X, np.ndarray) else X.toarray()
    if not (columns.levels or columns.times):
        return numbers, None
    numbers, cells = numbers.astype(np.float64), numbers.astype(object)
    for column, levels in columns.levels.items():
        places = np.nan_to_num(numbers[:, column], nan=len(levels.values)).astype(np.intp)
        if any(isinstance(level, str) for level in levels.values):
            # shap labels an axis with text only if every cell is text.
            cells[:, column] = np.array([*map(str, levels.values), "missing"], object)[places]
        else:
            cells[:, column] = np.array([*levels.values, np.nan], object)[places]
            numbers[:, column] = cells[:, column]
    for column, kind in columns.times.items():
        # NumPy hands out Python's own times only down to microseconds.
        known = np.abs(numbers[:, column]) < _MAX_SECONDS
        ticks = np.round(numbers[known, column] * 1e6).astype(np.int64)
        cells[known, column] = ticks.view("M8[us]" if kind == "date" else "m8[us]").astype(object)
    return numbers, cells
