"""How a parameter is declared: as a field of an options class, with its meaning and its values.

The rules are our own because scikit-learn's are private, and a fit must outlive their change.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from gapforest._compat import parameter_error


@dataclass(frozen=True)
class Rule:
    """One kind of value that a parameter may take."""

    # Empty for a value that is accepted but not advertised.
    wording: str
    accepts: Callable[[Any], bool]


def whole(low: int, high: float = math.inf) -> Rule:
    limits = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
    return Rule(f"an int {limits}", lambda x: isinstance(x, Integral) and low <= int(x) <= high)


def real(interval: str, *, or_int: bool = True) -> Rule:
    """`interval` is written as in mathematics, such as "(0, 1]"."""
    low, high = map(float, interval[1:-1].split(","))

    def accepts(value: Any) -> bool:
        if not isinstance(value, Real) or (isinstance(value, Integral) and not or_int):
            return False
        is_above = not (value < low if interval[0] == "[" else value <= low)
        return bool(is_above and (value <= high if interval[-1] == "]" else value < high))

    return Rule(f"a float in {interval}", accepts)


def one_of(*words: str, hidden: bool = False) -> Rule:
    wording = "" if hidden else ", ".join(map(repr, words))
    return Rule(wording, lambda value: isinstance(value, str) and value in words)


def instance(kind: Any, wording: str) -> Rule:
    return Rule(wording, lambda value: isinstance(value, kind))


NONE = instance(type(None), "None")
BOOLEAN = instance(bool | np.bool_, "a bool")
COUNT = whole(1)
SHARE = real("(0, 1]", or_int=False)
NOT_NEGATIVE = real("[0, inf)")
ARRAY = Rule(
    "an array-like",
    lambda x: (
        (isinstance(x, Sequence) or hasattr(x, "__array__") or hasattr(x, "__len__"))
        and not np.isscalar(x)
    ),
)


def parameter(default: Any, meaning: str, *rules: Rule) -> Any:
    """A field whose value must meet one of `rules`; docstrings are written from these.

    `default` serves an estimator that lacks the parameter, and the forests inside other models.
    """
    return field(default=default, metadata={"meaning": meaning, "rules": rules})


def _in_words(rules: Sequence[Rule]) -> str:
    *others, last = (rule.wording for rule in rules if rule.wording)
    return f"{', '.join(others)} or {last}" if others else last


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """The checked parameters of an estimator, as they stood at one call."""

    # The estimator's class name, for messages.
    who: str

    @classmethod
    def of(cls, estimator: Any, **fixed: Any) -> Self:
        """Read the fields from `estimator`, but for those that its kind fixes."""
        who, values = type(estimator).__name__, dict(fixed)
        for each in fields(cls):
            if each.name in fixed or not each.metadata or not hasattr(estimator, each.name):
                continue
            value = values[each.name] = getattr(estimator, each.name)
            if not any(rule.accepts(value) for rule in each.metadata["rules"]):
                raise parameter_error(
                    f"The {each.name!r} parameter of {who} must be "
                    f"{_in_words(each.metadata['rules'])}. Got {value!r} instead."
                )
        return cls(who=who, **values)

    @classmethod
    def describe(cls, name: str) -> tuple[str, str]:
        """The values of a parameter, and its meaning."""
        metadata = cls.__dataclass_fields__[name].metadata
        return _in_words(metadata["rules"]), metadata["meaning"]
