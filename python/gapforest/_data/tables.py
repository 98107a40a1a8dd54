"""Arrays and data frames behind one interface, which hands out their columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from gapforest._data.cells import Coded, objects_as_numbers
from gapforest._data.features import check_limits, without_mask

# What a column's type says. "plain" numbers can be converted many columns at a time; for
# "other" types, the values decide.
Storage: TypeAlias = Literal["plain", "category", "text", "other"]

# Up to here, turning every cell of a pandas frame into an object is quicker than asking it for
# its types and columns.
_FEW_ROWS = 32


def is_frame(X: Any) -> bool:
    if isinstance(X, np.ndarray) or issparse(X):
        return False
    return nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_into_dataframe(X)


def as_table(X: Any) -> "Table":
    check_limits(X)
    if issparse(X):
        raise ValueError(
            "Categorical and time features need a dense array or a data frame, not a sparse matrix."
        )
    if not is_frame(X):
        dtype = None if isinstance(X, np.ndarray) else object
        cells = check_array(without_mask(X), dtype=dtype, ensure_all_finite=False, input_name="X")
        return ArrayTable(cells)
    table = PandasTable(X) if nw.dependencies.is_pandas_dataframe(X) else FrameTable(X)
    for size, name in zip(table.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"Found a data frame with 0 {name}(s); at least 1 is required.")
    return table


class Table:
    """Columns are given by position."""

    native: Any
    shape: tuple[int, int]
    # A frame's column names, of any type.
    labels: list[Any] | None = None

    def label(self, column: int) -> Any:
        """What a message calls the column."""
        return column if self.labels is None else self.labels[column]

    @property
    def storage(self) -> Sequence[Storage]:
        raise NotImplementedError

    def holds_objects(self, column: int) -> bool:
        """Whether the column's type allows any Python object."""
        raise NotImplementedError

    def block(self, columns: Sequence[int]) -> tuple[Sequence[int], NDArray[Any] | None]:
        """Those of these rising columns that convert to numbers in one go, and the numbers."""
        raise NotImplementedError

    def coded(self, column: int) -> Coded:
        """The column's distinct values, exactly as they are."""
        try:
            return self._coded(column)
        except TypeError as error:
            raise TypeError(
                f"Column {self.label(column)!r} holds objects of an {error}; each cell's argument "
                "must be a string, a number or a time."
            ) from error

    def cells(self, column: int) -> NDArray[Any] | Coded:
        """An array of numbers or times if that is all the column has, or else its values."""
        if self.storage[column] not in ("category", "text"):
            array = self._array(column)
            if array.dtype.kind in "biufMm":
                return array
            if array.dtype.kind == "c":
                raise ValueError(f"Complex data not supported, as in {self.label(column)!r}.")
            if array.dtype == object and (numbers := objects_as_numbers(array)) is not None:
                return numbers
        return self.coded(column)

    def objects(self, column: int) -> NDArray[Any]:
        """The cells as Python's own objects."""
        coded = self.coded(column)
        return np.fromiter(coded.values, object, len(coded.values)).take(coded.codes)

    def by_value(self, exact: bool) -> "Table":
        """The quickest table with these values, for a reader that needs no types.

        Unless it must be `exact`, an integer may become the nearest float.
        """
        return self

    def subset(self, columns: Sequence[int]) -> Any:
        """These columns, in the container that they came in."""
        raise NotImplementedError

    def _array(self, column: int) -> NDArray[Any]:
        raise NotImplementedError

    def _coded(self, column: int) -> Coded:
        return Coded.of(self._array(column))


class ArrayTable(Table):
    def __init__(self, cells: NDArray[Any], labels: list[Any] | None = None) -> None:
        self.native, self.labels = cells, labels
        self.shape = (cells.shape[0], cells.shape[1])

    @cached_property
    def storage(self) -> Sequence[Storage]:
        kind: Storage = "plain" if self.native.dtype.kind in "biuf" else "other"
        return [kind] * self.shape[1]

    def holds_objects(self, column: int) -> bool:
        return bool(self.native.dtype == object)

    def block(self, columns: Sequence[int]) -> tuple[Sequence[int], NDArray[Any] | None]:
        if self.native.dtype.kind in "biuf":
            return columns, self.subset(columns)
        numbers = objects_as_numbers(self.subset(columns)) if self.native.dtype == object else None
        return ([] if numbers is None else columns), numbers

    def subset(self, columns: Sequence[int]) -> Any:
        return self.native if len(columns) == self.shape[1] else self.native[:, columns]

    def _array(self, column: int) -> NDArray[Any]:
        cells: NDArray[Any] = self.native[:, column]
        return cells


class FrameTable(Table):
    """Any frame that narwhals knows."""

    labels: list[Any]

    def __init__(self, native: Any) -> None:
        self.native = native
        self.shape, self.labels = self.frame.shape, self.frame.columns

    @cached_property
    def frame(self) -> nw.DataFrame[Any]:
        frame: nw.DataFrame[Any] = nw.from_native(self.native, eager_only=True)
        return frame

    @cached_property
    def storage(self) -> Sequence[Storage]:
        return [_storage_of(dtype) for dtype in self.frame.schema.dtypes()]

    def holds_objects(self, column: int) -> bool:
        return self.series(column).dtype == nw.Object

    def block(self, columns: Sequence[int]) -> tuple[Sequence[int], NDArray[Any] | None]:
        plain = [column for column in columns if self.storage[column] == "plain"]
        return plain, self._numbers(plain) if plain else None

    def subset(self, columns: Sequence[int]) -> Any:
        return self.native if len(columns) == self.shape[1] else self.frame[:, columns].to_native()

    def series(self, column: int) -> nw.Series[Any]:
        return self.frame.get_column(self.labels[column])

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
        series = self.series(column)
        if nw.dependencies.is_pyarrow_chunked_array(native := series.to_native()):
            return _coded_arrow(native)
        if self.storage[column] not in ("category", "text"):
            return Coded.of(np.fromiter(series.to_list(), object, len(series)))
        values = series.unique().drop_nulls().to_list()
        places = range(len(values))
        codes = series.replace_strict(values, places, return_dtype=nw.Int32) if values else series
        return Coded([*values, None], codes.cast(nw.Int32).fill_null(len(values)).to_numpy())


class PandasTable(FrameTable):
    """narwhals takes longer to wrap a pandas frame than a forest takes to predict a row of it."""

    def __init__(self, native: Any) -> None:
        self.native, self.shape, self.labels = native, native.shape, native.columns.tolist()

    @cached_property
    def storage(self) -> Sequence[Storage]:
        dtypes = self.native.dtypes.tolist()
        # narwhals is asked once for each type.
        examples = dict(zip(map(id, dtypes), range(len(dtypes)), strict=True))
        found = {key: self._storage(dtypes[column], column) for key, column in examples.items()}
        return [found[id(dtype)] for dtype in dtypes]

    def _storage(self, dtype: Any, column: int) -> Storage:
        if dtype.kind in "biuf":
            return "plain"
        # narwhals would guess the type of objects from the first few.
        return "other" if isinstance(dtype, np.dtype) else _storage_of(self.series(column).dtype)

    def holds_objects(self, column: int) -> bool:
        return bool(self.native.iloc[:, column].dtype == object)

    @property
    def is_sparse(self) -> bool:
        """Whether every column leaves out its zeros."""
        first = self.native.dtypes.iloc[0]
        return hasattr(first, "fill_value") and all(
            getattr(dtype, "fill_value", None) == 0 for dtype in self.native.dtypes
        )

    def by_value(self, exact: bool) -> Table:
        if self.shape[0] > _FEW_ROWS:
            return self
        return ArrayTable(self.native.to_numpy(object if exact else None), self.labels)

    def subset(self, columns: Sequence[int]) -> Any:
        return self.native if len(columns) == self.shape[1] else self.native.iloc[:, columns]

    def series(self, column: int) -> nw.Series[Any]:
        series: nw.Series[Any] = nw.from_native(self.native.iloc[:, column], series_only=True)
        return series

    def _numbers(self, columns: Sequence[int]) -> NDArray[Any]:
        part = self.subset(columns)
        dtypes = set(part.dtypes)
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            numbers = part.to_numpy(np.result_type(*dtypes))
        else:
            held = (getattr(dtype, "numpy_dtype", np.float64) for dtype in dtypes)
            numbers = part.to_numpy(np.result_type(np.float32, *held), na_value=np.nan)
        return np.asarray(numbers)

    def arrow_column(self, column: int) -> FrameTable | None:
        """A column of an Arrow type, as a table of Arrow's own."""
        native = self.native.iloc[:, column]
        if not hasattr(native.dtype, "pyarrow_dtype"):
            return None
        chunks = {str(self.label(column)): native.array.__arrow_array__()}
        return FrameTable(nw.from_dict(chunks, backend="pyarrow").to_native())

    def _array(self, column: int) -> NDArray[Any]:
        if (arrow := self.arrow_column(column)) is not None:
            return arrow._array(0)
        if self.storage[column] == "plain":
            return self._numbers([column]).ravel()
        native = self.native.iloc[:, column]
        # narwhals takes a time zone off.
        source = self.series(column) if native.dtype.kind == "M" else native
        return np.asarray(source.to_numpy())

    def _coded(self, column: int) -> Coded:
        if (arrow := self.arrow_column(column)) is not None:
            return arrow._coded(0)
        codes, values = self.native.iloc[:, column].factorize()
        # pandas gives a gap the code -1.
        return Coded([*values.tolist(), None], np.where(codes < 0, len(values), codes))


def _storage_of(dtype: Any) -> Storage:
    if dtype in (nw.Categorical, nw.Enum):
        return "category"
    if dtype == nw.String:
        return "text"
    is_plain = (dtype.is_integer() or dtype.is_float()) and dtype not in (nw.Int128, nw.UInt128)
    return "plain" if is_plain else "other"


def _coded_arrow(chunks: Any) -> Coded:
    if hasattr(chunks.type, "index_type"):
        # Its dictionaries may differ by chunk, and hold values that no row has.
        chunks = chunks.cast(chunks.type.value_type)
    if chunks.type.num_fields:
        raise TypeError(f"unhashable type: {chunks.type}")
    encoded = chunks.dictionary_encode().combine_chunks()
    values = encoded.dictionary.to_pylist()
    return Coded([*values, None], encoded.indices.fill_null(len(values)).to_numpy())
