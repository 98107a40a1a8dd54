"""A fitted imputer."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gapforest._data.columns import Columns
from gapforest._model.cache import Cache
from gapforest._model.forest import FittedForest


@dataclass(frozen=True, eq=False)
class Supervised:
    """What imputation by proximity keeps of a fit with targets, if they helped."""

    # Fitted to the targets.
    forest: FittedForest
    # By column, the weight of this forest's fills against the unsupervised one's, from 0 to 1.
    shares: NDArray[np.float64]
    # Its out-of-bag fill of each missing value of the training table, row by row.
    fills: NDArray[np.float64]
    # Whether a new row is first routed with `Filler.start` in place of its missing values. If so,
    # trees that split on such a column find donors with that same value, and tend to confirm it.
    from_start: bool


@dataclass(frozen=True, eq=False)
class Filler:
    """The last round of a fit. It is repeated on new rows, from the same start."""

    columns: Columns
    # By column, its median or mode.
    start: NDArray[np.float64]
    # The rounds that `fit` made, and those that `transform` makes.
    n_iter: int
    n_rounds: int
    # For missForest, one a column, or none if there is only one column. Else just one, or none
    # if `supervised` has the whole share of every column.
    forests: list[FittedForest]
    # None for missForest. Else the training table with its missing values, in C order.
    donors: NDArray[np.float64] | None
    # The proximity that donors are weighed by.
    kind: str
    # By column, a `Grain`.
    grains: NDArray[np.uint8]
    supervised: Supervised | None
    # Whatever is derived lazily from the fields above. Never saved.
    cache: Cache = field(default_factory=Cache, init=False, repr=False)
