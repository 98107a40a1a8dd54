"""Keeping the columns that say something about the target."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import false_discovery_control
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gapforest._classifiers import RandomForestClassifier
from gapforest._data.cells import objects_as_numbers
from gapforest._data.lifetimes import looks_like_lifetimes
from gapforest._data.names import check_names
from gapforest._data.tables import ListTable, SparseTable, as_table
from gapforest._data.targets import as_target_table
from gapforest._estimators.supervised import SupervisedForest, require_supervised
from gapforest._fit.counts import draw_seed
from gapforest._fit.options import SEEDS
from gapforest._fit.parameters import Options, parameter, real
from gapforest._regressors import RandomForestRegressor
from gapforest._runtime import warn
from gapforest._survival import RandomSurvivalForest
from gapforest._tuning import shadows
from gapforest._tuning.examples import Examples, require_bags

# Whole numbers with more values than this are taken for amounts, and not for classes.
_MAX_NUMBERED_CLASSES = 20
# The default forest. Splits of a few rows add only noise to the gains, and many rows need neither
# fine trees nor as many of them.
_MIN_LEAF, _MAX_LEAVES = 5, 1000
_TREES, _TREES_IF_TALL, _TALL_ROWS = 300, 100, 10_000
# A node tries a third of a narrow table. In a wide one, a tenth gives weak columns more of a turn.
_NARROW_SHARE, _WIDE_SHARE, _WIDE_COLUMNS = 1 / 3, 0.1, 100


@dataclass(frozen=True, kw_only=True, eq=False)
class _SelectorOptions(Options):
    fdr: float = parameter(0.05, "The false discovery rate.", real("(0, 1)"))
    random_state: Any = parameter(None, "Fixes the result.", *SEEDS)


class ForestSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Keep the columns whose out-of-bag gain beats chance, at a given false discovery rate.

    A forest is grown on the columns and on shuffled copies of them, which show what chance gives.
    Those that pass compete again, in a forest whose nodes try them all, where a column that only
    echoes a better one drops out. Near twins are both kept.

    Parameters
    ----------
    estimator : a supervised forest of gapforest's, optional
        With ``bootstrap=True``. It is left as it is. Its `categorical_features`, `n_jobs` and
        `verbose` serve the selector too. By default a random forest that suits the size of the
        table; it classifies if `y` holds labels, or whole numbers with at most 20 values. It is
        a survival forest if `y` is a structured array, or a frame of a boolean and a number.
    fdr : float in (0, 1), default=0.05
        The share of the kept columns that may be idle, on average.
    random_state : int or numpy.random.RandomState, optional
        Fixes the shuffles and the forest. By default that of `estimator` does.

    Attributes
    ----------
    support_ : ndarray of bool, of shape (n_features_in_,)
        Which columns are kept, by Benjamini and Hochberg's rule.
    p_values_ : ndarray of shape (n_features_in_,)
        For each column alone, the chance that an idle one would gain as clearly.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a data frame whose column names are strings.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from gapforest import ForestSelector
    >>> X, y = make_friedman1(1000, 50, random_state=0)
    >>> ForestSelector(random_state=0).fit(X, y).get_support(indices=True)
    array([0, 1, 2, 3, 4])
    """

    # Groups that are routed to a splitter reach the selector only if it asks for them too.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    support_: NDArray[np.bool_]
    n_features_in_: int

    def __init__(
        self, estimator: Any = None, *, fdr: float = 0.05, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.fdr = fdr
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Test each column. If that fails, the selector is left as it was.

        Parameters
        ----------
        X, y, sample_weight, groups
            As for a forest's `fit`. Rows that are not independent need `groups`, or any column
            that tells their subjects apart is kept.

        Returns
        -------
        self
        """
        own = _SelectorOptions.of(self)
        table, forest = as_table(X, own.who), self.estimator
        if forest is None:
            forest = _default_forest(y, *table.shape, own.who)
        require_supervised(forest, own.who)
        options = clone(forest)._options()
        require_bags(options, own.who)
        state = options.random_state if own.random_state is None else own.random_state
        generator = np.random.default_rng(draw_seed(state))
        options = replace(options, random_state=int(generator.integers(2**32)))
        examples = Examples.read(options, table, y, sample_weight, groups)
        p_values = shadows.p_values(options, examples, own.fdr, generator)

        vars(self).pop("feature_names_in_", None)
        if examples.columns.names is not None:
            self.feature_names_in_ = np.array(examples.columns.names, dtype=object)
        self.n_features_in_, self.p_values_ = examples.columns.n_features, p_values
        self.support_ = false_discovery_control(p_values) <= own.fdr
        return self

    def transform(self, X: Any) -> Any:
        """Keep the selected columns.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        selected : of shape (n_samples, n_selected)
            A frame stays a frame, with its index and its types.
        """
        kept, table = np.flatnonzero(self._get_support_mask()), as_table(X, type(self).__name__)
        names = getattr(self, "feature_names_in_", None)
        check_names(table, self.n_features_in_, None if names is None else tuple(names))
        if not kept.size:
            warn(
                f"No features were selected: none of the {self.n_features_in_:,} columns beats "
                f"chance at fdr={self.fdr}."
            )
        if isinstance(table, SparseTable):
            return X.tocsr()[:, kept]
        if table.labels is not None:
            return table.subset(kept.tolist())
        cells = table.native[:, kept]
        is_listed = isinstance(table, ListTable) and cells.dtype == object
        numbers = objects_as_numbers(cells) if is_listed else None
        return cells if numbers is None else numbers

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        assert tags.transformer_tags is not None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _default_forest(y: Any, n_rows: int, n_features: int, who: str) -> SupervisedForest:
    kind = (
        RandomSurvivalForest
        if looks_like_lifetimes(y)
        else _kind_for(as_target_table(y, n_rows, who))
    )
    return kind(
        _TREES if n_rows <= _TALL_ROWS else _TREES_IF_TALL,
        max_features=_NARROW_SHARE if n_features < _WIDE_COLUMNS else _WIDE_SHARE,
        min_samples_leaf=max(_MIN_LEAF, n_rows // _MAX_LEAVES),
    )


def _kind_for(y: NDArray[Any]) -> type[RandomForestClassifier | RandomForestRegressor]:
    numbers = objects_as_numbers(y) if y.dtype == object else y if y.dtype.kind in "iuf" else None
    is_amount = numbers is not None and (
        y.dtype == object or (numbers % 1).any() or len(np.unique(numbers)) > _MAX_NUMBERED_CLASSES
    )
    return RandomForestRegressor if is_amount else RandomForestClassifier
