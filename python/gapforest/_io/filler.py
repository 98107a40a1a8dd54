"""A fitted imputer as plain values, and the checks that it passes on its way back."""

import numpy as np

from gapforest import _core
from gapforest._data.columns import Columns
from gapforest._io import state
from gapforest._io.checks import Entries, array, require, typed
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
    return Filler(columns, start, n_iter, entries["n_rounds"], forests, donors, entries["kind"])
