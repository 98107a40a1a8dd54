"""Integers that differ in a table, and are one number once it is read as float64."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from gapforest._data.cells import parse_number
from gapforest._data.features import Features
from gapforest._data.tables import Table

# From here on, float64 skips integers.
EXACT_INTEGERS = 2**53
# By column, two of its values that round to the same float.
Collisions: TypeAlias = dict[int, tuple[Any, Any]]


def find_collisions(
    table: Table, bulk: Sequence[int], block: "Features | None", singles: Sequence[int]
) -> Collisions:
    """Among the columns of `block`, which are `bulk`, and the `singles`, which were read alone."""
    if not table.may_hold_long_integers:
        return {}
    suspects = [] if block is None else [bulk[place] for place in _long_columns(block)]
    for column in singles:
        cells = table.cells(column)
        if not isinstance(cells, np.ndarray) or _long_columns(cells[:, None]):
            suspects.append(column)
    pairs = {column: _collision(table.coded(column).values) for column in sorted(suspects)}
    return {column: pair for column, pair in pairs.items() if pair is not None}


def collision_warning(pair: tuple[Any, Any], label: Any) -> str:
    return (
        f"Column {label!r} holds integers above 2^53 that differ, such as {pair[0]} and {pair[1]}, "
        "but are one number as float64, so no split can part them. Subtract a constant from the "
        "column, or list it in categorical_features if they are codes."
    )


def _long_columns(block: Features) -> list[int]:
    if block.dtype.itemsize < np.float64().itemsize:
        return []
    if isinstance(block, np.ndarray):
        lowest, highest = np.fmin.reduce(block), np.fmax.reduce(block)
        places = np.flatnonzero((lowest <= -EXACT_INTEGERS) | (highest >= EXACT_INTEGERS))
    else:
        is_long = (block.data <= -EXACT_INTEGERS) | (block.data >= EXACT_INTEGERS)
        places = np.unique(block.indices[is_long])
    return list(places.tolist())


def _collision(distinct: list[Any]) -> tuple[Any, Any] | None:
    n_digits = len(str(EXACT_INTEGERS))
    values = {
        parse_number(value) if isinstance(value, str) and len(value) >= n_digits else value
        for value in distinct
    }
    exact = sorted(
        int(value) if isinstance(value, np.integer) else value
        for value in values
        if isinstance(value, int | np.integer) or (isinstance(value, Decimal) and value.is_finite())
    )
    try:
        floats = np.array(exact, np.float64)
    except OverflowError:
        # Encoding refuses the column, and names it.
        return None
    equal = np.flatnonzero((floats[1:] == floats[:-1]) & (np.abs(floats[1:]) >= EXACT_INTEGERS))
    return (exact[equal[0]], exact[equal[0] + 1]) if equal.size else None
