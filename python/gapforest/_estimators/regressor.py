"""What forests do with numeric targets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from gapforest._analysis import intervals, prediction, proximity, residuals
from gapforest._data.targets import require_complete
from gapforest._estimators.supervised import SupervisedForest
from gapforest._fit.counts import in_column_order
from gapforest._fit.magnify import r_squared
from gapforest._fit.options import RegressorOptions
from gapforest._runtime import warn


class ForestRegressor(RegressorMixin, SupervisedForest):
    """The base of the two regressors."""

    criterion: str
    monotonic_cst: Any

    oob_prediction_: NDArray[np.float64]

    def _options(self) -> RegressorOptions:
        return RegressorOptions.of(self, **self._fixed_options)

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        super()._keep_parameters(arguments)
        # scikit-learn's constructors rewrite this one value, and warn.
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            self.criterion = "squared_error"
            warn(
                'Value `"friedman_mse"` for `criterion` is deprecated in scikit-learn; it is the '
                'same as `"squared_error"`.',
                FutureWarning,
            )

    def _warn_if_constrained(self, results: str) -> None:
        if np.any(in_column_order(self.monotonic_cst, self._fitted().columns)):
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination of `predict` on `X`; the mean over outputs."""
        require_complete(y, "y")
        require_complete(sample_weight, "sample_weight")
        return r_squared(y, self.predict(X), sample_weight)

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

    def predict_interval(
        self, X: Any = None, *, coverage: float = 0.9
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Predict a range that holds the target for a given share of rows.

        The range is calibrated on the out-of-bag residuals, weighted by `sample_weight`, and is
        wider where they are larger. It does not cross 0 if no training target does. The first
        call fits a small second forest to the residuals. Needs `bootstrap` and leaf samples.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features), optional
            New rows. By default the training rows, out of bag.
        coverage : float, default=0.9
            The share of rows like the training rows whose target is to lie in its range. It is
            an average over such rows, and no promise for one row, or for later times.

        Returns
        -------
        low, high : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            NaN for a training row that was never out of bag.
        """
        model, features = self._fitted(), self._read_new(X)
        ends = intervals.predict_interval(model, features, coverage, self._runtime())
        self._warn_if_constrained("The ends of intervals")
        return ends

    def outlier_scores(
        self, X: Any = None, y: Any = None, *, kind: str = "gap", normalize: bool = True
    ) -> NDArray[np.float64]:
        """Score how far each row's target lies from its prediction.

        Parameters
        ----------
        X, y : optional
            Rows and their targets; by default the training rows. Those are recognised in `X` too,
            and are always judged out of bag.
        kind : {"gap"}, default="gap"
            Only RF-GAP weighs rows as the prediction does, so there is no other choice.
        normalize : bool, default=True
            Whether to divide the absolute residual by its usual size among rows like this one,
            which is the scale of `predict_interval`.

        Returns
        -------
        scores : ndarray of shape (n_queries,)
            The higher, the odder; with several outputs, the largest of them. NaN for a training
            row that was never out of bag, or has weight 0.
        """
        if kind != "gap":
            raise ValueError(f"A regressor scores residuals, so kind must be 'gap', not {kind!r}.")
        model, (features, targets) = self._fitted(), self._read_labelled(X, y)
        return residuals.outlier_scores(model, features, targets, normalize, self._runtime())
