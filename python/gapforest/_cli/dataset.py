"""A table file as what a fit takes: features, a target and groups."""

from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gapforest import AmbiguousColumnWarning
from gapforest._cli import advice
from gapforest._cli.notation import Column, is_text
from gapforest._cli.reading import Reader, is_empty, is_missing, kind_of, warn
from gapforest._cli.sources import open_source
from gapforest._cli.terminal import count, progress
from gapforest._cli.training import Dataset
from gapforest._report.findings import ambiguities

# Whole numbers of at most this many distinct values are taken for classes.
_MAX_NUMBERED_CLASSES = 20
# Text is judged by this many rows: too few to pass a forest's limit on levels.
_ROWS_JUDGED = 20_000


def read_dataset(options: Namespace) -> Dataset:
    """Also issues the dataset's warnings."""
    if options.target is None and (options.task or options.groups):
        raise ValueError(f"{'--task' if options.task else '--groups'} needs --target.")
    with open_source(options) as source:
        target = None if options.target is None else source.find(options.target)
        groups = None if options.groups is None else source.find(options.groups)
        dropped = set(map(source.find, options.drop))
        kinds = {source.find(name): kind for name, kind in options.read_as}
        if target is not None and target in {groups, *dropped, *kinds}:
            raise ValueError(f"The target {target!r} cannot be in --drop, --groups or --read-as.")
        reader = Reader(source, options)
        cells = _all_cells(reader, [n for n in source.names if n not in dropped or n == groups])

    is_used = ~is_empty(cells).to_numpy()
    n_filled = int(is_used.sum())
    if target is not None:
        is_used &= ~is_missing(cells[target]).to_numpy()
    rows = np.flatnonzero(is_used)
    if len(rows) < 2:
        which = "" if target is None else f" with a value of {target!r}"
        raise ValueError(
            f"{source.path} has {count(len(rows), 'row')}{which}; a forest needs more."
        )
    if len(rows) < len(cells):
        cells = cells.take(rows)

    X = _features(reader, cells.drop_columns([n for n in (target, groups) if n is not None]), kinds)
    doubts = [*_doubts(reader, X, kinds)]
    doubts += [
        (None, message) for message in advice.on_header(source.names) if not options.no_header
    ]
    task, y = "unsupervised", None
    if target is not None:
        task, labels = _target(reader, target, cells[target], options.task)
        y = labels.to_numpy()
        if is_text(labels):
            doubts.append((target, advice.on_spellings(target, labels)))
        if len(rows) < n_filled:
            left_out = f"Left out {count(n_filled - len(rows), 'row')} with no value of {target!r}."
            doubts.append((target, left_out))
    messages = [(name, message) for name, message in doubts if message is not None]
    for _, message in messages:
        warn(message)
    members = None if groups is None else _groups(groups, cells[groups])
    return Dataset(source.path, task, target, X, y, rows, members, n_filled - len(rows), messages)


def _all_cells(reader: Reader, names: list[str]) -> pa.Table:
    if not names:
        raise ValueError("No column is left to learn from.")
    batches = []
    with progress("Reading", " rows") as bar:
        for batch in reader.source.batches(names):
            batches.append(reader.tidy(batch))
            bar.update(len(batch))
    if not any(map(len, batches)):
        raise ValueError(f"{reader.source.path} has no rows.")
    return pa.concat_tables(batches)


def _features(reader: Reader, cells: pa.Table, kinds: dict[str, str]) -> pa.Table:
    features = {}
    for name, column in zip(cells.column_names, cells.columns, strict=True):
        if name in kinds:
            features[name] = reader.convert(name, column, kinds[name])
        elif kind_of(column) is None:
            raise ValueError(
                f"Column {name!r} holds {column.type}, which a forest cannot use. "
                f"Give {advice.flag('drop', name)}"
            )
        # A separator at the end of every line makes a column without a name or a value.
        elif column.null_count < len(column) or not advice.is_unnamed(name):
            features[name] = reader.infer(name, column)
    if not features:
        raise ValueError("No column is left to learn from.")
    return pa.table(features)


def _doubts(
    reader: Reader, X: pa.Table, kinds: dict[str, str]
) -> list[tuple[str | None, str | None]]:
    """At most one warning for each column whose kind the user has not stated."""
    unstated = [name for name in X.column_names if name not in kinds]
    texts = [name for name in unstated if kind_of(X[name]) == "category"]
    found = {each.column: each for each in _ambiguities(X.select(texts))} if texts else {}
    doubts: list[tuple[str | None, str | None]] = []
    for name in unstated:
        message = advice.on_feature(name, X[name])
        if name in found:
            cause = reader.remedy(name, X[name], found[name].evidence)
            cause = cause or (
                "it is text, but nearly all of its values differ, like an identifier's. "
                f"Leave it out with {advice.flag('drop', name)}"
            )
            message = f"Column {name!r} is read as categories, because {cause}"
        elif is_text(X[name]):
            message = message or advice.on_spellings(name, X[name])
        doubts.append((name, message))
    return doubts


def _ambiguities(texts: pa.Table) -> list[AmbiguousColumnWarning]:
    return ambiguities(texts.take(advice.spread(len(texts), _ROWS_JUDGED)))


def _target(reader: Reader, name: str, cells: Column, task: str | None) -> tuple[str, Column]:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
        task = task or "classify"
    if task == "regress":
        return task, reader.convert(name, cells, "number").cast(pa.float64(), safe=False)
    values = reader.infer(name, cells)
    if kind_of(values) in ("time", None) and not (task and is_text(cells)):
        raise ValueError(f"The target {name!r} must hold labels or numbers, not {values.type}.")
    if pa.types.is_boolean(values.type) and is_text(cells):
        return "classify", pc.ascii_lower(cells)
    if kind_of(values) != "number":
        if task is None:
            _check_labels(reader, name, cells)
        return "classify", cells
    if pa.types.is_boolean(values.type):
        return "classify", values
    numbers = values.cast(pa.float64(), safe=False)
    if is_missing(numbers).to_numpy().any():
        raise ValueError(f"The target {name!r} holds NaN. Give its spelling as --na.")
    try:
        whole = values.cast(pa.int64())
    except pa.ArrowInvalid:
        return ("classify", cells.cast(pa.string())) if task else ("regress", numbers)
    if task is None and pc.count_distinct(whole).as_py() > _MAX_NUMBERED_CLASSES:
        return "regress", numbers
    # Codes such as 007 are predicted as they were written.
    is_padded = is_text(cells) and pc.any(pc.match_substring_regex(cells, r"^0\d")).as_py()
    is_one_spelling = pc.count_distinct(cells) == pc.count_distinct(whole)
    return "classify", cells if is_padded and is_one_spelling else whole


def _check_labels(reader: Reader, name: str, text: Column) -> None:
    """Refuse to take misread numbers, or identifiers, for classes."""
    for ambiguity in _ambiguities(pa.table({name: text})):
        cause = reader.remedy(name, text, ambiguity.evidence)
        if cause is None or not reader.source.is_text:
            raise ValueError(
                f"The target {name!r} seems not to hold labels (one is {text[0].as_py()!r}). "
                "Give --task classify, or --task regress."
            )
        raise ValueError(
            f"The target {name!r} is unclear: {cause} (or, for labels, --task classify)"
        )


def _groups(name: str, cells: Column) -> NDArray[Any]:
    if (n_missing := pc.sum(is_missing(cells)).as_py()) > 0:
        raise ValueError(f"--groups: {name!r} is missing in {count(n_missing, 'row')}.")
    return np.asarray(cells.to_numpy())
