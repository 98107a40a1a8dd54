"""What `y` adds to imputation by proximity.

A forest that learns `y` finds neighbours on the columns that predict it. They fill those columns
well, and others no better than the median does. So its fills are blended with those of the
unsupervised forest, column by column, as far as that recovers hidden values better (stacking).
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapforest._analysis.imputation import by_proximity
from gapforest._analysis.imputation.rounds import Rounds, Table
from gapforest._model.filler import Filler, Supervised
from gapforest._runtime import Runtime

# The forests are compared by cross-validation. In a large table, it stops at so many rows.
_FOLDS = 4
_TRIAL_ROWS = 4000
# A held-out row is tried so many times, with other values hidden each time.
_REPEATS = 5
# Half as many of a column's values are hidden as are missing, within these shares. Hiding more
# would judge the forests on emptier rows than they are to fill.
_LEAST_HIDDEN = 0.02
_MOST_HIDDEN = 0.2
# A column takes a share of the supervised fills only if they gain by so many standard errors.
_EVIDENCE = 3.0


def learn(rounds: Rounds, filler: Filler, plain: Table, y: NDArray[Any]) -> Filler:
    """Add what `y` teaches to an unsupervised `filler`, which filled the table as `plain`."""
    forest, guided = by_proximity.learn(rounds, y)
    if len(plain) < _FOLDS:
        return filler
    trials = _trials(rounds, filler, [(plain, None), (guided, y)])
    by_column = zip(*(each.T for each in trials), rounds.n_levels, strict=True)
    shares = np.array([_share(*column) for column in by_column])
    if not shares.any():
        return filler
    supervised = Supervised(forest, shares, guided[np.isnan(rounds.table)], from_start=False)
    return replace(
        filler, supervised=supervised, forests=[] if shares.min() == 1 else filler.forests
    )


def blend(filler: Filler, table: Table, plain: Table, runtime: Runtime) -> Table:
    """From the unsupervised fills of `table`, which are `plain`, to the final ones."""
    assert filler.supervised is not None
    guided, is_new = plain.copy(), np.ones(len(table), bool)
    # Taken for new, a training row would land in the leaves that were grown around its own target.
    keys, known = filler.cache.get_or_build("training rows", lambda: _training_rows(filler))
    if len(keys):
        wanted = _row_keys(table)
        places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        is_new = keys[places] != wanted
        guided[~is_new] = known[places[~is_new]]
    if is_new.any():
        forest, from_start = filler.supervised.forest, filler.supervised.from_start
        guided[is_new] = by_proximity.fill(filler, forest, table[is_new], runtime, from_start)
    shares = filler.supervised.shares
    return np.where(np.isnan(table), (1 - shares) * plain + shares * guided, table)


def _trials(
    rounds: Rounds, filler: Filler, rivals: list[tuple[Table, NDArray[Any] | None]]
) -> list[Table]:
    """Held-out rows with NaN for all but their hidden values, then as each rival filled them.

    A rival is a filled table and the targets, if any, that a forest is to learn from it. Out-of-bag
    trials would need no new forests, but an unsupervised one fills far worse with fewer trees.
    """
    table, generator = rounds.table, rounds.generator
    hidden_shares = np.clip(np.isnan(table).mean(axis=0) / 2, _LEAST_HIDDEN, _MOST_HIDDEN)
    fold_size = min(len(table) // _FOLDS, _TRIAL_ROWS)
    n_folds = min(_FOLDS, math.ceil(_TRIAL_ROWS / fold_size))
    trials = []
    for held in generator.permutation(len(table))[: n_folds * fold_size].reshape(n_folds, -1):
        turns = generator.random_sample(table[held].shape) // hidden_shares
        is_hidden = np.vstack([turns == turn for turn in range(_REPEATS)])
        rows = np.tile(table[held], (_REPEATS, 1))
        shown = np.where(is_hidden, np.nan, rows)
        kept = np.delete(np.arange(len(table)), held)
        without = replace(filler, donors=table[kept])
        fills = []
        for guess, y in rivals:
            forest = by_proximity.grow(rounds, guess, y, kept)
            fills.append(by_proximity.fill(without, forest, shown, rounds.runtime, y is None))
        trials.append([np.where(is_hidden, rows, np.nan), *fills])
    return [np.vstack(each) for each in zip(*trials, strict=True)]


def _share(truth: Table, plain: Table, guided: Table, n_levels: int) -> float:
    """The weight of `guided` in the best blend for one column. Levels do not blend: 0 or 1."""
    cells = np.array([truth, plain, guided])[:, ~np.isnan(truth)]
    if n_levels:
        truth, plain, guided = cells
        return float(_is_evident((guided == truth).astype(float) - (plain == truth)))
    # Scaled, so that no square overflows.
    truth, plain, guided = cells / (np.abs(cells).max(initial=0) or 1)
    errors, steps = truth - plain, guided - plain
    if not _is_evident(errors * steps):
        return 0.0
    return min(1.0, float(errors @ steps / (steps @ steps)))


def _is_evident(gains: Table) -> bool:
    return bool(gains.sum() > _EVIDENCE * math.sqrt(gains @ gains))


def _training_rows(filler: Filler) -> tuple[NDArray[np.void], Table]:
    """The sorted keys of the training rows with missing values, and those rows as filled."""
    assert filler.donors is not None
    assert filler.supervised is not None
    rows = filler.donors[np.isnan(filler.donors).any(axis=1)]
    keys, first = np.unique(_row_keys(rows), return_index=True)
    rows[np.isnan(rows)] = filler.supervised.fills
    return keys, rows[first]


def _row_keys(table: Table) -> NDArray[np.void]:
    """Equal for equal rows, whatever the signs of their zeros and the bits of their NaN."""
    cells = np.ascontiguousarray(np.where(np.isnan(table), np.inf, table + 0.0))
    return cells.view(np.dtype((np.void, cells.shape[1] * cells.itemsize))).ravel()
