"""Prediction."""

from collections.abc import Iterator
from itertools import cycle

from bench.fit.peers import RIVALS
from bench.harness.catalog import register
from bench.harness.ledger import Ledger
from bench.harness.measure import Figures, measure
from bench.harness.peers import Peer, ScikitLearn
from bench.harness.report import Row


def predict(peer: Peer) -> Iterator[Figures]:
    peer.predict()  # some libraries compile the model on first use
    yield measure("predict", peer, peer.predict)


def predict_row(peer: ScikitLearn) -> Iterator[Figures]:
    """Another row each time, so that the paths are not already in the cache."""
    rows = cycle(peer.data.X_test[:, None])
    peer.model.set_params(n_jobs=1)
    yield measure("predict_row", peer, lambda: peer.model.predict(next(rows)))
    peer.model.set_params(n_jobs=peer.task.threads)


def batch(ledger: Ledger) -> Iterator[Row]:
    """Prediction of 10,000 rows."""
    for dataset in ledger.chosen("mnist"):
        for job in ledger.race(dataset, RIVALS):
            yield ledger.row(job, ledger.timing(job, "predict"))


def row(ledger: Ledger) -> Iterator[Row]:
    """Prediction of a single row on one thread, validation included."""
    for dataset in ledger.chosen("mnist"):
        for job in ledger.race(dataset, ["scikit-learn"]):
            time, ratio = ledger.get(job, "predict_row"), ledger.ratio(job, "predict_row")
            yield ledger.row(job, {"microseconds": time * 1e6, "time ratio": ratio})


register(probes={"predict": predict, "predict_row": predict_row}, suites={"predict": [batch, row]})
