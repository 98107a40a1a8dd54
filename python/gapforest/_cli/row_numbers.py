"""Columns that only number the rows. In a sorted file they give the target away.

Values alone cannot tell such a column from a year or a dose, so its name has to agree.
"""

import re

import numpy as np
import pyarrow as pa

from gapforest._cli.cells import Column

# Where the last word of a name is one of these, the column identifies rows ...
_IDENTIFIERS = {"id", "rowid", "rownames", "rowname", "rownum", "uid", "pk"}
# ... and with one of these it does so if it also counts up or down.
_COUNTERS = re.compile(
    "#|no|nr|num|number|index|idx|row|line|key|seq|serial|sn|obs|observation|record|case|entry"
    "|sample|subject|patient|participant|respondent|customer|client|user|account|invoice|ticket"
).fullmatch
# No column is left out whose name has one of these.
_QUANTITIES = re.compile(
    "(year|yr|quarter|month|week|day|date|hour|minute|second|time|period|age|dose|step|trial"
    "|cycle|round|epoch|visit|price|level|depth)s?"
).fullmatch
_YEARS = range(1800, 2101)
# Fewer values may count up by chance.
_MIN_ROWS = 20


def words_of(name: str) -> list[str]:
    """At least one, in lower case: "PassengerId" has two."""
    return re.findall(r"[^\W\d_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [name]


def numbers_rows(name: str, values: Column, is_unnamed_first: bool) -> bool | None:
    """Whether the column is a row number, or None if it counts up but may well be a quantity."""
    if not pa.types.is_integer(values.type) or values.null_count:
        return False
    words = words_of(name)
    if any(map(_QUANTITIES, words)):
        return False
    numbers = values.to_numpy().astype(np.int64)
    steps = np.diff(numbers)
    counts = max(np.mean(steps == 1), np.mean(steps == -1)) >= 0.5
    is_run = counts and bool((steps == steps[0]).all())
    is_label = is_unnamed_first or name.startswith("Unnamed: 0")
    if not (counts or is_label or words[-1] in _IDENTIFIERS):
        return False

    is_distinct = len(np.unique(numbers)) == len(numbers)
    may_be_years = int(numbers.min()) in _YEARS and int(numbers.max()) in _YEARS
    if words[-1] in _IDENTIFIERS:
        return is_distinct and (counts or len(numbers) > _MIN_ROWS)
    if not may_be_years:
        # Frames that were joined start their index again.
        if is_label and (is_distinct or counts):
            return True
        if is_distinct and _COUNTERS(words[-1]):
            return True
        if is_run and re.fullmatch("10{2,}1", str(numbers[0])):
            return True
    return None if counts and is_distinct and len(numbers) > _MIN_ROWS else False
