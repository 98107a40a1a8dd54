"""Partial dependence: the forest's output as one or two features run over a grid."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch, check_scalar

from gapforest import _core
from gapforest._compat import grid_percentiles
from gapforest._data.cells import Coded
from gapforest._data.columns import Columns
from gapforest._data.cycles import phases
from gapforest._data.features import Features
from gapforest._data.integers import EXACT_INTEGERS
from gapforest._data.names import named_columns
from gapforest._data.tables import Table, as_table
from gapforest._data.values import value_type
from gapforest._model import FittedForest
from gapforest._runtime import Runtime, require_memory


@dataclass(frozen=True)
class GridAxis:
    """The values that one feature takes: as the user holds them, and as the trees read them."""

    feature: int
    name: str
    values: NDArray[Any]
    numbers: NDArray[np.float64]

    def for_core(self, columns: Columns) -> tuple[list[int], NDArray[np.float64]]:
        """The encoded columns that the feature sets, and their values."""
        encoded = {self.feature: self.numbers}
        for column, (feature, period) in enumerate(columns.cycles, columns.n_features):
            if feature == self.feature:
                encoded[column] = phases(self.numbers, period)
        return list(encoded), np.array(list(encoded.values()))


def partial_dependence(
    model: FittedForest,
    X: Any,
    features: Any,
    who: str,
    hard_voting: bool,
    runtime: Runtime,
    *,
    kind: str,
    grid_resolution: int,
    percentiles: Any,
) -> Bunch:
    check_kind(kind)
    check_scalar(grid_resolution, "grid_resolution", (int, np.integer), min_val=2)
    shares, columns = _checked_percentiles(percentiles), model.columns
    positions = feature_positions(columns, features)
    table = as_table(X, who)
    encoded = columns.read(table, who)
    axes = [axis_of(columns, table, encoded, each, grid_resolution, shares) for each in positions]
    result = Bunch(
        grid_values=[axis.values for axis in axes], feature_names=[axis.name for axis in axes]
    )
    # As in scikit-learn, the second of two classes stands for both.
    slots = slice(int(model.forest.n_classes == [2]), None)
    if kind == "average":
        result["average"] = average(model, encoded, axes, hard_voting, runtime)[slots]
    else:
        result["individual"] = individual(model, encoded, axes, hard_voting, runtime)[slots]
        result["average"] = result["individual"].mean(axis=1)
    return result


def average(
    model: FittedForest, X: Features, axes: list[GridAxis], hard_voting: bool, runtime: Runtime
) -> NDArray[np.float64]:
    """Slots x the axes."""
    # A pairwise sum holds an array for each thread, and one for each level of the sum.
    shape = _checked_shape(model, axes, runtime.threads + 16, "")
    grid = [axis.for_core(model.columns) for axis in axes]
    with runtime.running("Partial dependence") as execution:
        means = _core.average_dependence(model.forest, X, grid, hard_voting, execution)
    return means.reshape(-1, *shape)


def individual(
    model: FittedForest, X: Features, axes: list[GridAxis], hard_voting: bool, runtime: Runtime
) -> NDArray[np.float64]:
    """Slots x rows x the axes."""
    n_rows = X.shape[0]
    shape = _checked_shape(model, axes, n_rows + 1, f"{n_rows:,} rows x ")
    grid = [axis.for_core(model.columns) for axis in axes]
    with runtime.running("Partial dependence") as execution:
        values = _core.individual_dependence(model.forest, X, grid, hard_voting, execution)
    return values.reshape(-1, n_rows, *shape)


def check_kind(kind: Any) -> None:
    if not isinstance(kind, str) or kind not in ("average", "individual", "both"):
        raise ValueError(f"kind must be 'average', 'individual' or 'both'; got {kind!r}.")


def feature_positions(columns: Columns, features: Any) -> list[int]:
    """Of one feature or two, each given by name or position."""
    is_many = isinstance(features, Iterable) and not isinstance(features, str | bytes)
    items = list(features) if is_many else [features]
    if len(items) not in (1, 2):
        raise ValueError(
            f"features must be one column or a pair, but lists {len(items)}. Ask for each column "
            "or pair in a call of its own."
        )
    positions = [_position(columns, item) for item in items]
    if len(set(positions)) < len(positions):
        raise ValueError(f"features gives column {columns.label(positions[0])!r} twice.")
    return positions


def _position(columns: Columns, item: Any) -> int:
    if isinstance(item, str):
        return named_columns([item], columns.names, "features")[0]
    if isinstance(item, bool) or not isinstance(item, Integral):
        raise TypeError(f"features must give each column by name or position; got {item!r}.")
    if not 0 <= int(item) < columns.n_features:
        raise ValueError(
            f"features gives column {item}, but the columns of X run from 0 to "
            f"{columns.n_features - 1}."
        )
    return int(item)


def _checked_percentiles(given: Any) -> NDArray[np.float64]:
    ends = list(given) if isinstance(given, Iterable) else []
    if len(ends) == 2 and all(isinstance(end, Real) for end in ends):
        shares = np.array(ends, np.float64)
        if 0 <= shares[0] < shares[1] <= 1:
            return shares
    raise ValueError(
        f"percentiles must be two rising shares from 0 to 1, such as (0.05, 0.95); got {given!r}."
    )


def _checked_shape(model: FittedForest, axes: list[GridAxis], copies: int, rows: str) -> list[int]:
    """Of the grid, if there is room for that many copies of its outputs."""
    shape = [len(axis.values) for axis in axes]
    n_slots = sum(model.forest.n_classes or [model.n_outputs])
    points = " x ".join(f"{size:,}" for size in shape)
    require_memory(
        copies * n_slots * math.prod(shape) * np.float64().itemsize,
        f"Partial dependence for {rows}{points} grid points x {n_slots:,} outputs",
        "Lower grid_resolution, or pass fewer rows: a grid holds only the levels that occur in X.",
    )
    return shape


def axis_of(
    columns: Columns,
    table: Table,
    encoded: Features,
    feature: int,
    resolution: int,
    shares: NDArray[np.float64],
    *,
    scattered: bool = False,
) -> GridAxis:
    """`scattered` moves each point at random within its step, to keep it from following a cycle."""
    name = columns.names[feature] if columns.names else f"x{feature}"
    cells = encoded[:, [feature]]
    numbers = (cells if isinstance(cells, np.ndarray) else cells.toarray()).ravel().astype(float)
    # The core refuses infinity, in any column.
    known = np.flatnonzero(np.isfinite(numbers))
    if not known.size:
        raise ValueError(
            f"Column {columns.label(feature)!r} gives no grid: in X it has no finite value, or no "
            "level that was kept in fit."
        )
    distinct, firsts, counts = np.unique(numbers[known], return_index=True, return_counts=True)
    rows = known[firsts]
    if feature in columns.levels:
        return GridAxis(feature, name, _cells_at(table.coded(feature), rows), distinct)
    points = distinct
    if len(distinct) >= resolution:
        points = _spread(np.repeat(distinct.astype(encoded.dtype), counts), resolution, shares)
        if scattered:
            points = points[:-1] + np.diff(points) * np.random.default_rng(0).random(resolution - 1)
    if feature in columns.times:
        # A time between two of the column's might fall on an hour or a weekday that it never has.
        nearest = np.rint(np.interp(points, distinct, np.arange(len(distinct))))
        places = np.unique(nearest).astype(np.intp)
        return GridAxis(
            feature, name, _cells_at(table.cells(feature), rows[places]), distinct[places]
        )
    dtype = _number_type(table, feature, distinct)
    values = np.unique((points if dtype.kind == "f" else np.rint(points)).astype(dtype))
    return GridAxis(feature, name, values, values.astype(np.float64))


def _spread(
    ordered: NDArray[Any], resolution: int, shares: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Evenly between two percentiles, or over all the values if one of them fills that range."""
    low, high = grid_percentiles(ordered, shares)
    # Interpolating between equal values may round.
    if high - low <= 4 * np.spacing(abs(high)):
        low, high = ordered[0], ordered[-1]
    points: NDArray[np.float64] = np.linspace(float(low), float(high), resolution)
    return points


def _number_type(table: Table, feature: int, distinct: NDArray[np.float64]) -> np.dtype[Any]:
    """The NumPy type nearest to the column's own. Integers with nulls are read as floats."""
    own, cells = value_type(table, feature), table.cells(feature)
    held = cells.dtype if isinstance(cells, np.ndarray) else np.dtype(object)
    if own == nw.Boolean:
        return np.dtype(bool)
    if own.is_integer() and np.abs(distinct).max() < EXACT_INTEGERS:
        return held if held.kind in "iu" else np.dtype(np.int64)
    return held if own.is_float() and held.kind == "f" else np.dtype(np.float64)


def _cells_at(cells: NDArray[Any] | Coded, rows: NDArray[np.intp]) -> NDArray[Any]:
    if isinstance(cells, np.ndarray):
        return cells[rows]
    values = [cells.values[code] for code in cells.codes[rows].tolist()]
    if set(map(type, values)) in ({bool}, {int}, {float}, {np.datetime64}, {np.timedelta64}):
        return np.array(values)
    return np.fromiter(values, object, len(values))
