"""The rows and cells of training data in any container."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse


def identifiers(forest: Any) -> set[int]:
    """The positions of the columns whose values count as missing if they occurred only once."""
    levels = forest._fitted().columns.levels
    return {position for position, known in levels.items() if known.is_identifier}


class Table:
    def __init__(self, X: Any, forest: Any) -> None:
        self._data: Any = nw.from_native(X, eager_only=True, pass_through=True)
        if issparse(X):
            self._data = csr_array(self._data)
        elif not isinstance(self._data, nw.DataFrame):
            self._data = np.asarray(X, dtype=None if hasattr(X, "dtype") else object)
        self.kinds = [str(kind) for kind in forest.feature_kinds_]
        self.identifiers = identifiers(forest)
        numbered = [f"x{i}" for i in range(len(self.kinds))]
        self.names = [str(name) for name in getattr(forest, "feature_names_in_", numbered)]
        if self._data.shape[1:] != (len(self.names),):
            raise ValueError(
                f"X must be the training data, of {len(self.names)} features; "
                f"its shape is {self._data.shape}."
            )

    def __len__(self) -> int:
        return int(self._data.shape[0])

    def take(self, rows: NDArray[np.intp]) -> Any:
        """Those rows, in the container that the forest knows."""
        return nw.to_native(self._data[rows], pass_through=True)

    def cells(self, position: int) -> Any:
        """One column, as its frame's own series or as an array."""
        if isinstance(self._data, nw.DataFrame):
            return self._data[:, position].to_native()
        if isinstance(self._data, csr_array):
            return self._data[:, [position]].toarray().ravel()
        cells = self._data[:, position]
        return cells.astype(cells.dtype.newbyteorder("="))
