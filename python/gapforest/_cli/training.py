"""From a dataset to a fitted forest and its outlying rows. Needs no extra package."""

import difflib
import time
import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gapforest as gf
from gapforest._cli.terminal import count, is_watched
from gapforest._data.notation import Notation
from gapforest._report.checks import Checks
from gapforest._report.findings import Findings, with_leaf_samples
from gapforest._report.tasks import Classification, Figure, TwoClasses
from gapforest._report.wording import number
from gapforest._tuning.climb import PARAMETERS

_ESTIMATORS = {
    "classify": "RandomForestClassifier",
    "regress": "RandomForestRegressor",
    "survival": "RandomSurvivalForest",
    "unsupervised": "UnsupervisedForest",
}
# Fewer rows than this cannot tell candidates apart, and may leave none out of bag.
_MIN_TUNED_ROWS = 20


@dataclass(frozen=True)
class Dataset:
    path: str
    task: str
    target: str | None
    # An Arrow table, or an array.
    X: Any
    y: NDArray[Any] | None
    # Where each row stands in the file's table, counting from 0.
    rows: NDArray[np.intp]
    groups: NDArray[Any] | None = None
    n_without_target: int = 0
    # (column, message), with None for the table as a whole.
    warnings: Sequence[tuple[str | None, str]] = ()
    # The file's columns that are no features, target or groups, each with the reason.
    left_out: Mapping[str, str] = field(default_factory=dict)
    # By feature, how the file wrote it.
    notations: Sequence[Notation] = ()
    # For survival, the column that says whether the event happened. `y` then holds lifetimes.
    event: str | None = None


@dataclass(frozen=True)
class Training:
    data: Dataset
    forest: Any
    seconds: float
    # The parameters that a search chose.
    tuned: Mapping[str, Any]

    @cached_property
    def findings(self) -> Findings:
        forest = self.forest
        if forest._fitted().leaves is None:
            forest = with_leaf_samples(forest, self.data.X, self.data.y)
        return Findings(forest, self.data.X, self.data.y)

    @cached_property
    def checks(self) -> Checks:
        return Checks(self.findings)

    @cached_property
    def oob_auc(self) -> Figure | None:
        task, rows = self.findings.task, self.findings.oob
        return task.auc(rows) if isinstance(task, TwoClasses) and rows is not None else None

    @property
    def oob_score(self) -> float | None:
        return self._if_meaningful(getattr(self.forest, "oob_score_", np.nan))

    @property
    def oob_error(self) -> float | None:
        if hasattr(self.forest, "oob_error_curve_"):
            return self._if_meaningful(self.forest.oob_error_curve_[-1])
        return self._if_meaningful(1 - getattr(self.forest, "oob_score_", np.nan))

    def _if_meaningful(self, figure: float) -> float | None:
        return float(figure) if np.isfinite(figure) and not self.findings.judges_one_class else None

    def audit_columns(self) -> dict[str, NDArray[Any]]:
        """The columns of an audit's list, for all rows in the table's order."""
        findings = self.findings
        if findings.outlier_scores is None:
            raise ValueError(
                "An audit needs rows that are out of bag; do not --set bootstrap=False."
            )
        columns: dict[str, Any] = {"row": self.data.rows, "outlier_score": findings.outlier_scores}
        if (y := self.data.y) is not None and findings.is_survival:
            columns |= {"given": y["time"], "event": y["event"], "risk": findings.oob_predictions}
        elif findings.oob_predictions is not None:
            columns |= {"given": y, "predicted": findings.oob_predictions}
        return columns

    def save(self, path: str) -> None:
        """Save the forest, with the notations in which `predict` is to read its columns."""
        model = self.forest._fitted()
        columns = replace(model.columns, notations=tuple(self.data.notations))
        # Whoever loads the model has other threads.
        copy(self.forest).set_params(n_jobs=None)._adopt(replace(model, columns=columns)).save(path)

    def print_outcome(self) -> None:
        n_rows, n_features = self.data.X.shape
        if self.tuned:
            choice = ", ".join(f"{name}={value}" for name, value in self.tuned.items())
            print(f"Tuned out of bag: {choice} (--no-tune skips this)")
        print(
            f"Trained {count(self.forest.n_estimators_, 'tree')} on {count(n_rows, 'row')} x "
            f"{count(n_features, 'feature')} in {self.seconds:.2f} s"
            + (", tuning included" if self.tuned else "")
        )
        if self.oob_auc is not None:
            print(f"OOB AUC: {self.oob_auc.text} ({self.oob_auc.meaning})")
        if self.data.task == "survival" and self.oob_score is not None:
            print(f"OOB concordance: {self.oob_score:.3f} (chance is 0.5)")
        elif self.oob_error is not None:
            print(f"OOB error: {self._error_in_context(self.oob_error)}")
        elif self.findings.judges_one_class:
            print("OOB error: unknown, since only one class was ever out of bag")

    def _error_in_context(self, error: float) -> str:
        task, rows = self.findings.task, self.findings.oob
        if task is None:
            return f"{error:.2%} (near 50% if the columns are unrelated)"
        if not isinstance(task, Classification):
            r2 = "" if rows is None else f", R^2 {task.score(rows):.3f}"
            return f"MSE {number(error)}, RMSE {number(error**0.5)}{r2}"
        if rows is None:
            return f"{error:.2%}"
        name, share = task.commonest(rows)
        return f"{error:.2%} (guessing the commonest class, {name!r}: {1 - share:.2%})"


def parameters_of(options: Namespace) -> dict[str, Any]:
    """Checked at once, so that a mistyped name does not wait for a large file to be read."""
    given = dict(options.set)
    task = options.task or ("classify" if options.target else "unsupervised")
    _check_names(given, "survival" if options.event else task)
    usual = {"n_estimators": options.trees, "random_state": options.seed, "n_jobs": options.jobs}
    return usual | given


def train(data: Dataset, parameters: dict[str, Any], *, tune: bool) -> Training:
    """`tune` searches over what `parameters` leave open, if there are OOB rows to judge by."""
    _check_names(parameters, data.task)
    forest = getattr(gf, _ESTIMATORS[data.task])(verbose=is_watched())
    if "oob_score" in forest.get_params():
        forest.set_params(oob_score=bool(parameters.get("bootstrap", True)))
    forest.set_params(**parameters)
    has_oob = data.y is not None and forest.bootstrap and len(data.X) >= _MIN_TUNED_ROWS
    open_names = [name for name in PARAMETERS if name not in parameters]
    search = gf.OOBSearch(forest, open_names) if tune and has_oob and open_names else None
    extra = {} if data.groups is None else {"groups": data.groups}
    start = time.perf_counter()
    with warnings.catch_warnings():
        # The dataset has these already, with options for remedies.
        warnings.simplefilter("ignore", gf.AmbiguousColumnWarning)
        try:
            (forest if search is None else search).fit(data.X, data.y, **extra)
        except ValueError as error:
            # A column may have too many levels only because it was misread.
            causes = [message for name, message in data.warnings if f"olumn {name!r}" in str(error)]
            raise ValueError(" ".join([str(error).partition("\n")[0], *causes[:1]])) from error
    tuned = {}
    if search is not None:
        # Without a score the search has chosen nothing, and has warned of the cause.
        forest = search.best_estimator_
        tuned = {} if np.isnan(search.best_score_) else search.best_params_
    # Only the fit is long enough to need a bar of its own.
    return Training(data, forest.set_params(verbose=0), time.perf_counter() - start, tuned)


def _check_names(given: dict[str, Any], task: str) -> None:
    known = list(getattr(gf, _ESTIMATORS[task])().get_params())
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else f"It has {', '.join(known)}."
            raise ValueError(f"--set: {_ESTIMATORS[task]} has no parameter {name!r}. {hint}")
