"""Totally random trees as a transformer: a row becomes the one-hot code of its leaves."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import ExtraTreeRegressor

from gapforest._analysis import oob, prediction
from gapforest._data.features import Features
from gapforest._estimators.docstrings import documented
from gapforest._estimators.leaves import LeafForest
from gapforest._fit.options import EmbeddingOptions
from gapforest._fit.random_trees import fit_embedding, noise
from gapforest._model import FittedForest
from gapforest._persistence import register


def _only_original(kind: str) -> str:
    if kind != "original":
        raise ValueError(f"No row is ever out of bag, so kind must be 'original', not {kind!r}.")
    return kind


@register
@documented(EmbeddingOptions)
class RandomTreesEmbedding(TransformerMixin, LeafForest):
    """Map rows to a sparse binary code, with one column for each leaf of some random trees.

    Every tree sees every row, so the only proximity is ``kind="original"``.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    estimators_ : list of sklearn.tree.ExtraTreeRegressor
        The trees, built on first use.
    one_hot_encoder_ : sklearn.preprocessing.OneHotEncoder
        Turns the result of `apply` into that of `transform`. Built on first use.
    feature_importances_ : ndarray of shape (n_features_in_,)
    n_outputs_ : int
    {attributes}

    Examples
    --------
    >>> from gapforest import RandomTreesEmbedding
    >>> RandomTreesEmbedding(2, max_depth=1).fit_transform([[0], [1]]).toarray()
    array([[1., 0., 1., 0.],
           [0., 1., 0., 1.]])
    """

    _tree_class = ExtraTreeRegressor

    # Facts about the trees, which scikit-learn's class states too; not parameters.
    criterion = "squared_error"
    max_features = 1

    sparse_output: bool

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
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def _options(self) -> EmbeddingOptions:
        return EmbeddingOptions.of(self)

    def _exported_attributes(self) -> dict[str, Any]:
        return super()._exported_attributes() | {"one_hot_encoder_": self.one_hot_encoder_}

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
        model, _ = fit_embedding(self._options(), X, sample_weight, self._earlier())
        return self._adopt_grown(model)

    def fit_transform(  # type: ignore[override]  # scikit-learn's namesake has this signature
        self, X: Any, y: Any = None, sample_weight: Any = None
    ) -> Any:
        """Grow the trees as `fit` does, and return ``transform(X)``."""
        model, features = fit_embedding(self._options(), X, sample_weight, self._earlier())
        code = self._code(model, features)
        self._adopt_grown(model)
        return code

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
        return self._code(self._fitted(), self._read(X))

    def _code(self, model: FittedForest, X: Features) -> Any:
        code = prediction.one_hot_leaves(model, X, self._runtime())
        return code if self.sparse_output else code.toarray()

    def rebuild_leaf_samples(self, X: Any, y: Any = None) -> Self:
        """Recover the leaf samples of a forest fitted with ``store_leaf_samples=False``.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The training rows, in their order. Any other data is refused.
        y : None
            Unused, as in `fit`.

        Returns
        -------
        self
        """
        model, features, runtime = self._fitted(), self._read(X), self._runtime()
        model.shared_training("rebuild_leaf_samples").check_features(features, runtime)
        targets = noise(model.training.n_rows)
        return self._adopt(oob.with_leaf_samples(model, features, targets, runtime))

    # The inherited methods and their documentation, with another default kind.

    def proximity(
        self, X: Any = None, *, kind: str = "original", rows: Any = None, top_k: int | None = None
    ) -> "csr_array[np.float32]":
        return super().proximity(X, kind=_only_original(kind), rows=rows, top_k=top_k)

    def nearest_rows(
        self, X: Any = None, *, k: int = 10, kind: str = "original"
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        return super().nearest_rows(X, k=k, kind=_only_original(kind))

    def proximity_operator(self, X: Any = None, *, kind: str = "original") -> "LinearOperator[Any]":
        return super().proximity_operator(X, kind=_only_original(kind))

    def proximity_embedding(
        self,
        n_components: int = 2,
        *,
        method: str = "tsne",
        kind: str = "original",
        random_state: Any = None,
        perplexity: float = 30.0,
    ) -> NDArray[np.float64]:
        return super().proximity_embedding(
            n_components,
            method=method,
            kind=_only_original(kind),
            random_state=random_state,
            perplexity=perplexity,
        )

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
        checker: Any = OneToOneFeatureMixin
        checker.get_feature_names_out(self, input_features)
        names = [
            f"randomtreesembedding_{tree}_{leaf}"
            for tree, leaves in enumerate(self._fitted().leaf_nodes())
            for leaf in leaves.tolist()
        ]
        return np.array(names, dtype=object)

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """A fitted encoder that turns the result of `apply` into that of `transform`."""
        model = self._fitted()

        def build() -> OneHotEncoder:
            leaves = model.leaf_nodes()
            encoder = OneHotEncoder(categories=leaves, sparse_output=self.sparse_output)
            encoder.fit([[nodes[0] for nodes in leaves]])
            return encoder

        return model.cache.get_or_build("encoder", build)
