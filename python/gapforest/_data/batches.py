"""The warnings for a batch of new rows that is unlike the training table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._data.ambiguity import shown
from gapforest._data.cells import Coded, family_of
from gapforest._data.levels import Levels

# The share of a column's values that counts as much, beyond the share that is expected to be new.
_MUCH = 0.25
# Fewer rows than this say nothing about a batch, unless they are known levels in another spelling.
_FEW_ROWS = 5
_MAX_NAMED_COLUMNS = 5


def unseen_levels(
    coded: Coded, numbers: list[int | None], levels: Levels, label: Any
) -> str | None:
    """The evidence, if much of a column is unseen. `numbers` has each value's level, if any."""
    if levels.is_mostly_left_out or None not in numbers:
        return None
    unmatched = [place for place, number in enumerate(numbers) if number is None]
    unseen = [place for place in unmatched if family_of(coded.values[place]) != "missing"]
    if not unseen:
        return None
    counts = np.bincount(coded.codes, minlength=len(numbers))
    n_unseen = int(counts[unseen].sum())
    n_values = len(coded.codes) - int(counts[unmatched].sum()) + n_unseen
    if n_unseen <= _MUCH * n_values:
        return None
    twins = {place: levels.respelt(coded.values[place]) for place in unseen}
    misspelt = [place for place in unseen if twins[place] is not None]
    if counts[misspelt].sum() > _MUCH * n_values:
        place = max(misspelt, key=counts.__getitem__)
        example = f"{shown(coded.values[place])}, where fit saw {shown(twins[place])}"
    elif n_unseen >= _FEW_ROWS and n_unseen > (levels.singleton_share + _MUCH) * n_values:
        example = shown(coded.values[max(unseen, key=counts.__getitem__)])
    else:
        return None
    return f"{n_unseen:,} of {n_values:,} in column {label!r}, such as {example}"


def unseen_warning(findings: list[str]) -> str:
    """One message for what `unseen_levels` found in all columns."""
    n_more = len(findings) - _MAX_NAMED_COLUMNS
    listed = "; ".join(
        findings[:_MAX_NAMED_COLUMNS] + [f"and many in {n_more:,} more"] * (n_more > 0)
    )
    return (
        f"Many values are unseen levels, which were not in the training data and count as missing: "
        f"{listed}. Spell them as in fit, or refit on rows that have them."
    )


def later_dates(seconds: NDArray[Any], last: float, label: Any, what: str) -> str | None:
    """The warning for `what`, if most rows of a batch are dated after `last`."""
    n_later = np.count_nonzero(seconds > last)
    if 2 * n_later <= len(seconds):
        return None
    moment = np.datetime_as_string(np.datetime64(int(last // 1), "s"), unit="auto")
    return (
        f"In column {label!r}, {n_later:,} of {len(seconds):,} rows lie after the last training "
        f"date, {moment}. These {what} are calibrated within the training period, and hold the "
        "truth less often than stated if the data drifts. Measure their coverage on the latest "
        "labelled rows with a forest fitted on earlier ones, and refit as new rows arrive."
    )
