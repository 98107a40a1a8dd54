"""The methods that look at leaves: every forest has them but the isolation forest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from gapforest._analysis import importance, maps, prediction, proximity
from gapforest._estimators.forest import Forest
from gapforest._model import FittedForest


class LeafForest(Forest):
    """A forest whose leaves say which rows belong together."""

    n_outputs_: int

    def _attributes(self, model: FittedForest) -> dict[str, Any]:
        return super()._attributes(model) | {"n_outputs_": model.n_outputs}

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
        return prediction.apply(self._fitted(), self._read(X), self._runtime())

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
        return prediction.decision_path(self._fitted(), self._read(X), self._runtime())

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the decrease in impurity; all zeros if no tree has a split."""
        return importance.impurity_importances(self._fitted())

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
        model, features = self._fitted(), self._read_new(X)
        return proximity.matrix(model, features, kind, rows, top_k, self._runtime())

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
        return proximity.nearest_rows(self._fitted(), self._read_new(X), k, kind, self._runtime())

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
        return proximity.operator(self._fitted(), self._read_new(X), kind, self._runtime())

    def proximity_embedding(
        self,
        n_components: int = 2,
        *,
        method: str = "tsne",
        kind: str = "gap",
        random_state: Any = None,
        perplexity: float = 30.0,
    ) -> NDArray[np.float64]:
        """Place the training rows so that those with high proximities lie together.

        Parameters
        ----------
        n_components : int, default=2
            The number of coordinates; at most 3 for t-SNE.
        method : {"tsne", "mds"}, default="tsne"
            t-SNE on the graph of nearest rows, or multidimensional scaling of the rows'
            proximities to 200 landmark rows. t-SNE needs the extra `plot` or `cli`.
        kind : {"gap", "original", "oob"}, default="gap"
            As for `proximity`.
        random_state : int or numpy.random.RandomState, optional
            Fixes t-SNE's start, or the choice of landmarks.
        perplexity : float, default=30.0
            For t-SNE: each row attracts twice this many nearest rows. At most a third of the rows
            counts.

        Returns
        -------
        coordinates : ndarray of shape (n_training_rows, n_components)
            With t-SNE, NaN for a row that is close to no other.
        """
        return maps.embed(
            self._fitted(), n_components, method, kind, perplexity, random_state, self._runtime()
        )
