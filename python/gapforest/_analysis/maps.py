"""Coordinates for the training rows, from their proximities."""

import math
from concurrent.futures import CancelledError, ThreadPoolExecutor
from importlib.util import find_spec
from numbers import Integral, Real
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import dijkstra
from sklearn.utils import check_random_state, check_scalar

from gapforest._analysis import proximity, scaling
from gapforest._model import FittedForest
from gapforest._runtime import Runtime, require_memory

# The limit of the Barnes-Hut method; the exact one needs a dense matrix.
MAX_TSNE_COMPONENTS = 3
# The steps with exaggerated attraction, in which clusters form, and those that follow.
_EARLY_STEPS, _LATE_STEPS = 250, 500
# Below this, Barnes-Hut is faster than interpolation on a grid.
_FEWEST_ROWS_FOR_GRID = 10_000
# The graph, its transpose, their sum, and what SciPy needs on the way.
_BYTES_PER_NEIGHBOUR = 100

_LANDMARKS = 200
_SPREADING_NEIGHBOURS = 30
# Profiles are spread until this share of their entries is positive, but not for ever.
_ENOUGH_FILLED, _MOST_SPREADS = 0.25, 8
# Spreading only smooths full profiles, and their large leaves make neighbours slow to find.
_MOST_ROWS_TO_SMOOTH = 30_000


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
    check_scalar(perplexity, "perplexity", Real)
    if not 0 < perplexity < math.inf:
        raise ValueError(f"perplexity must be a positive number, not {perplexity!r}.")
    generator = check_random_state(random_state)
    if method == "mds":
        landmarks = generator.permutation(n_rows)[: max(_LANDMARKS, n_components + 1)]
        profiles = _profiles(model, landmarks, kind, runtime)
        return scaling.scale(profiles, landmarks, n_components, runtime)

    if find_spec("openTSNE") is None:
        raise ImportError(
            'A t-SNE map needs openTSNE: pip install "gapforest[plot]", or use method="mds".'
        )
    k = min(n_rows - 1, math.ceil(2 * min(perplexity, n_rows / 3)))
    remedy = "Lower perplexity, fit on fewer rows, or use method='mds'."
    require_memory(_BYTES_PER_NEIGHBOUR * n_rows * k, f"A map with {perplexity=}", remedy)
    graph = _neighbour_graph(model, k, kind, runtime, remedy)
    linked = np.flatnonzero(np.diff(graph.indptr))
    coordinates = np.full((n_rows, n_components), np.nan)
    coordinates[linked] = _tsne(graph[linked][:, linked], n_components, generator, runtime)
    return coordinates


def _neighbour_graph(
    model: FittedForest, k: int, kind: str, runtime: Runtime, remedy: str
) -> "csr_array[np.float64]":
    """Each row's `k` largest proximities, scaled to sum to 1, plus the transpose of that."""
    weights, indices = proximity.nearest_rows(model, None, k, kind, runtime, remedy)
    is_found = weights > 0
    if not is_found.any():
        raise ValueError(
            "No two training rows are close, so there is nothing to map. Fit with bootstrap=True "
            "or larger leaves, or choose another kind."
        )
    counts = is_found.sum(axis=1)
    shares = weights[is_found] / np.repeat(weights.sum(axis=1, dtype=np.float64), counts)
    starts = np.append(0, counts.cumsum()).astype(np.int32)
    graph = csr_array((shares, indices[is_found], starts), shape=(len(counts), len(counts)))
    return csr_array(graph + graph.T)


def _tsne(
    affinities: "csr_array[np.float64]",
    n_components: int,
    generator: np.random.RandomState,
    runtime: Runtime,
) -> NDArray[np.float64]:
    from openTSNE import TSNE
    from openTSNE.affinity import PrecomputedAffinities
    from openTSNE.tsne import kl_divergence_bh, kl_divergence_fft

    has_grid = affinities.shape[0] >= _FEWEST_ROWS_FOR_GRID and n_components <= 2
    cancelled = Event()
    with runtime.bar("Mapping") as bar:
        # Called at every step. A callback would double the cost of each step that it follows.
        def gradient(*arguments: Any, **settings: Any) -> Any:
            if cancelled.is_set():
                raise CancelledError
            if bar is not None:
                bar.update(min(1 / (_EARLY_STEPS + _LATE_STEPS), 1 - bar.n))
            return (kl_divergence_fft if has_grid else kl_divergence_bh)(*arguments, **settings)

        solver = TSNE(
            n_components,
            early_exaggeration_iter=_EARLY_STEPS,
            n_iter=_LATE_STEPS,
            initialization="random",
            negative_gradient_method=gradient,
            random_state=generator,
            n_jobs=runtime.threads,
        )
        # GNU OpenMP hangs in a forked child on any thread that used it before, so this runs on a
        # new one, which also leaves nothing behind for a later fork.
        pool = ThreadPoolExecutor(1)
        solving = pool.submit(solver.fit, affinities=PrecomputedAffinities(affinities))
        try:
            return np.array(solving.result())
        finally:
            # After Ctrl-C, the thread ends its step without anyone waiting for it.
            cancelled.set()
            pool.shutdown(wait=solving.done())


def _profiles(
    model: FittedForest, landmarks: NDArray[np.intp], kind: str, runtime: Runtime
) -> NDArray[np.float32]:
    """Rows x landmarks: how close each landmark is to each row, or to the row's neighbours."""
    n_rows, remedy = proximity.n_training_rows(model), "Lower n_components, or fit on fewer rows."
    # The sparse matrix and two dense ones, and scaling's matrices of the landmarks.
    n_bytes = len(landmarks) * (16 * n_rows + 48 * len(landmarks))
    require_memory(n_bytes, "Multidimensional scaling", remedy)
    asked = proximity.queries(
        model, "proximity_embedding", None, kind, runtime, landmarks, warn=False
    )
    offsets, columns, weights = asked.matrix(n_rows, runtime.step())
    by_landmark = csr_array((weights, columns, offsets), (len(landmarks), n_rows))
    profiles: NDArray[Any] = by_landmark.T.toarray("C")
    own = landmarks, np.arange(len(landmarks))
    profiles[own] = 0
    is_filled = np.count_nonzero(profiles) >= _ENOUGH_FILLED * profiles.size
    # RF-GAP gives a row no weight of its own.
    profiles[own] = profiles.max(axis=0)
    if is_filled and n_rows > _MOST_ROWS_TO_SMOOTH:
        return profiles

    graph = _neighbour_graph(model, min(n_rows - 1, _SPREADING_NEIGHBOURS), kind, runtime, remedy)
    # A row that no landmark is close to counts for the one that the fewest neighbours lead to.
    *_, sources = dijkstra(
        graph, indices=landmarks, unweighted=True, min_only=True, return_predecessors=True
    )
    bare = np.flatnonzero(~profiles.any(axis=1) & (sources >= 0))
    by_row = np.argsort(landmarks)
    profiles[bare, by_row[np.searchsorted(landmarks, sources[bare], sorter=by_row)]] = 1 / n_rows
    step = (diags_array(1 / np.maximum(graph.sum(axis=1), 1e-30)) @ graph).astype(np.float32)
    for _ in range(_MOST_SPREADS):
        profiles = np.asarray(step @ profiles)
        if np.count_nonzero(profiles) >= _ENOUGH_FILLED * profiles.size:
            break
    return profiles
