"""The compiled core. Private: its interface may change in any release."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

# A native, aligned uint8, float32 or float64 array with any strides, or a CSR matrix without
# duplicates. A categorical column holds level numbers from 0, and NaN for missing or unseen.
_Features: TypeAlias = NDArray[Any] | csr_array[Any]
# Trees x training rows: leaf * 2 + in_bag.
_Leaves: TypeAlias = NDArray[np.uint32]

MAX_ROWS: int
MAX_FEATURES: int
MAX_CLASSES: int
MAX_LEVELS: int

def allowed_threads() -> int: ...
def instruction_set() -> str: ...

class Execution:
    def __init__(self, threads: int, progress: Callable[[float], None] | None = None) -> None: ...
    @property
    def threads(self) -> int: ...

# Data

def fingerprint(X: _Features, execution: Execution, /) -> int: ...
def draw_subspace(tree_seed: int, n_features: int, count: int, /) -> NDArray[np.int32]: ...

class Targets:
    """Rows x outputs of class numbers or, with `n_classes=None`, of regression targets."""

    def __init__(self, values: NDArray[Any], n_classes: Sequence[int] | None) -> None: ...
    @property
    def values(self) -> NDArray[np.float64]: ...

class Scheme(Enum):
    all_rows = 0
    with_replacement = 1
    without_replacement = 2

class Sampling:
    def __init__(
        self,
        scheme: Scheme,
        n_rows: int,
        n_draws: int,
        weights: NDArray[np.float64] | None,
        balance: bool,
    ) -> None: ...
    def draws(self, tree_seed: int, /) -> NDArray[np.int32]: ...

# Model

class Forest:
    def __len__(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    @property
    def seeds(self) -> NDArray[np.uint64]: ...
    @property
    def node_counts(self) -> NDArray[np.int64]: ...
    def head(self, count: int, /) -> Forest: ...
    def join(self, other: Forest, /) -> Forest: ...

def tree_arrays(forest: Forest, tree: int, /) -> dict[str, NDArray[Any]]:
    """By node: left (0 in leaves; the right child follows it), kind, feature, threshold,
    missing_goes_right, row_counts, weights, impurities, depths, and values (nodes x slots)."""

# Training

class Criterion(Enum):
    gini = 0
    entropy = 1
    squared_error = 2
    absolute_error = 3
    poisson = 4

class Splitter(Enum):
    histogram = 0
    exact = 1
    oblique = 2
    random = 3

class GrowOptions:
    """Starts with no limits, all features, and no constrained or categorical ones."""

    criterion: Criterion
    splitter: Splitter
    max_depth: int
    max_leaf_nodes: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    ccp_alpha: float
    max_features: int
    max_features_per_tree: int
    # Empty, or one entry a feature. A classifier's constraints are on its second class.
    monotonic: Sequence[int]
    categorical: Sequence[bool]

class Trainer:
    """Encodes the rows that trees `first` to `last - 1` can draw, and grows any of those trees."""

    def __init__(
        self,
        X: _Features,
        targets: Targets,
        sampling: Sampling,
        options: GrowOptions,
        seed: int,
        first: int,
        last: int,
        execution: Execution,
    ) -> None: ...
    def grow(self, first: int, last: int, leaves: _Leaves | None, execution: Execution) -> Forest:
        """Fills in the in-bag cells of `leaves`, and marks the others for `route_out_of_bag`."""

# Prediction

def predict(
    forest: Forest, X: _Features, hard_voting: bool, execution: Execution, /
) -> NDArray[np.float64]:
    """Rows x slots: the mean over trees."""

def apply(forest: Forest, X: _Features, execution: Execution, /) -> NDArray[np.intp]: ...
def decision_path(
    forest: Forest, X: _Features, execution: Execution, /
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The indptr and indices of a CSR matrix, rows x the nodes of all trees."""

def leaf_columns(forest: Forest, X: _Features, execution: Execution, /) -> NDArray[Any]:
    """Rows x trees: the number of each row's leaf among the leaves of all trees."""

def route_out_of_bag(
    forest: Forest, X: _Features, leaves: _Leaves, execution: Execution, /
) -> None: ...
def rebuild_leaves(
    forest: Forest, X: _Features, sampling: Sampling, execution: Execution, /
) -> _Leaves: ...
def with_path_lengths(forest: Forest, max_samples: int, /) -> Forest:
    """Each leaf predicts (depth + c(its rows)) / c(max_samples), or 1 if the divisor is 0."""

def impurity_importances(forest: Forest, /) -> NDArray[np.float64]: ...
