"""The parameters and attributes that the four supervised forests document alike."""

from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

_PARAMETERS = """max_depth : int, optional
        The most splits on the way to a leaf.
    min_samples_split : int or float, default=2
        The fewest distinct rows, or the smallest share of all rows, that a node needs to be split.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows, or the smallest share of all rows, in a leaf.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of a tree's weight in a leaf.
    max_leaf_nodes : int, optional
        The most leaves in a tree. The splits that gain most are then made first.
    min_impurity_decrease : float, default=0.0
        What a split must gain, weighted by the node's share of the tree's weight.
    oob_score : bool or callable, default=False
        Whether to predict each training row by the trees that did not draw it, and score that. A
        callable ``score(y_true, y_pred)`` replaces accuracy or R^2; classes reach it as numbers.
    n_jobs : int, optional
        The number of threads; by default, every core that the process is allowed.
    random_state : int or numpy.random.RandomState, optional
        Fixes the forest, whatever the number of threads.
    verbose : int, default=0
        Whether to show progress bars.
    warm_start : bool, default=False
        Whether `fit` keeps the trees already grown, and adds to them.
    ccp_alpha : float, default=0.0
        The price of a leaf in minimal cost-complexity pruning.
    max_samples : int or float, optional
        With `bootstrap`, how many rows each tree draws, or what share of the total weight.
    monotonic_cst : array-like of -1, 0 and 1, optional
        By feature, whether the prediction must fall, is free, or must rise. For one target, with
        at most two classes.
    max_features_per_tree : int or float, optional
        How many features, or what share of them, each tree sees. `max_features` counts within them.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that are split on subsets of their levels: a frame's categorical and string
        columns, or those given by name, position or mask. An unseen level counts as missing.
    oob_target_error : float, optional
        Stop at the first tree that takes the out-of-bag error below this.
    n_iter_no_change : int, optional
        Stop once this many trees in a row have not lowered the best out-of-bag error.
    tol : float, default=1e-4
        The fraction by which the error must fall to count as lowered.
    store_leaf_samples : bool, default=True
        Whether to keep the targets and the leaves of the training rows, which proximities need:
        4 bytes for each row and tree."""

_ATTRIBUTES = """n_estimators_ : int
        The number of trees grown.
    estimators_ : list of scikit-learn trees
        Built on first use, as by `to_sklearn`.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the decrease in impurity.
    oob_score_ : float
        With `oob_score`; over the rows that were ever out of bag.
    oob_error_curve_ : ndarray of shape (n_estimators_,)
        With `oob_score` or a stopping rule: entry k is the error of trees 0 to k together.
    n_outputs_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a data frame whose column names are strings."""

_SPLITTER = """splitter : {"histogram", "exact", "oblique"}, default="histogram"
        "histogram" tries every cut where a node has few distinct values, and else buckets them by
        rank within the node. "exact" tries every midpoint. "oblique" tries sums of up to three
        standardised features with random signs."""


def documented(own_parameters: str, own_attributes: str) -> Callable[[_Class], _Class]:
    """Fill in `{parameters}`, `{splitter}` and `{attributes}` in the docstring of a class."""

    def fill(kind: _Class) -> _Class:
        # There is no docstring under `python -OO`.
        kind.__doc__ = (kind.__doc__ or "").format(
            parameters=f"{own_parameters}\n    {_PARAMETERS}",
            splitter=_SPLITTER,
            attributes=f"{own_attributes}\n    {_ATTRIBUTES}",
        )
        return kind

    return fill
