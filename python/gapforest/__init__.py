"""Fast random forests with scikit-learn's interface and RF-GAP proximities."""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import Any as _Any

from gapforest._classifiers import ExtraTreesClassifier, RandomForestClassifier
from gapforest._data.ambiguity import AmbiguousColumnWarning
from gapforest._embedding import RandomTreesEmbedding
from gapforest._imputer import ForestImputer
from gapforest._isolation import IsolationForest
from gapforest._persistence import from_sklearn, load
from gapforest._regressors import ExtraTreesRegressor, RandomForestRegressor
from gapforest._search import OOBSearch
from gapforest._selector import ForestSelector
from gapforest._survival import RandomSurvivalForest
from gapforest._unsupervised import UnsupervisedForest

__version__ = "2.0.0"

__all__ = [
    "AmbiguousColumnWarning",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ForestImputer",
    "ForestSelector",
    "IsolationForest",
    "OOBSearch",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "RandomTreesEmbedding",
    "UnsupervisedForest",
    "from_sklearn",
    "load",
]


def __getattr__(name: str) -> _Any:
    # These need extras, so they are imported on first use.
    if name == "report":
        if not all(map(_find_spec, ("jinja2", "openTSNE", "pyarrow"))):
            raise ImportError('gapforest.report needs more packages: pip install "gapforest[cli]"')
        return _import_module(f"{__name__}._report.page").report
    if name in ("dask", "plot"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
