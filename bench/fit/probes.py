"""What is measured of a fit."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import roc_auc_score

from bench.harness.data import Array, Unavailable
from bench.harness.measure import Figures, measure
from bench.harness.peers import Gapforest, Peer, ScikitLearn


def fit(peer: Peer) -> Iterator[Figures]:
    yield measure("fit", peer, peer.fit)


def held_out_error(peer: Peer) -> float:
    truth, answers = peer.data.y_test, peer.predict()
    losses = (answers - truth) ** 2 if peer.task.dataset.regression else answers != truth
    return float(np.mean(losses))


def quality(peer: Peer) -> Iterator[Figures]:
    yield {"error": held_out_error(peer)}
    with suppress(Unavailable):
        yield {"leaves": peer.leaves() / peer.task.trees}


def input_size(peer: Peer) -> Iterator[Figures]:
    X = peer.data.X
    arrays = [X.data, X.indices, X.indptr] if issparse(X) else [X]
    yield {"input_size": sum(array.nbytes for array in arrays) / 1e6}


def add_tree(peer: ScikitLearn) -> Iterator[Figures]:
    """On a copy, since later probes need the forest as it was."""
    model, data = deepcopy(peer.model), peer.data
    model.set_params(warm_start=True, n_estimators=peer.task.trees + 1)
    yield measure("add_tree", peer, lambda: model.fit(data.X, data.y, data.weights), repeat=False)


def importance(peer: Gapforest) -> Iterator[Figures]:
    X, y = peer.data.X, peer.data.y
    yield measure("importance", peer, lambda: peer.model.oob_permutation_importance(X, y))


def gain(peer: Gapforest) -> Iterator[Figures]:
    yield measure("gain", peer, peer.model.oob_importance)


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


FITTING_PROBES = {"fit": fit, "isolate": isolate, "embed": embed}
PROBES = {
    "quality": quality,
    "input_size": input_size,
    "add_tree": add_tree,
    "importance": importance,
    "gain": gain,
}
