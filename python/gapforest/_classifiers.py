"""The two public classifiers: their signatures and documentation."""

from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from gapforest._estimators.classifier import ForestClassifier
from gapforest._estimators.docstrings import SUPERVISED, documented
from gapforest._fit.options import ClassifierOptions
from gapforest._persistence import register

_ATTRIBUTES = """classes_ : ndarray, or a list of them for several outputs
n_classes_ : int or list of int
oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
    With `oob_score`: the out-of-bag class shares; NaN for a row that every tree drew.
oob_margin_ : ndarray of shape (n_samples[, n_outputs])
    With `oob_score`: the share of each row's own class, less that of the best other."""


@register
@documented(ClassifierOptions, _ATTRIBUTES, SUPERVISED)
class RandomForestClassifier(ForestClassifier):
    """Classify by the mean of trees that seek the best cut of random features.

    Parameters
    ----------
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


@register
@documented(ClassifierOptions, _ATTRIBUTES, SUPERVISED)
class ExtraTreesClassifier(ForestClassifier):
    """Classify by the mean of trees that choose among random cuts of random features.

    Parameters
    ----------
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
    _fixed_options: ClassVar[dict[str, Any]] = {"splitter": "random"}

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
