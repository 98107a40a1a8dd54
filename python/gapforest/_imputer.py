"""Filling the missing values of a table with forests."""

from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, assert_all_finite

from gapforest._analysis import imputation
from gapforest._compat import output_container
from gapforest._data.checks import Entries
from gapforest._data.columns import Columns
from gapforest._data.refill import Refill, find_grains
from gapforest._data.tables import FrameTable, Table, as_table
from gapforest._data.targets import as_target_table
from gapforest._estimators.base import Estimator
from gapforest._estimators.docstrings import documented
from gapforest._fit.options import ImputerOptions
from gapforest._io import filler
from gapforest._model.filler import Filler
from gapforest._persistence import register


@register
@documented(ImputerOptions)
class ForestImputer(OneToOneFeatureMixin, TransformerMixin, Estimator[Filler]):
    """Fill missing values, numeric or categorical, with the help of random forests.

    With ``method="proximity"``, a fitted imputer holds the whole training table, and so does its
    saved file or pickle. It also holds `y`, unless that helped with no column. With
    ``method="missforest"`` it holds no table, but its leaves are means of a few training values,
    or single ones. Guard either as you would the data.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_iter_ : int
        The rounds that `fit` made: one if the table had no missing values.
    {attributes}

    Examples
    --------
    >>> from gapforest import ForestImputer
    >>> X = [[0, 1]] * 10 + [[9, 5]] * 10 + [[0, float("nan")]]
    >>> ForestImputer("missforest", random_state=0).fit_transform(X)[-1]
    array([0., 1.])
    """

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

    def _options(self) -> ImputerOptions:
        return ImputerOptions.of(self)

    def _capture(self, model: Filler) -> Entries:
        return filler.capture(model)

    def _restore(self, entries: Entries) -> Filler:
        return filler.restore(entries)

    def _attributes(self, model: Filler) -> dict[str, Any]:
        return super()._attributes(model) | {"n_iter_": model.n_iter}

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        assert tags.transformer_tags is not None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to fill the missing values of any column.

        Parameters
        ----------
        X : {array-like, data frame} of shape (n_samples, n_features)
            NaN, None and null are missing. Every column needs at least one value.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            With ``method="proximity"``, a second forest learns `y`, and a column takes its fills
            as far as they recover hidden values better. A training row is filled only by those of
            its trees that did not see the row, so the fills do not carry its target. The
            fit takes about four times as long. missForest learns from X alone.

        Returns
        -------
        self
        """
        options = self._options()
        given = _dense(X, options.who)
        columns, features = Columns.learn(given, options.categorical_features, options.who)
        table = _unfilled(features, columns).astype(np.float64)
        empty = np.isnan(table).all(axis=0)
        if empty.any():
            names = np.array(columns.names or range(empty.size), object)[empty].tolist()
            raise ValueError(f"Columns {names} have no observed value to learn from; drop them.")
        targets = None if y is None else as_target_table(y, len(table), options.who)
        grains = find_grains(given, columns, table)
        return self._adopt(imputation.learn(options, columns, grains, table, targets))

    def transform(self, X: Any) -> Any:
        """Fill the missing cells. No other changes, not even a level that `fit` did not see.

        A column of identifiers comes back as it is: no other row's can stand in for a missing one.

        Parameters
        ----------
        X : {array-like, data frame} of shape (n_samples, n_features)

        Returns
        -------
        filled : ndarray of shape (n_samples, n_features)
            Of objects if floats cannot hold its text, times or long integers. With `set_output`,
            a frame comes back as a frame with the same types.
        """
        model = self._fitted()
        given = _dense(X, type(self).__name__)
        table = _unfilled(self._read(given), model.columns)
        filled = imputation.fill(model, table.astype(np.float64), self._runtime())
        refill = Refill(given, model.columns, table, filled, model.grains)
        container = output_container(self)
        if container == "default" or not isinstance(given, FrameTable):
            return refill.as_array()
        frame = nw.from_native(refill.as_frame(), eager_only=True)
        if frame.implementation.value == container:
            return frame.to_native()
        # scikit-learn builds a frame of floats itself, without needing pyarrow.
        if all(dtype.is_float() for dtype in frame.schema.dtypes()):
            return frame.to_numpy()
        return frame.to_pandas() if container == "pandas" else frame.to_polars()


def _dense(X: Any, who: str) -> Table:
    if issparse(X):
        raise TypeError("ForestImputer needs dense data, not a sparse matrix; use X.toarray().")
    return as_table(X, who)


def _unfilled(features: Any, columns: Columns) -> NDArray[Any]:
    """The table with NaN for just the cells that are to be filled."""
    # A frame may have sparse columns.
    table: NDArray[Any] = features if isinstance(features, np.ndarray) else features.toarray()
    assert_all_finite(table, allow_nan=True, input_name="X")
    if columns.identifiers:
        table[:, columns.identifiers] = 0
    return table
