"""A fitted imputer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gapforest._data.columns import Columns
from gapforest._model.forest import FittedForest


@dataclass(frozen=True, eq=False)
class Filler:
    """The last round of a fit. It is repeated on new rows, from the same start."""

    columns: Columns
    # By column, its median or mode.
    start: NDArray[np.float64]
    # The rounds that `fit` made, and those that `transform` makes.
    n_iter: int
    n_rounds: int
    # For missForest, one a column, or none if there is only one column. Else just one.
    forests: list[FittedForest]
    # None for missForest. Else the training table with its gaps, and the proximity to use.
    donors: NDArray[np.float64] | None
    kind: str
    # By column, a `Grain`.
    grains: NDArray[np.uint8]
    # After a fit with targets: the out-of-bag value of each gap in `donors`, row by row.
    fills: NDArray[np.float64] | None
