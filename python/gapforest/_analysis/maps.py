"""Coordinates from proximities, by scikit-learn's and SciPy's solvers."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.manifold import TSNE
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.extmath import svd_flip
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from gapforest._analysis import proximity
from gapforest._model import FittedForest
from gapforest._runtime import Runtime

# The limit of the Barnes-Hut method; the exact one needs a dense matrix.
MAX_TSNE_COMPONENTS = 3
_NO_NEIGHBOURS = (
    "No two training rows are close, so there is nothing to map. Fit with bootstrap=True or "
    "larger leaves, or choose another kind."
)


def embed(
    model: FittedForest,
    n_components: int,
    method: str,
    kind: str,
    perplexity: float,
    random_state: Any,
    runtime: Runtime,
) -> NDArray[np.float64]:
    if method not in ("tsne", "mds"):
        raise ValueError(f"method must be 'tsne' or 'mds', not {method!r}.")
    model.leaf_samples("proximity_embedding")
    n_rows = proximity.n_training_rows(model)
    most = min(n_rows - 1, MAX_TSNE_COMPONENTS if method == "tsne" else n_rows)
    check_scalar(n_components, "n_components", Integral, min_val=1, max_val=most)
    generator = check_random_state(random_state)
    if method == "mds":
        operator = proximity.operator(model, None, kind, runtime)
        return mds(operator, n_components, generator, runtime.verbose)
    perplexity = min(perplexity, max(n_rows - 2, 1) / 3)
    k = min(n_rows - 1, int(3 * perplexity + 1))
    weights, indices = proximity.nearest_rows(model, None, k, kind, runtime)
    return tsne(weights, indices, n_components, perplexity, generator, runtime)


def tsne(
    weights: NDArray[np.float32],
    indices: NDArray[np.int32],
    n_components: int,
    perplexity: float,
    generator: np.random.RandomState,
    runtime: Runtime,
) -> NDArray[np.float64]:
    """From the result of `nearest_rows`, which it overwrites."""
    n_rows, k = indices.shape
    rows = np.arange(n_rows)
    sources, places = np.nonzero(indices >= 0)
    if not sources.size:
        raise ValueError(_NO_NEIGHBOURS)
    # A row that was in every bag has no neighbours of its own, but may be another row's.
    lister = np.full(n_rows, -1)
    lister[indices[sources, places]] = sources
    is_bare = indices[:, 0] < 0
    is_alone = is_bare & (lister < 0)
    indices[is_bare, 0] = np.where(is_alone, (rows + 1) % n_rows, lister)[is_bare]
    weights[is_bare, 0] = 1

    # The solver wants k neighbours for all; repeating a row's own adds no false attraction.
    repeated = np.arange(k) * (indices >= 0).sum(axis=1, keepdims=True) // k
    # With these distances, its Gaussian kernel is a power of the proximity.
    distances = np.sqrt(np.log(weights[:, :1] / np.take_along_axis(weights, repeated, 1)) + 1)
    columns = np.column_stack([rows, np.take_along_axis(indices, repeated, 1)])
    entries = np.column_stack([np.zeros(n_rows), distances])
    offsets = np.arange(n_rows + 1) * (k + 1)
    graph = csr_array((entries.ravel(), columns.ravel(), offsets), shape=(n_rows, n_rows))

    solver = TSNE(
        n_components,
        perplexity=perplexity,
        metric="precomputed",
        init="random",
        random_state=generator,
        verbose=2 if runtime.verbose else 0,
    ).set_output(transform="default")
    with threadpool_limits(runtime.threads, user_api="openmp"):
        coordinates: NDArray[np.float64] = solver.fit_transform(graph).astype(np.float64)
    coordinates[is_alone] = np.nan
    return coordinates


def mds(
    proximities: "LinearOperator[Any]",
    n_components: int,
    generator: np.random.RandomState,
    verbose: int,
) -> NDArray[np.float64]:
    """Classical scaling: the leading eigenvectors of the centred, symmetrised proximities."""
    start = generator.standard_normal(proximities.shape[0])
    if not proximities.matvec(start).any():
        raise ValueError(_NO_NEIGHBOURS)
    with tqdm(desc="Scaling", unit=" products", disable=not verbose) as bar:

        def product(vector: NDArray[Any]) -> NDArray[Any]:
            bar.update()
            centred = vector - vector.mean()
            image: NDArray[Any] = (proximities.matvec(centred) + proximities.rmatvec(centred)) / 2
            image -= image.mean()
            return image

        kernel = LinearOperator(shape=proximities.shape, matvec=product, dtype=np.dtype(np.float64))
        values, vectors = eigsh(kernel, n_components, which="LA", v0=start, tol=1e-8)
    vectors, _ = svd_flip(vectors[:, ::-1], None)
    coordinates: NDArray[np.float64] = vectors * np.sqrt(np.maximum(values[::-1], 0))
    return coordinates
