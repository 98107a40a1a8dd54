"""What forests do with numeric targets."""

from typing import Any, ClassVar
from warnings import warn

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import Hidden, StrOptions

from gapforest._execution import running
from gapforest._supervised import SupervisedForest
from gapforest._validation import MAX_TARGET, as_target_table


class ForestRegressor(RegressorMixin, SupervisedForest):
    """The base of the two regressors."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SupervisedForest._parameter_constraints,
        "criterion": [
            StrOptions({"squared_error", "absolute_error", "poisson"}),
            Hidden(StrOptions({"friedman_mse"})),
        ],
    }
    _default_score = r2_score

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        super()._keep_parameters(arguments)
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            self.criterion = "squared_error"
            warn(
                'Value `"friedman_mse"` for `criterion` is deprecated in scikit-learn; it is the '
                'same as `"squared_error"`.',
                FutureWarning,
                stacklevel=3,
            )

    def _read_targets(self, y: Any, n_rows: int) -> NDArray[Any]:
        numbers = as_target_table(y, n_rows, self, np.float64)
        if np.abs(numbers).max() > MAX_TARGET:
            raise ValueError(f"y must be at most {MAX_TARGET:g} in magnitude; rescale it.")
        return numbers

    def _encode_targets(self, y: NDArray[Any]) -> NDArray[np.float64]:
        return np.array(y, np.float64, order="C")

    def _learn_targets(
        self, y: NDArray[Any], weights: NDArray[np.float64] | None, classes: Any
    ) -> tuple[NDArray[np.float64], dict[str, Any]]:
        if self.criterion == "poisson" and y.min() < 0:
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression."
            )
        if self.criterion == "poisson" and not y.any():
            raise ValueError(
                "Sum of y is not strictly positive which is necessary for Poisson regression."
            )
        return self._encode_targets(y), {"weights": weights}

    def _keep_oob(self, means: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[Any]:
        self.oob_prediction_ = self._drop_single_output(means)
        return self.oob_prediction_

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict the mean over trees.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._drop_single_output(self._means(X))

    def predict_quantiles(self, X: Any = None, *, quantiles: Any) -> NDArray[np.float64]:
        """Predict quantiles of the target, from the training targets and their RF-GAP weights.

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
        levels = np.atleast_1d(np.asarray(quantiles, np.float64))
        if levels.ndim != 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be a list of numbers from 0 to 1, not {quantiles!r}.")
        rising, places = np.unique(levels, return_inverse=True)
        queries = self._queries("predict_quantiles", X, "gap")
        targets = self._stored("predict_quantiles")[0].targets()
        with running("Finding quantiles", self.n_jobs, self.verbose) as execution:
            found = queries.quantiles(targets, rising, execution)
        return self._drop_single_output(found.reshape(len(queries), len(rising), -1)[:, places])
