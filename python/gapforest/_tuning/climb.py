"""The default search: a climb over `max_features` and `min_samples_leaf`, with small forests."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from gapforest._fit.counts import draw_seed
from gapforest._fit.options import SupervisedOptions
from gapforest._model import Training
from gapforest._tuning.examples import Examples
from gapforest._tuning.scoring import Score
from gapforest._tuning.trials import Trial, Trials

PARAMETERS = ("max_features", "min_samples_leaf")

_MAX_CANDIDATES = 12
_LEAF_SIZES = (1, 3, 8, 20, 50, 125, 300)
# A leaf size must leave room for about this many leaves in a tree.
_MIN_LEAVES = 8
# Multiples of the estimator's own number of features. The time of a fit grows with it, so a large
# table stops at the lower limit.
_FEATURE_FACTORS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 2, 4)
_MAX_FACTOR_IF_SAMPLED = 2
# Candidates see all rows up to this many, and beyond that this many or this share.
_SAMPLE_ROWS, _SAMPLE_SHARE = 60_000, 0.08
# A candidate has half the estimator's trees, within these limits. With many rows, the scatter of
# the trees averages out over the rows, and the lower limit is enough.
_MIN_TREES, _MAX_TREES = 20, 200
# With this many rows a winner must lead by two standard errors: a few rows then decide the score.
_FEW_ROWS = 150

# A candidate, as its place on the ladder of each parameter.
Point: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Outcome:
    """The candidates in the order of their trial. The first is the estimator as it was given."""

    candidates: list[dict[str, Any]]
    oob_scores: list[float]
    expected_scores: list[float]
    n_trees: int
    n_rows: int
    best: int


def climb(
    options: SupervisedOptions,
    names: Collection[str],
    examples: Examples,
    training: Training,
    make_score: Callable[[Examples, Training], Score],
) -> Outcome:
    """Move to a better neighbour until there is none, or the candidates are used up."""
    seed = draw_seed(options.random_state)
    size = max(_SAMPLE_ROWS, int(_SAMPLE_SHARE * len(examples)))
    is_sampled = int(np.count_nonzero(training.row_weights())) > size
    ladders, start = _ladders(options, names, examples, training, is_sampled)
    n_trees = min(max(options.n_estimators // 2, _MIN_TREES), _MAX_TREES)
    if is_sampled:
        n_trees, n_rows = _MIN_TREES, len(examples)
        examples = examples.sample(size, training, np.random.default_rng(seed))
        if isinstance(options.max_samples, Integral):
            n_draws = math.ceil(int(options.max_samples) * len(examples) / n_rows)
            options = replace(options, max_samples=n_draws)
        training = examples.describe(options)
    trials = Trials(examples, training, make_score(examples, training), n_trees, seed)

    def candidate(point: Point) -> dict[str, Any]:
        return {name: ladders[name][rung] for name, rung in zip(ladders, point, strict=True)}

    shape = tuple(map(len, ladders.values()))
    with options.runtime.bar("Trying candidates") as bar:
        first = leading = trials.run(options)
        scores = {start: (first.oob_score, first.expected_score)}
        # Most tables gain from larger leaves, so that way is tried first.
        here, heading = start, tuple(int(name == "min_samples_leaf") for name in ladders)
        # Nothing can beat a start that has no score.
        n_candidates = 1 if math.isnan(first.expected_score) else _MAX_CANDIDATES
        while len(scores) < n_candidates and (point := _next(here, heading, shape, scores)):
            if bar is not None:
                bar.update(1 / _MAX_CANDIDATES)
            trial = trials.run(replace(options, **candidate(point)))
            scores[point] = trial.oob_score, trial.expected_score
            if trial.expected_score > leading.expected_score:
                heading = tuple(new - old for new, old in zip(point, here, strict=True))
                here, leading = point, trial
        if bar is not None:
            bar.update(1 - bar.n)

    best = list(scores).index(here) if _beats_chance(leading, first, trials) else 0
    oob_scores, expected_scores = map(list, zip(*scores.values(), strict=True))
    candidates = [candidate(point) for point in scores]
    return Outcome(candidates, oob_scores, expected_scores, n_trees, len(examples), best)


def _ladders(
    options: SupervisedOptions,
    names: Collection[str],
    examples: Examples,
    training: Training,
    is_sampled: bool,
) -> tuple[dict[str, list[Any]], Point]:
    """By parameter, its values in rising order; and the place of the estimator's own."""
    own = options.for_core(examples.columns, training)
    factors = [
        each for each in _FEATURE_FACTORS if not is_sampled or each <= _MAX_FACTOR_IF_SAMPLED
    ]
    n_rows = np.count_nonzero(training.row_weights())
    counts = {
        "max_features": {
            min(math.ceil(own.max_features * each), own.max_features_per_tree) for each in factors
        },
        "min_samples_leaf": {
            each for each in _LEAF_SIZES if each == 1 or each * _MIN_LEAVES <= n_rows
        },
    }
    ladders, start = {}, []
    for name in filter(names.__contains__, PARAMETERS):
        ladder: list[Any] = sorted(counts[name] | {getattr(own, name)})
        start.append(ladder.index(getattr(own, name)))
        ladder[start[-1]] = getattr(options, name)
        ladders[name] = ladder
    return ladders, tuple(start)


def _next(here: Point, heading: Point, shape: Point, tried: Collection[Point]) -> Point | None:
    """An untried neighbour: straight on, else along one ladder, else across both."""
    steps = sorted(
        product((-1, 0, 1), repeat=len(here)),
        key=lambda step: (step != heading, np.count_nonzero(step)),
    )
    for step in steps:
        point = tuple(rung + move for rung, move in zip(here, step, strict=True))
        is_inside = all(0 <= rung < length for rung, length in zip(point, shape, strict=True))
        if is_inside and point not in tried:
            return point
    return None


def _beats_chance(leading: Trial, first: Trial, trials: Trials) -> bool:
    """The best of a dozen noisy scores is partly luck, so it must lead by a standard error."""
    gain = leading.expected_score - first.expected_score
    if not gain > 0:
        return False
    margin = 1 + _FEW_ROWS / int(np.count_nonzero(first.predictions.weights))
    return gain > margin * trials.standard_error(leading, first)
