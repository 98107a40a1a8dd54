"""Testing each column's OOB gain against that of shadows: copies whose rows are shuffled.

The shadows grow in one forest with the columns, so their z-scores show what chance gives with this
table and these parameters. They are too few to give the small p-values that many columns need by
counting, so they only set the scale of the tail.
"""

import math
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats

from gapforest._analysis.importance import oob_gain
from gapforest._data.columns import Columns
from gapforest._data.features import Features
from gapforest._fit.counts import in_column_order
from gapforest._fit.options import SupervisedOptions
from gapforest._model import Training
from gapforest._runtime import require_memory
from gapforest._tuning.examples import Examples, why_unjudged

# There is a shadow for each column, within these limits.
_MIN_SHADOWS, _MAX_SHADOWS = 30, 1000
# In theory the scale is 1. That counts as much as this many shadows, and the scale is not taken to
# be much lower: columns that are seldom split have z-scores near 0, and say nothing of the others.
_PRIOR_SHADOWS, _MIN_SCALE = 10, 0.85
# Among strong columns a weak one has a modest z-score, since they make the target vary. But unlike
# a mere correlate, it gains several times what any shadow does.
_CLEAR_LEAD, _CLEAR_Z = 3, 2


def p_values(
    options: SupervisedOptions, examples: Examples, level: float, generator: np.random.Generator
) -> NDArray[np.float64]:
    """By column, the chance that an idle one would do as well.

    A node that tries few features finds weak columns, but also takes a mere correlate of a useful
    one when that is not drawn. So those that pass at `level` meet again where every node tries them
    all. One that fails there takes that p-value. Raising a p-value never makes it invalid.
    """
    # Described without shadows, which would hide that rows are copies of others.
    training = examples.describe(options)
    n_features, core = examples.columns.n_features, options.for_core(examples.columns, training)
    found, _ = _test(options, examples, training, np.arange(n_features), generator)
    passed = np.flatnonzero(found <= level)
    if len(passed) > 1 and core.max_features < n_features:
        options = replace(options, max_features=None, max_features_per_tree=None)
        again, leads_clearly = _test(options, examples, training, passed, generator)
        again = np.minimum(again * len(passed), 1)  # Bonferroni's correction.
        found[passed] = np.where((again <= level) | leads_clearly, found[passed], again)
    return found


def _test(
    options: SupervisedOptions,
    examples: Examples,
    training: Training,
    tested: NDArray[np.intp],
    generator: np.random.Generator,
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """By `tested` column, its p-value, and whether it gains far more than any shadow."""
    n_shadows = min(max(len(tested), _MIN_SHADOWS), _MAX_SHADOWS)
    # The columns of one block are shuffled together, and so stay as correlated as they were.
    blocks = [
        np.sort(generator.permutation(tested)[: n_shadows - start])
        for start in range(0, n_shadows, len(tested))
    ]
    shadowed = _with_shadows(examples, tested, blocks, generator)
    options = _widened(options, examples.columns, np.concatenate([tested, *blocks]))
    model = shadowed.fit(options, training)
    if cause := why_unjudged(model):
        raise ValueError(f"ForestSelector cannot test the columns: {cause}")
    measured = oob_gain(model, options.runtime)
    z_scores, chance = np.split(np.nan_to_num(measured.z_scores), [len(tested)])
    gains, idle_gains = np.split(measured.importances_mean, [len(tested)])
    leads_clearly = (gains > _CLEAR_LEAD * np.abs(idle_gains).max()) & (z_scores > _CLEAR_Z)

    # Only the upper tail matters, and the lower one is heavier.
    above = chance[chance > 0]
    degrees = _PRIOR_SHADOWS + len(above)
    scale = max(math.sqrt((_PRIOR_SHADOWS + np.square(above).sum()) / degrees), _MIN_SCALE)
    return np.where(z_scores > 0, stats.t.sf(z_scores / scale, degrees), 1.0), leads_clearly


def _with_shadows(
    examples: Examples,
    tested: NDArray[np.intp],
    blocks: list[NDArray[np.intp]],
    generator: np.random.Generator,
) -> Examples:
    """The `tested` columns, then the shadows of each block, and then the cycles of both."""
    own, X = examples.columns, examples.X
    sources = np.concatenate([tested, *blocks]).tolist()
    periods = {each: [period for of, period in own.cycles if of == each] for each in own.dates}
    columns = Columns(
        len(sources),
        levels={new: own.levels[old] for new, old in enumerate(sources) if old in own.levels},
        times={new: own.times[old] for new, old in enumerate(sources) if old in own.times},
        cycles=tuple(
            (new, each) for new, old in enumerate(sources) for each in periods.get(old, [])
        ),
    )
    shuffled = ((block, _shuffled_rows(examples, generator)) for block in blocks)
    wide: Features
    if isinstance(X, np.ndarray):
        require_memory(
            len(X) * columns.width * X.itemsize,
            f"{len(X):,} rows with their shuffled copies",
            "Select on a sample of the rows.",
        )
        wide = np.empty((len(X), columns.width), X.dtype, order="F")
        wide[:, : len(tested)], end = X[:, tested], len(tested)
        for block, rows in shuffled:
            for column in block:
                wide[:, end], end = np.ascontiguousarray(X[:, column])[rows], end + 1
        columns.derive(wide)
    else:
        parts = [X[:, block][rows] for block, rows in shuffled]
        wide = sparse.csr_array(sparse.hstack([X[:, tested], *parts], format="csr"))
        wide.sort_indices()
    return replace(examples, columns=columns, X=wide)


def _shuffled_rows(examples: Examples, generator: np.random.Generator) -> NDArray[np.intp]:
    """By row, the row whose cells its shadows take.

    Groups move whole, so a column that is constant within groups has a shadow that nearly is.
    Rows without weight stay, so that their cells reach no other row.
    """
    order, weights = np.arange(len(examples)), examples.sample_weight
    rows = order.copy() if weights is None else np.flatnonzero(weights)
    if examples.groups is None:
        order[rows] = generator.permutation(rows)
    else:
        groups = examples.groups[rows]
        places = generator.permutation(groups.max() + 1)[groups]
        order[rows[groups.argsort(kind="stable")]] = rows[places.argsort(kind="stable")]
    return order


def _widened(
    options: SupervisedOptions, columns: Columns, sources: NDArray[np.intp]
) -> SupervisedOptions:
    """The options for a table whose columns are `sources` or their shadows."""
    growth = len(sources) / columns.n_features

    def widen(count: float | str | None) -> float | str | None:
        return round(int(count) * growth) if isinstance(count, Integral) else count

    signs = in_column_order(options.monotonic_cst, columns)
    return replace(
        options,
        max_features=widen(options.max_features),
        max_features_per_tree=widen(options.max_features_per_tree),  # type: ignore[arg-type]
        monotonic_cst=None if signs is None else np.asarray(signs)[sources],
        oob_score=False,
    )
