"""What the forests and the imputer share: reading tables, and fits that fail whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gapforest import _categories
from gapforest._categories import Categories
from gapforest._persistence import Persistent
from gapforest._validation import Features, as_features


class TableEstimator(Persistent, BaseEstimator):
    """An estimator of tables that may have names, gaps and categorical columns."""

    # The fitted attributes whose names do not end in an underscore. A fit always sets the first.
    _private_state: ClassVar[tuple[str, ...]]

    # Inherited, but without annotations.
    _validate_params: Callable[[], None]

    n_features_in_: int
    _categories: Categories | None = None
    # Whatever is derived lazily from the fitted state. Never saved.
    _cache: dict[str, Any]

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()`; scikit-learn needs each signature spelled out."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return self._private_state[0] in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.allow_nan = True
        return tags

    def _require_fitted(self) -> None:
        # check_is_fitted builds the tags first, which takes longer than predicting a row.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _convert(self, X: Any, reset: bool) -> Features:
        if self._categories is not None:
            X = _categories.as_table(X)
            validate_data(self, X, reset=reset, skip_check_array=True)
            if "numbering" not in self._cache:
                self._cache["numbering"] = _categories.number_levels(self._categories)
            return _categories.encode(X, self._cache["numbering"], self)
        # Wrong names are a frame's likeliest fault; an array must have two dimensions first.
        if _categories.is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return as_features(X, self)
        features = as_features(X, self)
        validate_data(self, features, reset=reset, skip_check_array=True)
        return features

    def _keeps_earlier_fit(self) -> bool:
        return False

    @contextmanager
    def _refitting(self) -> Iterator[None]:
        """Start afresh unless this is a warm start, and put everything back if the body fails.

        The body must replace fitted attributes, never change them in place.
        """
        before = dict(vars(self))
        try:
            self._cache = {}
            if self._keeps_earlier_fit():
                # As in scikit-learn, the earlier trees stay the same objects.
                self._cache["estimators"] = before["_cache"].get("estimators", [])
            else:
                for name in before:
                    if name in self._private_state or (name.endswith("_") and name[0] != "_"):
                        delattr(self, name)
            yield
        except BaseException:
            self.__dict__ = before
            raise
