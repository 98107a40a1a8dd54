"""Time and held-out error on the real tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.harness.ledger import Ledger
from bench.harness.measure import Figures
from bench.harness.report import Cell, Row
from bench.harness.results import divide
from bench.tables.peers import OURS, PEERS
from bench.tables.real import TABLES


def relative_error(models: list[Any], X: Any, y: Any) -> float:
    """The squared error of the predictions, or of the class shares, over that of the best constant.

    Unlike a share of wrong labels, it tells models apart on a rare class too. The answers of
    several `models` are averaged.
    """
    has_classes = hasattr(models[0], "classes_")
    truth = y[:, None] == models[0].classes_ if has_classes else y
    answers = np.mean([m.predict_proba(X) if has_classes else m.predict(X) for m in models], axis=0)
    return float(np.mean((answers - truth) ** 2) / np.mean((truth - truth.mean(axis=0)) ** 2))


def loss(peer: Any) -> Iterator[Figures]:
    yield {
        "loss": relative_error([peer.model], peer.data.X_test, peer.data.y_test),
        "leaves": peer.leaves() / peer.task.trees,
    }


def tables(ledger: Ledger) -> Iterator[Row]:
    """Real tables, with each library's defaults. The error is 1 - R², of class shares too."""
    for name in ledger.chosen(*TABLES):
        ours = ledger.get(ledger.job(name, OURS), "fit")
        for peer in PEERS:
            if peer != OURS and ledger.peers is not None and peer not in ledger.peers:
                continue
            job = ledger.job(name, peer)
            seconds = ledger.get(job, "fit")
            cells: dict[str, Cell] = {
                "seconds": seconds,
                "time ratio": divide(seconds, ours),
                "error": ledger.get(job, "loss"),
                "leaves a tree": ledger.get(job, "loss", "leaves"),
            }
            yield ledger.row(job, cells)
