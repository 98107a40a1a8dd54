"""Fitting: the data sets, the libraries that grow forests, and their races."""

from bench.fit.datasets import DATASETS
from bench.fit.peers import PEERS
from bench.fit.probes import FITTING_PROBES, PROBES
from bench.fit.suites import SUITES
from bench.harness.catalog import register

register(
    datasets=DATASETS, peers=PEERS, fitting_probes=FITTING_PROBES, probes=PROBES, suites=SUITES
)
