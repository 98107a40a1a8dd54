"""Tables without column types: arrays, lists of rows and sparse matrices."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array
from sklearn.utils.validation import check_array

from gapforest._data.cells import objects_as_numbers
from gapforest._data.features import as_features, without_mask
from gapforest._data.tables.base import Block, Storage, Table


class ArrayTable(Table):
    def __init__(self, native: Any, who: str, labels: list[Any] | None = None) -> None:
        is_table = type(native) is np.ndarray and native.ndim == 2 and native.size > 0
        if not is_table or native.dtype.kind in "cV":
            native = _checked(without_mask(native), None, who)
        super().__init__(native, who)
        self.shape, self.labels = native.shape, labels
        self.may_hold_long_integers = native.dtype.kind in "iuOU" and native.dtype.itemsize > 4

    @cached_property
    def storage(self) -> Sequence[Storage]:
        kind: Storage = "plain" if self.native.dtype.kind in "biuf" else "other"
        return [kind] * self.shape[1]

    @property
    def objects_ground(self) -> Literal["array", "none"]:
        return "array" if self.native.dtype == object else "none"

    def holds_objects(self, column: int) -> bool:
        return bool(self.native.dtype == object)

    def subset(self, columns: Sequence[int]) -> Any:
        return self.native if len(columns) == self.shape[1] else self.native[:, columns]

    def _block(self, columns: Sequence[int]) -> Block:
        if self.native.dtype.kind in "biuf":
            return columns, self.subset(columns)
        numbers = objects_as_numbers(self.subset(columns)) if self.native.dtype == object else None
        return ([] if numbers is None else columns), numbers

    def _array(self, column: int) -> NDArray[Any]:
        cells: NDArray[Any] = self.native[:, column]
        return cells


class ListTable(ArrayTable):
    """A list of rows, whose columns are categorical only if the user says so."""

    def __init__(self, native: Any, who: str) -> None:
        lengths = {len(row) for row in native if hasattr(row, "__len__")}
        if len(lengths) > 1 and not isinstance(native[0], str):
            raise ValueError(
                f"X is inhomogeneous: its rows have from {min(lengths)} to {max(lengths)} cells."
            )
        # Left to itself, NumPy would give cells of several types one type: numbers would be text.
        dtype = None if native and isinstance(native[0], np.ndarray) else object
        super().__init__(_checked(native, dtype, who), who)

    @property
    def objects_ground(self) -> Literal["none"]:
        return "none"


class SparseTable(Table):
    """Only numbers, and only all columns together."""

    def __init__(self, native: Any, who: str) -> None:
        super().__init__(as_features(native, who), who)
        self.shape = self.native.shape
        self.may_hold_long_integers = native.dtype.kind in "iu" and native.dtype.itemsize > 4

    @cached_property
    def storage(self) -> Sequence[Storage]:
        return ["plain"] * self.shape[1]

    def block(self, columns: Sequence[int]) -> Block:
        # Even a request for no column is refused: it means that all are to be read singly.
        return self._block(columns)

    def subset(self, columns: Sequence[int]) -> Any:
        if len(columns) < self.shape[1]:
            raise ValueError(
                "Categorical and time features need a dense array or a data frame, not a sparse "
                "matrix."
            )
        return self.native

    def _block(self, columns: Sequence[int]) -> Block:
        return columns, self.subset(columns)

    @cached_property
    def _by_column(self) -> Any:
        return csc_array(self.native)

    def _array(self, column: int) -> NDArray[Any]:
        cells: NDArray[Any] = self._by_column[:, [column]].toarray().ravel()
        return cells


def _checked(X: Any, dtype: Any, who: str) -> Any:
    """An array of two dimensions, or scikit-learn's usual complaint."""
    return check_array(X, dtype=dtype, ensure_all_finite=False, estimator=who, input_name="X")
