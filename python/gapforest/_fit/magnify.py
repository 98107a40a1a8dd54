"""Numeric targets so small that their squares underflow.

They are multiplied by a power of two wherever errors are squared, which changes no digit.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from gapforest import _core
from gapforest._model import Training

# From here up, the square of any difference between targets of that size is a normal float64.
_LEAST_EXPONENT = -450
# The core's NodeKind::scalar_leaf.
_SCALAR_LEAF = 3


@dataclass(frozen=True)
class Magnifier:
    """Multiplies by 2 ** `exponent`, which is 0 for all but tiny targets."""

    exponent: int

    @classmethod
    def of(cls, training: Training) -> Self:
        assert training.y is not None
        _, size = math.frexp(np.abs(training.y).max())
        return cls(-size if size < _LEAST_EXPONENT else 0)

    @property
    def inverse(self) -> Self:
        return type(self)(-self.exponent)

    def values(self, values: Any, power: int = 1) -> Any:
        """`power` is 2 for squared errors."""
        if not self.exponent:
            return values
        with np.errstate(over="ignore"):
            return np.ldexp(values, power * self.exponent)

    def targets(self, training: Training) -> _core.Targets:
        return replace(training, y=self.values(training.y)).targets()

    def options(self, options: _core.GrowOptions) -> _core.GrowOptions:
        """Changes, in place, the options that are in the unit of an impurity."""
        power = 2 if options.criterion == _core.Criterion.squared_error else 1
        options.min_impurity_decrease = self.values(options.min_impurity_decrease, power)
        options.ccp_alpha = self.values(options.ccp_alpha, power)
        return options

    def leaves(self, forest: _core.Forest) -> _core.Forest:
        """Impurities stay as they are: in the targets' own unit they would be 0."""
        if not self.exponent:
            return forest
        arrays = forest.to_arrays()
        is_scalar = arrays["kinds"] == _SCALAR_LEAF
        arrays["values"] = np.where(is_scalar, self.values(arrays["values"]), arrays["values"])
        arrays["vector_values"] = self.values(arrays["vector_values"])
        return _core.Forest(arrays)


def r_squared(given: Any, predicted: NDArray[np.float64], sample_weight: Any = None) -> float:
    """scikit-learn's R², with each output first brought to a size near 1."""
    given = np.asarray(given, np.float64)
    if given.size == predicted.size > 0 and len(given) == len(predicted):
        given = given.reshape(predicted.shape)
        _, sizes = np.frexp(np.maximum(np.abs(given), np.abs(predicted)).max(axis=0))
        given, predicted = np.ldexp(given, -sizes), np.ldexp(predicted, -sizes)
    return float(r2_score(given, predicted, sample_weight=sample_weight))
