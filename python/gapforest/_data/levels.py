"""Categorical columns: which they are, and the numbering of their levels."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from gapforest import _core
from gapforest._data.features import as_features, check_limits

# Plain values, so that a model file can hold them. Other objects are known by their text.
Level: TypeAlias = str | int | float
# By feature: its levels in the order of their numbers, or None if it is numeric.
Categories: TypeAlias = list[list[Level] | None]
# By categorical feature: the number of each level.
Numbering: TypeAlias = dict[int, dict[Level, int]]


def is_frame(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X)


def find_categories(X: Any, categorical_features: Any) -> Categories | None:
    """The levels that occur in each categorical column, or None if there is no such column."""
    if categorical_features is None:
        return None
    if isinstance(categorical_features, str):
        if not is_frame(X):
            return None
        dtypes = nw.from_native(X).schema.dtypes()
        mask = [dtype in (nw.Categorical, nw.Enum, nw.String) for dtype in dtypes]
    else:
        table = X if issparse(X) else as_table(X)
        mask = _chosen(table, np.asarray(categorical_features)).tolist()
    if not any(mask):
        return None
    table = _table(X)
    return [
        sort_levels(map(as_level, set(_cells(table, column))), column) if is_categorical else None
        for column, is_categorical in enumerate(mask)
    ]


def sort_levels(levels: Iterable[Level | None], column: int) -> list[Level]:
    """Distinct levels, numbers before text: an order that no container or row order changes."""
    distinct = {level for level in levels if level is not None}
    if len(distinct) > _core.MAX_LEVELS:
        raise ValueError(
            f"Categorical column {column} has {len(distinct):,} levels; the limit is "
            f"{_core.MAX_LEVELS:,}. Group its rare levels, or drop it if it is an identifier."
        )
    return sorted(distinct, key=lambda level: (isinstance(level, str), level))


def as_level(value: Any) -> Level | None:
    """The plain form of a cell, or None if it is missing."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    # NaN and NaT differ from themselves, and pandas.NA gives no answer.
    is_itself = value == value
    if value is None or not (is_itself is True or is_itself is np.True_):
        return None
    if isinstance(value, float) and math.isinf(value):
        raise ValueError("Input X contains infinity in a categorical column.")
    return value if type(value) in (str, int, float, bool) else str(value)


def number_levels(categories: Categories) -> Numbering:
    return {
        column: {level: number for number, level in enumerate(levels)}
        for column, levels in enumerate(categories)
        if levels is not None
    }


def encode(X: Any, numbering: Numbering, who: str) -> NDArray[Any]:
    """X as numbers; missing and unseen levels become NaN. X must have every numbered column."""
    table = _table(X)
    numeric = [column for column in range(table.shape[1]) if column not in numbering]
    # float32 holds every level number, so only the numeric columns can ask for more.
    if numeric:
        part = nw.to_native(table[:, numeric], pass_through=True)
        numbers: Any = as_features(part, who)
        numbers = numbers if isinstance(numbers, np.ndarray) else numbers.toarray()
        encoded = np.empty(table.shape, np.result_type(numbers, np.float32), order="F")
        encoded[:, numeric] = numbers
    else:
        encoded = np.empty(table.shape, np.float32, order="F")
    for column, number_of in numbering.items():
        cells = _cells(table, column)
        levels = {cell: as_level(cell) for cell in set(cells)}
        codes = {
            cell: np.nan if level is None else number_of.get(level, np.nan)
            for cell, level in levels.items()
        }
        encoded[:, column] = np.fromiter(map(codes.__getitem__, cells), np.float32, len(cells))
    return encoded


def as_table(X: Any) -> Any:
    """A data frame as it is, or else an array of two dimensions whose cells keep their types."""
    check_limits(X)
    if issparse(X):
        raise ValueError(
            "Categorical features need a dense array or a data frame, not a sparse matrix."
        )
    if is_frame(X):
        if len(X) == 0:
            raise ValueError("Found a data frame with 0 sample(s); at least 1 is required.")
        return X
    dtype = None if isinstance(X, np.ndarray) else object
    return check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")


def _table(X: Any) -> Any:
    return nw.from_native(as_table(X), eager_only=True, pass_through=True)


def _cells(table: Any, column: int) -> list[Any]:
    cells = table[:, column]
    return list(cells.tolist() if isinstance(cells, np.ndarray) else cells.to_list())


def decode(X: Any, filled: NDArray[np.float64], categories: Categories) -> list[list[Any]]:
    """The columns of `filled`, an encoding of X without gaps, keeping the cells that X has."""
    table = _table(X)
    columns: list[list[Any]] = filled.T.tolist()
    for column, levels in enumerate(categories):
        if levels is None:
            continue
        cells = _cells(table, column)
        # A level may be only the text of the cell that it came from.
        cell_of = {as_level(cell): cell for cell in set(cells)}
        choices = [cell_of.get(level, level) for level in levels]
        columns[column] = [
            choices[int(number)] if as_level(cell) is None else cell
            for cell, number in zip(cells, columns[column], strict=True)
        ]
    return columns


def _chosen(table: Any, choice: NDArray[Any]) -> NDArray[np.bool_]:
    mask = np.zeros(table.shape[1], bool)
    if choice.size and choice.dtype.kind in "UO":
        names = list(getattr(table, "columns", []))
        choice = np.array([names.index(name) for name in choice.tolist()])
    if choice.size:
        mask[choice] = True
    return mask
