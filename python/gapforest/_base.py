"""What all six forests share: fitted state, input handling, warm starts and inspection."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils._sparse import _align_api_if_sparse

from gapforest import _categories, _core
from gapforest._categories import Categories
from gapforest._estimator import TableEstimator
from gapforest._execution import progress_bar, running
from gapforest._export import to_sklearn
from gapforest._options import COUNT
from gapforest._training import GrowerFactory, Leaves, LocalGrower, Plan, Training
from gapforest._validation import Features, is_ready

if TYPE_CHECKING:
    from gapforest._oob import OutOfBagRun

NO_NEW_TREES = "Warm-start fitting without increasing n_estimators does not fit new trees."


class BaseForest(TableEstimator):
    """The base of every forest.

    A subclass's `fit` runs inside `_refitting`: it reads X with `_training_features`, describes
    its trees in a `Plan`, and hands that to `_add_trees`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [COUNT],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
    }
    _private_state = ("_forest", "_leaves", "_training", "_categories")
    # The scikit-learn tree that `estimators_` is made of.
    _tree_class: ClassVar[type[BaseEstimator]]

    n_estimators: int
    n_jobs: int | None
    random_state: Any
    verbose: int
    warm_start: bool

    _forest: _core.Forest
    _leaves: Leaves | None = None
    _training: Training | None = None

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # Input

    def _features(self, X: Any) -> Features:
        """Validate new data, and return it as the core takes it."""
        self._require_fitted()
        is_plain = self._categories is None and "feature_names_in_" not in vars(self)
        if is_plain and is_ready(X, self.n_features_in_):
            ready: Features = X
            return ready
        return self._convert(X, reset=False)

    def _training_features(
        self, X: Any, categorical_features: Any = None, categories: Categories | None = None
    ) -> Features:
        """Validate the X of a fit, and learn its names and levels unless this is a warm start.

        Given `categories` are used in place of the levels that X holds.
        """
        if self.__sklearn_is_fitted__():
            return self._features(X)
        self._categories = categories or _categories.find_categories(X, categorical_features)
        return self._convert(X, reset=True)

    def _checked_training(self, purpose: str) -> Training:
        """The training record, for a method that needs every tree to share it."""
        self._require_fitted()
        if self._training is None:
            raise ValueError(f"{purpose} needs a record of the training rows; refit the forest.")
        self._training.require_one_table(purpose)
        return self._training

    # Fitting

    def _keeps_earlier_fit(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _missing_trees(self) -> range:
        """The numbers of the trees that this fit has to add."""
        n_grown = len(self._forest) if self.__sklearn_is_fitted__() else 0
        if self.n_estimators < n_grown:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={n_grown} when warm_start==True"
            )
        if self.n_estimators == n_grown:
            warnings.warn(NO_NEW_TREES, stacklevel=2)
        return range(n_grown, self.n_estimators)

    def _continues(self, training: Training) -> bool:
        """Whether any trees already grown were trained as `training` describes."""
        return self._training is None or training.continues(self._training)

    def _add_trees(
        self,
        X: Features,
        plan: Plan,
        *,
        keep_leaves: bool,
        run: "OutOfBagRun | None" = None,
        make_grower: GrowerFactory = LocalGrower,
    ) -> Leaves | None:
        """Grow up to `n_estimators` trees, or until `run` stops; set the private fitted state.

        Returns the leaves of all trees if they were needed, kept or not. `run` is only for a
        plan that `_continues` the forest.
        """
        trees = self._missing_trees()
        training = plan.training
        if not self._continues(training):
            if not trees:
                return None
            obstacle = "it was warm-started on other data, weights or sampling parameters"
            training = replace(training, obstacle=obstacle)
            keep_leaves = False
        with_leaves = keep_leaves or run is not None

        forest = self._forest if trees.start else None
        blocks: list[Leaves] = []
        with progress_bar("Growing trees", self.verbose) as bar:
            if forest is not None and with_leaves:
                blocks.append(self._earlier_leaves(X, training))
                if run is not None:
                    run.add(forest, blocks[0], may_stop=False)
            grower = make_grower(plan, X, trees, self.n_jobs, bar) if trees else None
            while grower is not None and trees and not (run is not None and run.stopped):
                size = len(trees) if run is None else run.next_batch(len(trees))
                batch, block = grower.grow(trees[:size], with_leaves)
                trees = trees[size:]
                forest = batch if forest is None else forest.join(batch)
                if block is not None:
                    blocks.append(block)
                    if run is not None:
                        run.add(batch, block)
        del grower  # Frees the encoded table before the blocks are joined.
        assert forest is not None

        leaves = _first_rows(blocks, len(forest) if run is None else run.n_trees)
        self._forest = forest if run is None else forest.head(run.n_trees)
        self._leaves = leaves if keep_leaves else None
        self._training = training if keep_leaves else training.with_targets(None)
        return leaves

    def _earlier_leaves(self, X: Features, training: Training) -> Leaves:
        if self._leaves is not None:
            return self._leaves
        with running("Routing rows", self.n_jobs, self.verbose) as execution:
            return _core.rebuild_leaves(self._forest, X, training.sampling(), execution)

    # The trees

    def to_sklearn(self) -> Any:
        """Export the forest as its fitted scikit-learn namesake.

        Returns
        -------
        estimator : scikit-learn estimator
            Agrees with this forest on all float32 input.

        Raises
        ------
        ValueError
            If no exact export exists: with oblique or categorical splits, or hard voting.
        """
        self._require_fitted()
        return to_sklearn(self)

    @property
    def n_estimators_(self) -> int:
        """The number of trees actually grown."""
        self._require_fitted()
        return len(self._forest)

    @property
    def estimator(self) -> BaseEstimator:
        """An unfitted scikit-learn tree of the kind that `estimators_` holds."""
        return self._tree_class()

    @property
    def estimator_(self) -> BaseEstimator:
        """The same as `estimator`, once the forest is fitted."""
        self._require_fitted()
        return self.estimator

    @property
    def estimators_(self) -> list[Any]:
        """The trees as scikit-learn's, built on first use. Changing them changes no prediction."""
        self._require_fitted()
        trees: list[Any] = self._cache.get("estimators", [])
        if len(trees) < len(self._forest):
            try:
                trees = trees + to_sklearn(self).estimators_[len(trees) :]
            except ValueError as error:
                raise AttributeError(f"estimators_ is not available. {error}") from error
            self._cache["estimators"] = trees
        return trees

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows drawn for each tree, with repeats. Redrawn from the seeds at each access."""
        self._require_fitted()
        try:
            training = self._checked_training("estimators_samples_")
        except ValueError as error:
            raise AttributeError(str(error)) from error
        if training.scheme == "all_rows":
            return [np.arange(training.n_rows, dtype=np.int32) for _ in range(len(self._forest))]
        sampling = training.sampling()
        return [sampling.draws(seed) for seed in self._forest.seeds.tolist()]

    def __len__(self) -> int:
        return self.n_estimators_

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


def _first_rows(blocks: list[Leaves], count: int) -> Leaves | None:
    """The first `count` rows of the stacked blocks; only the last block may hold spare ones."""
    if not blocks:
        return None
    if len(blocks) == 1 and len(blocks[0]) == count:
        return blocks[0]
    *whole, last = blocks
    return np.concatenate([*whole, last[: count - sum(map(len, whole))]])


class InspectableForest(BaseForest):
    """Adds what every scikit-learn forest but the isolation forest tells about its trees."""

    def apply(self, X: Any) -> NDArray[np.intp]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_estimators_)
            Node numbers within each tree.
        """
        features = self._features(X)
        with running("Finding leaves", self.n_jobs, self.verbose) as execution:
            return _core.apply(self._forest, features, execution)

    def decision_path(self, X: Any) -> tuple[Any, NDArray[np.int64]]:
        """Find the nodes that each row passes through.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        indicator : sparse CSR matrix of shape (n_samples, n_nodes)
            1 where the row visits the node.
        n_nodes_ptr : ndarray of shape (n_estimators_ + 1,)
            Tree t has the columns from ``n_nodes_ptr[t]`` up to ``n_nodes_ptr[t + 1]``.
        """
        features = self._features(X)
        with running("Tracing paths", self.n_jobs, self.verbose) as execution:
            indptr, indices = _core.decision_path(self._forest, features, execution)
        offsets = np.concatenate([[0], np.cumsum(self._forest.node_counts)])
        shape = (features.shape[0], int(offsets[-1]))
        indicator = csr_array((np.ones(len(indices), np.intp), indices, indptr), shape=shape)
        return _align_api_if_sparse(indicator), offsets

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the decrease in impurity; all zeros if no tree has a split."""
        self._require_fitted()
        return _core.impurity_importances(self._forest)
