"""The isolation forest: random trees on small samples, whose leaves predict path lengths."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils import Bunch

from gapforest._analysis import shap
from gapforest._estimators.docstrings import documented
from gapforest._estimators.forest import Forest
from gapforest._fit import isolation
from gapforest._fit.counts import height_limit
from gapforest._fit.options import IsolationOptions
from gapforest._io.onnx import to_onnx
from gapforest._model import FittedForest, Isolation
from gapforest._persistence import register

if TYPE_CHECKING:
    from onnx import ModelProto


@register
@documented(IsolationOptions)
class IsolationForest(OutlierMixin, Forest):
    """Find anomalies as the rows that few random cuts isolate.

    A score is a mean over cuts on all features, so it suits rows that are odd in several. One far
    value among many ordinary ones, even among eight, can be missed, as in the published method.
    A value beyond the training range scores no lower than the end of that range.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    max_samples_ : int
        The number of rows that each tree drew.
    offset_ : float
        The score below which a row is an outlier.
    estimators_ : list of sklearn.tree.ExtraTreeRegressor
        The trees, built on first use. Each takes the columns in `estimators_features_`.
    estimators_features_ : list of ndarray
        The features that each tree saw.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    {attributes}

    Examples
    --------
    >>> from gapforest import IsolationForest
    >>> X = [[-1.1], [0.3], [0.5], [100]]
    >>> IsolationForest(random_state=0).fit(X).predict([[0.1], [90]])
    array([ 1, -1])
    """

    _tree_class = ExtraTreeRegressor

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def _options(self) -> IsolationOptions:
        return IsolationOptions.of(self)

    def _is_own_kind(self, model: FittedForest) -> bool:
        return model.classes is None and model.isolation is not None

    def _isolation(self) -> Isolation:
        found = self._fitted().isolation
        assert found is not None
        return found

    def _attributes(self, model: FittedForest) -> dict[str, Any]:
        assert model.isolation is not None
        return super()._attributes(model) | {"max_samples_": model.isolation.max_samples}

    def _exported_attributes(self) -> dict[str, Any]:
        own = {"offset_": self.offset_, "estimators_features_": self.estimators_features_}
        return super()._exported_attributes() | own

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees, and set `offset_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            NaN is a missing value.
        y : None
            Unused; pipelines pass it.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's relative chance of being drawn.

        Returns
        -------
        self
        """
        model = isolation.fit_isolation(self._options(), X, sample_weight, self._earlier())
        return self._adopt_grown(model)

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """Score rows from -1 to 0: the lower, the more anomalous.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The negative of Liu, Ting and Zhou's anomaly score.
        """
        return isolation.scores(self._fitted().forest, self._read(X), self._runtime())

    def explain(self, X: Any) -> Bunch:
        """Split each row's mean path length into a base value and exact SHAP values.

        Anomalies have short paths, so the features that make a row unusual have negative values.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        explanation : sklearn.utils.Bunch
            As from `RandomForestRegressor.explain`.
        """
        return shap.explain(self._fitted(), self._read(X), False, self._runtime())

    def to_onnx(self) -> "ModelProto":
        """Export the forest for ONNX Runtime. Needs the ``onnx`` extra.

        Returns
        -------
        model : onnx.ModelProto
            Its inputs are as from `RandomForestRegressor.to_onnx`. Its output, ``score``, is that
            of `score_samples`.
        """
        return to_onnx(self._fitted(), hard_voting=False)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Score rows so that outliers are negative.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            ``score_samples(X) - offset_``.
        """
        margins = self.score_samples(X) - self.offset_
        # The offset is often some row's own score, whose last bit depends on the processor and the
        # C library. Such a row is an inlier wherever the model is loaded.
        margins[np.abs(margins) <= np.finfo(float).eps] = 0
        return margins

    def predict(self, X: Any) -> NDArray[np.int_]:
        """Tell inliers from outliers.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            1 for an inlier and -1 for an outlier.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def offset_(self) -> float:
        """The score below which a row is an outlier. Assign to it to move that line."""
        return self._isolation().offset

    @offset_.setter
    def offset_(self, offset: float) -> None:
        moved = replace(self._isolation(), offset=float(offset))
        self._adopt(replace(self._model, isolation=moved))

    @property
    def estimator_(self) -> BaseEstimator:
        """An unfitted scikit-learn tree with the settings of those in `estimators_`."""
        depth = height_limit(self._isolation().max_samples)
        return ExtraTreeRegressor(max_features=1, max_depth=depth)

    @property
    def estimators_features_(self) -> list[NDArray[np.int32]]:
        """The features that each tree saw, rising. Redrawn from the seeds at each access."""
        return self._fitted().subspaces()
