"""Proximities, against forestgeom and on growing data."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bench.fit.datasets import clusters
from bench.harness.catalog import register
from bench.harness.data import Array, Dataset
from bench.harness.ledger import Ledger, growth
from bench.harness.measure import Figures, measure, resident
from bench.harness.peers import Gapforest, ScikitLearn, library
from bench.harness.report import Cell, Row
from bench.harness.results import divide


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


def proximity(ledger: Ledger) -> Iterator[Row]:
    """RF-GAP of the training rows from a fitted forest; forestgeom uses scikit-learn's forest."""
    for dataset in ledger.chosen("mnist"):
        for result in ("outliers", "matrix"):
            for job in ledger.race(dataset, ["scikit-learn"]):
                ours = job.peer == "gapforest"
                probe = result if ours else "forestgeom"
                time = ledger.get(job, probe, result)
                cells: dict[str, Cell] = {
                    "library": job.peer if ours else "forestgeom",
                    "result": result,
                    "seconds": time,
                    "time ratio": divide(time, ledger.get(ledger.job(dataset), result)),
                    "peak MB added": ledger.get(job, probe, f"{result} memory"),
                }
                yield ledger.row(job, cells)


def proximity_growth(ledger: Ledger) -> Iterator[Row]:
    """Outlier scores and the ten nearest rows, on ten times the rows."""
    return growth(ledger, ["100k-rows", "1m-rows"], ["fit", "outliers", "nearest"], None)


register(
    datasets={
        "100k-rows": Dataset(partial(clusters, 100_000), 100),
        "1m-rows": Dataset(partial(clusters, 1_000_000), 100),
    },
    probes={
        "outliers": on_cold_model("outliers", "outlier_scores"),
        "nearest": on_cold_model("nearest", "nearest_rows"),
        "matrix": on_cold_model("matrix", "proximity"),
        "forestgeom": forestgeom,
    },
    suites={"proximity": [proximity], "proximity-growth": [proximity_growth]},
)
