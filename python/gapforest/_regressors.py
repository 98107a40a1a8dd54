"""The two public regressors: their signatures and documentation."""

from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from gapforest._estimators.docstrings import SUPERVISED, documented
from gapforest._estimators.regressor import ForestRegressor
from gapforest._fit.options import RegressorOptions
from gapforest._persistence import register

_ATTRIBUTES = """oob_prediction_ : ndarray of shape (n_samples[, n_outputs])
    With `oob_score`: the out-of-bag predictions; NaN for a row that every tree drew."""


@register
@documented(RegressorOptions, _ATTRIBUTES, SUPERVISED)
class RandomForestRegressor(ForestRegressor):
    """Predict numbers by the mean of trees that seek the best cut of random features.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from gapforest import RandomForestRegressor
    >>> forest = RandomForestRegressor(random_state=0).fit([[0], [1], [8], [9]], [2, 2, 6, 6])
    >>> forest.predict_quantiles([[9]], quantiles=[0.5])
    array([[6.]])
    """

    _tree_class = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., Any] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        splitter: str = "histogram",
        max_features_per_tree: float | None = None,
        categorical_features: Any = "from_dtype",
        oob_target_error: float | None = None,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        store_leaf_samples: bool = True,
    ) -> None:
        self._keep_parameters(locals())


@register
@documented(RegressorOptions, _ATTRIBUTES, SUPERVISED)
class ExtraTreesRegressor(ForestRegressor):
    """Predict numbers by the mean of trees that choose among random cuts of random features.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from gapforest import ExtraTreesRegressor
    >>> forest = ExtraTreesRegressor(random_state=0).fit([[0], [1], [8], [9]], [2, 2, 6, 6])
    >>> forest.predict_quantiles([[9]], quantiles=[0.5])
    array([[6.]])
    """

    _tree_class = ExtraTreeRegressor
    _fixed_options: ClassVar[dict[str, Any]] = {"splitter": "random"}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., Any] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        max_features_per_tree: float | None = None,
        categorical_features: Any = "from_dtype",
        oob_target_error: float | None = None,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        store_leaf_samples: bool = True,
    ) -> None:
        self._keep_parameters(locals())
