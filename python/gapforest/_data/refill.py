"""A table as it was given, with values of its own types in the missing cells."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any
from uuid import UUID

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from gapforest._data.cells import SECONDS_A_DAY, Coded, family_of
from gapforest._data.columns import Columns
from gapforest._data.integers import EXACT_INTEGERS
from gapforest._data.levels import as_level
from gapforest._data.tables import ArrayTable, ArrowTable, FrameTable, ListTable, PandasTable, Table
from gapforest._data.values import (
    declared_type,
    family_of_type,
    level_as_value,
    nearest_values,
    value_type,
)


class Grain(IntEnum):
    """Which numbers a column can hold. Saved in model files."""

    ANY = 0
    # Integers, or whole seconds.
    WHOLE = 1
    BOOLEAN = 2
    DAYS = 3
    # Any number, and the whole column comes back as floats, whatever its type.
    FLOAT = 4


def find_grains(table: Table, columns: Columns, numbers: NDArray[np.float64]) -> NDArray[np.uint8]:
    """By column: for numbers, what their type allows; for times, what they all keep to."""
    grains = np.zeros(columns.n_features, np.uint8)
    for column, kind in enumerate(columns.kinds):
        seen = numbers[~np.isnan(numbers[:, column]), column]
        if kind == "category" or (seen % 1).any():
            continue
        if kind == "time":
            grains[column] = Grain.WHOLE if (seen % SECONDS_A_DAY).any() else Grain.DAYS
        elif not isinstance(table, ListTable):
            # A list has no type to keep: its whole numbers may be any numbers.
            grains[column] = _grain_of(value_type(table, column))
    return grains


def _grain_of(dtype: Any) -> Grain:
    if dtype is None:
        return Grain.ANY
    return Grain.BOOLEAN if dtype == nw.Boolean else Grain(dtype.is_integer())


@dataclass(frozen=True)
class Refill:
    """A table, and its reading as numbers before and after the missing cells were filled."""

    table: Table
    columns: Columns
    unfilled: NDArray[Any]
    filled: NDArray[np.float64]
    # Those of the training table.
    grains: NDArray[np.uint8]

    def as_array(self) -> NDArray[Any]:
        """Floats, unless the columns have text, times or integers too long for them."""
        native, columns = self.table.native, self.columns
        if isinstance(self.table, ArrayTable) and native.dtype.kind in "Mm" and columns.times:
            ticks = np.column_stack([self._numbers(each) for each in range(columns.n_features)])
            times = np.round(ticks * 1e6).astype(np.int64).astype(f"{native.dtype.kind}8[us]")
            return np.where(np.isnat(native), times.astype(native.dtype), native)
        dtype: Any = object if self._needs_objects() else np.float64
        if dtype is np.float64 and columns.categories is None and self.unfilled.dtype == np.float32:
            dtype = np.float32
        result = np.empty(self.table.shape, dtype)
        for column, kind in enumerate(columns.kinds):
            if kind == "number" and (dtype is not object or self.grains[column] == Grain.FLOAT):
                result[:, column] = self._numbers(column)
                continue
            cells, rows = self.table.objects(column), self._missing_rows(column)
            cells[rows] = np.fromiter(self._values(column, rows), object, len(rows))
            if dtype is not object:
                coded = Coded.of(cells)
                cells = coded.spread(list(map(as_level, coded.values)), dtype)
            result[:, column] = cells
        return result

    def as_frame(self) -> Any:
        """A frame of the same library, with the same index and types."""
        table = self.table
        assert isinstance(table, FrameTable)
        changed: dict[int, Any] = {}
        for column, kind in enumerate(self.columns.kinds):
            if kind == "number" and self.grains[column] == Grain.FLOAT:
                changed[column] = _new_series(table, column, self.filled[:, column]).to_native()
            elif (rows := self._missing_rows(column)).size:
                values = self._values(column, rows)
                if isinstance(table, PandasTable):
                    changed[column] = _put_pandas(table, column, rows, values)
                else:
                    changed[column] = _put(table, column, rows, values)
        if not isinstance(table, PandasTable):
            named = {
                table.labels[column]: nw.from_native(series, series_only=True)
                for column, series in changed.items()
            }
            return table.frame.with_columns(**named).to_native()
        result = table.native.copy()
        for column, series in changed.items():
            result.isetitem(column, series.set_axis(result.index))
        return result

    def _needs_objects(self) -> bool:
        levels = (level for each in self.columns.categories or [] for level in each or [])
        is_odd = (isinstance(level, str) or abs(level) >= EXACT_INTEGERS for level in levels)
        has_identifier = any(each.is_identifier for each in self.columns.levels.values())
        if self.columns.times or has_identifier or any(is_odd):
            return True
        long = np.flatnonzero((np.abs(self.filled) >= EXACT_INTEGERS).any(axis=0)).tolist()
        kept = (column for column in long if self.grains[column] != Grain.FLOAT)
        return any(value_type(self.table, column).is_integer() for column in kept)

    def _missing_rows(self, column: int) -> NDArray[np.intp]:
        is_missing = np.isnan(self.unfilled[:, column])
        if column in self.columns.levels and is_missing.any():
            # A level that the fit did not see is read as missing, but is not to be filled.
            coded = self.table.coded(column)
            is_missing = coded.spread([as_level(value) is None for value in coded.values], bool)
        return np.flatnonzero(is_missing)

    def _grain(self, column: int) -> Grain:
        """That of the training table, or else that which this table's type asks for."""
        return Grain(self.grains[column]) or _grain_of(declared_type(self.table, column))

    def _numbers(self, column: int) -> NDArray[np.float64]:
        """A column of numbers or seconds, with its fills rounded to its grain."""
        numbers, is_missing = self.filled[:, column], np.isnan(self.unfilled[:, column])
        if not is_missing.any() or (grain := self._grain(column)) in (Grain.ANY, Grain.FLOAT):
            return numbers
        step = SECONDS_A_DAY if grain == Grain.DAYS else 1
        rounded = numbers > 0.5 if grain == Grain.BOOLEAN else np.round(numbers / step) * step
        return np.where(is_missing, rounded, numbers)

    def _values(self, column: int, rows: NDArray[np.intp]) -> list[Any]:
        """What goes in these rows, as Python's objects."""
        if not rows.size:
            return []
        dtype = value_type(self.table, column)
        if column in self.columns.levels:
            wanted = Coded.of(self.filled[rows, column].astype(np.intp))
            is_guessed = len(rows) == self.table.shape[0] and dtype != nw.String
            choices = self._cells_of(column, wanted.values, nw.Unknown() if is_guessed else dtype)
            return [choices[code] for code in wanted.codes.tolist()]
        family, grain = self.columns.times.get(column, "number"), self._grain(column)
        if family != "number":
            if family_of_type(dtype) != family:
                dtype = nw.Datetime() if family == "date" else nw.Duration()
        elif family_of_type(dtype) not in ("number", "text") or (_grain_of(dtype) and not grain):
            # The few cells of a batch do not decide whether a column is of whole numbers.
            dtype = {Grain.WHOLE: nw.Int64(), Grain.BOOLEAN: nw.Boolean()}.get(grain, nw.Float64())
        return nearest_values(self._numbers(column)[rows], dtype)

    def _cells_of(self, column: int, numbers: list[int], dtype: Any) -> list[Any]:
        """The levels with these numbers, as the column itself holds them where it does."""
        table, known = self.table, self.columns.levels[column]
        levels = known.values
        own: dict[int | None, Any] = {}
        if isinstance(table, PandasTable):
            declared = getattr(table.native.dtypes.iloc[column], "categories", [])
            by_level = {as_level(value): value for value in declared}
            own = {n: by_level[levels[n]] for n in numbers if levels[n] in by_level}
        own |= {known.find(each, table.label(column)): each for each in table.coded(column).values}
        return [own[n] if n in own else level_as_value(levels[n], dtype) for n in numbers]


def _holds(dtype: Any, values: list[Any]) -> bool:
    """Not so if, say, a column of text is all missing, and was taken for floats."""
    return {family_of(value) for value in set(values)} == {family_of_type(dtype)}


def _new_series(table: FrameTable, column: int, values: Any, dtype: Any = None) -> nw.Series[Any]:
    return nw.new_series(table.labels[column], values, dtype, backend=table.frame.implementation)


def _put(table: FrameTable, column: int, rows: NDArray[np.intp], values: list[Any]) -> Any:
    series = table.series(column)
    native, dtype = series.to_native(), series.dtype
    is_arrow = isinstance(table, ArrowTable)
    if is_arrow and dtype == nw.Categorical:
        return _put_dictionary(native, rows, values)
    if dtype in (nw.Categorical, nw.Enum):
        values = list(map(str, values))
    if isinstance(dtype, nw.Enum) and (new := sorted(set(values).difference(dtype.categories))):
        series = series.cast(nw.String).cast(nw.Enum([*dtype.categories, *new]))
    if not _holds(value_type(table, column) if dtype == nw.Unknown else dtype, values):
        cells = table.objects(column)
        cells[rows] = np.fromiter(values, object, len(rows))
        cells = cells.astype(str) if str in map(type, values) else cells
        return _new_series(table, column, cells.tolist()).to_native()
    if is_arrow:
        arrow, picks = nw.dependencies.get_pyarrow(), np.arange(len(native))
        picks[rows] = len(native) + np.arange(len(rows))
        # pyarrow 20 takes a UUID only as its bytes.
        values = [each.bytes if isinstance(each, UUID) else each for each in values]
        return arrow.chunked_array([*native.chunks, arrow.array(values, native.type)]).take(picks)
    return series.scatter(
        rows.tolist(), _new_series(table, column, values, series.dtype)
    ).to_native()


def _put_dictionary(chunks: Any, rows: NDArray[np.intp], values: list[Any]) -> Any:
    """The dictionary keeps its order, and gains any value that it lacks."""
    arrow = nw.dependencies.get_pyarrow()
    whole = chunks.combine_chunks()
    entries = list(dict.fromkeys([*whole.dictionary.to_pylist(), *values]))
    places = {entry: place for place, entry in enumerate(entries)}
    codes = whole.indices.fill_null(0).to_numpy().astype(np.int64)
    codes[rows] = [places[value] for value in values]
    indices = arrow.array(codes, chunks.type.index_type)
    dictionary = arrow.array(entries, chunks.type.value_type)
    filled = arrow.DictionaryArray.from_arrays(indices, dictionary, ordered=chunks.type.ordered)
    return arrow.chunked_array([filled])


def _put_pandas(table: PandasTable, column: int, rows: NDArray[np.intp], values: list[Any]) -> Any:
    pandas = nw.dependencies.get_pandas()
    series = table.native.iloc[:, column]
    dtype = series.dtype
    if (arrow := table.arrow_column(column)) is not None:
        return pandas.Series(pandas.arrays.ArrowExtensionArray(_put(arrow, 0, rows, values)))
    cells = series.astype(object).to_numpy(copy=True)
    cells[rows] = np.fromiter(values, object, len(rows))
    filled = pandas.Series(cells, dtype=object)
    if isinstance(dtype, pandas.CategoricalDtype):
        new = [value for value in dict.fromkeys(values) if value not in dtype.categories]
        return filled.astype(series.cat.add_categories(new).dtype if new else dtype)
    if (declared := declared_type(table, column)) is not None:
        keeps_type = _holds(declared, values)
    else:
        # A level that no row has, such as an interval, is known only by its text.
        keeps_type = table.holds_objects(column) or str not in map(type, values)
    return filled.astype(dtype) if keeps_type else filled.infer_objects()
