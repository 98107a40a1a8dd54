"""What every kind of table offers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapforest._data.cells import Coded, objects_as_numbers
from gapforest._data.features import Features, narrowed

# What a column's type says. "plain" numbers can be converted many columns at a time; for
# "other" types, the values decide.
Storage: TypeAlias = Literal["plain", "category", "text", "other"]
# Some columns, and their cells as numbers; None if there are no such columns.
Block: TypeAlias = "tuple[Sequence[int], Features | None]"

# Up to here, turning a frame's cells into Python's objects is quicker than asking it for its types.
FEW_ROWS = 32


class Table(ABC):
    """Hands out columns by position. It keeps what it converts, so a fit converts nothing twice."""

    shape: tuple[int, int]
    # A frame's column names, of any type.
    labels: list[Any] | None = None
    # Whether its cells may be integers that float64 cannot hold.
    may_hold_long_integers = True

    def __init__(self, native: Any, who: str) -> None:
        self.native, self.who = native, who
        self._known_block: Block = ([], None)
        self._known_cells: dict[int, NDArray[Any] | Coded] = {}
        self._known_coded: dict[int, Coded] = {}

    def label(self, column: int) -> Any:
        """What a message calls the column."""
        return column if self.labels is None else self.labels[column]

    @property
    @abstractmethod
    def storage(self) -> Sequence[Storage]: ...

    @property
    def objects_ground(self) -> Literal["frame", "array", "none"]:
        """How readily text among objects is taken for categories; see `survey.Ground`."""
        return "none"

    def holds_objects(self, column: int) -> bool:
        """Whether the column's type allows any Python object."""
        return False

    def block(self, columns: Sequence[int]) -> Block:
        """Those of these rising columns that convert to numbers in one go, and the numbers."""
        if self._known_cells:
            columns = [column for column in columns if column not in self._known_cells]
        if columns != self._known_block[0]:
            bulk, block = self._block(columns) if columns else ([], None)
            self._known_block = bulk, None if block is None else narrowed(block)
        return self._known_block

    def cells(self, column: int) -> NDArray[Any] | Coded:
        """An array of numbers or times if that is all the column has, or else its values."""
        if column not in self._known_cells:
            array = self._numbers_or_times(column)
            self._known_cells[column] = self.coded(column) if array is None else array
        return self._known_cells[column]

    def coded(self, column: int) -> Coded:
        """The column's distinct values, exactly as they are."""
        if column not in self._known_coded:
            try:
                self._known_coded[column] = self._coded(column)
            except TypeError as error:
                raise TypeError(
                    f"Column {self.label(column)!r} holds objects of an {error}; each cell's "
                    "argument must be a string, a number or a time."
                ) from error
        return self._known_coded[column]

    def objects(self, column: int) -> NDArray[Any]:
        """The cells as Python's own objects."""
        coded = self.coded(column)
        return np.fromiter(coded.values, object, len(coded.values)).take(coded.codes)

    def by_value(self, *, only_numbers: bool, skipped: Collection[int]) -> "Table":
        """The quickest table with these values, for a reader that needs no types.

        With `only_numbers` an integer may become the nearest float. `skipped` columns may hold
        anything.
        """
        return self

    @abstractmethod
    def subset(self, columns: Sequence[int]) -> Any:
        """These columns, in the container that they came in."""

    def _numbers_or_times(self, column: int) -> NDArray[Any] | None:
        if self.storage[column] in ("category", "text"):
            return None
        array = self._array(column)
        if array.dtype.kind == "c":
            raise ValueError(f"Complex data not supported, as in {self.label(column)!r}.")
        if array.dtype == object:
            return objects_as_numbers(array)
        return array if array.dtype.kind in "biufMm" else None

    @abstractmethod
    def _block(self, columns: Sequence[int]) -> Block: ...

    @abstractmethod
    def _array(self, column: int) -> NDArray[Any]: ...

    def _coded(self, column: int) -> Coded:
        return Coded.of(self._array(column))
