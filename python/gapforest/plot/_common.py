"""What all plots share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

# Users' names are shown as written, never read as mathtext or TeX.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
# Longer names would leave a figure of the usual size no room for its plot.
_MAX_NAME_LENGTH = 40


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


def shortened(name: object) -> str:
    """Keeps both ends, since long names often differ only in the last."""
    text, half = str(name), _MAX_NAME_LENGTH // 2
    return (
        text
        if len(text) <= _MAX_NAME_LENGTH
        else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[1 - half :]}"
    )
