"""The isolation forest: random trees on small samples, whose leaves predict path lengths."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils._param_validation import Interval, StrOptions

from gapforest import _core
from gapforest._base import BaseForest
from gapforest._execution import running
from gapforest._options import COUNT, SHARE, feature_count
from gapforest._random_trees import plan_random_trees
from gapforest._validation import Features, as_weights

# Liu, Ting and Zhou found that larger samples detect no better.
_AUTO_SAMPLES = 256
# The score of a row whose paths have the expected length.
_NEUTRAL_SCORE = -0.5


class IsolationForest(OutlierMixin, BaseForest):
    """Find anomalies as the rows that few random cuts isolate.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : "auto", int or float, default="auto"
        How many rows, or what share of them, each tree draws. "auto" means at most 256.
    contamination : "auto" or float, default="auto"
        The share of the training rows, up to 0.5, that `predict` calls outliers. With "auto",
        they are the rows whose paths are shorter than expected.
    max_features : int or float, default=1.0
        How many features, or what share of them, each tree sees.
    bootstrap : bool, default=False
        Whether rows are drawn with replacement.
    n_jobs : int, optional
        The number of threads; by default, every core that the process is allowed.
    random_state : int or numpy.random.RandomState, optional
        Fixes the forest, whatever the number of threads.
    verbose : int, default=0
        Whether to show progress bars.
    warm_start : bool, default=False
        Whether `fit` keeps the trees already grown, and adds to them.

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
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a data frame whose column names are strings.

    Examples
    --------
    >>> from gapforest import IsolationForest
    >>> X = [[-1.1], [0.3], [0.5], [100]]
    >>> IsolationForest(random_state=0).fit(X).predict([[0.1], [90]])
    array([ 1, -1])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseForest._parameter_constraints,
        "max_samples": [StrOptions({"auto"}), COUNT, SHARE],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "max_features": [COUNT, SHARE],
        "bootstrap": ["boolean"],
    }
    _tree_class = ExtraTreeRegressor

    max_samples: float | str
    contamination: float | str
    max_features: float
    bootstrap: bool

    max_samples_: int
    offset_: float
    # By tree, how many features it saw: a warm start may change `max_features`.
    _subspace_sizes: NDArray[np.int64]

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
    ) -> None:
        self._keep_parameters(locals())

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
        self._validate_params()
        with self._refitting():
            features = self._training_features(X)
            self._grow(features, as_weights(sample_weight, features))
            self.offset_ = _NEUTRAL_SCORE
            if not isinstance(self.contamination, str):
                scores = self._scores(features)
                self.offset_ = float(np.percentile(scores, 100.0 * self.contamination))
        return self

    def _grow(self, X: Features, weights: NDArray[np.float64] | None) -> None:
        n_rows, n_features = X.shape
        if isinstance(self.max_features, Integral) and self.max_features > n_features:
            raise ValueError(
                f"max_features must be <= n_features; got {self.max_features} for {n_features}."
            )
        subspace_size = feature_count(self.max_features, n_features)
        self.max_samples_ = self._sample_size(n_rows, weights)
        plan = plan_random_trees(
            self,
            X,
            {"max_depth": self._height_limit(), "max_features_per_tree": subspace_size},
            scheme="with_replacement" if self.bootstrap else "without_replacement",
            n_draws=self.max_samples_,
            weights=weights,
        )
        earlier = self._subspace_sizes if self.__sklearn_is_fitted__() else np.empty(0, np.int64)
        self._add_trees(X, plan, keep_leaves=False)
        self._forest = _core.with_path_lengths(self._forest, self.max_samples_)
        n_added = len(self._forest) - len(earlier)
        self._subspace_sizes = np.append(earlier, np.full(n_added, subspace_size))

    def _sample_size(self, n_rows: int, weights: NDArray[np.float64] | None) -> int:
        # Without replacement, a tree cannot draw more rows than have any weight.
        available = n_rows if weights is None or self.bootstrap else int(np.count_nonzero(weights))
        if isinstance(self.max_samples, str):
            return min(_AUTO_SAMPLES, available)
        if not isinstance(self.max_samples, Integral):
            return min(max(1, int(self.max_samples * n_rows)), available)
        if self.max_samples > available:
            warnings.warn(
                f"max_samples ({self.max_samples}) is greater than the total number of samples "
                f"({available}). max_samples will be set to n_samples for estimation.",
                stacklevel=4,
            )
        return min(int(self.max_samples), available)

    def _height_limit(self) -> int:
        """ceil(log2(max_samples_)), and at least 1."""
        return max(1, (int(self.max_samples_) - 1).bit_length())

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
        return self._scores(self._features(X))

    def _scores(self, X: Features) -> NDArray[np.float64]:
        with running("Scoring rows", self.n_jobs, self.verbose) as execution:
            relative_lengths = _core.predict(self._forest, X, False, execution)[:, 0]
        return -(2.0**-relative_lengths)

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
        return self.score_samples(X) - self.offset_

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
    def estimator_(self) -> BaseEstimator:
        """An unfitted scikit-learn tree with the settings of those in `estimators_`."""
        self._require_fitted()
        return ExtraTreeRegressor(max_features=1, max_depth=self._height_limit())

    @property
    def estimators_features_(self) -> list[NDArray[np.int32]]:
        """The features that each tree saw, rising. Redrawn from the seeds at each access."""
        self._require_fitted()
        trees = zip(self._forest.seeds.tolist(), self._subspace_sizes.tolist(), strict=True)
        return [_core.draw_subspace(seed, self.n_features_in_, size) for seed, size in trees]
