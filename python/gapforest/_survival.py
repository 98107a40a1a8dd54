"""The survival forest: its signature, its documentation and its own methods."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from gapforest._analysis import curves, prediction
from gapforest._data.lifetimes import as_lifetimes
from gapforest._data.weights import as_weights
from gapforest._estimators.docstrings import documented
from gapforest._estimators.supervised import SupervisedForest
from gapforest._fit.options import SurvivalOptions
from gapforest._fit.survival import concordance, score_risks
from gapforest._model import FittedForest, Training
from gapforest._persistence import register
from gapforest._tuning.scoring import Score

_ATTRIBUTES = """unique_times_ : ndarray of shape (n_times,)
    The distinct times of the training rows that have weight, rising.
is_event_time_ : ndarray of shape (n_times,)
    Whether an event happened at each.
oob_prediction_ : ndarray of shape (n_samples,)
    With `oob_score`: the out-of-bag risks; NaN for a row that every tree drew.
oob_score_ : float
    With `oob_score`: their concordance. Rows count by `sample_weight`.
n_estimators_ : int
    The number of trees grown.
estimators_samples_ : list of ndarray
    The rows that each tree drew.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each feature's share of the gain in likelihood. Prefer `oob_importance`."""

_NO_TREES = "scikit-learn has no survival trees. Use to_onnx to export the risk."


@register
@documented(SurvivalOptions, _ATTRIBUTES)
class RandomSurvivalForest(SupervisedForest):
    """Predict the time to an event, from rows that may be censored, with log-rank trees.

    It takes the place of scikit-survival's namesake. `y` holds, for each row, whether the event
    happened and the time of the event or of censoring: as a structured array, a frame, or any two
    columns. Durations are read as days. `explain`, `partial_dependence` and `to_onnx` are of the
    risk that `predict` gives.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from gapforest import RandomSurvivalForest
    >>> X, y = [[0], [1]] * 20, [(True, 2.0), (False, 9.0)] * 20
    >>> forest = RandomSurvivalForest(random_state=0).fit(X, y)
    >>> forest.predict_survival_function([[0], [1]], return_array=True, times=[1, 5])
    array([[1., 0.],
           [1., 1.]])
    """

    oob_prediction_: NDArray[np.float64]

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 6,
        min_samples_leaf: float = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: float | None = None,
        low_memory: bool = False,
        splitter: str = "histogram",
        max_features_per_tree: float | None = None,
        categorical_features: Any = "from_dtype",
        store_leaf_samples: bool = True,
    ) -> None:
        self._keep_parameters(locals())

    def _options(self) -> SurvivalOptions:
        return SurvivalOptions.of(self)

    def _is_own_kind(self, model: FittedForest) -> bool:
        return model.training.timeline is not None

    def _own_measure(self, training: Training) -> Score:
        stages = training.y
        assert stages is not None
        return lambda risks, weights: concordance(stages, risks, weights)

    @property
    def unique_times_(self) -> NDArray[np.float64]:
        """The distinct training times, rising, at which curves are given by default."""
        return curves.timeline_of(self._fitted()).times.copy()

    @property
    def is_event_time_(self) -> NDArray[np.bool_]:
        """For each of `unique_times_`, whether an event happened then."""
        return curves.timeline_of(self._fitted()).is_event.copy()

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict the risk: the cumulative hazard, summed over the training data's event times.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        risk : ndarray of shape (n_samples,)
            The higher, the sooner the event.
        """
        return prediction.predict(self._fitted(), self._read(X), False, self._runtime())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance index of `predict` on `X`.

        Of the pairs of rows in which one outlived the other's event, it is the share that the risks
        put in that order, with ties counted half. A pair weighs the product of its rows' weights.
        """
        risks = self.predict(X)
        lifetimes = as_lifetimes(y, len(risks), type(self).__name__)
        return score_risks(lifetimes, risks, as_weights(sample_weight, len(risks)))

    def predict_survival_function(
        self, X: Any = None, return_array: bool = False, *, times: Any = None
    ) -> NDArray[Any]:
        """Predict the chance of no event by each time: the mean of the leaves' Kaplan-Meier curves.

        Needs leaf samples.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features), optional
            New rows. By default the training rows, out of bag.
        return_array : bool, default=False
            Whether to return the values rather than functions.
        times : array-like of float, optional
            In any order; by default `unique_times_`. Past the last of those, curves stay level.

        Returns
        -------
        curves : ndarray of shape (n_queries, n_times), or (n_queries,) of step functions
            A function is called with times, and has its own as ``x`` and its values as ``y``.
            It steps only at `times`. Values are NaN for a training row never out of bag.

        Raises
        ------
        MemoryError
            Before the work, if the result would take over half the memory.
        """
        return self._curves(X, times, is_hazard=False, return_array=return_array)

    def predict_cumulative_hazard_function(
        self, X: Any = None, return_array: bool = False, *, times: Any = None
    ) -> NDArray[Any]:
        """Predict the cumulative hazard: the mean of the leaves' Nelson-Aalen curves.

        Parameters
        ----------
        X, return_array, times
            As for `predict_survival_function`.

        Returns
        -------
        curves : ndarray of shape (n_queries, n_times), or (n_queries,) of step functions
        """
        return self._curves(X, times, is_hazard=True, return_array=return_array)

    def _curves(self, X: Any, times: Any, *, is_hazard: bool, return_array: bool) -> NDArray[Any]:
        if not isinstance(return_array, bool | np.bool_):
            raise ValueError(
                f"return_array must be True or False, not {return_array!r}. Times go by name: "
                "times=[...]."
            )
        model, features, runtime = self._fitted(), self._read_new(X), self._runtime()
        return curves.predict_curves(
            model, features, times, runtime, is_hazard=is_hazard, return_array=return_array
        )

    def oob_permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        scoring: str | None = None,
        feature_groups: Mapping[Any, Any] | None = None,
        random_state: Any = None,
    ) -> NoReturn:
        """Not available, and raises ValueError. Use `oob_importance`."""
        raise ValueError(
            "oob_permutation_importance needs a loss for each row, and a censored row has none. "
            "Use oob_importance, or sklearn.inspection.permutation_importance on held-out rows."
        )

    def _export_arguments(self) -> NoReturn:
        raise ValueError(_NO_TREES)

    @property
    def estimator(self) -> NoReturn:
        """Not available: scikit-learn has no survival trees."""
        raise AttributeError(_NO_TREES)

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.target_tags.required, tags.target_tags.multi_output = True, False
        return tags
