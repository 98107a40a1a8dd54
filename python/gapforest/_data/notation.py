"""How a file wrote a column. The command line finds it out, and a model keeps it for `predict`."""

from dataclasses import asdict, dataclass
from typing import Self

from gapforest._data.checks import Entries, is_list, require, typed

# These mark a missing value in any column of a file.
USUAL_NA = (
    *("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
# Among numbers or dates, so do these, in any case. Among words they are as often values.
MISSING_MARKS = frozenset(
    {mark.lower() for mark in USUAL_NA}
    | {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", "*", "\\n", "n.a.", "nat"}
    | {"none", "missing", "unknown"}
)

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")
_STYLES = ("", *DECIMAL_MARKS, *DATE_ORDERS, "boolean", "clock", "serial", "formats")


@dataclass(frozen=True)
class Notation:
    # One of `_STYLES`. It is empty for text, and where no value told one style from another.
    style: str = ""
    # A mark between thousands, besides the usual ones.
    thousands: str = ""
    # Such as "$", "%" or "kg".
    unit: str = ""
    # In the codes of strptime.
    formats: tuple[str, ...] = ()
    na: tuple[str, ...] = ()
    usual_na: bool = True

    def entries(self) -> Entries:
        return asdict(self) | {"formats": list(self.formats), "na": list(self.na)}

    @classmethod
    def from_entries(cls, entries: Entries) -> Self:
        style, thousands, unit = (typed(entries, n, str) for n in ("style", "thousands", "unit"))
        formats, na = entries["formats"], entries["na"]
        require(style in _STYLES and len(thousands) <= 1, "notations")
        require(is_list(formats, str) and is_list(na, str), "notations")
        usual_na = typed(entries, "usual_na", bool)
        return cls(style, thousands, unit, tuple(formats), tuple(na), usual_na)
