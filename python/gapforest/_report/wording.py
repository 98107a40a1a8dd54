"""Values as short text for people."""

import math
from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

import numpy as np


def number(value: float) -> str:
    """About four significant digits, and all of those before the point."""
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:.4g}"


def percent_with_error(share: float, error: float) -> tuple[str, str]:
    """A share and its standard error, both to a tenth of a per cent."""
    value, spread = (f"{round(each, 3) + 0.0:.1%}" for each in (share, error))
    return value, spread if math.isfinite(error) else "?"


def first_few(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(shortened, names[:limit])) + more


def cell(value: Any) -> str:
    """Empty for a missing value."""
    if isinstance(value, np.void):
        return number(value["time"]) + ("" if value["event"] else ", censored")
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return number(value)
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d}" if value.time() == time() else f"{value:%Y-%m-%d %H:%M:%S}"
    return str(value)


def moment(seconds: float) -> str:
    """Seconds since 1970 as a date in UTC, with the time of day unless it is midnight."""
    return str(np.datetime64(math.floor(seconds), "s")).removesuffix("T00:00:00").replace("T", " ")


def shortened(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def percent(share: float) -> str:
    """Never rounded to none or all, unless it is."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"
