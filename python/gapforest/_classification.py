"""What forests do with class labels."""

from typing import Any, ClassVar
from warnings import warn

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Bunch, Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from gapforest._execution import running
from gapforest._oob import OutOfBagRun
from gapforest._supervised import SupervisedForest
from gapforest._validation import as_target_table, check_weights

# Keeps Breiman's outlier score finite.
_EPSILON = 1e-5


def _accuracy(given: NDArray[Any], predicted: NDArray[Any]) -> float:
    """The share of rows whose every output is right."""
    return float((given == predicted).reshape(len(given), -1).all(axis=1).mean())


class ForestClassifier(ClassifierMixin, SupervisedForest):
    """The base of the two classifiers."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SupervisedForest._parameter_constraints,
        "criterion": [StrOptions({"gini", "entropy", "log_loss"})],
        "class_weight": [StrOptions({"balanced", "balanced_subsample"}), dict, list, None],
        "voting": [StrOptions({"soft", "hard"})],
    }
    _default_score = _accuracy

    class_weight: Any
    voting: str

    classes_: Any
    n_classes_: Any

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        assert tags.classifier_tags is not None
        tags.classifier_tags.multi_label = True
        return tags

    def _votes_hard(self) -> bool:
        return self.voting == "hard"

    def _classes(self) -> list[NDArray[Any]]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _by_output(self, slots: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        if self.n_outputs_ == 1:
            return [slots]
        return np.split(slots, np.cumsum(self.n_classes_)[:-1], axis=1)

    def _one_or_all(self, by_output: list[Any]) -> Any:
        return by_output[0] if self.n_outputs_ == 1 else by_output

    # Fitting

    def _read_targets(self, y: Any, n_rows: int) -> NDArray[Any]:
        labels = as_target_table(y, n_rows, self)
        try:
            check_classification_targets(labels)
        except TypeError as error:
            raise ValueError(f"y has missing labels, or labels of mixed types: {error}") from error
        return labels

    def _encode_targets(self, y: NDArray[Any]) -> NDArray[np.float64]:
        numbers = np.empty(y.shape)
        for output, classes in enumerate(self._classes()):
            number_of = {label: number for number, label in enumerate(classes.tolist())}
            labels, places = np.unique(y[:, output], return_inverse=True)
            try:
                numbers[:, output] = np.take([number_of[each] for each in labels.tolist()], places)
            except KeyError as error:
                raise ValueError(
                    f"y has the class {error}, which is not in the forest's training data."
                ) from None
        return numbers

    def _learn_targets(
        self, y: NDArray[Any], weights: NDArray[np.float64] | None, classes: Any
    ) -> tuple[NDArray[np.float64], dict[str, Any]]:
        if not self.__sklearn_is_fitted__():
            classes = classes or [np.unique(column) for column in y.T]
            self.classes_ = self._one_or_all(classes)
            self.n_classes_ = self._one_or_all([len(each) for each in classes])
        if self.oob_score and type_of_target(y) == "multiclass-multioutput":
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: oob_score takes "
                "several outputs only if each is binary."
            )
        targets = self._encode_targets(y)
        if isinstance(self.class_weight, str) and self.warm_start:
            warn(
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for '
                "warm_start, unless every fit is on the same data; pass a dict of weights instead.",
                stacklevel=5,
            )
        balance = bool(self.bootstrap) and self.class_weight == "balanced_subsample"
        if self.class_weight is not None and not balance:
            factors = self._class_factors(targets.astype(np.intp), weights)
            weights = check_weights(
                factors if weights is None else factors * weights, "class_weight"
            )
        n_classes = [len(each) for each in self._classes()]
        return targets, {"n_classes": n_classes, "weights": weights, "balance": balance}

    def _class_factors(
        self, numbers: NDArray[np.intp], weights: NDArray[np.float64] | None
    ) -> NDArray[np.float64]:
        """By row, the product over outputs of its class's weight."""
        factors = np.ones(len(numbers))
        if isinstance(self.class_weight, str):
            for column in numbers.T:
                totals = np.bincount(column, weights)
                totals_by_row = np.where(totals > 0, totals, np.inf)[column]
                factors *= totals.sum() / (np.count_nonzero(totals) * totals_by_row)
            return factors
        given = self.class_weight if isinstance(self.class_weight, list) else [self.class_weight]
        if len(given) != self.n_outputs_ or not all(isinstance(each, dict) for each in given):
            raise ValueError(
                f"class_weight must hold one dict for each of the {self.n_outputs_} outputs."
            )
        for column, classes, by_class in zip(numbers.T, self._classes(), given, strict=True):
            factors *= compute_class_weight(by_class, classes=classes, y=classes)[column]
        return factors

    def _keep_oob(self, means: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[Any]:
        by_output = self._by_output(means)
        shares = np.zeros((len(y), max(each.shape[1] for each in by_output), self.n_outputs_))
        for output, each in enumerate(by_output):
            shares[:, : each.shape[1], output] = each
        shares[np.isnan(means[:, 0])] = np.nan
        self.oob_decision_function_ = self._drop_single_output(shares)
        self.oob_margin_ = self._drop_single_output(_margins(shares, y.astype(np.intp)))
        return self._drop_single_output(shares.argmax(axis=1))

    # Prediction

    def predict_proba(self, X: Any) -> Any:
        """Predict the share of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        p : ndarray of shape (n_samples, n_classes), or a list of them for several outputs
            Columns are in the order of `classes_`.
        """
        return self._one_or_all(self._by_output(self._means(X)))

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return self._one_or_all(self._by_output(np.log(self._means(X))))

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class with the largest share; ties go to the first in `classes_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        outputs = zip(self._by_output(self._means(X)), self._classes(), strict=True)
        labels: list[NDArray[Any]] = [classes[p.argmax(axis=1)] for p, classes in outputs]
        return labels[0] if len(labels) == 1 else np.column_stack(labels)

    # Auditing labels

    def _class_numbers(self, purpose: str) -> NDArray[np.intp]:
        training, _ = self._stored(purpose)
        if self.n_outputs_ > 1:
            raise ValueError(f"{purpose} needs a forest with a single output.")
        assert training.y is not None
        return training.y[:, 0].astype(np.intp)

    def label_issues(self) -> Bunch:
        """List the training rows whose out-of-bag vote goes against their label, worst first.

        The forest must have been fitted with `oob_score`, or hold leaf samples.

        Returns
        -------
        issues : sklearn.utils.Bunch
            ``rows``, their ``given`` and ``suggested`` labels, and their negative ``margin``.
        """
        training = self._checked_training("label_issues")
        if training.scheme == "all_rows":
            raise ValueError("label_issues needs a forest fitted with bootstrap=True.")
        if self.n_outputs_ > 1:
            raise ValueError("label_issues needs a forest with a single output.")
        if hasattr(self, "oob_margin_"):
            assert training.y is not None
            shares, given = self.oob_decision_function_, training.y[:, 0].astype(np.intp)
        else:
            given = self._class_numbers("Without oob_score=True, label_issues")
            run = OutOfBagRun(self, training, self._votes_hard())
            shares = run.predictions(self._forest, self._stored("label_issues")[1])
        margins = _margins(shares, given)
        rows = np.argsort(margins, kind="stable")[: np.count_nonzero(margins < 0)]
        return Bunch(
            rows=rows,
            given=self.classes_[given[rows]],
            suggested=self.classes_[shares[rows].argmax(axis=1)],
            margin=margins[rows],
        )

    def outlier_scores(self, *, kind: str = "gap", normalize: bool = True) -> NDArray[np.float64]:
        """Score how little each training row shares its leaves with the rest of its class.

        Parameters
        ----------
        kind : {"gap", "original", "oob"}, default="gap"
            As for `proximity`. The matrix is never held.
        normalize : bool, default=True
            Whether to measure each score from its class's median, in mean absolute deviations.

        Returns
        -------
        scores : ndarray of shape (n_training_rows,)
            The higher, the odder; NaN for a row without proximities.
        """
        numbers = self._class_numbers("outlier_scores")
        queries = self._queries("outlier_scores", None, kind)
        with running("Scoring outliers", self.n_jobs, self.verbose) as execution:
            closeness = queries.squared_proximity_to_class(numbers, execution)
        scores = len(numbers) / (_EPSILON + closeness)
        if normalize:
            scored = np.flatnonzero(~np.isnan(scores))
            by_class = scored[np.argsort(numbers[scored], kind="stable")]
            for rows in np.split(by_class, np.flatnonzero(np.diff(numbers[by_class])) + 1):
                if rows.size:
                    excess = scores[rows] - np.median(scores[rows])
                    scores[rows] = np.maximum(excess / (_EPSILON + np.abs(excess).mean()), 0)
        return scores


def _margins(shares: NDArray[np.float64], given: NDArray[np.intp]) -> NDArray[np.float64]:
    """The share of the given class less the largest other. Classes lie along axis 1."""
    places = np.expand_dims(given, 1)
    others = shares.copy()
    np.put_along_axis(others, places, 0, axis=1)
    margins: NDArray[np.float64] = np.take_along_axis(shares, places, 1)[:, 0] - others.max(axis=1)
    return margins
