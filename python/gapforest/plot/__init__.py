"""Pictures of what a forest has learnt. Needs matplotlib: ``pip install gapforest[plot]``.

Every function draws on the `ax` that it is given, or on a new figure, and returns that Axes.
"""

from gapforest.plot._contributions import contributions
from gapforest.plot._effects import effects
from gapforest.plot._forest import importances, oob_curve
from gapforest.plot._gallery import outlier_gallery
from gapforest.plot._rows import embedding, outlier_scores
from gapforest.plot._survival import survival_curves

__all__ = [
    "contributions",
    "effects",
    "embedding",
    "importances",
    "oob_curve",
    "outlier_gallery",
    "outlier_scores",
    "survival_curves",
]
