"""Benchmarks of gapforest against other forests. Run `python -m bench --help`.

Every module or package here but `harness` and `fetch` is an area. When it is imported, it gives its
data sets, peers, probes and suites to `harness.catalog.register`; a new area needs no other change.
"""

from importlib import import_module
from pkgutil import iter_modules

for module in iter_modules(__path__):
    if not module.name.startswith("_") and module.name != "fetch":
        import_module(f"{__name__}.{module.name}")
