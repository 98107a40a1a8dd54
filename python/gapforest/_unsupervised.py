"""Breiman's random forest for data without labels."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state

from gapforest._analysis import audit
from gapforest._data.columns import Columns
from gapforest._estimators.docstrings import documented
from gapforest._estimators.leaves import LeafForest
from gapforest._fit.options import ClassifierOptions
from gapforest._fit.unsupervised import fit_unsupervised
from gapforest._model import FittedForest
from gapforest._persistence import register


@register
@documented(ClassifierOptions)
class UnsupervisedForest(LeafForest):
    """Learn how a table's columns depend on each other, and find neighbours and outliers by it.

    The trees tell the table from a copy whose columns are shuffled separately. Proximities are
    among the real rows alone, and each row's RF-GAP weights are rescaled to sum to 1.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    oob_score_ : float
        The out-of-bag accuracy of real against shuffled. Near 0.5 the columns are independent,
        and the proximities mean little.
    oob_error_curve_ : ndarray of shape (n_estimators,)
        Entry k is the error of trees 0 to k together.
    feature_importances_ : ndarray of shape (n_features_in_,)
        High for the features that depend on others.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from gapforest import UnsupervisedForest
    >>> x = np.linspace(0, 1, 300)
    >>> forest = UnsupervisedForest(random_state=0).fit(np.column_stack([x, x]))
    >>> int(forest.outlier_scores([[0.2, 0.2], [0.2, 0.8]]).argmax())
    1
    """

    _tree_class = DecisionTreeClassifier

    oob_score_: float
    oob_error_curve_: NDArray[np.float64]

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
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        splitter: str = "histogram",
        max_features_per_tree: float | None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def _options(self) -> ClassifierOptions:
        return ClassifierOptions.of(self, oob_score=True)

    def _is_own_kind(self, model: FittedForest) -> bool:
        return model.n_real_rows is not None and model.isolation is None

    def _attributes(self, model: FittedForest) -> dict[str, Any]:
        figures = {"oob_score_": model.oob.score, "oob_error_curve_": model.oob.error_curve}
        return super()._attributes(model) | figures

    def _namesake(self) -> str:
        return "RandomForestClassifier"

    def _exported_attributes(self) -> dict[str, Any]:
        classes = {"classes_": np.array([False, True]), "n_classes_": 2}
        return super()._exported_attributes() | classes

    def _most_outlying(self, scores: NDArray[np.float64]) -> NDArray[np.intp]:
        """The training rows that have a score, worst first, as lists and plots show them."""
        return audit.most_outlying(self._fitted(), scores, False, self._runtime())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the forest. If that fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            NaN is a missing value.
        y : None
            Unused; pipelines pass it.

        Returns
        -------
        self
        """
        options = self._options()
        columns, features = Columns.learn(X, options.categorical_features, options.who)
        # One stream for the shuffles and the trees.
        generator = check_random_state(options.random_state)
        options = replace(options, random_state=generator)
        return self._adopt(fit_unsupervised(options, columns, features, generator))

    def outlier_scores(
        self, X: Any = None, y: Any = None, *, kind: str = "gap", normalize: bool = True
    ) -> NDArray[np.float64]:
        """Score how little each row shares its leaves with the real training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features), optional
            By default the training rows. Those are recognised in `X` too, and are always judged
            out of bag.
        y : None
            Unused, as in `fit`.
        kind : {"gap", "original", "oob"}, default="gap"
            With "gap", the raw score is the share of the row's weight that falls on shuffled rows.
            With the others it is Breiman's, for one class.
        normalize : bool, default=True
            Whether to measure each score from the training rows' median, in their mean absolute
            deviations.

        Returns
        -------
        scores : ndarray of shape (n_queries,)
            The higher, the odder.
        """
        model, features = self._fitted(), self._read_new(X)
        return audit.outlier_scores(model, features, None, kind, normalize, False, self._runtime())
