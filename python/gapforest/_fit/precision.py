"""Whether the trees rest on digits that float32 lacks, which an export must warn of."""

import numpy as np

from gapforest import _core
from gapforest._data.features import Features
from gapforest._runtime import Runtime

# Samples this small cost a fit nothing, and still show what would be wrong with many rows.
_GLANCED_ROWS, _ROUTED_ROWS = 32, 256
# The usual spacing of the glanced values, in steps of float32, below which a column is suspect:
# its whole range is then within about a million steps, as a year of time stamps is.
_SUSPECT_SPACING = 2**14


def finer_than_float32(forest: _core.Forest, X: Features, runtime: Runtime) -> tuple[int, ...]:
    """The suspect features, if rounding sends one of a sample of the rows to another leaf."""
    if X.dtype != np.float64:
        return ()
    with np.errstate(over="ignore", invalid="ignore"):
        suspects = _suspects(_sample(X, _GLANCED_ROWS))
        if not suspects:
            return ()
        rows, largest = _sample(X, _ROUTED_ROWS), np.finfo(np.float32).max
        rounded = rows.astype(np.float32)
    cells = rounded if isinstance(rounded, np.ndarray) else rounded.data
    np.clip(cells, -largest, largest, out=cells)
    before, after = (_core.apply(forest, each, runtime.step()) for each in (rows, rounded))
    return () if np.array_equal(before, after) else suspects


def _sample(X: Features, n_rows: int) -> Features:
    return X[:: -(-X.shape[0] // n_rows)]


def _suspects(rows: Features) -> tuple[int, ...]:
    if isinstance(rows, np.ndarray):
        features = np.arange(rows.shape[1])
    else:
        features = np.unique(rows.indices)
        rows = rows[:, features].toarray()
    values = np.sort(rows, axis=0)
    spacings = np.diff(values, axis=0)
    step = np.abs(values[1:]) * np.finfo(np.float32).eps + np.finfo(np.float32).smallest_subnormal
    is_close = (spacings > 0) & (
        (spacings < _SUSPECT_SPACING * step) | np.isinf(values[1:].astype(np.float32))
    )
    is_suspect = 2 * is_close.sum(axis=0) > (spacings > 0).sum(axis=0)
    is_rounded = (np.abs(values - values.astype(np.float32)) > 0).any(axis=0)
    return tuple(features[is_suspect & is_rounded].tolist())
