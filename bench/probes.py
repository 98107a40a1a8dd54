"""What is measured. A probe takes a peer and yields named figures, in seconds and megabytes.

Memory is read from Linux's /proc, so that it covers every allocator and another process too.
"""

import ctypes
import gc
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import mean_squared_error, roc_auc_score, zero_one_loss

from bench.datasets import Array
from bench.peers import Gapforest, Peer, ScikitLearn, library

Figures = dict[str, float]

# A call quicker than this is repeated to fill it, and the median is taken.
SHORTEST_TIMING = 0.25


def resident(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def seconds(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def measure(name: str, peer: Peer, call: Callable[[], object], repeat: bool = True) -> Figures:
    """The time of `call`, and the peak of the resident memory that its first run adds."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be reused unseen
    Path(f"/proc/{peer.pid}/clear_refs").write_text("5")  # resets the peak
    before = resident(peer.pid, "VmRSS")
    times = [seconds(call)]
    added = resident(peer.pid, "VmHWM") - before
    while repeat and sum(times) < SHORTEST_TIMING:
        times.append(seconds(call))
    return {name: median(times), f"{name} memory": added}


def fit(peer: Peer) -> Iterator[Figures]:
    yield measure("fit", peer, peer.fit)


def quality(peer: Peer) -> Iterator[Figures]:
    loss = mean_squared_error if peer.task.dataset.regression else zero_one_loss
    yield {"error": float(loss(peer.data.y_test, peer.predict()))}
    yield {"leaves": peer.leaves() / peer.task.trees}


def predict(peer: Peer) -> Iterator[Figures]:
    peer.predict()  # some libraries compile the model on first use
    yield measure("predict", peer, peer.predict)


def predict_row(peer: ScikitLearn) -> Iterator[Figures]:
    """Another row each time, so that the paths are not already in the cache."""
    rows = cycle(peer.data.X_test[:, None])
    peer.model.set_params(n_jobs=1)
    yield measure("predict_row", peer, lambda: peer.model.predict(next(rows)))
    peer.model.set_params(n_jobs=peer.task.threads)


def size(peer: ScikitLearn) -> Iterator[Figures]:
    path = peer.task.scratch / "model"
    peer.save(path)
    yield {"size": path.stat().st_size / 1e6}


def importance(peer: Gapforest) -> Iterator[Figures]:
    X, y = peer.data.X, peer.data.y
    yield measure("importance", peer, lambda: peer.model.oob_permutation_importance(X, y))


def on_cold_model(name: str, method: str) -> Callable[[Gapforest], Iterator[Figures]]:
    """Each proximity call pays for the index that it needs."""

    def probe(peer: Gapforest) -> Iterator[Figures]:
        yield measure(name, peer, getattr(peer.cold_model(), method), repeat=False)

    return probe


def outlier_scores(proximity: Any, y: Array) -> Array:
    """Breiman's scores from a proximity matrix with an empty diagonal."""
    squares = csr_array(proximity).power(2)
    own_class = (squares @ np.eye(y.max() + 1, dtype=squares.dtype)[y])[np.arange(len(y)), y]
    scores: Array = len(y) / (1e-5 + own_class)
    for label in np.unique(y):
        deviation = scores[y == label] - np.median(scores[y == label])
        scores[y == label] = deviation / (1e-5 + np.abs(deviation).mean())
    return scores.clip(min=0)


def forestgeom(peer: ScikitLearn) -> Iterator[Figures]:
    """RF-GAP on scikit-learn's fitted forest. Its one matrix counts towards both figures."""
    geometry = library("forestgeom").Proximity(peer.model, weight_scheme="gap")
    X, y = peer.data.X, peer.data.y
    held = resident(peer.pid, "VmRSS")
    kept = []
    matrix = measure("matrix", peer, lambda: kept.append(geometry.fit_transform(X, y)), False)
    yield matrix
    scores = measure("outliers", peer, lambda: outlier_scores(kept[0], y), repeat=False)
    yield {
        "outliers": matrix["matrix"] + scores["outliers"],
        "outliers memory": max(matrix["matrix memory"], resident(peer.pid, "VmHWM") - held),
    }


def isolate(peer: Peer) -> Iterator[Figures]:
    def fit_and_score() -> None:
        peer.fit()
        scores[:] = [peer.predict()]

    scores: list[Array] = []
    yield measure("isolate", peer, fit_and_score)
    yield {"auroc": float(roc_auc_score(peer.data.y_test, scores[0]))}
    yield {"leaves": peer.leaves() / peer.task.trees}


def embed(peer: ScikitLearn) -> Iterator[Figures]:
    yield measure("embed", peer, lambda: peer.model.fit_transform(peer.data.X))
    yield {"leaves": peer.leaves() / peer.task.trees}


# In the order of running: the first three fit the model that the others use.
PROBES: dict[str, Callable[[Any], Iterator[Figures]]] = {
    "fit": fit,
    "isolate": isolate,
    "embed": embed,
    "predict": predict,
    "predict_row": predict_row,
    "quality": quality,
    "size": size,
    "importance": importance,
    "outliers": on_cold_model("outliers", "outlier_scores"),
    "nearest": on_cold_model("nearest", "nearest_rows"),
    "matrix": on_cold_model("matrix", "proximity"),
    "forestgeom": forestgeom,
}
