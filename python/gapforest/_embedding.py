"""Totally random trees as a transformer: a row becomes the one-hot code of its leaves."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, get_index_dtype
from scipy.sparse.linalg import LinearOperator
from sklearn.base import TransformerMixin
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils._sparse import _align_api_if_sparse
from sklearn.utils.validation import _check_feature_names_in

from gapforest import _core
from gapforest._base import InspectableForest
from gapforest._execution import running
from gapforest._options import SIZE_CONSTRAINTS, size_limits
from gapforest._proximity import NeighbourMethods
from gapforest._random_trees import noise, plan_random_trees
from gapforest._training import Leaves, Training
from gapforest._validation import Features, as_weights


class RandomTreesEmbedding(NeighbourMethods, TransformerMixin, InspectableForest):
    """Map rows to a sparse binary code, with one column for each leaf of some random trees.

    Every tree sees every row, so the only proximity is ``kind="original"``.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_depth : int or None, default=5
        The most splits on the way to a leaf.
    min_samples_split : int or float, default=2
        The fewest rows, or the smallest share of them, that a node needs to be split.
    min_samples_leaf : int or float, default=1
        The fewest rows, or the smallest share of them, in a leaf.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the total weight in a leaf.
    max_leaf_nodes : int, optional
        The most leaves in a tree.
    min_impurity_decrease : float, default=0.0
        What a split must gain on the uniform noise that the trees are fitted to.
    sparse_output : bool, default=True
        Whether `transform` returns a CSR matrix rather than an array.
    n_jobs : int, optional
        The number of threads; by default, every core that the process is allowed.
    random_state : int or numpy.random.RandomState, optional
        Fixes the forest, whatever the number of threads.
    verbose : int, default=0
        Whether to show progress bars.
    warm_start : bool, default=False
        Whether `fit` keeps the trees already grown, and adds to them.
    store_leaf_samples : bool, default=True
        Whether to keep the leaves of the training rows, which proximities need: 4 bytes for
        each row and tree.

    Attributes
    ----------
    estimators_ : list of sklearn.tree.ExtraTreeRegressor
        The trees, built on first use.
    one_hot_encoder_ : sklearn.preprocessing.OneHotEncoder
        Turns the result of `apply` into that of `transform`. Built on first use.
    feature_importances_ : ndarray of shape (n_features_in_,)
    n_outputs_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a data frame whose column names are strings.

    Examples
    --------
    >>> from gapforest import RandomTreesEmbedding
    >>> RandomTreesEmbedding(2, max_depth=1).fit_transform([[0], [1]]).toarray()
    array([[1., 0., 1., 0.],
           [0., 1., 0., 1.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **InspectableForest._parameter_constraints,
        **SIZE_CONSTRAINTS,
        "sparse_output": ["boolean"],
        "store_leaf_samples": ["boolean"],
    }
    _tree_class = ExtraTreeRegressor

    # Facts about the trees, which scikit-learn's class states too; not parameters.
    criterion = "squared_error"
    max_features = 1

    sparse_output: bool
    store_leaf_samples: bool

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = 5,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        sparse_output: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        store_leaf_samples: bool = True,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            NaN is a missing value.
        y : None
            Unused; pipelines pass it.
        sample_weight : array-like of shape (n_samples,), optional
            Rows without weight shape no tree.

        Returns
        -------
        self
        """
        with self._refitting():
            self._grow(X, sample_weight)
        return self

    def fit_transform(  # type: ignore[override]  # scikit-learn's namesake has this signature
        self, X: Any, y: Any = None, sample_weight: Any = None
    ) -> Any:
        """Grow the trees as `fit` does, and return ``transform(X)``."""
        with self._refitting():
            return self._one_hot(self._grow(X, sample_weight))

    def _grow(self, X: Any, sample_weight: Any) -> Features:
        """Returns X as validated."""
        self._validate_params()
        features = self._training_features(X)
        limits = size_limits(self, features.shape[0])
        plan = plan_random_trees(
            self, features, limits, weights=as_weights(sample_weight, features)
        )
        self._add_trees(features, plan, keep_leaves=self.store_leaf_samples)
        return features

    def _training_targets(self, y: Any, training: Training) -> NDArray[np.float64]:
        return noise(training.n_rows)

    def _index(self, kind: str, training: Training, leaves: Leaves) -> _core.LeafIndex:
        if kind != "original":
            raise ValueError(
                f"No row is ever out of bag, so kind must be 'original', not {kind!r}."
            )
        return super()._index(kind, training, leaves)

    # The inherited methods and their documentation, with another default kind.

    def proximity(
        self, X: Any = None, *, kind: str = "original", rows: Any = None, top_k: int | None = None
    ) -> "csr_array[np.float32]":
        return super().proximity(X, kind=kind, rows=rows, top_k=top_k)

    def nearest_rows(
        self, X: Any = None, *, k: int = 10, kind: str = "original"
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        return super().nearest_rows(X, k=k, kind=kind)

    def proximity_operator(self, X: Any = None, *, kind: str = "original") -> "LinearOperator[Any]":
        return super().proximity_operator(X, kind=kind)

    def proximity_embedding(
        self,
        n_components: int = 2,
        *,
        method: str = "tsne",
        kind: str = "original",
        random_state: Any = None,
    ) -> NDArray[np.float64]:
        return super().proximity_embedding(
            n_components, method=method, kind=kind, random_state=random_state
        )

    def transform(self, X: Any) -> Any:
        """Code each row by the leaves that it reaches.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)

        Returns
        -------
        code : {CSR matrix, ndarray} of shape (n_samples, n_leaves)
            A single 1 among the columns of each tree.
        """
        return self._one_hot(self._features(X))

    def _one_hot(self, X: Features) -> Any:
        with running("Finding leaves", self.n_jobs, self.verbose) as execution:
            columns = _core.leaf_columns(self._forest, X, execution)
        n_rows, n_trees = columns.shape
        # If the offsets were wider than the columns, SciPy would copy the columns to match.
        offset_type = get_index_dtype(maxval=columns.size)
        offsets = np.arange(0, columns.size + 1, n_trees, dtype=offset_type)
        code = csr_array(
            (np.ones(columns.size), columns.ravel(), offsets), shape=(n_rows, self._n_features_out)
        )
        return _align_api_if_sparse(code) if self.sparse_output else code.toarray()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the names seen in `fit`.

        Returns
        -------
        names : ndarray of str
            ``randomtreesembedding_{tree}_{leaf}``, with leaves numbered as by `apply`.
        """
        self._require_fitted()
        _check_feature_names_in(self, input_features, generate_names=False)
        names = [
            f"randomtreesembedding_{tree}_{leaf}"
            for tree, leaves in enumerate(self._leaf_nodes())
            for leaf in leaves.tolist()
        ]
        return np.array(names, dtype=object)

    def _leaf_nodes(self) -> list[NDArray[np.intp]]:
        trees = range(self.n_estimators_)
        return [np.flatnonzero(_core.tree_arrays(self._forest, t)["left"] == 0) for t in trees]

    @property
    def _n_features_out(self) -> int:
        # A binary tree has one more leaf than it has splits.
        return int((self._forest.node_counts + 1).sum()) // 2

    @property
    def n_outputs_(self) -> int:
        """1: the trees are fitted to one column of noise."""
        self._require_fitted()
        return 1

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """A fitted encoder that turns the result of `apply` into that of `transform`."""
        self._require_fitted()
        if "encoder" not in self._cache:
            leaves = self._leaf_nodes()
            encoder = OneHotEncoder(categories=leaves, sparse_output=self.sparse_output)
            self._cache["encoder"] = encoder.fit([[nodes[0] for nodes in leaves]])
        fitted: OneHotEncoder = self._cache["encoder"]
        return fitted
