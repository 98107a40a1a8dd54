"""The sample weights of a model of format version 1 or 2, which kept sample x class weight.

Three things are lost for good: how much each class weighed in all under `class_weight="balanced"`,
the weights within a class whose own weight was 0, and those of a bagged forest that was imported.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._data.checks import Entries
from gapforest._data.weights import with_class_weight


def recover_sample_weight(class_weight: Any, fitted: Entries) -> NDArray[np.float64] | None:
    products: NDArray[np.float64] | None = fitted["training"]["weights"]
    if products is None or class_weight is None or fitted["training"]["balance"]:
        return products
    y = _class_numbers(fitted)
    if y is None:
        weights = (products > 0).astype(np.float64)
    else:
        factors = _class_factors(class_weight, products, y, fitted["classes"])
        weights = np.divide(products, factors, out=np.ones(len(y)), where=factors > 0)
    return None if np.allclose(weights, 1, rtol=1e-9, atol=0) else weights


def _class_numbers(fitted: Entries) -> NDArray[np.float64] | None:
    """Rows x outputs, from the targets or else from the OOB figures."""
    y, oob = fitted["training"]["targets"], fitted["oob"]
    if y is None and oob["untold_classes"] is not None:
        y = oob["decision_function"].argmax(axis=1)
        y[~(oob["margin"] > 0)] = oob["untold_classes"]
    return None if y is None else np.asarray(y, np.float64).reshape(len(y), -1)


def _class_factors(
    class_weight: Any, products: NDArray[np.float64], y: NDArray[np.float64], classes: Any
) -> NDArray[np.float64]:
    """By row, the weight of its class."""
    if not isinstance(class_weight, str):
        try:
            return with_class_weight(None, class_weight, y, classes)
        except ValueError:
            pass  # The classes were renamed after the fit, or the parameter was changed.
    # Take it that, in each class, the sample weights above 0 averaged 1.
    cells = np.unique(y, axis=0, return_inverse=True)[1].ravel()
    means = np.bincount(cells, products) / np.maximum(np.bincount(cells, products > 0), 1)
    return np.asarray(means[cells], np.float64)
