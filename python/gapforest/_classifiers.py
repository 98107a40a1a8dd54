"""The two public classifiers: their signatures and documentation."""

from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from gapforest._classification import ForestClassifier
from gapforest._docstrings import documented
from gapforest._supervised import SPLITTERS

_documented = documented(
    """criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits lower. The last two are the same.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many features, or what share of them, each node tries.
    class_weight : {"balanced", "balanced_subsample"}, dict or list of dicts, optional
        A factor on the weight of each class. "balanced" gives the classes equal totals;
        "balanced_subsample" does so within each bag, and leaves the draws alone.
    voting : {"soft", "hard"}, default="soft"
        Whether to average the leaves' class shares, or to give each tree one vote.""",
    """classes_ : ndarray, or a list of them for several outputs
    n_classes_ : int or list of int
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        With `oob_score`: the out-of-bag class shares; NaN for a row that every tree drew.
    oob_margin_ : ndarray of shape (n_samples[, n_outputs])
        With `oob_score`: the share of each row's own class, less that of the best other.""",
)


@_documented
class RandomForestClassifier(ForestClassifier):
    """Classify by the mean of trees that seek the best cut of random features.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees, unless a stopping rule fires first.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement. Out-of-bag figures need that.
    {splitter}
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from gapforest import RandomForestClassifier
    >>> forest = RandomForestClassifier(random_state=0).fit([[0], [1], [8], [9]], list("aabb"))
    >>> forest.predict([[9]])
    array(['b'], dtype='<U1')
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ForestClassifier._parameter_constraints,
        **SPLITTERS,
    }
    _tree_class = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., Any] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        splitter: str = "histogram",
        max_features_per_tree: float | None = None,
        voting: str = "soft",
        categorical_features: Any = "from_dtype",
        oob_target_error: float | None = None,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        store_leaf_samples: bool = True,
    ) -> None:
        self._keep_parameters(locals())


@_documented
class ExtraTreesClassifier(ForestClassifier):
    """Classify by the mean of trees that choose among random cuts of random features.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees, unless a stopping rule fires first.
    bootstrap : bool, default=False
        Whether each tree draws its rows with replacement. Out-of-bag figures need that.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from gapforest import ExtraTreesClassifier
    >>> ExtraTreesClassifier(random_state=0).fit([[0], [1], [8], [9]], list("aabb")).predict([[9]])
    array(['b'], dtype='<U1')
    """

    _tree_class = ExtraTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., Any] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        max_features_per_tree: float | None = None,
        voting: str = "soft",
        categorical_features: Any = "from_dtype",
        oob_target_error: float | None = None,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        store_leaf_samples: bool = True,
    ) -> None:
        self._keep_parameters(locals())
