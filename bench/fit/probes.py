"""What is measured of a fit."""

from collections.abc import Iterator

from sklearn.metrics import mean_squared_error, roc_auc_score, zero_one_loss

from bench.harness.data import Array
from bench.harness.measure import Figures, measure
from bench.harness.peers import Gapforest, Peer, ScikitLearn


def fit(peer: Peer) -> Iterator[Figures]:
    yield measure("fit", peer, peer.fit)


def quality(peer: Peer) -> Iterator[Figures]:
    loss = mean_squared_error if peer.task.dataset.regression else zero_one_loss
    yield {"error": float(loss(peer.data.y_test, peer.predict()))}
    yield {"leaves": peer.leaves() / peer.task.trees}


def importance(peer: Gapforest) -> Iterator[Figures]:
    X, y = peer.data.X, peer.data.y
    yield measure("importance", peer, lambda: peer.model.oob_permutation_importance(X, y))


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
PROBES = {"quality": quality, "importance": importance}
