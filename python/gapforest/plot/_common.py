"""What all plots share."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from gapforest._data.cells import parse_number

# Users' names are shown as written, never read as mathtext or TeX.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
# Longer names would leave a figure of the usual size no room for its plot.
_MAX_NAME_LENGTH = 40
_MAX_LISTED_LABELS = 10


def axes_for(ax: Axes | None, figsize: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    # Programs that bring their own Axes, such as servers, are spared pyplot's global state.
    from matplotlib import pyplot

    return pyplot.figure(figsize=figsize, layout="constrained").add_subplot()


def one_each(items: ArrayLike, count: int, name: str) -> NDArray[Any]:
    array = np.asarray(items)
    if array.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},); got {array.shape}.")
    # Objects may not sort, as when some are missing; their text always does.
    return array.astype(str) if array.dtype == object else array


def output_position(output: Any, count: int, labels: Sequence[str] | None) -> int:
    """Of the class with that label or, if none has it, the position that `output` is."""
    for position, label in enumerate(labels or []):
        is_same_number = isinstance(output, Real) and parse_number(label) == output
        if output is not None and (label == str(output) or is_same_number):
            return position
    if isinstance(output, Integral) and -count <= int(output) < count:
        return int(output) % count
    choices = f"a position from 0 to {count - 1}"
    if labels is not None:
        more = ", ..." if count > _MAX_LISTED_LABELS else ""
        listed = ", ".join(repr(shortened(label)) for label in labels[:_MAX_LISTED_LABELS])
        choices = f"a class ({listed}{more}) or {choices}"
    if output is None:
        raise ValueError(
            f"There are {count} classes or targets; choose one with output=, {choices}."
        )
    raise ValueError(f"output must be {choices}; got {output!r}.")


def shortened(name: object) -> str:
    """Keeps both ends, since long names often differ only in the last."""
    text, half = str(name), _MAX_NAME_LENGTH // 2
    return (
        text
        if len(text) <= _MAX_NAME_LENGTH
        else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[1 - half :]}"
    )
