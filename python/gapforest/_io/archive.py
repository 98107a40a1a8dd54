"""Plain values in a NumPy archive: a JSON header that refers to flat arrays.

Nothing here knows about forests. docs/file-format.md describes what is written.
"""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gapforest._system import replacing

_HEADER = "header"
_INTEGER_TYPES = (np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32)
_GLANCED_CELLS = 1000
_TWISTER_WORDS = 624
# Deflated members may come to this many bytes, or to this multiple of the file. Real models shrink
# to about a fifth, and zeros to a thousandth.
_FREE_BYTES, _MAX_INFLATION = 2**24, 100

# Values that are written as text: their tag, and the functions to and from that text.
_AS_TEXT: dict[type, tuple[str, Callable[[Any], str], Callable[[str], Any]]] = {
    float: ("float", repr, float),
    bytes: ("bytes", bytes.hex, bytes.fromhex),
    Decimal: ("decimal", str, Decimal),
    date: ("date", date.isoformat, date.fromisoformat),
    time: ("time", time.isoformat, time.fromisoformat),
    datetime: ("datetime", datetime.isoformat, datetime.fromisoformat),
}
_FROM_TEXT = {tag: parse for tag, _, parse in _AS_TEXT.values()}


def write(path: str | os.PathLike[str], content: Mapping[str, Any]) -> None:
    """Replace the file at `path` in one step, or leave it as it was."""
    encoder = _Encoder()
    header = json.dumps(encoder.encode(content, ""), allow_nan=False).encode("ascii")
    members = {_HEADER: np.frombuffer(header, np.uint8), **encoder.members}
    # What `np.savez` writes, without its copy of each array. Deflating would outlast the fit.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            cells = np.asarray(_narrowed(array), order="C")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(cells))
                member.write(cells.reshape(-1).view(np.uint8).data)


class Reader:
    """An archive's JSON header, and the values that it describes.

    Damage shows as whichever error zipfile, json or NumPy raise for it.
    """

    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        self._unread = {member.filename: member for member in self._archive.infolist()}
        size = sum(member.file_size for member in self._unread.values())
        if size > max(_FREE_BYTES, _MAX_INFLATION * len(data)):
            raise ValueError(
                f"Its {len(data):,} bytes would inflate to {size:,}. If you trust it, unzip it and "
                "zip it again without compression."
            )
        self.header = json.loads(self._member(_HEADER).tobytes())

    def decode(self, item: Any) -> Any:
        if isinstance(item, list):
            return [self.decode(part) for part in item]
        if not isinstance(item, dict):
            return item
        match item:
            case {"$": "array", "member": str(member), "dtype": str(dtype)}:
                return _widened(self._member(member), np.dtype(dtype))
            case {"$": "scalar", "array": array}:
                return self.decode(array)[()]
            case {"$": "objects", "items": list(items), "shape": list(shape)}:
                return np.fromiter(self.decode(items), object, len(items)).reshape(shape)
            case {"$": "tuple", "items": list(items)}:
                return tuple(self.decode(items))
            case {"$": "dict", "items": list(pairs)}:
                return dict(self.decode(pairs))
            case {"$": "timedelta", "microseconds": int(microseconds)}:
                return timedelta(microseconds=microseconds)
            case {"$": "random_state", "state": list(state)}:
                return _random_state(*self.decode(state))
            case {"$": str(tag), "text": str(text)} if tag in _FROM_TEXT:
                return _FROM_TEXT[tag](text)
            case {"$": tag}:
                raise ValueError(f"The header has a malformed value of type {tag!r}.")
        return {key: self.decode(value) for key, value in item.items()}

    def _member(self, name: str) -> NDArray[Any]:
        # np.load would allocate whatever size is claimed. Here only bytes that exist are held,
        # and only once, since each member can be read once.
        member = self._unread.pop(f"{name}.npy", None)
        if member is None:
            raise ValueError(f"The array {name!r} is missing.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"The array {name!r} is compressed in an unknown way.")
        # Without a size, zipfile would inflate all there is, even past the size that is stated.
        with self._archive.open(member) as file:
            data = file.read(member.file_size)
        stream = io.BytesIO(data)
        if npy.read_magic(stream) != (1, 0):
            raise ValueError(f"The array {name!r} is not in version 1.0 of NumPy's format.")
        shape, is_fortran, dtype = npy.read_array_header_1_0(stream)
        if dtype.hasobject or math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
            raise ValueError(f"The array {name!r} does not have the type or size that it states.")
        cells = np.frombuffer(data, dtype, offset=stream.tell())
        return cells.reshape(shape, order="F" if is_fortran else "C")


class _Encoder:
    """Turns a value into JSON, and collects its arrays in `members` under their paths."""

    def __init__(self) -> None:
        self.members: dict[str, NDArray[Any]] = {}

    def encode(self, value: Any, path: str) -> Any:
        if isinstance(value, np.generic):
            return {"$": "scalar", "array": self._array(np.asarray(value), path)}
        if value is None or isinstance(value, int | str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if type(value) in _AS_TEXT:
            tag, to_text, _ = _AS_TEXT[type(value)]
            return {"$": tag, "text": to_text(value)}
        if type(value) is timedelta:
            return {"$": "timedelta", "microseconds": value // timedelta(microseconds=1)}
        if isinstance(value, list | range):
            return [self.encode(item, f"{path}/{index}") for index, item in enumerate(value)]
        if isinstance(value, tuple):
            return {"$": "tuple", "items": self.encode(list(value), path)}
        if isinstance(value, Mapping):
            return self._mapping(value, path)
        if isinstance(value, np.random.RandomState) and _is_twister(value):
            return {"$": "random_state", "state": self.encode(list(value.get_state())[1:], path)}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value), path)
        raise ValueError(
            f"A model file cannot hold the {type(value).__name__} in {path[1:]!r}, because loading "
            "runs no code. Replace it with a plain value, or use pickle."
        )

    def _mapping(self, mapping: Mapping[Any, Any], path: str) -> Any:
        # Only a harmless key may become part of a member's name.
        if all(type(key) is str and key.isidentifier() for key in mapping):
            return {key: self.encode(value, f"{path}/{key}") for key, value in mapping.items()}
        return {"$": "dict", "items": self.encode([list(pair) for pair in mapping.items()], path)}

    def _array(self, array: NDArray[Any], path: str) -> Any:
        if array.dtype.hasobject:
            items = self.encode(list(array.flat), path)
            return {"$": "objects", "items": items, "shape": list(array.shape)}
        self.members[path[1:]] = array
        return {"$": "array", "member": path[1:], "dtype": array.dtype.str}


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """The same numbers in the smallest type that holds them all exactly."""
    if array.dtype.kind not in "iuf" or array.size == 0:
        return array
    # A glance rules out most types, and spares a pass over the array for each.
    glance = array.flat[:: max(1, array.size // _GLANCED_CELLS)]
    candidates = [*_INTEGER_TYPES, *([np.float32] if array.dtype.kind == "f" else [])]
    for dtype in candidates:
        is_smaller = np.dtype(dtype).itemsize < array.itemsize
        if not is_smaller or _exactly(glance, dtype) is None:
            continue
        if (narrow := _exactly(array, dtype)) is not None:
            return narrow
    return array


def _exactly(array: NDArray[Any], dtype: Any) -> NDArray[Any] | None:
    if array.dtype.kind != "f":
        limits = np.iinfo(dtype)
        fits = limits.min <= array.min().item() and array.max().item() <= limits.max
        return array.astype(dtype) if fits else None
    with np.errstate(invalid="ignore", over="ignore", under="ignore"):
        narrow = array.astype(dtype)
    # Bytes, not values, are compared: -0.0 equals 0.
    return narrow if narrow.astype(array.dtype).tobytes() == array.tobytes() else None


def _widened(stored: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    are_numbers = stored.dtype.kind in "iuf" and dtype.kind in "iuf"
    if stored.dtype != dtype and not (are_numbers and np.can_cast(stored, dtype)):
        raise ValueError(f"An array of {dtype} is stored as {stored.dtype}.")
    return stored.astype(dtype)


def _is_twister(generator: np.random.RandomState) -> bool:
    return bool(generator.get_state(legacy=False)["bit_generator"] == "MT19937")


def _random_state(key: Any, position: int, has_gauss: int, gauss: float) -> np.random.RandomState:
    # NumPy uses the position as an index without checking it.
    if not 0 <= position <= _TWISTER_WORDS:
        raise ValueError("A random state has its position out of range.")
    generator = np.random.RandomState()
    generator.set_state(("MT19937", key, position, has_gauss, gauss))
    return generator
