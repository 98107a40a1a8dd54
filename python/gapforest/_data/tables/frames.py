"""Data frames, through narwhals."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from gapforest._data.cells import Coded
from gapforest._data.tables.arrays import ArrayTable
from gapforest._data.tables.base import FEW_ROWS, Block, Storage, Table

# Up to here, listing a column of text is quicker than the queries that number its values.
_LISTED_ROWS = 10_000


class FrameTable(Table):
    """Any frame that narwhals knows."""

    labels: list[Any]

    def __init__(self, native: Any, who: str) -> None:
        super().__init__(native, who)
        self.shape, self.labels = native.shape, self._labels()

    @cached_property
    def frame(self) -> nw.DataFrame[Any]:
        frame: nw.DataFrame[Any] = nw.from_native(self.native, eager_only=True)
        return frame

    @cached_property
    def storage(self) -> Sequence[Storage]:
        return [storage_of(dtype) for dtype in self.frame.schema.dtypes()]

    @property
    def objects_ground(self) -> Literal["frame"]:
        return "frame"

    def holds_objects(self, column: int) -> bool:
        return self.series(column).dtype == nw.Object

    def by_value(self, *, only_numbers: bool, skipped: Collection[int]) -> Table:
        if only_numbers or self.shape[0] > FEW_ROWS:
            return self
        n_rows, cells = self.shape[0], np.empty(self.shape, object)
        for column in range(self.shape[1]):
            if column not in skipped:
                cells[:, column] = np.fromiter(self._to_list(column), object, n_rows)
        return ArrayTable(cells, self.who, self.labels)

    def subset(self, columns: Sequence[int]) -> Any:
        return self.native if len(columns) == self.shape[1] else self.frame[:, columns].to_native()

    def series(self, column: int) -> nw.Series[Any]:
        return self.frame.get_column(self.labels[column])

    def _labels(self) -> list[Any]:
        return self.frame.columns

    def _to_list(self, column: int) -> list[Any]:
        return self.series(column).to_list()

    def _block(self, columns: Sequence[int]) -> Block:
        plain = [column for column in columns if self.storage[column] == "plain"]
        bulk = columns if len(plain) == len(columns) else plain
        return bulk, self._numbers(bulk) if bulk else None

    def _numbers(self, columns: Sequence[int]) -> NDArray[Any]:
        return np.asarray(nw.from_native(self.subset(columns), eager_only=True).to_numpy())

    def _array(self, column: int) -> NDArray[Any]:
        series = self.series(column)
        if series.dtype.is_nested():
            raise TypeError(f"Column {self.label(column)!r} holds lists or records; unnest it.")
        if series.dtype == nw.Boolean:
            series = series.cast(nw.Float32)
        elif series.dtype in (nw.Decimal, nw.Int128, nw.UInt128):
            # By way of their digits, since the libraries' own conversions round differently.
            series = series.cast(nw.String).cast(nw.Float64)
        return series.to_numpy()

    def _coded(self, column: int) -> Coded:
        n_rows = self.shape[0]
        if n_rows <= _LISTED_ROWS or self.storage[column] not in ("category", "text"):
            return Coded.of(np.fromiter(self._to_list(column), object, n_rows))
        series = self.series(column)
        values = series.unique().drop_nulls().to_list()
        places = range(len(values))
        codes = series.replace_strict(values, places, return_dtype=nw.Int32) if values else series
        return Coded([*values, None], codes.cast(nw.Int32).fill_null(len(values)).to_numpy())


class PolarsTable(FrameTable):
    """narwhals takes longer to wrap a frame's columns than a forest takes to predict a row."""

    @cached_property
    def storage(self) -> Sequence[Storage]:
        dtypes = self.native.dtypes
        # Each type is looked into once.
        examples = dict(zip(dtypes, range(len(dtypes)), strict=True))
        found = {key: storage_of(self.series(column).dtype) for key, column in examples.items()}
        return [found[dtype] for dtype in dtypes]

    @cached_property
    def _columns(self) -> list[Any]:
        columns: list[Any] = self.native.get_columns()
        return columns

    def _labels(self) -> list[Any]:
        labels: list[Any] = self.native.columns
        return labels

    def _to_list(self, column: int) -> list[Any]:
        cells: list[Any] = self._columns[column].to_list()
        return cells


def storage_of(dtype: Any) -> Storage:
    """Of a narwhals type."""
    if dtype in (nw.Categorical, nw.Enum):
        return "category"
    if dtype == nw.String:
        return "text"
    is_plain = (dtype.is_integer() or dtype.is_float()) and dtype not in (nw.Int128, nw.UInt128)
    return "plain" if is_plain else "other"
