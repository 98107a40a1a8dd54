"""The rows and targets in a ``.npz`` file."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray


class Arrays(NamedTuple):
    X: NDArray[Any] | None
    y: NDArray[Any] | None


def read_arrays(path: str, suffix: str = "") -> Arrays:
    """The arrays named X and y, plus the suffix: rows x features, and one value a row."""
    names = f"X{suffix}", f"y{suffix}"
    try:
        with open(path, "rb") as file, NpzFile(file) as archive:
            X, y = (_native(archive[name]) if name in archive else None for name in names)
    except OSError as error:
        raise ValueError(error.strerror or str(error)) from error
    except Exception as error:  # A damaged archive fails in zipfile, zlib or NumPy, each its way.
        raise ValueError(f"not a readable .npz archive ({error})") from error
    if X is not None and (X.ndim != 2 or X.size == 0):
        raise ValueError(f"{names[0]} must be rows x features; its shape is {X.shape}")
    if X is not None and y is not None and y.shape not in {(len(X),), (len(X), 1)}:
        raise ValueError(
            f"{names[1]} must hold one label a row of {names[0]}; their shapes are {y.shape} and "
            f"{X.shape}"
        )
    return Arrays(X, None if y is None else y.ravel())


def _native(stored: Any) -> NDArray[Any]:
    """With bytes as text, and numbers in this machine's byte order."""
    array = np.asarray(stored)
    return array.astype(str if array.dtype.kind == "S" else array.dtype.type, copy=False)
