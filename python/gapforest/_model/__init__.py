"""What a fit leaves behind, as frozen data."""

from gapforest._model.figures import OutOfBag
from gapforest._model.forest import FittedForest, Isolation, Leaves
from gapforest._model.training import Bags, Training

__all__ = ["Bags", "FittedForest", "Isolation", "Leaves", "OutOfBag", "Training"]
