"""Every estimator's parameters: their meaning, their values, and what they ask of the core."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from gapforest import _core
from gapforest._data.columns import Columns
from gapforest._fit import counts
from gapforest._fit.parameters import (
    ARRAY,
    BOOLEAN,
    COUNT,
    NONE,
    NOT_NEGATIVE,
    SHARE,
    Options,
    Rule,
    instance,
    one_of,
    parameter,
    real,
    whole,
)
from gapforest._model import Training
from gapforest._runtime import Runtime

# A thousand times what any forest gains from; more is a slip that would fill the memory.
MAX_TREES = 1_000_000

SEEDS = whole(0, 2**32 - 1), instance(np.random.RandomState, "a RandomState"), NONE

_SAME_CRITERIA = {"log_loss": "entropy", "friedman_mse": "squared_error"}


@dataclass(frozen=True, kw_only=True, eq=False)
class EstimatorOptions(Options):
    n_estimators: int = parameter(100, "The number of trees in a forest.", whole(1, MAX_TREES))
    categorical_features: Any = parameter(
        "from_dtype",
        "The columns that are split on subsets of their levels: a frame's categorical and text "
        "columns, or those given by name, position or mask. An unseen level counts as missing.",
        one_of("from_dtype"),
        ARRAY,
        NONE,
    )
    n_jobs: int | None = parameter(
        None,
        "The number of threads; by default, every core that the process is allowed.",
        instance(Integral, "an int"),
        NONE,
    )
    random_state: Any = parameter(None, "Fixes the result, whatever the number of threads.", *SEEDS)
    verbose: int = parameter(0, "Whether to show progress bars.", whole(0), BOOLEAN)

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.n_jobs, self.verbose)


@dataclass(frozen=True, kw_only=True, eq=False)
class ImputerOptions(EstimatorOptions):
    method: str = parameter(
        "proximity",
        '"proximity" fits one forest a round, and fills a cell with the proximity-weighted mean or '
        'mode of its column. "missforest" fits a forest for each column, to predict it from the '
        "others; that is slower and often more accurate.",
        one_of("proximity", "missforest"),
    )
    max_iter: int = parameter(5, "The number of rounds.", whole(1, 1_000_000))
    kind: str = parameter(
        "gap",
        'The proximity that ``method="proximity"`` weighs by.',
        one_of("gap", "original", "oob"),
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class ForestOptions(EstimatorOptions):
    warm_start: bool = parameter(
        False, "Whether `fit` keeps the trees already grown, and adds to them.", BOOLEAN
    )

    def for_core(self, columns: Columns, training: Training) -> _core.GrowOptions:
        """One random cut a node, unless a subclass says otherwise."""
        core = _core.GrowOptions()
        core.criterion = _core.Criterion.squared_error
        core.splitter = _core.Splitter.random
        core.max_features = 1
        core.derived_from = columns.derived_from
        if columns.is_categorical is not None:
            core.categorical = columns.is_categorical.tolist()
        return core


@dataclass(frozen=True, kw_only=True, eq=False)
class IsolationOptions(ForestOptions):
    max_samples: float | str = parameter(
        "auto",
        'How many rows, or what share of them, each tree draws. "auto" means at most 256.',
        one_of("auto"),
        COUNT,
        SHARE,
    )
    contamination: float | str = parameter(
        "auto",
        'The share of the training rows that `predict` calls outliers. With "auto", they are the '
        "rows whose paths are shorter than expected.",
        one_of("auto"),
        real("(0, 0.5]"),
    )
    max_features: float = parameter(
        1.0, "How many features, or what share of them, each tree sees.", COUNT, SHARE
    )
    bootstrap: bool = parameter(False, "Whether rows are drawn with replacement.", BOOLEAN)

    def for_core(self, columns: Columns, training: Training) -> _core.GrowOptions:
        core = super().for_core(columns, training)
        # Most trees never draw a rare level, and must not take it for a common one.
        core.unseen_levels_are_rare = True
        core.max_depth = counts.height_limit(training.bags.n_draws)
        core.max_features_per_tree = counts.subspace_size(
            "max_features", self.max_features, columns.n_features
        )
        return core


@dataclass(frozen=True, kw_only=True, eq=False)
class TreeOptions(ForestOptions):
    max_depth: int | None = parameter(None, "The most splits on the way to a leaf.", COUNT, NONE)
    min_samples_split: float = parameter(
        2,
        "The fewest distinct rows, or the smallest share of all rows, that a node needs to be "
        "split.",
        whole(2),
        SHARE,
    )
    min_samples_leaf: float = parameter(
        1,
        "The fewest distinct rows, or the smallest share of all rows, in a leaf.",
        COUNT,
        real("(0, 1)", or_int=False),
    )
    min_weight_fraction_leaf: float = parameter(
        0.0, "The smallest share of a tree's weight in a leaf.", real("[0, 0.5]")
    )
    max_leaf_nodes: int | None = parameter(
        None,
        "The most leaves in a tree. The splits that gain most are then made first.",
        whole(2),
        NONE,
    )
    min_impurity_decrease: float = parameter(
        0.0,
        "What a split must gain, weighted by the node's share of the tree's weight.",
        NOT_NEGATIVE,
    )
    store_leaf_samples: bool = parameter(
        True,
        "Whether to keep the targets and the leaves of the training rows, which proximities need: "
        "4 bytes for each row and tree. A model without them still reveals its training data; see "
        "`save`.",
        BOOLEAN,
    )

    def for_core(self, columns: Columns, training: Training) -> _core.GrowOptions:
        def rows(value: float) -> int:
            # All counts above the number of rows mean the same, and the core's are finite.
            count = value if isinstance(value, Integral) else math.ceil(value * training.n_rows)
            return min(int(count), training.n_rows + 1)

        core = super().for_core(columns, training)
        core.min_samples_leaf = rows(self.min_samples_leaf)
        core.min_samples_split = max(rows(self.min_samples_split), 2 * core.min_samples_leaf)
        core.min_weight_fraction_leaf = float(self.min_weight_fraction_leaf)
        core.min_impurity_decrease = float(self.min_impurity_decrease)
        if self.max_depth is not None:
            core.max_depth = min(int(self.max_depth), _core.MAX_ROWS)
        if self.max_leaf_nodes is not None:
            core.max_leaf_nodes = min(int(self.max_leaf_nodes), _core.MAX_ROWS)
        return core


@dataclass(frozen=True, kw_only=True, eq=False)
class EmbeddingOptions(TreeOptions):
    sparse_output: bool = parameter(
        True, "Whether `transform` returns a CSR matrix rather than an array.", BOOLEAN
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class SupervisedOptions(TreeOptions):
    criterion: str
    # Extra trees fix it at "random".
    splitter: str = parameter(
        "histogram",
        '"histogram" screens cuts spread over each feature\'s values in the node, and refines the '
        'best. "exact" tries every midpoint. "oblique" tries sums of up to three standardised '
        "features with random signs.",
        one_of("histogram", "exact", "oblique"),
    )
    max_features: float | str | None = parameter(
        "sqrt",
        "How many features, or what share of them, each node tries.",
        one_of("sqrt", "log2"),
        COUNT,
        SHARE,
        NONE,
    )
    max_features_per_tree: float | None = parameter(
        None,
        "How many features, or what share of them, each tree sees. `max_features` counts within "
        "them.",
        COUNT,
        SHARE,
        NONE,
    )
    bootstrap: bool = parameter(
        True,
        "Whether each tree draws its rows with replacement. Out-of-bag figures need that.",
        BOOLEAN,
    )
    max_samples: float | None = parameter(
        None,
        "With `bootstrap`, how many rows each tree draws, or what share of the total weight. With "
        "`groups`, it counts groups.",
        COUNT,
        real("(0, inf)", or_int=False),
        NONE,
    )
    ccp_alpha: float = parameter(
        0.0, "The price of a leaf in minimal cost-complexity pruning.", NOT_NEGATIVE
    )
    monotonic_cst: Any = parameter(
        None,
        "By feature, whether the prediction must fall (-1), is free (0), or must rise (1). For one "
        "target, with at most two classes. A dict gives them by column name; others are free.",
        ARRAY,
        NONE,
    )
    oob_score: bool | Callable[..., Any] = parameter(
        False,
        "Whether to predict each training row by the trees that did not draw it, and score that. A "
        "callable ``score(y_true, y_pred)`` replaces accuracy or R^2; classes reach it as numbers. "
        "Rows count by their sample weight: the callable is given it as ``sample_weight``, or if "
        "it has no such parameter, is given the rows repeated in proportion.",
        BOOLEAN,
        Rule("a callable", callable),
    )
    oob_target_error: float | None = parameter(
        None,
        "Stop at the first tree that takes the out-of-bag error below this.",
        NOT_NEGATIVE,
        NONE,
    )
    n_iter_no_change: int | None = parameter(
        None,
        "Stop once this many trees in a row have not lowered the best out-of-bag error.",
        COUNT,
        NONE,
    )
    tol: float = parameter(
        0.0001, "The fraction by which the error must fall to count as lowered.", NOT_NEGATIVE
    )

    @property
    def has_stopping_rule(self) -> bool:
        return self.oob_target_error is not None or self.n_iter_no_change is not None

    @property
    def needs_oob(self) -> bool:
        return bool(self.bootstrap and (self.oob_score or self.has_stopping_rule))

    @property
    def votes_hard(self) -> bool:
        return False

    def for_core(self, columns: Columns, training: Training) -> _core.GrowOptions:
        core = super().for_core(columns, training)
        core.criterion = _core.Criterion[_SAME_CRITERIA.get(self.criterion, self.criterion)]
        core.splitter = _core.Splitter[self.splitter]
        core.ccp_alpha = float(self.ccp_alpha)
        core.max_features_per_tree = counts.subspace_size(
            "max_features_per_tree", self.max_features_per_tree, columns.n_features
        )
        core.max_features = counts.feature_count(self.max_features, core.max_features_per_tree)
        core.monotonic = counts.monotonic_signs(self.monotonic_cst, columns, training)
        return core


@dataclass(frozen=True, kw_only=True, eq=False)
class RegressorOptions(SupervisedOptions):
    criterion: str = parameter(
        "squared_error",
        'The loss that splits lower. With "absolute_error", leaves predict medians.',
        one_of("squared_error", "absolute_error", "poisson"),
        one_of("friedman_mse", hidden=True),
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class SurvivalOptions(SupervisedOptions):
    # Of the responses that the core derives from the log-rank scores.
    criterion: str = "squared_error"
    oob_score: bool = parameter(
        False,
        "Whether to predict each training row's risk by the trees that did not draw it, and take "
        "the concordance of those.",
        BOOLEAN,
    )
    low_memory: bool = parameter(
        False,
        "True is scikit-survival's way to say ``store_leaf_samples=False``. The forest then "
        "predicts risks, but no curves.",
        BOOLEAN,
    )

    @classmethod
    def of(cls, estimator: Any, **fixed: Any) -> Self:
        given = super().of(estimator, **fixed)
        if not given.low_memory:
            return given
        return replace(given, low_memory=False, store_leaf_samples=False)

    def for_core(self, columns: Columns, training: Training) -> _core.GrowOptions:
        assert training.timeline is not None
        core = super().for_core(columns, training)
        core.survival = _core.SurvivalOptions(len(training.timeline.event_times))
        return core


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassifierOptions(SupervisedOptions):
    criterion: str = parameter(
        "gini",
        'The impurity that splits lower. "entropy" and "log_loss" are the same.',
        one_of("gini", "entropy", "log_loss"),
    )
    class_weight: Any = parameter(
        None,
        'A factor on the weight of each class. "balanced" gives the classes equal totals; '
        '"balanced_subsample" does so within each bag, and leaves the draws alone.',
        one_of("balanced", "balanced_subsample"),
        instance(dict | list, "a dict, a list of dicts"),
        NONE,
    )
    voting: str = parameter(
        "soft",
        "Whether to average the leaves' class shares, or to give each tree one vote.",
        one_of("soft", "hard"),
    )

    @property
    def votes_hard(self) -> bool:
        return self.voting == "hard"
