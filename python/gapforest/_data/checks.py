"""Taking saved entries only if they have the type and shape that is expected."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Saved values by their names in docs/file-format.md.
Entries: TypeAlias = dict[str, Any]


def require(condition: bool, name: str) -> None:
    if not condition:
        raise ValueError(f"The entry {name!r} has the wrong type, size or value.")


def typed(entries: Entries, name: str, kind: type) -> Any:
    require(type(entries[name]) is kind, name)
    return entries[name]


def is_list(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def array(value: Any, name: str, shape: tuple[int, ...], dtype: Any = None) -> NDArray[Any]:
    require(isinstance(value, np.ndarray) and value.shape == shape, name)
    # A pickle keeps the byte order of the machine that wrote it.
    native = value.dtype.newbyteorder("=")
    require(dtype is None or native == dtype, name)
    return np.asarray(value, native, order="C")


def optional_array(entries: Entries, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
    return None if entries[name] is None else array(entries[name], name, shape, dtype)
