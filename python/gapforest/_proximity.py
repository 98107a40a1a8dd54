"""The methods that read a forest's leaf samples."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import check_random_state, check_scalar

from gapforest import _core, _maps
from gapforest._base import BaseForest
from gapforest._execution import running, step
from gapforest._oob import warn_never_out_of_bag
from gapforest._training import Leaves, Training

_UNROUTED = np.iinfo(np.uint32).max


class NeighbourMethods(BaseForest):
    """Proximities, and what follows from them, for any forest that stores leaf samples."""

    def proximity(
        self, X: Any = None, *, kind: str = "gap", rows: Any = None, top_k: int | None = None
    ) -> "csr_array[np.float32]":
        """Measure how close each training row is to each query.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features), optional
            New rows. By default the queries are the training rows, judged out of bag unless
            ``kind="original"``.
        kind : {"gap", "original", "oob"}, default="gap"
            RF-GAP, which is the weight of each training row in the query's prediction; the share
            of trees in which two rows reach the same leaf; or that share among the trees for which
            both are out of bag.
        rows : array-like of int or bool, optional
            The training rows to query, in place of `X`.
        top_k : int, optional
            Keep only this many of each query's largest entries. Ties go to the lower row.

        Returns
        -------
        proximities : scipy.sparse.csr_array of shape (n_queries, n_training_rows), float32

        Raises
        ------
        MemoryError
            Before the work starts, if the matrix would not fit.
        """
        if top_k is not None:
            check_scalar(top_k, "top_k", Integral, min_val=1)
        queries = self._queries("proximity", X, kind, rows)
        n_rows = self._stored("proximity")[0].n_rows
        with running("Finding proximities", self.n_jobs, self.verbose) as execution:
            offsets, columns, weights = queries.matrix(min(top_k or n_rows, n_rows), execution)
        return csr_array((weights, columns, offsets), shape=(len(queries), n_rows))

    def nearest_rows(
        self, X: Any = None, *, k: int = 10, kind: str = "gap"
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Find the training rows that are closest to each query.

        Parameters
        ----------
        X, kind
            As for `proximity`.
        k : int, default=10
            The number of rows to find. A training row is not its own neighbour.

        Returns
        -------
        weights, indices : ndarray of shape (n_queries, k)
            Heaviest first, ties by row number; padded with 0 and -1.
        """
        check_scalar(k, "k", Integral, min_val=1, max_val=_core.MAX_ROWS)
        queries = self._queries("nearest_rows", X, kind)
        with running("Finding nearest rows", self.n_jobs, self.verbose) as execution:
            _, indices, weights = queries.nearest_rows(k, execution)
        return weights.reshape(-1, k), indices.reshape(-1, k)

    def proximity_operator(self, X: Any = None, *, kind: str = "gap") -> "LinearOperator[Any]":
        """Multiply by the proximity matrix or its transpose, without ever forming it.

        Parameters
        ----------
        X, kind
            As for `proximity`, but ``kind="oob"`` has no operator.

        Returns
        -------
        operator : scipy.sparse.linalg.LinearOperator of shape (n_queries, n_training_rows)
            Each product takes time in proportion to rows x trees.
        """
        if kind == "oob":
            raise ValueError(
                "kind='oob' has no operator, because its divisor differs from pair to pair; use "
                "'gap' or 'original'."
            )
        queries = self._queries("proximity_operator", X, kind)
        n_rows, n_jobs = self._stored("proximity_operator")[0].n_rows, self.n_jobs
        matrix = _core.ProximityOperator(queries, step(n_jobs))
        return LinearOperator(
            shape=(len(queries), n_rows),
            dtype=np.dtype(np.float64),
            matvec=lambda vector: matrix.multiply(vector, step(n_jobs)),
            rmatvec=lambda vector: matrix.multiply_transposed(vector, step(n_jobs)),
        )

    def proximity_embedding(
        self,
        n_components: int = 2,
        *,
        method: str = "tsne",
        kind: str = "gap",
        random_state: Any = None,
    ) -> NDArray[np.float64]:
        """Place the training rows so that those with high proximities lie together.

        Parameters
        ----------
        n_components : int, default=2
            The number of coordinates; at most 3 for t-SNE.
        method : {"tsne", "mds"}, default="tsne"
            t-SNE on the graph of nearest rows, or classical scaling of the symmetrised
            proximities, by an eigensolver on the operator.
        kind : {"gap", "original", "oob"}, default="gap"
            As for `proximity`. "mds" does not take "oob".
        random_state : int or numpy.random.RandomState, optional
            Fixes the solver's start.

        Returns
        -------
        coordinates : ndarray of shape (n_training_rows, n_components)
            With t-SNE, NaN for a row that is close to no other.
        """
        if method not in ("tsne", "mds"):
            raise ValueError(f"method must be 'tsne' or 'mds', not {method!r}.")
        n_rows = self._stored("proximity_embedding")[0].n_rows
        most = min(n_rows - 1, _maps.MAX_TSNE_COMPONENTS if method == "tsne" else n_rows)
        check_scalar(n_components, "n_components", Integral, min_val=1, max_val=most)
        generator = check_random_state(random_state)
        if method == "mds":
            operator = self.proximity_operator(kind=kind)
            return _maps.mds(operator, n_components, generator, self.verbose)
        weights, indices = self.nearest_rows(k=_maps.tsne_neighbours(n_rows), kind=kind)
        return _maps.tsne(weights, indices, n_components, generator, self.n_jobs, self.verbose)

    def rebuild_leaf_samples(self, X: Any, y: Any = None) -> Self:
        """Recover the leaf samples of a forest fitted with ``store_leaf_samples=False``.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The training rows, in their order. Any other data is refused.
        y : array-like, optional
            The training targets, if the forest has any.

        Returns
        -------
        self
        """
        training = self._checked_training("rebuild_leaf_samples")
        features = self._features(X)
        training.check_features(features, self.n_jobs)
        targets = self._training_targets(y, training)
        with running("Routing rows", self.n_jobs, self.verbose) as execution:
            leaves = _core.rebuild_leaves(self._forest, features, training.sampling(), execution)
        self._training, self._leaves = training.with_targets(targets), leaves
        return self

    def _training_targets(self, y: Any, training: Training) -> NDArray[np.float64]:
        """The targets as `training` held them. Raises unless `y` is what the forest was given."""
        raise NotImplementedError

    def _stored(self, purpose: str) -> tuple[Training, Leaves]:
        training = self._checked_training(purpose)
        if self._leaves is None:
            raise ValueError(
                f"{purpose} needs leaf samples. Fit with store_leaf_samples=True, or call "
                "rebuild_leaf_samples with the training data."
            )
        return training, self._leaves

    def _index(self, kind: str, training: Training, leaves: Leaves) -> _core.LeafIndex:
        if not isinstance(kind, str) or kind not in _core.ProximityKind.__members__:
            raise ValueError(f"kind must be 'gap', 'original' or 'oob', not {kind!r}.")
        # An index is as large as the leaf samples, so only the latest is kept.
        cached_kind, index = self._cache.get("index", (None, None))
        if cached_kind != kind:
            with running("Indexing leaves", self.n_jobs, self.verbose) as execution:
                member = _core.ProximityKind[kind]
                sampling, targets = training.sampling(), training.targets()
                index = _core.LeafIndex(member, self._forest, leaves, sampling, targets, execution)
            self._cache["index"] = kind, index
        found: _core.LeafIndex = index
        return found

    def _queries(
        self, purpose: str, X: Any, kind: str, rows: Any = None, *, warn: bool = True
    ) -> _core.Queries:
        """New rows `X`, or else the training rows, or those of them that `rows` picks."""
        training, leaves = self._stored(purpose)
        if X is not None and rows is not None:
            raise ValueError("rows picks training rows, so it cannot be combined with X.")
        index = self._index(kind, training, leaves)
        if X is not None:
            features = self._features(X)
            leaves = np.full((len(self._forest), features.shape[0]), _UNROUTED, np.uint32)
            with running("Finding leaves", self.n_jobs, self.verbose) as execution:
                _core.route_out_of_bag(self._forest, features, leaves, execution)
            return _core.Queries(index, self._forest, leaves, np.arange(features.shape[0]), False)

        numbers = _row_numbers(rows, training.n_rows)
        queries = _core.Queries(index, self._forest, leaves, numbers, True)
        if warn:
            uncovered = np.unique(numbers[queries.count_trees(step(self.n_jobs)) == 0])
            warn_never_out_of_bag(self, training, uncovered, "they have no proximities")
        return queries


def _row_numbers(rows: Any, n_rows: int) -> NDArray[np.intp]:
    numbers = np.arange(n_rows)
    if rows is None:
        return numbers
    try:
        index: Any = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        picked: NDArray[np.intp] = numbers[index] if np.size(index) else numbers[:0]
    except IndexError as error:
        raise ValueError(f"rows must pick among the {n_rows} training rows: {error}") from error
    if picked.ndim != 1:
        raise ValueError(f"rows must have one dimension, not {picked.ndim}.")
    return picked
