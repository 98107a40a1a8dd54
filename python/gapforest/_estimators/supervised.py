"""What the classifiers and regressors share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin
from sklearn.utils import Bunch

from gapforest._analysis import audit, dependence, importance, oob, shap
from gapforest._data.features import Features
from gapforest._estimators.leaves import LeafForest
from gapforest._fit.options import SupervisedOptions
from gapforest._fit.supervised import fit_supervised
from gapforest._io.onnx import to_onnx
from gapforest._model import FittedForest, Training
from gapforest._tuning.scoring import Score, neg_squared_error

if TYPE_CHECKING:
    from onnx import ModelProto


class SupervisedForest(MultiOutputMixin, LeafForest):
    """A forest that learns from targets."""

    # Groups that are routed to a splitter reach the forest only if it asks for them too.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    # Options that the kind of forest settles, and that are no parameters of it.
    _fixed_options: ClassVar[dict[str, Any]] = {}

    oob_score_: Any
    oob_error_curve_: NDArray[np.float64]

    @abstractmethod
    def _options(self) -> SupervisedOptions: ...

    def _attributes(self, model: FittedForest) -> dict[str, Any]:
        return super()._attributes(model) | model.oob.attributes()

    def _votes_hard(self) -> bool:
        return False

    def _own_measure(self, training: Training) -> Score:
        """How a search scores out-of-bag predictions, unless it is given a scorer."""
        return neg_squared_error(training)

    def _read_labelled(
        self, X: Any, y: Any
    ) -> tuple["Features | None", NDArray[np.float64] | None]:
        """New rows and their encoded targets, as far as they are given."""
        if X is None and y is not None:
            raise ValueError("y belongs to new rows X; leave out both for the training rows.")
        features = self._read_new(X)
        if features is None or y is None:
            return features, None
        return features, self._fitted().read_targets(y, features.shape[0], type(self).__name__)

    def _most_outlying(self, scores: NDArray[np.float64]) -> NDArray[np.intp]:
        """The training rows that have a score, worst first, as lists and plots show them."""
        return audit.most_outlying(self._fitted(), scores, self._votes_hard(), self._runtime())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest. If that fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            NaN is a missing value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            With `bootstrap`, each row's relative chance of being drawn; without, or with
            `groups`, its weight.
        groups : array-like of shape (n_samples,), optional
            For rows that are not independent, such as the visits of one patient. Bags then draw
            whole groups, so no out-of-bag figure leans on a row's own group. Needs `bootstrap`.

        Returns
        -------
        self
        """
        options, earlier = self._options(), self._earlier()
        return self._adopt_grown(
            fit_supervised(options, X, y, sample_weight, groups, earlier=earlier)
        )

    def explain(self, X: Any) -> Bunch:
        """Split each row's output into a base value and exact SHAP values, one for each feature.

        The output is `predict_proba` or `predict`. A feature that is left out follows both
        children of its splits, in proportion to their training weight.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        explanation : sklearn.utils.Bunch
            For `plot.contributions`, or ``shap.Explanation(**explanation)``. ``values`` is rows x
            features and ``base_values`` has one a row; both have a last axis of classes or targets
            if there are several. ``data`` is X as floats, with times as seconds and text levels as
            their numbers; ``display_data`` has those cells as times and text, or is None if all
            columns are numbers. ``feature_names`` is a list or None.
            ``output_names`` has the classes of a single output as text, or is None.

        Raises
        ------
        ValueError
            If the forest has oblique splits.
        MemoryError
            Before the work, if the result would take over half the memory.
        """
        return shap.explain(self._fitted(), self._read(X), self._votes_hard(), self._runtime())

    def partial_dependence(
        self,
        X: Any,
        features: Any,
        *,
        kind: str = "average",
        grid_resolution: int = 50,
        percentiles: tuple[float, float] = (0.05, 0.95),
    ) -> Bunch:
        """Show how the output moves as one feature, or a pair, is set to each value of a grid.

        The output is `predict_proba` or `predict`. The values are those of scikit-learn's
        ``method="brute"``, from one walk of each tree for the whole grid.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The rows to average over, which also give the grid. Missing values are not in it.
        features : str, int, or a pair of them
            By name or position: numbers, times or levels.
        kind : {"average", "individual", "both"}, default="average"
            The last two add each row's own curve.
        grid_resolution : int, default=50
            The most values for a number or a time. Every level in X is used.
        percentiles : tuple of float, default=(0.05, 0.95)
            The ends of the grid, unless the column has fewer values than `grid_resolution`.

        Returns
        -------
        result : sklearn.utils.Bunch
            ``grid_values`` has an array for each feature, in the column's own type, and
            ``feature_names`` their names. ``average`` is outputs x the grid's axes, and
            ``individual`` outputs x rows x those axes. The outputs are the targets or the classes;
            of two classes, only the second.

        Raises
        ------
        MemoryError
            Before the work, if it would take over half the memory.
        """
        return dependence.partial_dependence(
            self._fitted(),
            X,
            features,
            type(self).__name__,
            self._votes_hard(),
            self._runtime(),
            kind=kind,
            grid_resolution=grid_resolution,
            percentiles=percentiles,
        )

    def to_onnx(self) -> "ModelProto":
        """Export the forest for ONNX Runtime. Needs the ``onnx`` extra.

        Returns
        -------
        model : onnx.ModelProto
            After a fit on an array it has one input, ``X``, of doubles. After a fit on a frame it
            has one for each column, by name and of shape rows x 1: text for levels, else doubles,
            with times in seconds. Its outputs are ``label`` and ``probabilities``, or
            ``prediction``.

        Raises
        ------
        ValueError
            If the forest has oblique splits, or is too large for an ONNX file.
        """
        return to_onnx(self._fitted(), self._votes_hard())

    def rebuild_leaf_samples(self, X: Any, y: Any = None) -> Self:
        """Recover the leaf samples of a forest fitted with ``store_leaf_samples=False``.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The training rows, in their order. Any other data is refused.
        y : array-like, optional
            The training targets.

        Returns
        -------
        self
        """
        model, features, runtime = self._fitted(), self._read(X), self._runtime()
        model.shared_training("rebuild_leaf_samples").check_features(features, runtime)
        targets = oob.training_targets(model, y, type(self).__name__, runtime)
        return self._adopt(oob.with_leaf_samples(model, features, targets, runtime))

    def oob_importance(self, *, feature_groups: Mapping[Any, Any] | None = None) -> Bunch:
        """Measure how much of the target each feature explains, on rows that the trees never saw.

        As an out-of-bag row goes down a tree, each change in the node's mean response is credited
        to the feature that was split. A feature's importance, its OOB gain, is the covariance of
        its credit with the target. A column gains nothing by fitting noise, nor by being correlated
        with another idle one. Columns that say the same about the target share its gain, as do the
        features of an oblique split. Rows count by their `sample_weight`. Needs leaf samples.

        Parameters
        ----------
        feature_groups : dict, optional
            Maps a name to the columns, by name or position, whose credits are added. Groups may
            overlap, and need not cover every column. By default each feature is its own group.

        Returns
        -------
        result : sklearn.utils.Bunch
            For `plot.importances`, with one entry for each group. ``importances_mean`` is the gain,
            in squared units of the target (summed over classes or targets); ``standard_errors`` are
            over rows, or over the `groups` of the fit, and at least the gain's estimated bias;
            ``z_scores`` is their ratio, which chance seldom takes above 3; ``normalized`` is the
            positive gains, summing to 1; ``feature_names`` names the groups.
        """
        return importance.oob_gain(self._fitted(), self._runtime(), feature_groups)

    def oob_permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        scoring: str | None = None,
        feature_groups: Mapping[Any, Any] | None = None,
        random_state: Any = None,
    ) -> Bunch:
        """Measure what each tree loses when a feature is shuffled among its out-of-bag rows.

        Rows count by their `sample_weight`. Shuffling makes rows that the data never holds, so
        correlated columns can score highly even if they are idle; `oob_importance` is free of that.

        Parameters
        ----------
        X, y
            The training data, in its order. Any other data is refused.
        scoring : str, optional
            For classifiers "neg_brier_score" (the default), "accuracy" or "balanced_accuracy"; for
            regressors "neg_mean_squared_error" (the default) or "neg_mean_absolute_error".
        feature_groups : dict, optional
            Maps a name to the columns, by name or position, that are shuffled together. Groups may
            overlap, and need not cover every column. By default each feature is its own group.
        random_state : int or numpy.random.RandomState, optional
            Fixes the shuffles.

        Returns
        -------
        result : sklearn.utils.Bunch
            ``importances`` (groups x trees) is the drop in the score; ``importances_mean`` and
            ``importances_std`` are over trees; ``standard_errors`` of that mean are over rows, or
            over the `groups` of the fit; ``z_scores`` is the mean over its standard error;
            ``normalized`` is the positive means, summing to 1; ``feature_names`` names the groups.
        """
        model, who = self._fitted(), type(self).__name__
        return importance.permutation_importance(
            model, self._read(X), y, random_state, who, self._runtime(), scoring, feature_groups
        )


def require_supervised(estimator: Any, who: str) -> None:
    if not isinstance(estimator, SupervisedForest):
        kind = estimator if isinstance(estimator, type) else type(estimator)
        given = "the class" if kind is estimator else "an instance of"
        raise TypeError(
            f"{who} needs one of gapforest's supervised forests, such as "
            f"gapforest.RandomForestClassifier(); got {given} {kind.__module__}.{kind.__name__}."
        )
