"""What the forests and the imputer share: parameters, one fitted model, copies and files."""

import os
from abc import ABCMeta, abstractmethod
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gapforest import _persistence
from gapforest._compat import OUTPUT_CONFIG
from gapforest._data.checks import Entries
from gapforest._data.features import Features
from gapforest._fit.options import EstimatorOptions
from gapforest._model import FittedForest
from gapforest._model.filler import Filler
from gapforest._runtime import Runtime

_Model = TypeVar("_Model", bound=FittedForest | Filler)


class Estimator(BaseEstimator, Generic[_Model], metaclass=ABCMeta):
    """All that a fit learns is one frozen model, so a fit that fails changes nothing."""

    n_jobs: int | None
    verbose: int

    n_features_in_: int
    _model: _Model

    @abstractmethod
    def _options(self) -> EstimatorOptions:
        """The parameters as they stand, checked."""

    @abstractmethod
    def _capture(self, model: _Model) -> Entries:
        """The model as it is saved."""

    @abstractmethod
    def _restore(self, entries: Entries) -> _Model:
        """Raises unless the entries are those of a sound model of this estimator's kind."""

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()`; scikit-learn needs each signature spelled out."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def _attributes(self, model: _Model) -> dict[str, Any]:
        """The public attributes that the model implies, apart from the properties."""
        names = model.columns.names
        named = {} if names is None else {"feature_names_in_": np.array(names, dtype=object)}
        return {"n_features_in_": model.columns.n_features, **named}

    def _adopt(self, model: _Model) -> Self:
        """Become fitted, in one assignment that no interruption can halve."""
        stale = self._attributes(self._model) if self.__sklearn_is_fitted__() else {}
        kept = {name: value for name, value in vars(self).items() if name not in stale}
        self.__dict__ = {**kept, **self._attributes(model), "_model": model}
        return self

    def _fitted(self) -> _Model:
        # check_is_fitted builds the tags first, which takes longer than predicting a row.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _read(self, X: Any) -> Features:
        return self._fitted().columns.read(X, type(self).__name__)

    def _runtime(self) -> Runtime:
        return Runtime(self.n_jobs, self.verbose)

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """Which features are categorical, or None if none is."""
        return self._fitted().columns.is_categorical

    @property
    def categories_(self) -> list[NDArray[Any] | None]:
        """For each feature its levels, or None if it is not categorical."""
        return self._fitted().columns.level_arrays

    @property
    def feature_kinds_(self) -> list[str]:
        """How each feature is read: "number", "time" or "category"."""
        return list(self._fitted().columns.kinds)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to one file, which `gapforest.load` reads.

        The file holds plain arrays and JSON. If saving fails or is interrupted, an earlier file
        at `path` is left whole.

        Guard the file, or a pickle, as you would the training data. Any forest holds the column
        names, the levels of categorical columns, thresholds that lie between training values, and
        any weights and groups. A regressor's leaves are means of its targets, and in fully grown
        trees the targets themselves, even with ``store_leaf_samples=False``. Leaf samples add every
        row's target and leaves, which bound its features closely. `oob_score` adds a prediction
        for every row, and a classifier's labels. `ForestImputer` with ``method="proximity"`` holds
        the whole training table; with "missforest", forests whose leaves are each column's values.

        Parameters
        ----------
        path : str or path-like
            Used as given; no suffix is added.

        Raises
        ------
        ValueError
            If loading would have to run code: for a callable `oob_score`, or a subclass.
        """
        self._fitted()
        _persistence.save(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.allow_nan = True
        return tags

    def __copy__(self) -> Self:
        """Shares the model, which never changes."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        if OUTPUT_CONFIG in vars(self):
            # `set_output` changes this in place.
            setattr(twin, OUTPUT_CONFIG, dict(getattr(self, OUTPUT_CONFIG)))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return _persistence.reduce(self)

    def __getstate__(self) -> Entries:
        return _persistence.pickled_state(self)

    def __setstate__(self, state: Entries) -> None:
        _persistence.unpickle(self, state)
