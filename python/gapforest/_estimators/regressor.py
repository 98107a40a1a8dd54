"""What forests do with numeric targets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from gapforest._analysis import prediction, proximity
from gapforest._estimators.supervised import SupervisedForest
from gapforest._fit.options import RegressorOptions
from gapforest._runtime import warn


class ForestRegressor(RegressorMixin, SupervisedForest):
    """The base of the two regressors."""

    criterion: str
    monotonic_cst: Any

    def _options(self) -> RegressorOptions:
        return RegressorOptions.of(self, **self._fixed_options)

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        super()._keep_parameters(arguments)
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            self.criterion = "squared_error"
            warn(
                'Value `"friedman_mse"` for `criterion` is deprecated in scikit-learn; it is the '
                'same as `"squared_error"`.',
                FutureWarning,
            )

    def _warn_if_constrained(self, results: str) -> None:
        if self.monotonic_cst is not None and np.any(self.monotonic_cst):
            warn(f"{results} do not obey monotonic_cst; only `predict` does.")

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict the mean over trees.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return prediction.predict(self._fitted(), self._read(X), False, self._runtime())

    def predict_quantiles(self, X: Any = None, *, quantiles: Any) -> NDArray[np.float64]:
        """Predict quantiles of the target, from the training targets and their RF-GAP weights.

        They show the shape of the target's spread, but deep trees make that too narrow. For a
        range that new targets fall in as often as it claims, use `predict_interval`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features), optional
            New rows. By default the training rows, out of bag.
        quantiles : array-like of float
            From 0 to 1, in any order.

        Returns
        -------
        y : ndarray of shape (n_queries, n_quantiles) or (n_queries, n_quantiles, n_outputs)
            The smallest training target whose cumulative weight reaches each quantile; NaN for a
            training row that was never out of bag.
        """
        found = proximity.quantiles(self._fitted(), self._read_new(X), quantiles, self._runtime())
        self._warn_if_constrained("Quantiles")
        return found
