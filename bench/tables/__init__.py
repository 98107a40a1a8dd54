"""Real tables of numbers and text, as each library's defaults would learn them."""

from bench.harness.catalog import register
from bench.tables.peers import PEERS
from bench.tables.real import DATASETS
from bench.tables.suite import loss, tables
from bench.tables.tuning import TUNED, Tuned, choice, tuning

register(
    datasets=DATASETS,
    peers=PEERS | {TUNED: Tuned},
    probes={"loss": loss, "choice": choice},
    suites={"tables": [tables], "tuning": [tuning]},
)
