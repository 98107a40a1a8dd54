"""Columns that only number the rows. In a sorted file they give the target away.

Values alone cannot tell such a column from a year or a dose. Its name decides or, where that says
nothing, whether the file is sorted by the target.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapforest._cli.cells import Column, is_text
from gapforest._data.levels import NEARLY_ALL

# Where the last word of a name is one of these, the column identifies rows ...
_IDENTIFIERS = {"id", "rowid", "rownames", "rowname", "rownum", "uid", "pk"}
# ... and with one of these it does so if it also counts up or down.
_COUNTERS = re.compile(
    "#|no|nr|num|number|index|idx|row|line|key|seq|serial|sn|obs|observation|record|case|entry"
    "|sample|subject|patient|participant|respondent|customer|client|user|account|invoice|ticket"
).fullmatch
# A count whose name has one of these is a quantity.
_QUANTITIES = re.compile(
    "(year|yr|quarter|month|week|day|date|hour|minute|second|time|period|age|dose|step|trial"
    "|cycle|round|epoch|visit|price|level|depth|t|mg|conc|concentration|temp|temperature)s?"
).fullmatch
_FIRST_YEAR, _LAST_YEAR = 1800, 2100
# Fewer values may count up by chance.
_MIN_ROWS = 20


def words_of(name: str) -> list[str]:
    """At least one, in lower case: "PassengerId" has two."""
    return re.findall(r"[^\W\d_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [name]


def numbers_rows(
    name: str, values: Column, is_unnamed_first: bool, target: Column | None
) -> bool | None:
    """Whether the column is a row number, or None if it counts up but may well be a quantity."""
    is_numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if not is_numeric or values.null_count > (1 - NEARLY_ALL) * len(values):
        return False
    numbers = values.drop_null().to_numpy()
    if (numbers != numbers.round()).any():
        return False
    words = words_of(name)
    steps = np.diff(numbers if numbers.dtype.kind == "f" else numbers.astype(np.int64))
    counts = bool(max(np.mean(steps == 1), np.mean(steps == -1)) >= 0.5)
    is_label = is_unnamed_first or name.startswith("Unnamed: 0")
    is_identifier = words[-1] in _IDENTIFIERS
    if not (counts or is_label or is_identifier):
        return False

    is_distinct, is_long = len(np.unique(numbers)) == len(numbers), len(numbers) > _MIN_ROWS
    may_be_years = numbers.min() >= _FIRST_YEAR and numbers.max() <= _LAST_YEAR
    if any(map(_QUANTITIES, words)) and (may_be_years or not is_identifier):
        return False
    if is_identifier:
        return is_distinct and (counts or is_long)
    if not may_be_years:
        # Frames that were joined start their index again.
        if is_label and (is_distinct or counts):
            return True
        is_from_1001 = re.fullmatch("10{2,}1", f"{numbers[0]:.0f}") and (steps == 1).all()
        if is_distinct and (_COUNTERS(words[-1]) or is_from_1001):
            return True
        if is_distinct and is_long and target is not None and _is_sorted(target):
            return True
    return None if counts and is_distinct and is_long else False


def _is_sorted(target: Column) -> bool:
    """Whether it falls, or else rises, under a tenth as often as it would in shuffled rows."""
    values = target.drop_null()
    keys = (pc.index_in(values, pc.unique(values)) if is_text(values) else values).to_numpy()
    shares = np.unique(keys, return_counts=True)[1] / len(keys)
    by_chance = len(keys) * (1 - shares @ shares) / 2
    return bool(min(np.sum(keys[1:] < keys[:-1]), np.sum(keys[1:] > keys[:-1])) < by_chance / 10)
