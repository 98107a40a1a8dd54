"""A fitted imputer as plain values, and the checks that it passes on its way back."""

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data.checks import Entries, array, require, typed
from gapforest._data.columns import Columns
from gapforest._data.refill import Grain
from gapforest._io import state
from gapforest._model import FittedForest
from gapforest._model.filler import Filler, Supervised


def capture(filler: Filler) -> Entries:
    supervised = filler.supervised
    return {
        **filler.columns.entries(),
        "n_iter": int(filler.n_iter),
        "start": filler.start,
        "n_rounds": filler.n_rounds,
        "forests": [state.capture(each) for each in filler.forests],
        "donors": filler.donors,
        "kind": filler.kind,
        "grains": filler.grains,
        "supervised": None
        if supervised is None
        else vars(supervised) | {"forest": state.capture(supervised.forest)},
    }


def restore(entries: Entries) -> Filler:
    columns = Columns.from_entries(entries)
    forests = [state.restore(each) for each in typed(entries, "forests", list)]
    n_features, donors, supervised = columns.n_features, entries["donors"], None
    if donors is None:
        require(entries["supervised"] is None, "supervised")
        _check_missforest(forests, columns)
    else:
        donors = array(donors, "donors", (len(donors), n_features), np.float64)
        donors = np.ascontiguousarray(donors)
        if entries["supervised"] is not None:
            supervised = _supervised(typed(entries, "supervised", dict), donors, columns)
        is_alone = supervised is not None and supervised.shares.min() == 1
        require(len(forests) == (0 if is_alone else 1), "forests")
        require(all(_has_donors(each, donors) for each in forests), "forests")
    require(typed(entries, "n_rounds", int) >= 1, "n_rounds")
    require(typed(entries, "kind", str) in _core.ProximityKind.__members__, "kind")
    start = array(entries["start"], "start", (n_features,), np.float64)
    _require_cells(start, np.arange(n_features), columns, "start")
    grains = array(entries["grains"], "grains", (n_features,), np.uint8)
    require(bool((grains <= max(Grain)).all()), "grains")
    n_iter, n_rounds, kind = typed(entries, "n_iter", int), entries["n_rounds"], entries["kind"]
    return Filler(columns, start, n_iter, n_rounds, forests, donors, kind, grains, supervised)


def _check_missforest(forests: list[FittedForest], columns: Columns) -> None:
    """Each column's forest must read the others, and predict a value that its own can hold."""
    n_features, n_levels = columns.n_features, columns.n_levels
    require(len(forests) == (n_features if n_features > 1 else 0), "forests")
    for forest, count in zip(forests, n_levels, strict=False):
        require(forest.columns.n_features == n_features - 1 and forest.n_outputs == 1, "forests")
        require((forest.classes is not None) == (count > 0), "forests")
        if forest.classes is not None:
            require(bool(np.isin(forest.classes[0], np.arange(count)).all()), "classes")


def _supervised(entries: Entries, donors: NDArray[np.float64], columns: Columns) -> Supervised:
    forest = state.restore(typed(entries, "forest", dict))
    require(_has_donors(forest, donors), "forest")
    shares = array(entries["shares"], "shares", (columns.n_features,), np.float64)
    is_valid = np.where(columns.n_levels, np.isin(shares, (0, 1)), (shares >= 0) & (shares <= 1))
    require(bool(is_valid.all()), "shares")
    _, places = np.nonzero(np.isnan(donors))
    fills = array(entries["fills"], "fills", places.shape, np.float64)
    _require_cells(fills, places, columns, "fills")
    return Supervised(forest, shares, fills, typed(entries, "from_start", bool))


def _has_donors(forest: FittedForest, donors: NDArray[np.float64]) -> bool:
    """Whether the forest has leaf samples of a table of this shape."""
    n_rows, n_columns = donors.shape
    # An unsupervised forest's table goes on with a shuffled copy.
    has_rows = forest.training.n_rows in (n_rows, 2 * n_rows)
    return forest.leaves is not None and has_rows and forest.columns.n_features == n_columns


def _require_cells(
    cells: NDArray[np.float64], places: NDArray[np.intp], columns: Columns, name: str
) -> None:
    """Each cell must be a finite number, and that of a level if its column has levels."""
    n_levels = np.array(columns.n_levels)[places]
    is_level = (cells >= 0) & (cells < n_levels) & (cells == np.floor(cells))
    require(bool(np.where(n_levels > 0, is_level, np.isfinite(cells)).all()), name)
