"""A fitted scikit-learn forest as a model of ours, with its bags if its training data is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted

from gapforest import _compat
from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._data.targets import Classes
from gapforest._fit.copies import warn_if_flattered
from gapforest._fit.grower import route_training_rows
from gapforest._fit.oob import Tracker, score_oob
from gapforest._fit.options import ClassifierOptions, RegressorOptions, SupervisedOptions
from gapforest._fit.supervised import describe, read_targets
from gapforest._io.sklearn_trees import as_forest, node_order
from gapforest._model import Bags, FittedForest, OutOfBag, Training
from gapforest._runtime import require_memory

_NAMES = (
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
)
_WITHOUT_DATA = (
    "it was imported without its training data, which from_sklearn(forest, X, y) would have taken"
)
# scikit-learn finds a child's sums by subtraction, so their error is relative to the root's.
_TOLERANCE = 1e-9


def import_forest(
    forest: Any, X: Any = None, y: Any = None, sample_weight: Any = None
) -> tuple[str, dict[str, Any], FittedForest]:
    """The name of the namesake, scikit-learn's parameters, and the model."""
    name = _namesake(forest)
    if (X is None) != (y is None) or (X is None and sample_weight is not None):
        raise ValueError("Pass the training data whole, as X and y, or leave all of it out.")
    check_is_fitted(forest)
    options = (ClassifierOptions if is_classifier(forest) else RegressorOptions).of(forest)
    with _refusing_damage():
        model = _trees_alone(forest)
    if X is not None:
        model = _with_training(model, forest, options, X, y, sample_weight)
    parameters = deepcopy(forest.get_params(deep=False)) | {"n_estimators": len(model.forest)}
    return name, parameters, model


def _namesake(forest: Any) -> str:
    # By module, in case a program has put our classes in their place in `sklearn.ensemble`.
    for base in type(forest).__mro__:
        if base.__name__ in _NAMES and base.__module__.startswith("sklearn."):
            return base.__name__
    kind = type(forest)
    raise ValueError(
        f"from_sklearn takes a fitted {', '.join(_NAMES[:-1])} or {_NAMES[-1]} of scikit-learn's, "
        f"not a {kind.__module__.partition('.')[0]} {kind.__name__}. From a pipeline, pass its "
        "last step; from a search, its best_estimator_."
    )


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot import this forest. {error}") from error


def _trees_alone(source: Any) -> FittedForest:
    names = getattr(source, "feature_names_in_", None)
    names = None if names is None else tuple(map(str, names))
    columns = Columns(int(source.n_features_in_), names, times_as_counts=True)
    columns = Columns.from_entries(columns.entries())
    classes = _classes(source) if is_classifier(source) else None
    n_classes = None if classes is None else [len(each) for each in classes]
    forest = as_forest(list(source.estimators_), columns.n_features, source.n_outputs_, n_classes)
    # The fingerprints and the bags are never read, because of the obstacle.
    training = Training(0, 0, None, n_classes, Bags("all_rows", 1, 1), _WITHOUT_DATA)
    oob = OutOfBag(score=deepcopy(getattr(source, "oob_score_", None)))
    return FittedForest(columns, forest, training, None, classes, oob)


def _classes(source: Any) -> Classes:
    by_output = [source.classes_] if source.n_outputs_ == 1 else source.classes_
    classes = [np.array(labels) for labels in by_output]
    if not all(np.array_equal(labels, np.unique(labels)) for labels in classes):
        raise ValueError("Its classes are not distinct and in order.")
    return classes


def _with_training(
    model: FittedForest, source: Any, options: SupervisedOptions, X: Any, y: Any, sample_weight: Any
) -> FittedForest:
    features, runtime = model.columns.read(X, options.who), options.runtime
    n_rows, n_trees = features.shape[0], len(model.forest)
    table = read_targets(options, y, n_rows)
    if table.shape[1] != model.n_outputs:
        raise ValueError(f"y has {table.shape[1]} outputs, but the forest has {model.n_outputs}.")
    training = describe(options, features, table, model.classes, sample_weight)
    if not _compat.draws_by_weight(source):
        training = _with_older_class_weights(training, source.class_weight)
    require_memory(
        n_trees * (n_rows + 2 * training.bags.n_draws) * np.int32().itemsize,
        f"The bags and leaves of {n_rows:,} rows in {n_trees:,} trees",
        "Import the forest without X and y.",
    )
    if options.bootstrap:
        training = replace(training, bags=_stored_bags(source, training.bags))
    leaves = route_training_rows(model.forest, features, training, runtime)
    with _explaining_lost_rows(features):
        for number, tree in enumerate(source.estimators_):
            _check_leaves(tree.tree_, leaves[number] >> 1, training, number, options)
    model = replace(model, training=training, leaves=leaves, oob=OutOfBag())
    if not options.needs_oob:
        return model
    tracker = Tracker(training, False)
    curve = tracker.add(model.forest, leaves, runtime)
    model = replace(model, oob=OutOfBag(error_curve=curve))
    warn_if_flattered(model, runtime)
    scorer = options.oob_score if callable(options.oob_score) else None
    return replace(model, oob=score_oob(model, tracker.predictions(), scorer))


@contextmanager
def _explaining_lost_rows(X: Features) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if _compat.RELEASE >= (1, 8) or not np.isnan(X.max()):
            raise
        raise ValueError(
            "The rows of X do not reach the leaves that they did in the fit. Either this is not "
            "the forest's training data, or its NaN are the cause: before 1.8, scikit-learn routes "
            "some of them differently once fitted. Import the forest without X and y, or refit it "
            "with gapforest or a newer scikit-learn."
        ) from error


def _with_older_class_weights(training: Training, class_weight: Any) -> Training:
    """Before 1.9, scikit-learn balances the classes by their rows, whatever those weigh."""
    if not isinstance(class_weight, str) or training.bags.balance:
        return training
    weights = training.row_weights() * compute_sample_weight("balanced", training.y)
    return replace(training, bags=replace(training.bags, weights=weights))


def _stored_bags(source: Any, described: Bags) -> Bags:
    try:
        draws = np.array(source.estimators_samples_, np.int32)
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            "This forest cannot tell its estimators_samples_, as one from to_sklearn cannot; "
            "import it without X and y."
        ) from error
    # Rows added at the end would otherwise pass for rows that no tree happened to draw.
    if _compat.row_count(source) not in (None, described.n_rows) or draws.max() >= described.n_rows:
        raise _other_data(f"The forest was not fitted on {described.n_rows:,} rows")
    weights = described.weights
    if weights is not None and _compat.draws_by_weight(source):
        if not weights[draws].all():
            raise _other_data("The trees drew rows to which sample_weight gives no weight")
        # They were the chances of the draws, so the bags need them no more.
        weights = None
    return Bags("stored", described.n_rows, draws.shape[1], weights, described.balance, draws=draws)


def _bag_weights(training: Training, tree: int) -> NDArray[Any]:
    bags = training.bags
    weights = np.ones(bags.n_rows) if bags.weights is None else bags.weights
    if bags.draws is not None:
        weights = weights * np.bincount(bags.draws[tree], minlength=bags.n_rows)
        if bags.balance:
            weights *= compute_sample_weight("balanced", training.y, indices=bags.draws[tree])
    return weights


def _check_leaves(
    structure: Any,
    leaves: NDArray[np.uint32],
    training: Training,
    tree: int,
    options: SupervisedOptions,
) -> None:
    """Raises unless the rows that reach each leaf are those that scikit-learn's fit saw there."""
    assert training.y is not None
    nodes, weights = node_order(structure)[leaves], _bag_weights(training, tree)
    is_leaf = structure.children_left < 0
    node_weights = structure.weighted_n_node_samples

    def agree(by_row: Any, means: Any, scale: float) -> bool:
        """Whether these are the leaves' weighted means of `by_row`."""
        errors = np.bincount(nodes, weights * by_row, len(is_leaf)) - node_weights * means
        return bool((np.abs(errors[is_leaf]) <= _TOLERANCE * scale * node_weights[0]).all())

    counts = np.bincount(nodes[weights > 0], minlength=len(is_leaf))
    if not np.array_equal(counts[is_leaf], structure.n_node_samples[is_leaf]):
        raise _other_data("The rows of X do not fall into the leaves as they did in the fit")
    if not agree(1, 1, 1):
        raise _other_data("The leaves do not get the weights that they had in the fit")

    # A class counts as its number.
    y, values, scale = training.y, structure.value, np.abs(training.y).max()
    means = values[:, :, 0] if training.n_classes is None else values @ np.arange(values.shape[2])
    if options.monotonic_cst is not None:
        # Other nodes' values may have been clipped, so the root stands in for the leaves.
        nodes, is_leaf = np.zeros_like(nodes), np.arange(len(is_leaf)) == 0
    if options.criterion == "absolute_error" and _compat.RELEASE < (1, 8):
        # Its impurities are inexact. At most half of a node's weight lies on one side of a median.
        sides = np.hstack([y < means[nodes], y > means[nodes]]).T
        shares = [np.bincount(nodes, weights * side, len(is_leaf)) / node_weights for side in sides]
        fits = bool(np.max(shares) <= 0.5 + _TOLERANCE)
    elif options.criterion == "absolute_error":
        # Nodes hold medians, and their impurity is the mean distance from those.
        fits = agree(np.abs(y - means[nodes]).mean(axis=1), structure.impurity, scale)
    else:
        fits = all(agree(y[:, k], means[:, k], scale) for k in range(y.shape[1]))
    if not fits:
        raise _other_data("The leaves do not hold what y would have given them")


def _other_data(evidence: str) -> ValueError:
    return ValueError(
        f"This is not the forest's training data. {evidence}; pass the X, y and sample_weight "
        "given to its fit, in the same order."
    )
