"""The installed wheel brings its own OpenMP, which works beside scikit-learn's."""

from importlib.metadata import version
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_info, threadpool_limits

import gapforest as gf
from gapforest._runtime import Runtime

assert version("gapforest") == gf.__version__

X, y = load_digits(return_X_y=True)
for model in [HistGradientBoostingClassifier(max_iter=3), gf.RandomForestClassifier(n_jobs=4)] * 2:
    assert model.fit(X, y).score(X, y) > 0.8

libraries = [Path(pool["filepath"]) for pool in threadpool_info() if pool["user_api"] == "openmp"]
folders = {library.parent.name for library in libraries}
assert "gapforest.libs" in folders, libraries
assert all(folder.endswith(".libs") for folder in folders), libraries

with threadpool_limits(1):
    assert Runtime().threads == 1
