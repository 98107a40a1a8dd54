"""Proximities, against forestgeom, on growing data and large leaves, and as maps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bench.fit.datasets import mnist
from bench.fit.recipes import clusters
from bench.harness.catalog import register
from bench.harness.data import Array, Data, Dataset, split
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


def quantiles(peer: Gapforest) -> Iterator[Figures]:
    """Of a regressor on the same labels, which has the same leaves as the classifier."""
    settings = peer.model.get_params() | {"criterion": "squared_error"}
    forest = library("gapforest").RandomForestRegressor()
    forest.set_params(**{name: settings[name] for name in forest.get_params()})
    forest.fit(peer.data.X, peer.data.y)
    call = partial(forest.predict_quantiles, quantiles=[0.05, 0.5, 0.95])
    yield measure("quantiles", peer, call, repeat=False)


def impute(peer: Gapforest) -> Iterator[Figures]:
    """One round of `transform`, with a tenth of the last four columns missing."""
    X = peer.data.X.copy()
    X[:, -4:][np.random.default_rng(0).random((len(X), 4)) < 0.1] = np.nan
    imputer = library("gapforest").ForestImputer(
        n_estimators=peer.task.trees, max_iter=1, n_jobs=peer.task.threads, random_state=0
    )
    yield measure("impute", peer, partial(imputer.fit(X, peer.data.y).transform, X), repeat=False)


def barnes_hut(forest: Any, threads: int) -> Array:
    """scikit-learn's t-SNE at its defaults, on the graph of nearest rows that it asks for."""
    weights, indices = forest.nearest_rows(k=91)
    # A row that was in every bag has no neighbours, and the solver needs some.
    weights[:, 0], indices[:, 0] = weights[:, 0].clip(1e-30), indices[:, 0].clip(0)
    (n_rows, k), n_found = indices.shape, (indices >= 0).sum(axis=1, keepdims=True)
    repeated = np.arange(n_rows)[:, None], np.arange(k) * n_found // k
    distances = np.sqrt(np.log(weights[:, :1] / weights[repeated]) + 1)
    entries = np.column_stack([np.zeros(n_rows), distances]).ravel()
    columns = np.column_stack([np.arange(n_rows), indices[repeated]]).ravel()
    graph = csr_array((entries, columns, np.arange(n_rows + 1) * (k + 1)), shape=(n_rows, n_rows))
    solver = library("sklearn.manifold").TSNE(metric="precomputed", init="random", random_state=0)
    with library("threadpoolctl").threadpool_limits(threads, user_api="openmp"):
        return np.asarray(solver.fit_transform(graph))


MAPS: dict[str, Callable[[Any, int], Array]] = {
    "tsne": lambda forest, _: forest.proximity_embedding(random_state=0),
    "mds": lambda forest, _: forest.proximity_embedding(method="mds", random_state=0),
    "barnes-hut": barnes_hut,
}


def map_probe(name: str, peer: Gapforest) -> Iterator[Figures]:
    forest, kept = peer.cold_model(), []
    yield measure(name, peer, lambda: kept.append(MAPS[name](forest, peer.task.threads)), False)
    points, y = np.nan_to_num(kept[0]), peer.data.y
    voter = library("sklearn.neighbors").KNeighborsClassifier(10).fit(points[::2], y[::2])
    yield {f"{name} accuracy": voter.score(points[1::2], y[1::2])}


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
    """Calls on all training rows, each with its index to build, on ten times the rows."""
    return growth(ledger, ["100k-rows", "1m-rows"], ["fit", *SUMS, "nearest"], None)


def large_leaves(ledger: Ledger) -> Iterator[Row]:
    """The same where leaves are large: easy or rare labels, min_samples_leaf=50, duplicates."""
    for kind in LARGE_LEAVES:
        small, medium, large = (f"{kind}-{size}" for size in SIZES)
        # The imputer has no min_samples_leaf.
        yield from growth(ledger, [medium, large], SUMS[:2] if kind == "leaf50" else SUMS, None)
        # Exact nearest rows can be quadratic.
        yield from growth(ledger, [small, medium], ["nearest"], None)


def maps(ledger: Ledger) -> Iterator[Row]:
    """Maps, and their 10-neighbour accuracy. barnes-hut is scikit-learn's t-SNE."""
    for dataset in ledger.chosen("mnist-20k"):
        job = ledger.job(dataset)
        for name in MAPS:
            if name == "barnes-hut" and len(ledger.race(dataset, ["scikit-learn"])) == 1:
                continue
            cells: dict[str, Cell] = {
                "map": name,
                "seconds": ledger.get(job, name),
                "time ratio": divide(ledger.get(job, name), ledger.get(job, "tsne")),
                "accuracy": ledger.get(job, name, f"{name} accuracy"),
            }
            yield ledger.row(job, cells)


class DefaultLeaves(Dataset):
    def settings(self, n_features: int) -> dict[str, Any]:
        return {}


class LeavesOfFifty(Dataset):
    def settings(self, n_features: int) -> dict[str, Any]:
        return {"min_samples_leaf": 50}


def with_large_leaves(kind: str, rows: int) -> Data:
    generator, n_all = np.random.default_rng(0), rows + 1000
    X, noise = generator.standard_normal((n_all, 20)), generator.standard_normal(n_all)
    if kind == "duplicates":
        X = np.sign(X[:, :6])
    labels = {
        "easy": X[:, 0] > 0,
        "rare": X[:, 0] + 0.5 * X[:, 1] + 0.3 * noise > 2.7,  # 1% of the rows
    }
    return split(X, labels.get(kind, X[:, 0] + noise > 0).astype(int), rows)


def mnist_head() -> Data:
    return mnist().head(20_000)


SUMS = ["outliers", "quantiles", "impute"]
LARGE_LEAVES = ["easy", "rare", "leaf50", "duplicates"]
SIZES = {"10k": 10_000, "100k": 100_000, "1m": 1_000_000}

register(
    datasets={
        "100k-rows": Dataset(partial(clusters, 100_000), 100),
        "1m-rows": Dataset(partial(clusters, 1_000_000), 100),
        "mnist-20k": Dataset(mnist_head, 200, max_features=27),
        **{
            f"{kind}-{size}": (LeavesOfFifty if kind == "leaf50" else DefaultLeaves)(
                partial(with_large_leaves, kind, rows), 30
            )
            for kind in LARGE_LEAVES
            for size, rows in SIZES.items()
        },
    },
    probes={
        "outliers": on_cold_model("outliers", "outlier_scores"),
        "nearest": on_cold_model("nearest", "nearest_rows"),
        "matrix": on_cold_model("matrix", "proximity"),
        "quantiles": quantiles,
        "impute": impute,
        "forestgeom": forestgeom,
        **{name: partial(map_probe, name) for name in MAPS},
    },
    suites={
        "proximity": [proximity],
        "proximity-growth": [proximity_growth],
        "large-leaves": [large_leaves],
        "maps": [maps],
    },
)
