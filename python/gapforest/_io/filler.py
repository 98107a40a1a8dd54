"""A fitted imputer as plain values, and the checks that it passes on its way back."""

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data.checks import Entries, array, require, typed
from gapforest._data.columns import Columns
from gapforest._data.refill import Grain
from gapforest._io import state
from gapforest._model.filler import Filler


def capture(filler: Filler) -> Entries:
    return {
        **filler.columns.entries(),
        "n_iter": int(filler.n_iter),
        "start": filler.start,
        "n_rounds": filler.n_rounds,
        "forests": [state.capture(each) for each in filler.forests],
        "donors": filler.donors,
        "kind": filler.kind,
        "grains": filler.grains,
        "fills": filler.fills,
    }


def restore(entries: Entries) -> Filler:
    columns = Columns.from_entries(entries)
    forests = [state.restore(each) for each in typed(entries, "forests", list)]
    n_features, donors = columns.n_features, entries["donors"]
    if donors is None:
        widths = [n_features - 1] * n_features if n_features > 1 else []
    else:
        widths = [n_features]
        donors = array(donors, "donors", (len(donors), n_features), np.float64)
    require([each.columns.n_features for each in forests] == widths, "forests")
    require(typed(entries, "n_rounds", int) >= 1, "n_rounds")
    require(typed(entries, "kind", str) in _core.ProximityKind.__members__, "kind")
    start = array(entries["start"], "start", (n_features,), np.float64)
    n_iter = typed(entries, "n_iter", int)
    grains, fills = array(entries["grains"], "grains", (n_features,), np.uint8), entries["fills"]
    require(bool((grains <= max(Grain)).all()), "grains")
    _require_cells(start, np.arange(n_features), columns, "start")
    if fills is not None:
        require(donors is not None, "fills")
        _, gap_columns = np.nonzero(np.isnan(donors))
        fills = array(fills, "fills", gap_columns.shape, np.float64)
        _require_cells(fills, gap_columns, columns, "fills")
    n_rounds, kind = entries["n_rounds"], entries["kind"]
    return Filler(columns, start, n_iter, n_rounds, forests, donors, kind, grains, fills)


def _require_cells(
    cells: NDArray[np.float64], places: NDArray[np.intp], columns: Columns, name: str
) -> None:
    """Each cell must be a finite number, and that of a level if its column has levels."""
    n_levels = np.array(columns.n_levels)[places]
    is_level = (cells >= 0) & (cells < n_levels) & (cells == np.floor(cells))
    require(bool(np.where(n_levels > 0, is_level, np.isfinite(cells)).all()), name)
