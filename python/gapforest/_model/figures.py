"""The out-of-bag figures that a fit records."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """Each is None unless asked for. Shapes are those of the attributes `oob_<name>_`."""

    error_curve: NDArray[np.float64] | None = None
    # A callable `oob_score` may return anything.
    score: Any = None
    prediction: NDArray[np.float64] | None = None
    decision_function: NDArray[np.float64] | None = None
    margin: NDArray[np.float64] | None = None
    # For one output, the classes of the rows without a positive margin: what `label_issues`
    # reports without leaf samples, and the only ones that the shares do not already tell.
    untold_classes: NDArray[np.int32] | None = None
    # How the trees voted for `decision_function`; the parameter may have changed since.
    hard_voting: bool = False

    def attributes(self) -> dict[str, Any]:
        """Those that exist, by their public names. They are copies, which a user may edit."""
        names = ("error_curve", "score", "prediction", "decision_function", "margin")
        figures = {f"oob_{name}_": getattr(self, name) for name in names}
        return {name: copy(figure) for name, figure in figures.items() if figure is not None}


def margins(shares: NDArray[np.float64], given: NDArray[np.intp]) -> NDArray[np.float64]:
    """The share of the given class less the largest other. Classes lie along axis 1."""
    places = np.expand_dims(given, 1)
    others = shares.copy()
    np.put_along_axis(others, places, 0, axis=1)
    found: NDArray[np.float64] = np.take_along_axis(shares, places, 1)[:, 0] - others.max(axis=1)
    return found
