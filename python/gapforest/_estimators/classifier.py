"""What forests do with class labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Bunch, Tags

from gapforest._analysis import audit, calibration, labels, prediction, sets
from gapforest._data.targets import require_complete, without_bytes
from gapforest._estimators.supervised import SupervisedForest
from gapforest._fit.options import ClassifierOptions
from gapforest._model import FittedForest


def _one_or_all(by_output: list[Any]) -> Any:
    """scikit-learn's results are lists only if there are several outputs."""
    return by_output[0] if len(by_output) == 1 else by_output


class ForestClassifier(ClassifierMixin, SupervisedForest):
    """The base of the two classifiers."""

    voting: str

    n_classes_: Any
    oob_decision_function_: NDArray[np.float64]
    oob_margin_: NDArray[np.float64]

    def _options(self) -> ClassifierOptions:
        return ClassifierOptions.of(self, **self._fixed_options)

    def _is_own_kind(self, model: FittedForest) -> bool:
        return model.classes is not None and model.isolation is None and model.n_real_rows is None

    def _attributes(self, model: FittedForest) -> dict[str, Any]:
        counts = _one_or_all(model.forest.n_classes or [])
        return super()._attributes(model) | {"n_classes_": counts}

    def _exported_attributes(self) -> dict[str, Any]:
        return super()._exported_attributes() | {"classes_": self.classes_}

    def _votes_hard(self) -> bool:
        return self.voting == "hard"

    @property
    def classes_(self) -> Any:
        """The labels, or a list of them for several outputs. Assigning renames them."""
        return _one_or_all(self._fitted().classes or [])

    @classes_.setter
    def classes_(self, names: Any) -> None:
        model = self._fitted()
        classes = [np.asarray(each) for each in (names if model.n_outputs > 1 else [names])]
        if [each.shape for each in classes] != [each.shape for each in model.classes or []]:
            raise ValueError("classes_ must keep one label for each class.")
        self._adopt(replace(model, classes=classes))

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        assert tags.classifier_tags is not None
        tags.classifier_tags.multi_label = True
        return tags

    def _shares(self, X: Any) -> list[NDArray[np.float64]]:
        model = self._fitted()
        slots = prediction.means(model, self._read(X), self._votes_hard(), self._runtime())
        return model.split_slots(slots)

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
        return _one_or_all(self._shares(X))

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return _one_or_all([np.log(each) for each in self._shares(X)])

    def predict_calibrated_proba(self, X: Any = None) -> NDArray[np.float64]:
        """Predict probabilities that come true as often as they say, without a further fit.

        They are calibrated on the out-of-bag shares. They follow `sample_weight`, and undo
        `class_weight`. They need `bootstrap`, one output, and `oob_score` or leaf samples; if
        weights put a class in nearly every bag, leaf samples.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features), optional
            New rows. By default the training rows, out of bag.

        Returns
        -------
        p : ndarray of shape (n_queries, n_classes)
            Columns are in the order of `classes_`; NaN for a training row that was never out of
            bag. The likeliest class need not be that of `predict`.
        """
        model, features, runtime = self._fitted(), self._read_new(X), self._runtime()
        return calibration.calibrated_probabilities(model, features, self._votes_hard(), runtime)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class with the largest share; ties go to the first in `classes_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        model, features = self._fitted(), self._read(X)
        return prediction.predict(model, features, self._votes_hard(), self._runtime())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows of `X`, by weight, for which `predict` gives `y`."""
        require_complete(y, "y")
        require_complete(sample_weight, "sample_weight")
        given, predicted = without_bytes(y), without_bytes(self.predict(X))
        return float(accuracy_score(given, predicted, sample_weight=sample_weight))

    def predict_set(
        self, X: Any = None, *, coverage: float = 0.9, per_class: bool = True
    ) -> NDArray[np.bool_]:
        """Predict a set of classes that holds the true one for a given share of rows.

        Sets are calibrated on the out-of-bag shares, weighted by `sample_weight`. They need
        `bootstrap`, and `oob_score` or leaf samples.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features), optional
            New rows. By default the training rows, out of bag.
        coverage : float, default=0.9
            The share of rows like the training rows whose class is to be in its set.
        per_class : bool, default=True
            Whether that is to hold within each class, and not only overall, where a rare class
            can be left out of every set. A class with too few rows for `coverage` takes the
            overall limit, with a warning.

        Returns
        -------
        members : ndarray of bool, of shape (n_queries, n_classes)
            Columns are in the order of `classes_`. A set always holds the predicted class.
        """
        model, features, runtime = self._fitted(), self._read_new(X), self._runtime()
        hard_voting = self._votes_hard()
        return sets.predict_set(model, features, coverage, per_class, hard_voting, runtime)

    def label_issues(self, X: Any = None, y: Any = None, *, method: str = "confident") -> Bunch:
        """List the rows whose label the forest doubts, worst first.

        A class of which the forest recognises under a quarter out of bag, or no more than chance
        would, cannot be audited: none of its rows is listed, and a warning says so. Nor is a
        training row of weight 0 listed.

        Parameters
        ----------
        X, y : optional
            Rows and their labels; by default the training rows. Training rows are recognised in
            `X`, and are always judged out of bag.
        method : {"confident", "margin"}, default="confident"
            "confident" measures each share against what is usual for that class, and so is fair
            to rare classes. "margin" lists every row whose vote goes against its label. Only
            "margin" on new rows works without `bootstrap`, and `oob_score` or leaf samples.

        Returns
        -------
        issues : sklearn.utils.Bunch
            ``rows``, their ``given`` and ``suggested`` labels, and their ``margin``.
        """
        model, (features, given) = self._fitted(), self._read_labelled(X, y)
        hard_voting = self._votes_hard()
        return labels.label_issues(model, features, given, method, hard_voting, self._runtime())

    def outlier_scores(
        self, X: Any = None, y: Any = None, *, kind: str = "gap", normalize: bool = True
    ) -> NDArray[np.float64]:
        """Score how little each row shares its leaves with the training rows of its class.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features), optional
            By default the training rows. Those are recognised in `X` too, and are always judged
            out of bag.
        y : array-like of shape (n_queries,), optional
            The labels of `X`. By default the predicted ones, or the training rows' own.
        kind : {"gap", "original", "oob"}, default="gap"
            As for `proximity`. The matrix is never held.
        normalize : bool, default=True
            Whether to measure each score from the median of its class's training rows, in their
            mean absolute deviations.

        Returns
        -------
        scores : ndarray of shape (n_queries,)
            The higher, the odder; NaN for a training row of weight 0, or without proximities.
        """
        model, (features, given) = self._fitted(), self._read_labelled(X, y)
        classes = None if given is None else given[:, 0].astype(np.intp)
        hard_voting, runtime = self._votes_hard(), self._runtime()
        return audit.outlier_scores(model, features, classes, kind, normalize, hard_voting, runtime)
