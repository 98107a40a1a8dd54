"""A table file as what a fit takes: features, a target and groups."""

import warnings
from argparse import Namespace
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gapforest._cli.cells import (
    Column,
    as_floats,
    has,
    is_empty,
    is_missing,
    is_text,
    kind_of,
    n_distinct,
    without,
)
from gapforest._cli.numbers import plain_numbers
from gapforest._cli.reading import Reader, sample
from gapforest._cli.row_numbers import numbers_rows, words_of
from gapforest._cli.sources import Source, open_source
from gapforest._cli.spellings import mended
from gapforest._cli.terminal import count, flag, progress
from gapforest._cli.times import from_serials
from gapforest._cli.training import Dataset
from gapforest._data.levels import Tally
from gapforest._data.lifetimes import as_days, as_lifetimes

# Whole numbers of at most this many distinct values are taken for classes.
_MAX_NUMBERED_CLASSES = 20
# Text is told from identifiers by this many rows.
_ROWS_JUDGED = 20_000
# A spreadsheet's numbers for the days from 2000 to 2034.
_SERIALS = (36_526, 49_310)
_DATE_WORDS = {"date", "day", "datetime", "timestamp", "created", "updated", "datum", "fecha"}


def read_dataset(options: Namespace) -> Dataset:
    """Also issues the dataset's warnings."""
    for option in ("task", "groups", "event"):
        if options.target is None and getattr(options, option):
            raise ValueError(f"--{option} needs --target.")
    if options.task and options.event:
        raise ValueError("With --event the task is survival; leave --task out.")
    with open_source(options, [] if options.target is None else [options.target]) as source:
        target = None if options.target is None else source.find(options.target)
        groups = None if options.groups is None else source.find(options.groups)
        event = None if options.event is None else source.find(options.event)
        dropped = set(map(source.find, options.drop))
        kinds = {source.find(name): kind for name, kind in options.read_as}
        if target is not None and target in {groups, *dropped, *kinds}:
            raise ValueError(f"The target {target!r} cannot be in --drop, --groups or --read-as.")
        if event is not None and event in {target, groups, *dropped, *kinds}:
            raise ValueError(
                f"The event {event!r} cannot be in --target, --drop, --groups or --read-as."
            )
        reader = Reader(source, options)
        names = [name for name in source.names if name not in dropped or name == groups]
        cells = _all_cells(source, reader, names)

    # A time is read as a regression target is.
    asked = options.task if event is None else "regress"
    is_used = ~is_empty(cells).to_numpy()
    n_filled = int(is_used.sum())
    if target is not None:
        is_used &= ~is_missing(cells[target]).to_numpy()
        if asked == "regress" and pa.types.is_duration(cells[target].type):
            # Read as numbers, they would count whichever tick the file stores.
            days = pa.array(as_days(cells[target].to_numpy(), target), from_pandas=True)
            cells = cells.set_column(cells.column_names.index(target), target, days)
            reader.notes[target].append(f"The target {target!r} holds durations, read as days.")
        if asked:
            kinds[target] = "number" if asked == "regress" else "category"
        elif not source.separator and _are_few_texts(cells[target]):
            # In a file that has types these are classes, even if they look like 1.1.
            kinds[target] = "category"
    rows = np.flatnonzero(is_used)
    _check_size(source, target, rows)
    cells = cells.take(rows) if len(rows) < len(cells) else cells
    columns = reader.read({name: cells[name] for name in names if name != groups}, kinds)

    task, y = "unsupervised", None
    if target is not None:
        task, y = _target(reader, target, cells[target], columns.pop(target), asked)
    events = None if event is None else columns.pop(event)
    if y is not None and events is not None:
        # A time says nothing without its event.
        task, y = "survival", without(y, is_missing(events))
    left_out = _sift(source, reader, columns, kinds, y)
    X = pa.table(columns)
    members = None if groups is None else cells[groups]
    if y is not None and not (has_target := ~is_missing(y).to_numpy()).all():
        X, y, rows = X.filter(has_target), y.filter(has_target), rows[has_target]
        members = None if members is None else members.filter(has_target)
        events = None if events is None else events.filter(has_target)
        _check_size(source, target, rows)
    if target is not None and (n_without := n_filled - len(rows)):
        note = f"Left out {count(n_without, 'row')} with no value of {target!r}"
        note += "." if event is None else f" or of {event!r}."
        if source.separator and y is not None and is_text(y) and not options.no_usual_na:
            note += " If NA or ? is one of its classes, give --no-usual-na"
        reader.notes[target].append(note)
    targets = None if y is None else y.to_numpy()
    if events is not None:
        pairs = pa.table([events, y], names=[event, target])
        targets = as_lifetimes(pairs, len(rows), "--event", may_swap=False)

    messages: list[tuple[str | None, str]] = [(None, note) for note in source.notes]
    messages += [(name, note) for name in names for note in reader.notes[name]]
    for _, message in messages:
        warnings.warn(message, stacklevel=2)
    return Dataset(
        source.path,
        task,
        target,
        X,
        targets,
        rows,
        None if members is None else _groups(str(groups), members),
        n_filled - len(rows),
        messages,
        left_out={name: "--drop" for name in source.names if name not in names} | left_out,
        notations=[reader.notation(name) for name in columns],
        event=event,
    )


def _all_cells(source: Source, reader: Reader, names: list[str]) -> pa.Table:
    if not names:
        raise ValueError("No column is left to learn from.")
    batches = []
    with progress("Reading", " rows") as bar:
        for batch in source.batches(names):
            batches.append(pa.table({name: reader.tidy(name, batch[name]) for name in names}))
            bar.update(len(batch))
    if not any(map(len, batches)):
        raise ValueError(f"{source.path} has no rows.")
    return pa.concat_tables(batches, promote_options="permissive")


def _check_size(source: Source, target: str | None, rows: NDArray[np.intp]) -> None:
    if len(rows) < 2:
        which = "" if target is None else f" with a value of {target!r}"
        raise ValueError(
            f"{source.path} has {count(len(rows), 'row')}{which}; a forest needs more."
        )


def _sift(
    source: Source,
    reader: Reader,
    columns: dict[str, Column],
    kinds: dict[str, str],
    y: Column | None,
) -> dict[str, str]:
    """Mend the features in place, and note doubts. Returns those that it took out, and why."""
    left_out = {}
    # A table's only column is meant as a feature, however the rows are sorted.
    target = y if len(columns) > 1 else None
    for name, values in list(columns.items()):
        if name in kinds:
            continue
        notes = reader.notes[name]
        drop, keep = flag("drop", name), flag("read-as", f"{name}=number")
        is_unnamed = name in source.unnamed
        is_number = numbers_rows(name, values, is_unnamed and name == source.names[0], target)
        if pc.all(is_missing(values)).as_py():
            del columns[name]
            # A separator at the end of every line makes a column without a name or a value.
            if not is_unnamed:
                left_out[name] = "no values"
                notes.append(f"Left out column {name!r}, which has no values.")
        elif is_number:
            del columns[name]
            left_out[name] = "row number"
            notes.append(
                f"Left out column {name!r}, which numbers the rows. To keep it, give {keep}"
            )
        elif is_number is None:
            notes.append(
                f"Column {name!r} counts up with the rows, and is kept. If it only numbers them, "
                f"give {drop}; if it is a quantity, {keep}"
            )
        elif source.separator and _is_named_a_date(name) and _may_be_serials(values, 1):
            columns[name] = from_serials(values)
            notes.append(
                f"Column {name!r} is read as a spreadsheet's numbers for days. If it holds other "
                f"numbers, give {keep}"
            )
        elif source.separator and _may_be_serials(values, _MAX_NUMBERED_CLASSES):
            notes.append(
                f"Column {name!r} is read as numbers. If they are a spreadsheet's numbers for "
                f"days, give {flag('read-as', f'{name}=time')}"
            )
        elif is_text(values) and _are_identifiers(values):
            notes.append(
                f"Column {name!r} is read as categories, but nearly all of its values differ, like "
                f"an identifier's. Leave it out with {drop}"
            )
        elif is_text(values) and source.separator:
            columns[name], found = mended(name, values)
            notes += found
        if is_text(values) and has(pc.unique(values), "(?i)^(sub-? ?|grand )?totals?:?$"):
            notes.append(
                f"Column {name!r} marks rows as totals. If they sum up others, remove them."
            )
    if not columns:
        reasons = "".join(f" {note}" for name in left_out for note in reader.notes[name][-1:])
        raise ValueError(f"No column is left to learn from.{reasons}")
    return left_out


def _is_named_a_date(name: str) -> bool:
    return not _DATE_WORDS.isdisjoint(words_of(name))


def _may_be_serials(values: Column, n_values: int) -> bool:
    if values.type not in (pa.int64(), pa.float64()):
        return False
    ends = pc.min_max(values).as_py()
    is_within = _SERIALS[0] <= ends["min"] and ends["max"] < _SERIALS[1]
    return bool(is_within and n_distinct(values) > n_values)


def _are_few_texts(cells: Column) -> bool:
    return is_text(cells) and n_distinct(cells) <= _MAX_NUMBERED_CLASSES


def _are_identifiers(text: Column) -> bool:
    return Tally(Counter(sample(text, _ROWS_JUDGED).to_pylist()), {}).is_nearly_distinct


def _target(
    reader: Reader, name: str, cells: Column, values: Column, task: str | None
) -> tuple[str, Column]:
    """The task and the target, from its cells and from what `reader` made of them."""
    if task == "regress":
        return task, as_floats(values)
    if pa.types.is_dictionary(cells.type):
        cells, task = cells.cast(cells.type.value_type), "classify"
    if task:
        plain = plain_numbers(cells) if is_text(cells) else cells
        values = cells if plain is None else plain
    if kind_of(values) == "time":
        raise ValueError(f"The target {name!r} must hold labels or numbers, not {values.type}.")
    if pa.types.is_boolean(values.type):
        return "classify", values.cast(pa.string()) if is_text(cells) else values
    if is_text(values):
        return "classify", _labels(reader, name, values, task)
    numbers = as_floats(values)
    try:
        whole = pc.if_else(is_missing(values), None, values).cast(pa.int64())
    except pa.ArrowInvalid:
        return ("classify", cells.cast(pa.string())) if task else ("regress", numbers)
    n_values, ends = n_distinct(whole), pc.min_max(whole).as_py()
    # In a short table, amounts have few values too; but those hardly repeat, and lie far apart.
    are_amounts = n_values > max(2, len(whole) / 2) and (
        ends["max"] - ends["min"] > _MAX_NUMBERED_CLASSES
    )
    if task is None and (n_values > _MAX_NUMBERED_CLASSES or are_amounts):
        return "regress", numbers
    if not is_text(cells):
        return "classify", whole
    # Labels such as 007, 1E5, "3 stars" and "none" are predicted as they were written.
    are_codes = has(cells, r"^0\d|^\d+E\d") and n_distinct(cells) == n_values
    if are_codes or reader.notation(name).unit or has(cells, "(?i)^none$"):
        reader.notes[name].clear()
        return "classify", cells
    return "classify", whole


def _labels(reader: Reader, name: str, text: Column, task: str | None) -> Column:
    # A note from the reader says that many of the cells are numbers.
    are_amounts = reader.notes[name] and n_distinct(text) > min(50, len(text) / 2)
    if task is None and (are_amounts or _are_identifiers(text)):
        raise ValueError(
            f"The target {name!r} seems not to hold labels (one is {text[0].as_py()!r}). "
            "Give --task classify, or --task regress."
        )
    labels, reader.notes[name] = mended(name, text)
    return labels


def _groups(name: str, cells: Column) -> NDArray[Any]:
    if (n_missing := pc.sum(is_missing(cells)).as_py()) > 0:
        raise ValueError(f"--groups: {name!r} is missing in {count(n_missing, 'row')}.")
    return np.asarray(cells.to_numpy())
