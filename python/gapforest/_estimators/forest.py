"""What all forests share: warm starts, and their trees as scikit-learn's."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from gapforest._data.checks import Entries, require
from gapforest._data.features import Features
from gapforest._estimators.base import Estimator
from gapforest._io import state
from gapforest._io.to_sklearn import to_sklearn, to_trees
from gapforest._model import FittedForest
from gapforest._persistence import own_class

# Attributes that are built when they are read, and may be many times as large as the model.
_BUILT_ON_REQUEST = {
    "estimators_",
    "estimators_features_",
    "estimators_samples_",
    "one_hot_encoder_",
}


class Forest(Estimator[FittedForest]):
    """The base of every forest."""

    # The scikit-learn tree that `estimators_` is made of.
    _tree_class: ClassVar[type[BaseEstimator]]

    def _is_own_kind(self, model: FittedForest) -> bool:
        """Whether a loaded model has the parts that this estimator reads, and no others."""
        return model.classes is None and model.isolation is None and model.training.timeline is None

    def _capture(self, model: FittedForest) -> Entries:
        return state.capture(model)

    def _restore(self, entries: Entries) -> FittedForest:
        model = state.restore(entries)
        require(self._is_own_kind(model), "estimator")
        return model

    def _earlier(self) -> FittedForest | None:
        """The model that a fit continues."""
        is_warm = getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()
        return self._model if is_warm else None

    def _adopt_grown(self, model: FittedForest) -> Self:
        if (earlier := self._earlier()) is not None:
            # As in scikit-learn, the earlier trees stay the same objects.
            built = earlier.cache.peek("estimators") or earlier.cache.peek("first estimators")
            model.cache.get_or_build("first estimators", lambda: built)
        return self._adopt(model)

    def _read_new(self, X: Any) -> "Features | None":
        """For methods that take `X=None` to mean the training rows."""
        return None if X is None else self._read(X)

    def _exported_attributes(self) -> dict[str, Any]:
        attributes = self._attributes(self._fitted())
        for name in ("oob_error_curve_", "oob_margin_"):
            attributes.pop(name, None)
        return attributes

    def _namesake(self) -> str:
        return str(own_class(type(self)).__name__)

    def to_sklearn(self) -> Any:
        """Export the forest as its fitted scikit-learn namesake.

        Returns
        -------
        estimator : scikit-learn estimator
            Agrees with this forest on all float32 input. scikit-learn cannot hold our bags, so
            with `bootstrap` its `estimators_samples_` raises.

        Raises
        ------
        ValueError
            If no exact export exists: with hard voting, or with splits that are oblique,
            categorical or on the cycles of a date.
            Also if the installed scikit-learn builds its trees in an unknown way.

        Warns
        -----
        UserWarning
            If rounding to float32 sends training rows across thresholds; or if a column holds
            times, which the export takes as seconds.
        """
        return to_sklearn(*self._export_arguments())

    def _export_arguments(
        self,
    ) -> tuple[FittedForest, str, dict[str, Any], dict[str, Any], BaseEstimator]:
        model, names = self._fitted(), own_class(type(self))().get_params(deep=False)
        parameters = {name: getattr(self, name) for name in names}
        return model, self._namesake(), parameters, self._exported_attributes(), self.estimator_

    @property
    def n_estimators_(self) -> int:
        """The number of trees actually grown."""
        return len(self._fitted().forest)

    @property
    def estimator(self) -> BaseEstimator:
        """An unfitted scikit-learn tree of the kind that `estimators_` holds."""
        return self._tree_class()

    @property
    def estimator_(self) -> BaseEstimator:
        """The same as `estimator`, once the forest is fitted."""
        self._fitted()
        return self.estimator

    @property
    def estimators_(self) -> list[Any]:
        """The trees as scikit-learn's, built on first use. Changing them changes no prediction."""
        model = self._fitted()

        def build() -> list[Any]:
            first: list[Any] = model.cache.peek("first estimators") or []
            return first + to_trees(*self._export_arguments())[len(first) :]

        try:
            return model.cache.get_or_build("estimators", build)
        except ValueError as error:
            raise AttributeError(f"estimators_ is not available. {error}") from error

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows drawn for each tree, with repeats. Redrawn from the seeds at each access."""
        model = self._fitted()
        try:
            bags = model.shared_training("estimators_samples_").bags
        except ValueError as error:
            raise AttributeError(str(error)) from error
        if not bags.leave_rows_out:
            return [np.arange(bags.n_rows, dtype=np.int32) for _ in range(len(model.forest))]
        sampling = bags.sampling()
        return [sampling.draws(seed) for seed in model.forest.seeds.tolist()]

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __dir__(self) -> list[str]:
        """Notebooks, debuggers and scikit-learn's display read every attribute that this lists."""
        names = set(object.__dir__(self)) - _BUILT_ON_REQUEST
        return [name for name in names if hasattr(self, name)]

    def __bool__(self) -> bool:
        # Python would otherwise ask for the length, which an unfitted forest lacks.
        return True

    def __len__(self) -> int:
        return self.n_estimators_

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)
