"""The compiled core. Private: its interface may change in any release."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypeAlias, type_check_only

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

# A native, aligned uint8, float32 or float64 array with any strides, or a CSR matrix without
# duplicates. A categorical column holds level numbers from 0, and NaN for missing or unseen.
_Features: TypeAlias = NDArray[Any] | csr_array[Any]
# Trees x training rows: leaf * 2 + in_bag.
_Leaves: TypeAlias = NDArray[np.uint32]
_Reals: TypeAlias = NDArray[np.float64]
# The offsets, rows and weights of a CSR matrix.
_Entries: TypeAlias = tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float32]]

@type_check_only
class _Bound(type):
    """The metaclass that pybind11 gives its classes."""

MAX_ROWS: int
MAX_FEATURES: int
MAX_CLASSES: int
MAX_LEVELS: int
HAS_OPENMP: bool

def allowed_threads() -> int: ...
def set_helper_cores(cores: list[int], /) -> None: ...
def stop_idle_helpers() -> None: ...
def instruction_set() -> str: ...
def cap_instruction_set(widest: str, /) -> None: ...
def take_code_paths() -> dict[str, bool]: ...

class Execution(metaclass=_Bound):
    def __init__(
        self, threads: int, progress: Callable[[float], None] | None = None, memory: int = ...
    ) -> None: ...
    @property
    def memory(self) -> int: ...
    @property
    def threads(self) -> int: ...

# Data

def fingerprint(X: _Features, execution: Execution, /) -> int: ...
def hash_rows(X: _Features, execution: Execution, /) -> tuple[int, NDArray[np.uint64]]:
    """The fingerprint, and a hash of each row that is a sum over its cells."""

def possible_repeats(hashes: NDArray[np.uint64], /) -> NDArray[np.uint64]:
    """Every entry that equals another, and about an eighth of the rest."""

def draw_subspace(tree_seed: int, n_features: int, count: int, /) -> NDArray[np.int32]: ...

class Targets(metaclass=_Bound):
    """Rows x outputs of class numbers or, with `n_classes=None`, of regression targets."""

    def __init__(self, values: NDArray[Any], n_classes: Sequence[int] | None) -> None: ...
    @property
    def values(self) -> NDArray[np.float64]: ...

class Scheme(Enum):
    all_rows = 0
    with_replacement = 1
    without_replacement = 2
    stored = 3

class Sampling(metaclass=_Bound):
    def __init__(
        self,
        scheme: Scheme,
        n_rows: int,
        n_draws: int,
        weights: NDArray[np.float64] | None,
        balance: bool,
        groups: NDArray[np.int32] | None = None,
        draws: NDArray[np.int32] | None = None,
    ) -> None: ...
    def draws(self, tree_seed: int, /) -> NDArray[np.int32]: ...

# Model

class Forest(metaclass=_Bound):
    def __init__(self, arrays: dict[str, Any]) -> None:
        """From the result of `to_arrays`. Checks every index and length."""

    def to_arrays(self) -> dict[str, Any]: ...
    @property
    def n_outputs(self) -> int: ...
    @property
    def n_classes(self) -> list[int] | None: ...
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

def validate_leaves(forest: Forest, leaves: _Leaves, /) -> None: ...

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

class SurvivalOptions(metaclass=_Bound):
    def __init__(self, n_event_times: int, /) -> None: ...

class GrowOptions(metaclass=_Bound):
    """Starts with no limits, all features, and no constrained or categorical ones."""

    criterion: Criterion
    # Set if the targets are the stages of a survival forest.
    survival: SurvivalOptions | None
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
    # For each of the last columns of X, the feature that it is derived from and drawn with.
    derived_from: Sequence[int]
    unseen_levels_are_rare: bool

class Trainer(metaclass=_Bound):
    """Encodes X once, then grows any trees. Keeps X, which must not change meanwhile."""

    def __init__(
        self,
        X: _Features,
        targets: Targets,
        sampling: Sampling,
        options: GrowOptions,
        seed: int,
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
def mark_drawn_groups(
    forest: Forest, sampling: Sampling, leaves: _Leaves, execution: Execution
) -> None:
    """After routing, marks as in the bag the drawn rows that weigh nothing."""

def rebuild_leaves(
    forest: Forest, X: _Features, sampling: Sampling, execution: Execution, /
) -> _Leaves: ...
def expected_depth(n_rows: float, /) -> float:
    """c(n) of Liu, Ting and Zhou."""

def with_path_lengths(forest: Forest, max_samples: int, /) -> Forest:
    """Each leaf predicts (depth + c(its rows)) / c(max_samples), or 1 if the divisor is 0."""

def impurity_importances(forest: Forest, /) -> NDArray[np.float64]: ...

# Out of bag

class OobTracker(metaclass=_Bound):
    def __init__(
        self, targets: Targets, hard_voting: bool, weights: NDArray[Any], strata: NDArray[Any]
    ) -> None: ...
    def add(
        self, forest: Forest, leaves: _Leaves, execution: Execution, /
    ) -> tuple[_Reals, _Reals]:
        """Trees x strata: the covered rows' weighted loss and weight, after each tree."""

    def trees_to_cover(self) -> NDArray[np.uint32]:
        """By row, the number of trees that it took to be out of a bag, or 0."""

    def predictions(self) -> _Reals: ...

class Scoring(Enum):
    accuracy = 0
    balanced_accuracy = 1
    neg_brier_score = 2
    neg_mean_squared_error = 3
    neg_mean_absolute_error = 4

class Folds(metaclass=_Bound):
    def __init__(self, count: int, fold_of: NDArray[np.int32], weights: _Reals, /) -> None: ...

def split_features(forest: Forest, /) -> NDArray[np.int32]: ...
def gain_sums(
    forest: Forest,
    leaves: _Leaves,
    entries: csr_array[Any],
    offset: _Reals,
    folds: Folds,
    execution: Execution,
    /,
) -> _Reals: ...
def permutation_importances(
    forest: Forest,
    X: _Features,
    targets: Targets,
    leaves: _Leaves,
    folds: Folds,
    scoring: Scoring,
    residual_scale: float,
    group_of: NDArray[np.int32],
    n_groups: int,
    seed: int,
    execution: Execution,
    /,
) -> tuple[_Reals, _Reals]:
    """`group_of` numbers each feature's group, or is -1."""

def sketch_rows(
    forest: Forest,
    leaves: _Leaves,
    features: Sequence[int],
    n_witnesses: int,
    execution: Execution,
    /,
) -> _Reals: ...

# Explanations

def average_dependence(
    forest: Forest,
    X: _Features,
    axes: Sequence[tuple[Sequence[int], _Reals]],
    hard_voting: bool,
    execution: Execution,
    /,
) -> _Reals:
    """Slots x cells, flat. An axis is the columns that it sets, and their values by point."""

def individual_dependence(
    forest: Forest,
    X: _Features,
    axes: Sequence[tuple[Sequence[int], _Reals]],
    hard_voting: bool,
    execution: Execution,
    /,
) -> _Reals:
    """Slots x rows x cells."""

def shap_values(
    forest: Forest,
    X: _Features,
    derived_from: Sequence[int],
    hard_voting: bool,
    execution: Execution,
    /,
) -> tuple[_Reals, _Reals]:
    """Rows x features x slots, and by slot the base value. `derived_from` is as in growing."""

# Proximities

class ProximityKind(Enum):
    gap = 0
    original = 1
    oob = 2

class LeafIndex(metaclass=_Bound):
    def __init__(
        self,
        kind: ProximityKind,
        forest: Forest,
        leaves: _Leaves,
        sampling: Sampling,
        targets: Targets,
        execution: Execution,
        n_rows: int | None = None,
    ) -> None: ...

class Queries(metaclass=_Bound):
    """The columns `rows` of `leaves`. Methods return flat arrays, query after query."""

    def __init__(
        self,
        index: LeafIndex,
        forest: Forest,
        leaves: _Leaves,
        rows: NDArray[Any],
        are_training_rows: bool,
    ) -> None: ...
    def __len__(self) -> int: ...
    def count_trees(self, execution: Execution, /) -> NDArray[np.uint32]: ...
    def matrix(self, top_k: int, execution: Execution, /) -> _Entries: ...
    def nearest_rows(self, k: int, execution: Execution, /) -> _Entries: ...
    def squared_proximity_to_class(
        self, classes: NDArray[Any], execution: Execution, /
    ) -> _Reals: ...
    def quantiles(self, targets: Targets, levels: _Reals, execution: Execution, /) -> _Reals: ...
    def impute(
        self, table: _Reals, donors: _Reals, n_levels: Sequence[int], execution: Execution, /
    ) -> _Reals: ...

class ProximityOperator(metaclass=_Bound):
    def __init__(self, queries: Queries, execution: Execution, /) -> None: ...
    def multiply(self, by_row: NDArray[Any], execution: Execution, /) -> _Reals: ...
    def multiply_transposed(self, by_query: NDArray[Any], execution: Execution, /) -> _Reals: ...

class Curve(Enum):
    incidence = 0
    hazard = 1

class LeafCurves(metaclass=_Bound):
    def __init__(
        self,
        curve: Curve,
        forest: Forest,
        leaves: _Leaves,
        sampling: Sampling,
        stages: Targets,
        n_event_times: int,
        execution: Execution,
        /,
    ) -> None: ...
    def average(
        self, forest: Forest, queries: _Leaves, times: NDArray[Any], execution: Execution, /
    ) -> _Reals:
        """Queries x times. A time is given as the number of event times up to it."""

def concordance(
    stages: Targets, risks: _Reals, weights: _Reals, tolerance: float, execution: Execution, /
) -> float: ...
