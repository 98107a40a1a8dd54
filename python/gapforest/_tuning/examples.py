"""The arguments of `fit`, read once for all the forests that are then grown on them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._data.lifetimes import are_events
from gapforest._data.targets import Classes
from gapforest._data.weights import as_groups, as_weights
from gapforest._fit import supervised
from gapforest._fit.loop import read_table
from gapforest._fit.oob import name_classes, oob_counts
from gapforest._fit.options import SupervisedOptions
from gapforest._model import FittedForest, Training

# A sample is of whole groups if it then holds at least this many, and otherwise of rows.
_MIN_SAMPLED_GROUPS = 100
# A sample keeps this many rows of the rarest class, or with an event, since scorers need them.
_MIN_CLASS_ROWS = 10


@dataclass(frozen=True, eq=False)
class Examples:
    columns: Columns
    X: Features
    # Rows x outputs of labels, numbers or lifetimes.
    targets: NDArray[Any]
    classes: Classes | None
    sample_weight: NDArray[np.float64] | None
    groups: NDArray[np.int32] | None

    @classmethod
    def read(
        cls, options: SupervisedOptions, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> Self:
        columns, features = read_table(options, X, None)
        n_rows = features.shape[0]
        targets = supervised.read_targets(options, y, n_rows)
        classes = supervised.classes_of(options, targets)
        weights, numbers = as_weights(sample_weight, n_rows), as_groups(groups, n_rows)
        return cls(columns, features, targets, classes, weights, numbers)

    def __len__(self) -> int:
        return len(self.targets)

    def describe(self, options: SupervisedOptions) -> Training:
        return supervised.describe(
            options,
            self.X,
            self.targets,
            self.classes,
            self.sample_weight,
            self.groups,
            n_features=self.columns.n_features,
        )

    def fit(self, options: SupervisedOptions, training: Training | None = None) -> FittedForest:
        """What the estimator's own `fit` would build, but always with leaf samples."""
        options = replace(options, store_leaf_samples=True)
        training = training or self.describe(options)
        return supervised.grow(options, self.columns, self.X, training, self.classes)

    def sample(self, size: int, training: Training, generator: np.random.Generator) -> Self:
        """About `size` of the rows that have weight. `training` describes all rows."""
        rows = np.flatnonzero(training.row_weights())
        share, keys = size / len(rows), generator.random(len(rows))
        if self.groups is not None:
            _, groups = np.unique(self.groups[rows], return_inverse=True)
            if share * (groups.max() + 1) >= _MIN_SAMPLED_GROUPS:
                keys = generator.random(groups.max() + 1)[groups]
        is_kept = keys < share
        if training.y is not None and (self.classes is not None or training.timeline is not None):
            given = training.y[rows, 0]
            given = (given if training.timeline is None else are_events(given)).astype(np.intp)
            for number in np.flatnonzero(np.bincount(given, is_kept) < _MIN_CLASS_ROWS):
                members = np.flatnonzero(given == number)
                is_kept[members[np.argsort(keys[members])[:_MIN_CLASS_ROWS]]] = True
        rows = rows[is_kept]
        return replace(
            self,
            X=self.X[rows],
            targets=self.targets[rows],
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            groups=None if self.groups is None else self.groups[rows],
        )


def require_bags(options: SupervisedOptions, who: str) -> None:
    if not options.bootstrap:
        raise ValueError(
            f"{who} judges a forest by its out-of-bag rows, and there are none with "
            f"bootstrap=False. Give the {options.who} bootstrap=True."
        )


def unjudged_classes(training: Training, is_covered: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The classes that weights put in every bag. A figure from the other rows would ignore them."""
    if training.y is None or training.bags.weights is None or len(training.n_classes or ()) != 1:
        return np.empty(0, np.intp)
    given, weights = training.y[:, 0].astype(np.intp), training.row_weights()
    whole, covered = np.bincount(given, weights), np.bincount(given, weights * is_covered)
    return np.flatnonzero((whole > 0) & (covered == 0))


def why_unjudged(model: FittedForest) -> str | None:
    """The cause and its remedy, if the forest has `unjudged_classes`."""
    assert model.leaves is not None
    numbers = unjudged_classes(model.training, oob_counts(model.leaves) > 0)
    if not numbers.size:
        return None
    return (
        f"the rows of {name_classes(model, numbers)} were never out of bag. Heavy weights, as a "
        "rare class has under class_weight='balanced', put a row in every bag; use "
        "'balanced_subsample' or a lower max_samples."
    )
