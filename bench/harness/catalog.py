"""Everything that the areas have registered, by name."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bench.harness.data import Dataset
from bench.harness.measure import Figures
from bench.harness.peers import Gapforest, Peer, ScikitLearn

# Takes a peer, in that peer's own process, and yields named figures.
Probe = Callable[[Any], Iterator[Figures]]
# Takes a Ledger and yields the rows of a table. Its docstring is the caption.
Table = Callable[[Any], Iterator[Mapping[str, Any]]]

DATASETS: dict[str, Dataset] = {}
PEERS: dict[str, type[Peer]] = {"gapforest": Gapforest, "scikit-learn": ScikitLearn}
FITTING_PROBES: dict[str, Probe] = {}
PROBES: dict[str, Probe] = {}
SUITES: dict[str, list[Table]] = {}


def register(
    *,
    datasets: Mapping[str, Dataset] | None = None,
    peers: Mapping[str, type[Peer]] | None = None,
    fitting_probes: Mapping[str, Probe] | None = None,
    probes: Mapping[str, Probe] | None = None,
    suites: Mapping[str, list[Table]] | None = None,
) -> None:
    """Add an area's parts. Any area may then use them by name.

    A fitting probe runs first, leaves the peer fitted, and yields a time under its own name. Other
    probes follow in the order of registration. On a supervised set, "fit" always runs.
    """

    def add(known: dict[str, Any], new: Mapping[str, Any] | None) -> None:
        if taken := known.keys() & (new or {}):
            raise ValueError(f"{min(taken)} is already registered")
        known.update(new or {})

    add(DATASETS, datasets)
    add(PEERS, peers)
    add(FITTING_PROBES, fitting_probes)
    add(PROBES, probes)
    add(SUITES, suites)


def in_running_order() -> dict[str, Probe]:
    return FITTING_PROBES | PROBES


def cached(name: str, folder: Path) -> Path:
    """The file of a data set in `folder`, which is made on first use."""
    path = folder / f"{name}.pickle"
    if not path.exists():
        unfinished = path.with_suffix(".part")
        unfinished.write_bytes(pickle.dumps(DATASETS[name].make()))
        unfinished.replace(path)
    return path
