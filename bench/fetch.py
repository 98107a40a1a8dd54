"""Fetches the real data sets from their public sources, for the benchmarks and the slow tests.

    python -m bench.fetch FOLDER [NAME...]

Then set GAPFOREST_DATA to the folder. docs/benchmarks.md credits the sets.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import numpy as np
from sklearn.datasets import fetch_openml

from bench.harness.data import Array

UCI = "https://archive.ics.uci.edu"


def from_uci(path: str, header_lines: int = 0) -> Array:
    with urlopen(f"{UCI}/{path}", timeout=60) as response:
        return np.loadtxt(response, delimiter=",", skiprows=header_lines)


def from_openml(number: int) -> Array:
    X, y = fetch_openml(data_id=number, return_X_y=True, as_frame=False, parser="liac-arff")
    return np.column_stack([X, y.astype(np.float64)])


@dataclass(frozen=True)
class Source:
    """`read` gives a table with the target last, which is known by its shape and its sum."""

    read: Callable[[], Array]
    shape: tuple[int, int]
    total: float
    X_type: type = np.float64
    y_type: type = np.float64
    # The rows after these are the set's own test rows.
    train_rows: int | None = None

    def arrays(self) -> dict[str, Array]:
        table = self.read()
        if table.shape != self.shape or not math.isclose(table.sum(), self.total, rel_tol=1e-8):
            raise ValueError(
                f"The source has changed: its table has the shape {table.shape} and the sum "
                f"{table.sum()}, not {self.shape} and {self.total}."
            )
        X, y = table[:, :-1].astype(self.X_type), table[:, -1].astype(self.y_type)
        if (n := self.train_rows) is None:
            return {"X": X, "y": y}
        return {"X": X[:n], "y": y[:n], "X_test": X[n:], "y_test": y[n:]}


SOURCES = {
    "mnist": Source(
        partial(from_openml, 554), (70_000, 785), 1_832_533_415, np.uint8, np.uint8, 60_000
    ),
    "pendigits": Source(
        partial(from_uci, "ml/machine-learning-databases/pendigits/pendigits.tra"),
        (7494, 17),
        6_112_572,
        y_type=np.int64,
    ),
    "spambase": Source(
        partial(from_uci, "ml/machine-learning-databases/spambase/spambase.data"),
        (4601, 58),
        1_614_895.538,
        y_type=np.int64,
    ),
    "power_plant": Source(
        partial(from_uci, "static/public/294/data.csv", header_lines=1), (9568, 5), 15_451_268.48
    ),
    "elevators": Source(partial(from_openml, 216), (16_599, 19), -595_569.6492),
}


def fetch(name: str, folder: Path) -> None:
    """A file appears only once it is whole, so one that exists need not be fetched again."""
    arrays = SOURCES[name].arrays()
    with TemporaryDirectory(dir=folder) as drafts:
        draft = Path(drafts, f"{name}.npz")
        np.savez_compressed(draft, **arrays)
        draft.replace(folder / draft.name)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.fetch", description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(SOURCES)}")
    options = parser.parse_args(arguments)
    if unknown := sorted(set(options.names) - set(SOURCES)):
        parser.error(f"there is no set {unknown[0]!r}; choose from {', '.join(SOURCES)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    status = 0
    for name in options.names or SOURCES:
        try:
            if not (options.folder / f"{name}.npz").exists():
                fetch(name, options.folder)
            print(f"{name}: ready")
        except (OSError, ValueError) as error:
            print(f"{name}: not fetched. {error}")
            status = 1
    return status


if __name__ == "__main__":
    raise SystemExit(main())
