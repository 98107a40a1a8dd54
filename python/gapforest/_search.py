"""Tuning a forest by its out-of-bag score."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.metrics import brier_score_loss, make_scorer
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gapforest._data.tables import as_table
from gapforest._estimators.supervised import SupervisedForest, require_supervised
from gapforest._fit.copies import warn_if_flattered
from gapforest._fit.loop import without_leaf_samples
from gapforest._fit.magnify import Magnifier
from gapforest._fit.oob import warn_never_out_of_bag
from gapforest._fit.options import SupervisedOptions
from gapforest._model import FittedForest, Training
from gapforest._runtime import warn
from gapforest._tuning import climb
from gapforest._tuning.examples import Examples, require_bags, why_unjudged
from gapforest._tuning.scoring import Predictions, Score, by_scorer, read_scoring


def _of_the_best(name: str) -> Any:
    """A method of `best_estimator_`, which the search has only if its forest does."""

    def method(self: "OOBSearch", *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._fitted_forest(), name)(*arguments, **keywords)

    method.__name__, method.__doc__ = name, f"Call `{name}` of `best_estimator_`."
    return available_if(lambda self: hasattr(self.estimator, name))(method)


class OOBSearch(MetaEstimatorMixin, BaseEstimator):
    """Choose a forest's parameters by its out-of-bag score, with one fit for each candidate.

    Parameters
    ----------
    estimator : a supervised forest of gapforest's
        With ``bootstrap=True``. It is left as it is. Its `random_state`, `n_jobs` and `verbose`
        serve the search too.
    param_grid : dict, list of dicts or list of str, optional
        As for `GridSearchCV`: every candidate is fitted in full, and the highest score wins.
        By default, up to 12 smaller forests climb from the estimator's `max_features` and
        `min_samples_leaf` to better ones, on a sample of the rows if there are over 60,000. The
        estimator's own values stay unless they lose by more than chance. A list of one or both of
        these two names confines that search to them.
    scoring : str or callable, optional
        One of scikit-learn's scorers, or its name. By default the negated Brier score or mean
        squared error, or a survival forest's concordance. Rows count by their `sample_weight`. A
        callable is given a stand-in for the forest, with `predict` and `predict_proba`, and row
        numbers for X.

    Attributes
    ----------
    best_estimator_ : forest
        What ``clone(estimator).set_params(**best_params_).fit`` gives.
    best_params_ : dict
    best_score_ : float
        The out-of-bag score of `best_estimator_`. Having been chosen, it is a little flattering.
        If weights put a whole class in every bag it is NaN, with a warning.
    best_index_ : int
        The winner's place in `results_`.
    results_ : dict of sequences
        For ``pandas.DataFrame``. By candidate: its ``params``, each also as ``param_<name>``; its
        ``oob_score``; and the ``n_trees`` and ``n_rows`` that this came from. The default search
        adds the ``expected_score`` with all the estimator's trees, by which it chooses.
    classes_, unique_times_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gapforest import OOBSearch, RandomForestRegressor
    >>> search = OOBSearch(RandomForestRegressor(random_state=0), {"min_samples_leaf": [10, 100]})
    >>> search.fit(*load_diabetes(return_X_y=True)).best_params_
    {'min_samples_leaf': 10}
    """

    # Groups that are routed to a splitter reach the search only if it asks for them too.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    best_estimator_: Any
    best_params_: dict[str, Any]
    best_score_: float
    best_index_: int
    results_: dict[str, Any]

    def __init__(self, estimator: Any, param_grid: Any = None, *, scoring: Any = None) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Try the candidates, and keep the best. If that fails, the search is left as it was.

        Parameters
        ----------
        X, y, sample_weight, groups
            As for the forest's `fit`. With `groups`, candidates are judged on unseen groups.

        Returns
        -------
        self
        """
        require_supervised(self.estimator, type(self).__name__)
        read_scoring(self.scoring)
        if isinstance(self.scoring, str) and hasattr(self.estimator, "predict_survival_function"):
            raise ValueError(
                f"scikit-learn's {self.scoring!r} knows nothing of censoring. Leave scoring out, "
                "for the concordance, or pass a callable scorer(estimator, X, y)."
            )
        table = as_table(X, type(self.estimator).__name__)

        def read(options: SupervisedOptions) -> Examples:
            return Examples.read(options, table, y, sample_weight, groups)

        if (names := _default_names(self.param_grid)) is not None:
            results, best, model, predictions, score = self._climb(names, read)
        else:
            results, best, model, predictions, score = self._try_all(self._candidates(), read)
        if cause := why_unjudged(model):
            if names is None:
                raise ValueError(f"No candidate has an out-of-bag score: {cause}")
            warn(f"The search has no out-of-bag score to choose by: {cause}")
        elif np.isnan(score):
            raise ValueError(
                f"No candidate has an out-of-bag score, with {model.training.n_rows:,} samples in "
                f"{len(model.forest):,} trees: no row was left out, or `scoring` gives NaN."
            )
        parameters = results["params"][best]
        forest = self._forest(parameters)
        options = forest._options()
        if not options.oob_score and not cause:
            uncovered = np.flatnonzero(np.isnan(predictions.means[:, 0]))
            warn_never_out_of_bag(model, uncovered, "the search rests on the other rows")
        if not options.needs_oob:
            warn_if_flattered(model, options.runtime)

        for name in sorted({name for each in results["params"] for name in each}):
            own = getattr(self.estimator, name)
            results[f"param_{name}"] = [each.get(name, own) for each in results["params"]]
        # The forest's own measure magnifies tiny targets.
        shrink = Magnifier.of(model.training).inverse if self._uses_own_measure() else Magnifier(0)
        for name in results.keys() & {"oob_score", "expected_score"}:
            results[name] = shrink.values(np.array(results[name]), power=2)
        vars(self).update(
            best_estimator_=forest._adopt(
                model if options.store_leaf_samples else without_leaf_samples(model)
            ),
            best_params_=dict(parameters),
            best_score_=float(shrink.values(score, power=2)),
            best_index_=best,
            results_=results,
        )
        return self

    def _climb(
        self, names: list[str], read: Callable[[SupervisedOptions], Examples]
    ) -> tuple[dict[str, Any], int, FittedForest, Predictions, float]:
        options = self._checked_options({})
        examples = read(options)
        training = examples.describe(options)
        outcome = climb.climb(options, names, examples, training, self._score)
        results = {
            "params": outcome.candidates,
            "oob_score": outcome.oob_scores,
            "expected_score": outcome.expected_scores,
            "n_trees": np.full(len(outcome.candidates), outcome.n_trees),
            "n_rows": np.full(len(outcome.candidates), outcome.n_rows),
        }
        options = self._checked_options(outcome.candidates[outcome.best])
        model = examples.fit(options, training)
        predictions = Predictions.of(model, options.votes_hard, options.runtime)
        score = predictions.scored(self._score(examples, training))
        return results, outcome.best, model, predictions, score

    def _try_all(
        self, candidates: list[dict[str, Any]], read: Callable[[SupervisedOptions], Examples]
    ) -> tuple[dict[str, Any], int, FittedForest, Predictions, float]:
        all_options = [self._checked_options(each) for each in candidates]
        # Candidates are compared on the same bags, even if the estimator has no seed.
        is_unseeded = any(each.random_state is None for each in all_options)
        seed = check_random_state(None).randint(2**31) if is_unseeded else None
        varies_reading = any("categorical_features" in each for each in candidates)
        shared = None if varies_reading else read(all_options[0])
        scores: list[float] = []
        n_trees, leader, cause = [], None, None
        with self.estimator._runtime().bar("Trying candidates") as bar:
            for number, options in enumerate(all_options):
                examples = shared or read(options)
                state = seed if options.random_state is None else options.random_state
                model = examples.fit(replace(options, random_state=state, verbose=0))
                predictions = Predictions.of(model, options.votes_hard, options.runtime)
                scores.append(predictions.scored(self._score(examples, model.training)))
                n_trees.append(len(model.forest))
                if np.isnan(scores[-1]):
                    cause = cause or why_unjudged(model)
                if leader is None or scores[-1] > leader[-1] or np.isnan(leader[-1]):
                    leader = number, model, predictions, scores[-1]
                del model, predictions  # Only the leader is held while the next one grows.
                if bar is not None:
                    bar.update((number + 1) / len(candidates) - bar.n)
        assert leader is not None
        if cause and not np.isnan(leader[-1]):
            warn(f"Some candidates have no out-of-bag score, and cannot win: {cause}")
        results = {
            "params": candidates,
            "oob_score": scores,
            "n_trees": np.array(n_trees),
            "n_rows": np.full(len(candidates), len(examples)),
        }
        return results, *leader

    def _candidates(self) -> list[dict[str, Any]]:
        candidates = list(ParameterGrid(self.param_grid))
        if not any(candidates):
            raise ValueError(
                "param_grid is empty. Give it values to try, such as {'max_depth': [5, None]}, or "
                "leave it out for the default search."
            )
        return candidates

    def _forest(self, parameters: dict[str, Any]) -> SupervisedForest:
        forest: SupervisedForest = clone(self.estimator).set_params(**deepcopy(parameters))
        return forest

    def _checked_options(self, parameters: dict[str, Any]) -> SupervisedOptions:
        options = self._forest(parameters)._options()
        require_bags(options, type(self).__name__)
        return options

    def _uses_own_measure(self) -> bool:
        # scikit-learn's scorer of that name refuses two classes that are named by text.
        is_brier = self.scoring == "neg_brier_score" and hasattr(self.estimator, "predict_proba")
        return self.scoring is None or is_brier

    def _score(self, examples: Examples, training: Training) -> Score:
        scorer = read_scoring(self.scoring)
        if scorer is None or self._uses_own_measure():
            score: Score = self.estimator._own_measure(training)
            return score
        return by_scorer(scorer, self.estimator, examples, is_named=isinstance(self.scoring, str))

    def predict(self, X: Any) -> Any:
        """Call `predict` of `best_estimator_`."""
        return self._fitted_forest().predict(X)

    predict_proba = _of_the_best("predict_proba")
    predict_log_proba = _of_the_best("predict_log_proba")
    predict_calibrated_proba = _of_the_best("predict_calibrated_proba")
    predict_set = _of_the_best("predict_set")
    predict_quantiles = _of_the_best("predict_quantiles")
    predict_interval = _of_the_best("predict_interval")
    predict_survival_function = _of_the_best("predict_survival_function")
    predict_cumulative_hazard_function = _of_the_best("predict_cumulative_hazard_function")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score `best_estimator_` on these rows: by `scoring` if given, else by its `score`."""
        check_is_fitted(self)
        extra = {} if sample_weight is None else {"sample_weight": sample_weight}
        if (scorer := read_scoring(self.scoring)) is None:
            return float(self.best_estimator_.score(X, y, **extra))
        if self._uses_own_measure() and len(self.classes_) == 2:
            scorer = make_scorer(
                brier_score_loss,
                response_method="predict_proba",
                greater_is_better=False,
                pos_label=self.classes_[1],
            )
        return float(scorer(self.best_estimator_, X, y, **extra))

    @property
    def classes_(self) -> Any:
        return self._fitted_forest().classes_

    @property
    def n_features_in_(self) -> int:
        return int(self._fitted_forest().n_features_in_)

    @property
    def feature_names_in_(self) -> Any:
        return self._fitted_forest().feature_names_in_

    @property
    def unique_times_(self) -> Any:
        return self._fitted_forest().unique_times_

    def _fitted_forest(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = get_tags(self.estimator)
        return tags


def _default_names(grid: Any) -> list[str] | None:
    """The parameters that the default search is to vary, or None if `grid` has values."""
    if grid is None:
        return list(climb.PARAMETERS)
    names = [grid] if isinstance(grid, str) else grid
    is_listed = isinstance(names, list | tuple | set | frozenset) and not isinstance(names, Mapping)
    if not (is_listed and names and all(isinstance(name, str) for name in names)):
        return None
    if unknown := set(names) - set(climb.PARAMETERS):
        raise ValueError(
            f"The default search varies only {' and '.join(climb.PARAMETERS)}. For {min(unknown)}, "
            f"give the values to try: param_grid={{{min(unknown)!r}: [...]}}."
        )
    return list(names)
