"""pandas' frames. narwhals takes longer to wrap one than a forest takes to predict a row of it."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from gapforest._data.cells import Coded
from gapforest._data.features import as_features
from gapforest._data.tables.arrays import ArrayTable
from gapforest._data.tables.arrow import ArrowTable, is_rare_arrow_type
from gapforest._data.tables.base import FEW_ROWS, Block, Storage, Table
from gapforest._data.tables.frames import FrameTable, storage_of


class PandasTable(FrameTable):
    def __init__(self, native: Any, who: str) -> None:
        super().__init__(native, who)
        self._known_columns: dict[int, Any] = {}

    @cached_property
    def storage(self) -> Sequence[Storage]:
        dtypes = self.native.dtypes.tolist()
        # Each type is looked into once.
        examples = dict(zip(map(id, dtypes), range(len(dtypes)), strict=True))
        found = {key: self._storage(dtypes[column], column) for key, column in examples.items()}
        return [found[id(dtype)] for dtype in dtypes]

    def holds_objects(self, column: int) -> bool:
        return bool(self._column(column).dtype == object)

    def by_value(self, *, only_numbers: bool, skipped: Collection[int]) -> Table:
        if self.shape[0] > FEW_ROWS or (not only_numbers and self._has_rare_arrow_type()):
            return self
        cells = self.native.to_numpy(None if only_numbers else object)
        return self if cells.dtype.kind == "c" else ArrayTable(cells, self.who, self.labels)

    def subset(self, columns: Sequence[int]) -> Any:
        return self.native if len(columns) == self.shape[1] else self.native.iloc[:, columns]

    def series(self, column: int) -> nw.Series[Any]:
        series: nw.Series[Any] = nw.from_native(self._column(column), series_only=True)
        return series

    def arrow_column(self, column: int) -> ArrowTable | None:
        """A column of an Arrow type, as a table of Arrow's own."""
        return self._as_arrow(self._column(column), column)

    def _labels(self) -> list[Any]:
        labels: list[Any] = self.native.columns.tolist()
        return labels

    def _column(self, column: int) -> Any:
        if column not in self._known_columns:
            self._known_columns[column] = self.native.iloc[:, column]
        return self._known_columns[column]

    def _as_arrow(self, series: Any, column: int) -> ArrowTable | None:
        if not hasattr(series.dtype, "pyarrow_dtype"):
            return None
        chunks = {str(self.label(column)): series.array.__arrow_array__()}
        return ArrowTable(nw.dependencies.get_pyarrow().table(chunks), self.who)

    def _storage(self, dtype: Any, column: int) -> Storage:
        if (arrow := self.arrow_column(column)) is not None:
            return arrow.storage[0]
        if dtype.kind in "biuf":
            return "plain"
        # narwhals would guess the type of objects from the first few.
        return "other" if isinstance(dtype, np.dtype) else storage_of(self.series(column).dtype)

    def _block(self, columns: Sequence[int]) -> Block:
        if len(columns) == self.shape[1] and self._is_sparse():
            return columns, as_features(self.native, self.who)
        return super()._block(columns)

    def _has_rare_arrow_type(self) -> bool:
        """pandas cannot list some of these, and gives the bytes of a UUID."""
        kinds = (getattr(dtype, "pyarrow_dtype", None) for dtype in self.native.dtypes.tolist())
        return any(kind is not None and is_rare_arrow_type(kind) for kind in kinds)

    def _is_sparse(self) -> bool:
        """Whether every column leaves out its zeros."""
        return all(getattr(dtype, "fill_value", None) == 0 for dtype in self.native.dtypes)

    def _numbers(self, columns: Sequence[int]) -> NDArray[Any]:
        part = self.subset(columns)
        dtypes = set(part.dtypes)
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            numbers = part.to_numpy(np.result_type(*dtypes))
        else:
            held = (getattr(dtype, "numpy_dtype", np.float64) for dtype in dtypes)
            numbers = part.to_numpy(np.result_type(np.float32, *held), na_value=np.nan)
        return np.asarray(numbers)

    def _array(self, column: int) -> NDArray[Any]:
        series = self._column(column)
        if (arrow := self._as_arrow(series, column)) is not None:
            return arrow._array(0)
        if series.dtype.kind in "biuf":
            return self._numbers([column]).ravel()
        # Asked for NumPy's type, pandas gives times that have a zone in UTC.
        has_zone = hasattr(series.dtype, "tz")
        return np.asarray(series.to_numpy(f"M8[{series.dtype.unit}]" if has_zone else None))

    def _coded(self, column: int) -> Coded:
        series = self._column(column)
        if (arrow := self._as_arrow(series, column)) is not None:
            return arrow._coded(0)
        codes, values = series.factorize()
        # pandas gives a missing cell the code -1.
        return Coded([*values.tolist(), None], np.where(codes < 0, len(values), codes))
