"""Filling the gaps of a table with forests."""

from numbers import Integral
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, assert_all_finite, check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils._set_output import _get_output_config

from gapforest import _categories, _imputation
from gapforest._estimator import TableEstimator
from gapforest._imputation import Filler
from gapforest._options import COUNT
from gapforest._validation import as_target_table


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):
    """Fill missing values, numeric or categorical, with the help of random forests.

    Parameters
    ----------
    method : {"proximity", "missforest"}, default="proximity"
        "proximity" fits one forest a round, and fills a gap with the proximity-weighted mean or
        mode of its column. "missforest" fits a forest for each column, to predict it from the
        others; that is slower and often more accurate.
    n_estimators : int, default=100
        The number of trees in each forest.
    max_iter : int, default=5
        The number of rounds.
    kind : {"gap", "original", "oob"}, default="gap"
        The proximity that ``method="proximity"`` weighs by.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        A frame's categorical and string columns, or those given by name, position or mask.
    n_jobs : int, optional
        The number of threads; by default, every core that the process is allowed.
    random_state : int or numpy.random.RandomState, optional
        Fixes the result, whatever the number of threads.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    n_iter_ : int
        The rounds that `fit` made: one if the table had no gaps.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a data frame whose column names are strings.

    Examples
    --------
    >>> from gapforest import ForestImputer
    >>> X = [[0, 1]] * 10 + [[9, 5]] * 10 + [[0, float("nan")]]
    >>> ForestImputer("missforest", random_state=0).fit_transform(X)[-1]
    array([0., 1.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "method": [StrOptions({"proximity", "missforest"})],
        "n_estimators": [COUNT],
        "max_iter": [COUNT],
        "kind": [StrOptions({"gap", "original", "oob"})],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _private_state = ("_filler", "_categories")

    method: str
    n_estimators: int
    max_iter: int
    kind: str
    categorical_features: Any
    n_jobs: int | None
    random_state: Any
    verbose: int

    _filler: Filler

    def __init__(
        self,
        method: str = "proximity",
        *,
        n_estimators: int = 100,
        max_iter: int = 5,
        kind: str = "gap",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        assert tags.transformer_tags is not None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to fill the gaps of any column.

        Parameters
        ----------
        X : {array-like, data frame} of shape (n_samples, n_features)
            NaN, None and null are gaps. Every column needs at least one value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            What the forest of ``method="proximity"`` learns. Without it, the forest learns to
            tell X from a copy with shuffled columns. missForest learns from X alone.

        Returns
        -------
        self
        """
        self._validate_params()
        with self._refitting():
            self._categories = _categories.find_categories(X, self.categorical_features)
            table = self._table(X, reset=True).astype(np.float64)
            empty = np.isnan(table).all(axis=0)
            if empty.any():
                names = getattr(self, "feature_names_in_", np.arange(empty.size))[empty].tolist()
                raise ValueError(
                    f"Columns {names} have no observed value to learn from; drop them."
                )
            targets = None if y is None else as_target_table(y, len(table), self)
            generator = check_random_state(self.random_state)
            self._filler, self.n_iter_ = _imputation.learn(
                self, table, self._level_counts(), targets, generator
            )
        return self

    def transform(self, X: Any) -> Any:
        """Fill the gaps. No other cell changes, not even a level that `fit` did not see.

        Parameters
        ----------
        X : {array-like, data frame} of shape (n_samples, n_features)

        Returns
        -------
        filled : ndarray of shape (n_samples, n_features)
            Of objects if any level is text. `set_output` gives a frame instead.
        """
        self._require_fitted()
        table = self._table(X, reset=False)
        filled = self._filler.fill(
            table.astype(np.float64), self._level_counts(), self.n_jobs, self.verbose
        )
        if self._categories is None:
            return filled.astype(np.float32) if table.dtype == np.float32 else filled
        columns = _categories.decode(X, filled, self._categories)
        if _categories.is_frame(X):
            frame = nw.from_native(X, eager_only=True)
            if frame.implementation.value == _get_output_config("transform", self)["dense"]:
                return _with_columns(frame, columns)
        is_text = any(isinstance(cell, str) for column in columns for cell in column)
        return np.array(columns, object if is_text else np.float64).T

    def _table(self, X: Any, reset: bool) -> NDArray[Any]:
        if issparse(X):
            raise TypeError("ForestImputer needs dense data, not a sparse matrix; use X.toarray().")
        table = np.asarray(self._convert(X, reset))
        assert_all_finite(table, allow_nan=True, input_name="X")
        return table

    def _level_counts(self) -> list[int]:
        """By column; 0 if it is numeric."""
        return [len(levels or []) for levels in self._categories or [None] * self.n_features_in_]


def _with_columns(frame: Any, columns: list[list[Any]]) -> Any:
    """`frame` with these values, its index, and the types of its columns of text."""
    series = []
    for (name, dtype), values in zip(frame.schema.items(), columns, strict=True):
        column = nw.new_series(name, values, backend=frame.implementation)
        series.append(column.cast(nw.Categorical) if dtype in (nw.Categorical, nw.Enum) else column)
    return frame.with_columns(series).to_native()
