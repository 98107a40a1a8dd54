"""``gapforest predict``: a saved model applied to a table, a batch at a time."""

import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor

from gapforest import RandomSurvivalForest, load
from gapforest._cli.cells import Column, is_empty, is_missing
from gapforest._cli.output import as_json, check_destinations, records, write_table
from gapforest._cli.reading import Reader
from gapforest._cli.sources import Source, open_source
from gapforest._cli.spellings import Levels
from gapforest._cli.terminal import count, printable, progress
from gapforest._report.table import identifiers
from gapforest._report.warning_log import WarningLog


def run(options: Namespace, _: WarningLog) -> None:
    check_destinations([options.model, options.table], output=options.output)
    forest = _load(options)
    with open_source(options, list(getattr(forest, "feature_names_in_", ()))) as source:
        job = _Prediction(forest, source, options)
        if options.output not in (None, "-"):
            write_table(job.batches(), options.output)
            saved = f"Saved {count(job.n_rows, 'prediction')} to {printable(options.output)}"
            print(
                as_json({"n_rows": job.n_rows, "output": options.output}) if options.json else saved
            )
        elif options.json:
            opening = '{"predictions": ['
            for batch in job.batches():
                print(opening + as_json(records(batch))[1:-1], end="")
                opening = ", "
            print(f'], "n_rows": {job.n_rows}}}')
        else:
            write_table(job.batches(), None)


def _load(options: Namespace) -> Any:
    forest: Any = load(options.model)
    name = type(forest).__name__
    if not hasattr(forest, "predict"):
        raise ValueError(f"{options.model} holds a {name}, which makes no predictions.")
    if options.coverage and not (is_classifier(forest) or is_regressor(forest)):
        raise ValueError(f"--coverage needs a classifier or a regressor, not the {name}.")
    if options.calibrated and not (is_classifier(forest) and forest.n_outputs_ == 1):
        raise ValueError(f"--calibrated needs a classifier with one target, not the {name}.")
    if options.at and not isinstance(forest, RandomSurvivalForest):
        raise ValueError(f"--at needs a model that was fitted with --event, not the {name}.")
    return forest.set_params(n_jobs=options.jobs, verbose=0)


class _Prediction:
    """One pass of a forest over a table."""

    def __init__(self, forest: Any, source: Source, options: Namespace) -> None:
        self.n_rows = 0
        self._forest = forest
        self._source = source
        self._options = options
        self._features = _find_features(forest, source)
        notations = zip(self._features, forest._fitted().columns.notations, strict=False)
        self._reader = Reader(source, options, dict(notations))
        self._kept = list(dict.fromkeys(map(source.find, options.keep)))
        categories = forest.categories_ or [None] * len(self._features)
        self._levels = {
            name: Levels(levels.tolist(), options.decimal or ".")
            for name, levels in zip(self._features, categories, strict=True)
            if levels is not None
        }
        # A model keeps too few of an identifier's values to know which it has seen.
        self._identifiers = {self._features[position] for position in identifiers(forest)}
        self._n_empty = 0
        self._n_unseen: Counter[str] = Counter()
        self._first_unseen: dict[str, Any] = {}

    def batches(self) -> Iterator[pa.Table]:
        source = self._source
        with progress("Predicting", " rows") as bar:
            for raw in source.batches(list(dict.fromkeys(self._features + self._kept))):
                if len(raw) == 0:
                    continue
                results = _results(self._forest, self._as_fitted(raw), self._options)
                for name in set(self._kept) & set(results):
                    raise ValueError(f"Cannot --keep {name!r}: the output has such a column.")
                yield pa.table({name: raw[name] for name in self._kept} | results)
                self.n_rows += len(raw)
                bar.update(len(raw))
        if self.n_rows == 0:
            raise ValueError(f"{source.path} has no rows.")
        for note in self._notes():
            warnings.warn(note, stacklevel=2)

    def _notes(self) -> Iterator[str]:
        yield from self._source.notes
        for notes in self._reader.notes.values():
            yield from notes[:1]
        if self._n_empty:
            yield (
                f"Predicted {count(self._n_empty, 'row')} without any value too, so that the "
                "output lines up with the table."
            )
        for name, example in self._first_unseen.items():
            yield (
                f"Column {name!r} has {count(self._n_unseen[name], 'value')} that the model never "
                f"saw, such as {example!r}. Those count as missing."
            )

    def _as_fitted(self, raw: pa.Table) -> Any:
        reader, levels = self._reader, self._levels
        cells = {n: reader.tidy(n, raw[n], levels.get(n, ())) for n in self._features}
        self._n_empty += pc.sum(is_empty(pa.table(cells))).as_py()
        kinds = dict(zip(self._features, self._forest.feature_kinds_, strict=True))
        read = reader.read({name: cells[name] for name in cells if name not in levels}, kinds)
        columns = [self._matched(n, cells[n]) if n in levels else read[n] for n in self._features]
        if hasattr(self._forest, "feature_names_in_"):
            return pa.table(columns, names=list(self._forest.feature_names_in_))
        return np.column_stack([column.to_numpy() for column in columns])

    def _matched(self, name: str, cells: Column) -> Column:
        levels = self._levels[name].match(cells)
        unseen = cells.filter(pc.and_not(pc.is_null(levels), is_missing(cells)))
        if len(unseen) and name not in self._identifiers:
            self._n_unseen[name] += len(unseen)
            self._first_unseen.setdefault(name, unseen[0].as_py())
        return levels


def _find_features(forest: Any, source: Source) -> list[str]:
    """The source's name for each feature."""
    if hasattr(forest, "feature_names_in_"):
        names = [source.find(name) for name in forest.feature_names_in_]
        for name, uses in Counter(names).items():
            if uses > 1:
                raise ValueError(
                    f"The model has several columns named like {name!r}; {source.path} has one."
                )
        return names
    numbered = [f"x{i}" for i in range(forest.n_features_in_)]
    if list(source.names) == [*numbered, "y"]:
        return numbered
    if len(source.names) != len(numbered):
        raise ValueError(
            f"The model knows its {count(len(numbered), 'column')} by position, and "
            f"{source.path} has {len(source.names):,}."
        )
    return list(source.names)


def _results(forest: Any, X: Any, options: Namespace) -> dict[str, Any]:
    coverage = options.coverage
    if isinstance(forest, RandomSurvivalForest):
        # Not "prediction", which would be taken for a time.
        return {"risk": forest.predict(X)} | _chances(forest, X, options.at)
    if is_classifier(forest) and forest.n_outputs_ == 1:
        shares = forest.predict_proba(X)
        results = {"prediction": forest.classes_[shares.argmax(axis=1)]}
        labels = [str(label) for label in forest.classes_]
        if coverage:
            sets = forest.predict_set(X, coverage=coverage).tolist()
            results["prediction_set"] = ["|".join(compress(labels, held)) for held in sets]
        if options.calibrated:
            shares = forest.predict_calibrated_proba(X)
        return results | {f"probability_{c}": p for c, p in zip(labels, shares.T, strict=True)}
    results = _by_output("prediction", forest.predict(X))
    if coverage and is_classifier(forest):
        raise ValueError("--coverage needs a classifier with one output.")
    if coverage:
        low, high = forest.predict_interval(X, coverage=coverage)
        results |= _by_output("low", low) | _by_output("high", high)
    if hasattr(forest, "score_samples"):
        results["outlier_score"] = -forest.score_samples(X)
    return results


def _chances(forest: RandomSurvivalForest, X: Any, times: list[str]) -> dict[str, Any]:
    if not times:
        return {}
    curves = forest.predict_survival_function(X, True, times=list(map(float, times)))
    return {f"survival_{time}": chances for time, chances in zip(times, curves.T, strict=True)}


def _by_output(name: str, values: NDArray[Any]) -> dict[str, Any]:
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{output}": column for output, column in enumerate(values.T)}
