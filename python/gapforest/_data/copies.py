"""Finding training rows that are exact copies of others, and not equal by chance.

Discrete columns give equal rows naturally, and then each half of such a row is also found in other
rows, joined to other halves. The halves' frequencies so estimate how often chance repeats the row.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

from gapforest import _core
from gapforest._data.features import Features

# A row is repeated beyond chance if fewer rows than this are expected to equal it.
_EXPECTED_EQUALS = 0.01
# So is a row that is expected up to this often, if chance would repeat no row of the table as many
# times (a Poisson tail). For commoner rows the estimate is too rough.
_EXPECTED_EQUALS_OF_MANY = 0.2
# A few repeated rows, such as the blank one, are common in real tables.
_MIN_COPIED_ROWS = 5
# With more rows than this for each distinct one, the table as a whole is discrete.
_MAX_ROWS_PER_DISTINCT = 20
# Copies share their targets: they differ by at most this share of what unrelated rows do.
_MAX_DISAGREEMENT = 0.1


def find_originals(
    X: Features,
    hashes: NDArray[np.uint64],
    y: NDArray[np.float64],
    is_classes: bool,
    execution: _core.Execution,
) -> NDArray[np.int32] | None:
    """By row, the first row that it is a copy of, or else itself. None if there are no copies.

    `hashes` is from `_core.hash_rows(X)`.
    """
    n_rows, n_features = X.shape
    ordered = np.sort(_core.possible_repeats(hashes))
    n_repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
    is_discrete = n_rows > _MAX_ROWS_PER_DISTINCT * (n_rows - n_repeats)
    if n_repeats < _MIN_COPIED_ROWS or is_discrete or n_features < 2:
        return None
    _, firsts, kinds, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    # A row's hash is a sum over its cells, so the right half's is the whole less the left half's.
    left = _core.hash_rows(X[:, : n_features // 2], execution)[1][firsts]
    expected = n_rows * _share_of_others(left) * _share_of_others(hashes[firsts] - left)
    is_too_often = gammainc(counts - 1, expected) < _EXPECTED_EQUALS / len(counts)
    limits = np.where(is_too_often, _EXPECTED_EQUALS_OF_MANY, _EXPECTED_EQUALS)
    is_copied = (counts > 1) & (expected < limits)
    if np.count_nonzero(is_copied) < _MIN_COPIED_ROWS:
        return None
    rows = np.arange(n_rows)
    originals = np.where(is_copied[kinds], firsts[kinds], rows).astype(np.int32)
    copies = np.flatnonzero(originals != rows)
    unrelated = np.random.default_rng(0).integers(n_rows, size=len(copies))

    def disagreement(others: NDArray[np.integer]) -> float:
        differences = y[copies] - y[others]
        return float(np.mean(differences != 0 if is_classes else differences**2))

    share_targets = disagreement(originals[copies]) <= _MAX_DISAGREEMENT * disagreement(unrelated)
    return originals if share_targets else None


def _share_of_others(hashes: NDArray[np.uint64]) -> NDArray[np.float64]:
    """By entry, the share of the entries that equal it, not counting itself."""
    _, kinds, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return (counts[kinds] - 1) / len(hashes)
