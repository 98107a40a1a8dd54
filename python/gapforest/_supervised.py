"""What the classifiers and regressors share: the fit, and the out-of-bag figures."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self
from warnings import warn

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Bunch
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from gapforest import _core, _options
from gapforest._base import NO_NEW_TREES, InspectableForest
from gapforest._categories import Categories
from gapforest._execution import running
from gapforest._oob import OutOfBagRun, warn_never_out_of_bag
from gapforest._options import COUNT, NOT_NEGATIVE, SHARE, SIZE_CONSTRAINTS
from gapforest._proximity import NeighbourMethods
from gapforest._training import GrowerFactory, LocalGrower, Plan, Training
from gapforest._validation import Features, as_weights

SPLITTERS = {"splitter": [StrOptions({"histogram", "exact", "oblique"})]}
_SAME_CRITERIA = {"log_loss": "entropy", "friedman_mse": "squared_error"}


class SupervisedForest(MultiOutputMixin, NeighbourMethods, InspectableForest, metaclass=ABCMeta):
    """A forest that learns from targets. Subclasses say what the targets are."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **InspectableForest._parameter_constraints,
        **SIZE_CONSTRAINTS,
        "max_features": [COUNT, SHARE, StrOptions({"sqrt", "log2"}), None],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "ccp_alpha": [NOT_NEGATIVE],
        "max_samples": [None, Interval(RealNotInt, 0.0, None, closed="neither"), COUNT],
        "monotonic_cst": ["array-like", None],
        "max_features_per_tree": [COUNT, SHARE, None],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "oob_target_error": [NOT_NEGATIVE, None],
        "n_iter_no_change": [COUNT, None],
        "tol": [NOT_NEGATIVE],
        "store_leaf_samples": ["boolean"],
    }
    _default_score: ClassVar[Callable[..., Any]]

    criterion: str
    max_features: float | str | None
    bootstrap: bool
    oob_score: bool | Callable[..., Any]
    ccp_alpha: float
    max_samples: float | None
    monotonic_cst: Any
    max_features_per_tree: float | None
    categorical_features: Any
    oob_target_error: float | None
    n_iter_no_change: int | None
    tol: float
    store_leaf_samples: bool

    n_outputs_: int
    oob_error_curve_: NDArray[np.float64]

    @abstractmethod
    def _read_targets(self, y: Any, n_rows: int) -> NDArray[Any]:
        """Validated labels or numbers, with the one or two dimensions that they came in."""

    @abstractmethod
    def _encode_targets(self, y: NDArray[Any]) -> NDArray[np.float64]:
        """Rows x outputs, as the core takes them, in a new array."""

    @abstractmethod
    def _learn_targets(
        self, y: NDArray[Any], weights: NDArray[np.float64] | None, classes: Any
    ) -> tuple[NDArray[np.float64], dict[str, Any]]:
        """The encoded targets, and the `Training.describe` arguments that depend on them."""

    @abstractmethod
    def _keep_oob(self, means: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[Any]:
        """Set the attributes that hold the OOB predictions; return them in the form of `y`."""

    def _votes_hard(self) -> bool:
        return False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest. If that fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            NaN is a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            With `bootstrap`, each row's relative chance of being drawn; without, its weight.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        make_grower: GrowerFactory = LocalGrower,
        categories: Categories | None = None,
        classes: list[NDArray[Any]] | None = None,
    ) -> Self:
        """`categories` and `classes` are those of a whole table, if X is only a part of it."""
        self._check_parameters()
        is_complete = self._keeps_earlier_fit() and len(self) == self.n_estimators
        if is_complete and not self._needs_oob():
            warn(NO_NEW_TREES, stacklevel=3)
            return self
        with self._refitting():
            features = self._training_features(X, self.categorical_features, categories)
            training = self._describe(features, y, sample_weight, classes)
            plan = self._plan(features, training)
            run = None
            if self._needs_oob():
                if not self._continues(training):
                    raise ValueError(
                        "Out-of-bag figures need all trees to share one training table, but this "
                        "warm start has other data, weights or sampling parameters. Set "
                        "warm_start=False, or switch off oob_score and the stopping rules."
                    )
                run = OutOfBagRun(self, training, self._votes_hard())
            leaves = self._add_trees(
                features,
                plan,
                keep_leaves=self.store_leaf_samples,
                run=run,
                make_grower=make_grower,
            )
            # Those of an earlier warm start would describe fewer trees.
            for name in [name for name in vars(self) if name[:4] == "oob_" and name[-1] == "_"]:
                delattr(self, name)
            if run is not None and leaves is not None:
                self.oob_error_curve_ = np.array(run.errors)
                if self.oob_score:
                    self._score_oob(run.predictions(self._forest, leaves), training)
        return self

    def _needs_oob(self) -> bool:
        has_rule = self.oob_target_error is not None or self.n_iter_no_change is not None
        return self.bootstrap and (bool(self.oob_score) or has_rule)

    def _check_parameters(self) -> None:
        self._validate_params()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        if not self.bootstrap and (self.oob_score or self.oob_target_error is not None):
            raise ValueError(
                "Out of bag estimation only available if bootstrap=True; oob_score and "
                "oob_target_error need it."
            )
        # No error, because scikit-learn's checks set this on any estimator that has it.
        if not self.bootstrap and self.n_iter_no_change is not None:
            warn(
                "n_iter_no_change needs bootstrap=True. No row is out of bag, so the rule cannot "
                "fire and all trees are grown.",
                stacklevel=4,
            )

    def _describe(self, X: Features, y: Any, sample_weight: Any, classes: Any) -> Training:
        n_rows = X.shape[0]
        table = self._read_targets(y, n_rows)
        if table.shape[1:] == (1,):
            warn(
                "A column-vector y was passed when a 1d array was expected. Please change the "
                "shape of y to (n_samples,), for example using ravel().",
                DataConversionWarning,
                stacklevel=4,
            )
        table = table.reshape(n_rows, -1)
        if self.__sklearn_is_fitted__() and table.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y has {table.shape[1]} outputs, but the earlier trees have {self.n_outputs_}."
            )
        self.n_outputs_ = table.shape[1]
        targets, sampling = self._learn_targets(table, as_weights(sample_weight, X), classes)
        if self.bootstrap:
            sampling["scheme"] = "with_replacement"
            sampling["n_draws"] = _options.draw_count(self.max_samples, n_rows, sampling["weights"])
        return Training.describe(X, targets, self.n_jobs, **sampling)

    def _plan(self, X: Features, training: Training) -> Plan:
        n_rows, n_features = X.shape
        wanted = self.max_features_per_tree
        if isinstance(wanted, Integral) and wanted > n_features:
            raise ValueError(f"max_features_per_tree={wanted}, but X has {n_features} features.")
        subspace_size = _options.feature_count(wanted, n_features)
        options = {
            **_options.size_limits(self, n_rows),
            "ccp_alpha": float(self.ccp_alpha),
            "max_features_per_tree": subspace_size,
            "max_features": _options.feature_count(self.max_features, subspace_size),
            "categorical": [levels is not None for levels in self._categories or []],
            "monotonic": _options.monotonic_signs(
                self.monotonic_cst, n_features, self.n_outputs_, training.n_classes
            ),
        }
        criterion = _SAME_CRITERIA.get(self.criterion, self.criterion)
        # Extra trees have no such parameter.
        splitter = getattr(self, "splitter", "random")
        return Plan(training, criterion, splitter, options, _options.draw_seed(self.random_state))

    def _score_oob(self, means: NDArray[np.float64], training: Training) -> None:
        assert training.y is not None
        if training.n_classes is not None:
            # `label_issues` needs the labels, with or without leaf samples.
            self._training = training
        predicted = self._keep_oob(means, training.y)
        is_covered = ~np.isnan(means[:, 0])
        consequence = "their OOB predictions are NaN and count in no OOB figure"
        warn_never_out_of_bag(self, training, np.flatnonzero(~is_covered), consequence)
        score = self.oob_score if callable(self.oob_score) else type(self)._default_score
        given = self._drop_single_output(training.y.astype(predicted.dtype))[is_covered]
        self.oob_score_ = score(given, predicted[is_covered]) if len(given) else float("nan")

    def _drop_single_output(self, by_output: NDArray[Any]) -> NDArray[Any]:
        return by_output[..., 0] if self.n_outputs_ == 1 else by_output

    def _means(self, X: Any) -> NDArray[np.float64]:
        """Rows x slots: the mean over trees."""
        features = self._features(X)
        with running("Predicting", self.n_jobs, self.verbose) as execution:
            return _core.predict(self._forest, features, self._votes_hard(), execution)

    def _training_targets(self, y: Any, training: Training) -> NDArray[np.float64]:
        if y is None and training.y is not None:
            return training.y
        table = self._read_targets(y, training.n_rows).reshape(training.n_rows, -1)
        if table.shape[1] != self.n_outputs_:
            raise ValueError("y is not the training data; it has another number of outputs.")
        targets = self._encode_targets(table)
        training.check_targets(targets, self.n_jobs)
        return targets

    def oob_permutation_importance(self, X: Any, y: Any, *, random_state: Any = None) -> Bunch:
        """Measure what each tree loses when a feature is shuffled among its out-of-bag rows.

        Parameters
        ----------
        X, y
            The training data, in its order. Any other data is refused.
        random_state : int or numpy.random.RandomState, optional
            Fixes the shuffles.

        Returns
        -------
        result : sklearn.utils.Bunch
            ``importances`` (features x trees) is the drop in accuracy or the rise in mean squared
            error; ``importances_mean`` and ``importances_std`` are over trees; ``z_scores`` is the
            mean over its standard error; ``normalized`` is the positive means, summing to 1.
        """
        training = self._checked_training("oob_permutation_importance")
        if training.scheme == "all_rows":
            raise ValueError(
                "oob_permutation_importance needs a forest fitted with bootstrap=True."
            )
        features = self._features(X)
        training.check_features(features, self.n_jobs)
        targets = training.with_targets(self._training_targets(y, training)).targets()
        leaves = self._earlier_leaves(features, training)
        seed = _options.draw_seed(random_state)
        with running("Shuffling features", self.n_jobs, self.verbose) as execution:
            rises = _core.permutation_importances(
                self._forest, features, targets, leaves, seed, execution
            )
        return _summarise(rises.T)


def _summarise(importances: NDArray[np.float64]) -> Bunch:
    mean, std = importances.mean(axis=1), importances.std(axis=1)
    error = std / np.sqrt(importances.shape[1])
    positive = np.maximum(mean, 0)
    return Bunch(
        importances=importances,
        importances_mean=mean,
        importances_std=std,
        z_scores=np.divide(mean, error, out=np.zeros_like(mean), where=error > 0),
        normalized=positive / (positive.sum() or 1),
    )
