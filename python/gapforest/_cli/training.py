"""What ``fit`` and ``audit`` share: a table file to a fitted forest, and an account of both."""

import difflib
import time
import warnings
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import gapforest as gf
from gapforest._cli.dataset import Dataset, read_dataset
from gapforest._cli.terminal import count, is_watched, print_table, printable
from gapforest._report.findings import Findings, with_leaf_samples
from gapforest._report.page import Origin, render
from gapforest._report.table import Table
from gapforest._report.wording import number

_ESTIMATORS = {
    "classify": "RandomForestClassifier",
    "regress": "RandomForestRegressor",
    "unsupervised": "UnsupervisedForest",
}
# A terminal lists this many columns; --json lists them all.
_COLUMNS_LISTED = 40


@dataclass(frozen=True)
class Training:
    data: Dataset
    forest: Any
    seconds: float

    def findings(self) -> Findings:
        forest = self.forest
        if not forest.get_params().get("store_leaf_samples", True):
            forest = with_leaf_samples(forest, self.data.X, self.data.y)
        return Findings(forest, self.data.X, self.data.y)

    def write_report(self, findings: Findings, path: str) -> None:
        data = self.data
        origin = Origin(Path(data.path).name, data.target, data.rows, data.warnings)
        render(findings, origin, show_progress=is_watched()).save(path)

    def summary(self) -> dict[str, Any]:
        data, forest = self.data, self.forest
        summary = {
            "task": data.task,
            "target": data.target,
            "n_rows": len(data.X),
            "n_rows_without_target": data.n_without_target,
            "columns": dict(zip(data.X.column_names, map(str, forest.feature_kinds_), strict=True)),
            "n_trees": int(forest.n_estimators_),
            "oob_error": self._oob_error(),
            "oob_score": _finite(getattr(forest, "oob_score_", np.nan)),
            "warnings": [message for _, message in data.warnings],
        }
        if data.task == "classify":
            summary["classes"] = forest.classes_.tolist()
        return summary

    def _oob_error(self) -> float | None:
        if hasattr(self.forest, "oob_error_curve_"):
            return _finite(self.forest.oob_error_curve_[-1])
        return _finite(1 - getattr(self.forest, "oob_score_", np.nan))

    def print_summary(self) -> None:
        data, summary = self.data, self.summary()
        print(f"Read {count(len(data.X), 'row')} of {printable(data.path)}\n")
        table = Table(data.X, self.forest)
        lines = [("column", "read as", "missing", "values")]
        for position in range(min(len(table.names), _COLUMNS_LISTED)):
            column = table.describe(position)
            lines.append((column.name, column.kind, f"{column.n_missing:,}", column.values))
        print_table(lines, right={2})
        if len(table.names) > _COLUMNS_LISTED:
            print(f"  and {len(table.names) - _COLUMNS_LISTED:,} more, which --json lists")
        trees = f"{count(summary['n_trees'], 'tree')} in {self.seconds:.2f} s"
        print(f"\nTrained {trees} {printable(self._purpose())}")
        if summary["oob_error"] is not None:
            print(self._verdict(summary["oob_error"], summary["oob_score"]))

    def _purpose(self) -> str:
        data = self.data
        if data.y is None:
            return "to tell the table from a copy with shuffled columns"
        if data.task == "regress":
            return f"to predict the number {data.target!r}"
        purpose = f"to classify {data.target!r} into {len(self.forest.classes_):,} classes"
        is_numeric = data.y.dtype.kind in "iuf" and len(self.forest.classes_) > 2
        return purpose + (" (if it is a quantity, give --task regress)" if is_numeric else "")

    def _verdict(self, error: float, score: float | None) -> str:
        y = self.data.y
        if y is None:
            return f"OOB error: {error:.2%} (near 50% if the columns are unrelated)"
        if self.data.task == "classify":
            guessing = 1 - np.unique(y, return_counts=True)[1].max() / len(y)
            return f"OOB error: {error:.2%} (guessing the commonest class: {guessing:.2%})"
        r2 = "" if score is None else f", R^2 {score:.3f}"
        return f"OOB error: MSE {number(error)}, RMSE {number(error**0.5)}{r2}"


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def train(options: Namespace) -> Training:
    # A mistyped parameter should not wait for a large file to be read.
    _check_names(
        dict(options.set), options.task or ("classify" if options.target else "unsupervised")
    )
    data = read_dataset(options)
    forest = _estimator(data.task, options)
    extra = {} if data.groups is None else {"groups": data.groups}
    start = time.perf_counter()
    with warnings.catch_warnings():
        # The dataset has these already, with options for remedies.
        warnings.simplefilter("ignore", gf.AmbiguousColumnWarning)
        try:
            forest.fit(data.X, data.y, **extra)
        except ValueError as error:
            # A column may have too many levels only because it was misread.
            causes = [message for name, message in data.warnings if f"olumn {name!r}" in str(error)]
            raise ValueError(" ".join([str(error).partition("\n")[0], *causes[:1]])) from error
    return Training(data, forest, time.perf_counter() - start)


def _estimator(task: str, options: Namespace) -> Any:
    forest = getattr(gf, _ESTIMATORS[task])(
        options.trees, random_state=options.seed, n_jobs=options.jobs, verbose=is_watched()
    )
    given = dict(options.set)
    _check_names(given, task)
    if "oob_score" in forest.get_params():
        forest.set_params(oob_score=bool(given.get("bootstrap", True)))
    return forest.set_params(**given)


def _check_names(given: dict[str, Any], task: str) -> None:
    known = list(getattr(gf, _ESTIMATORS[task])().get_params())
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else f"It has {', '.join(known)}."
            raise ValueError(f"--set: {_ESTIMATORS[task]} has no parameter {name!r}. {hint}")
