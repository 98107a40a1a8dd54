"""The arrays of a ``.npz`` file."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray


def read_arrays(path: str, names: Iterable[str]) -> dict[str, NDArray[Any]]:
    """Those of the named arrays that the file holds."""
    try:
        with open(path, "rb") as file, NpzFile(file) as archive:
            return {name: np.asarray(archive[name]) for name in names if name in archive}
    except OSError as error:
        raise ValueError(error.strerror or str(error)) from error
    except Exception as error:  # A damaged archive fails in zipfile, zlib or NumPy, each its way.
        raise ValueError(f"not a readable .npz archive ({error})") from error
