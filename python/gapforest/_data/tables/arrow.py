"""pyarrow's tables, whose rarer types narwhals does not know."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from gapforest._data.cells import Coded
from gapforest._data.tables.base import Storage
from gapforest._data.tables.frames import FrameTable


class ArrowTable(FrameTable):
    """A table or a record batch of pyarrow's."""

    def __init__(self, native: Any, who: str) -> None:
        arrow = nw.dependencies.get_pyarrow()
        is_batch = isinstance(native, arrow.RecordBatch)
        super().__init__(arrow.Table.from_batches([native]) if is_batch else native, who)

    @cached_property
    def storage(self) -> Sequence[Storage]:
        return list(map(_storage_of, self.native.schema.types))

    def series(self, column: int) -> nw.Series[Any]:
        series: nw.Series[Any] = nw.from_native(self.chunks(column), series_only=True)
        return series

    def chunks(self, column: int) -> Any:
        """The column in a layout that Arrow's own functions support."""
        return _plain_layout(self.native.column(column))

    def _labels(self) -> list[Any]:
        names: list[Any] = self.native.schema.names
        return names

    def _to_list(self, column: int) -> list[Any]:
        chunks = self.native.column(column)
        cells: list[Any] = (
            self.objects(column).tolist() if _is_extension(chunks) else chunks.to_pylist()
        )
        return cells

    def _numbers(self, columns: Sequence[int]) -> NDArray[Any]:
        return np.array([self.native.column(column).to_numpy() for column in columns]).T

    def _array(self, column: int) -> NDArray[Any]:
        is_extension = _is_extension(self.native.column(column))
        return self.objects(column) if is_extension else super()._array(column)

    def _coded(self, column: int) -> Coded:
        chunks = self.chunks(column)
        if hasattr(chunks.type, "index_type"):
            # Its dictionaries may differ by chunk, and hold values that no row has.
            chunks = chunks.cast(chunks.type.value_type)
        kind = chunks.type
        if _is_extension(chunks):
            if kind.extension_name.startswith("pandas."):
                # Only pandas knows that these numbers are periods or intervals.
                return Coded.of(chunks.to_pandas().to_numpy(object))
            chunks = chunks.cast(kind.storage_type)
        if chunks.type.num_fields:
            raise TypeError(f"unhashable type: {kind}")
        encoded = chunks.dictionary_encode().combine_chunks()
        values = encoded.dictionary.cast(kind).to_pylist()
        return Coded([*values, None], encoded.indices.fill_null(len(values)).to_numpy())


def _storage_of(kind: Any) -> Storage:
    types = nw.dependencies.get_pyarrow().types
    if types.is_floating(kind) or types.is_integer(kind):
        return "plain"
    if types.is_dictionary(kind):
        return "category"
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    return "text" if is_text else "other"


def is_rare_arrow_type(kind: Any) -> bool:
    """Whether most of Arrow's own functions refuse it."""
    is_wrapped = hasattr(kind, "storage_type") or hasattr(kind, "run_end_type")
    return is_wrapped or bool(_plain_type(kind) != kind)


def _is_extension(chunks: Any) -> bool:
    """Such as a UUID: a type that gives its own meaning to the values of another."""
    return hasattr(chunks.type, "storage_type")


def _plain_layout(chunks: Any) -> Any:
    if hasattr(chunks.type, "run_end_type"):
        import pyarrow.compute

        chunks = pyarrow.compute.run_end_decode(chunks)
    plain = _plain_type(chunks.type)
    return chunks if plain == chunks.type else chunks.cast(plain, safe=False)


def _plain_type(kind: Any) -> Any:
    arrow = nw.dependencies.get_pyarrow()
    if arrow.types.is_dictionary(kind):
        return arrow.dictionary(kind.index_type, _plain_type(kind.value_type), kind.ordered)
    if arrow.types.is_decimal(kind) and kind.bit_width < 128:
        return arrow.decimal128(kind.precision, kind.scale)
    if arrow.types.is_time64(kind):
        # Python's times of day end at microseconds.
        return arrow.time64("us")
    if arrow.types.is_string_view(kind):
        return arrow.large_string()
    return arrow.large_binary() if arrow.types.is_binary_view(kind) else kind
