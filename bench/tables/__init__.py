"""Real tables of numbers and text, as each library's defaults would learn them."""

from bench.harness.catalog import register
from bench.tables.peers import PEERS
from bench.tables.real import DATASETS
from bench.tables.suite import loss, tables
from bench.tables.tuning import TUNED, Tuned, best_of_grid, ceiling, choice, tuning

register(
    datasets=DATASETS,
    peers=PEERS | {TUNED: Tuned},
    probes={"loss": loss, "choice": choice, "grid": best_of_grid},
    suites={"tables": [tables], "tuning": [tuning], "ceiling": [ceiling]},
)
