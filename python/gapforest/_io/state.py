"""A fitted forest as plain values, and the checks that it passes on its way back.

The names of the entries are the file format; see docs/file-format.md.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gapforest import _core
from gapforest._data.checks import Entries, array, optional_array, require, typed
from gapforest._data.columns import Columns
from gapforest._data.lifetimes import Timeline
from gapforest._data.targets import Classes
from gapforest._data.weights import MAX_WEIGHT
from gapforest._model import Bags, FittedForest, Isolation, OutOfBag, Training

_RECORD = {"x_fingerprint": int, "y_fingerprint": int, "obstacle": str}
_BAGS = {"scheme": str, "n_rows": int, "n_draws": int, "balance": bool}
# A bag is never this many times lighter than expected.
_SLACK = 64


def capture(model: FittedForest) -> Entries:
    training, bags, isolation = model.training, model.training.bags, model.isolation
    timeline = training.timeline
    return {
        **model.columns.entries(),
        "forest": model.forest.to_arrays(),
        "leaves": model.leaves,
        "training": {
            **{name: kind(getattr(training, name)) for name, kind in _RECORD.items()},
            **{name: kind(getattr(bags, name)) for name, kind in _BAGS.items()},
            "weights": bags.weights,
            "groups": bags.groups,
            "draws": bags.draws,
            "targets": training.y,
            "sample_weight": training.sample_weight,
            "originals": training.originals,
            "row_hashes": training.row_hashes,
            "timeline": None
            if timeline is None
            else {"times": timeline.times, "is_event": timeline.is_event},
        },
        "classes": model.classes,
        "oob": dict(vars(model.oob)),
        "isolation": None if isolation is None else dict(vars(isolation)),
        "n_real_rows": model.n_real_rows,
        "fine_features": list(model.fine_features),
    }


def restore(entries: Entries) -> FittedForest:
    """Raises unless the entries are consistent."""
    columns = Columns.from_entries(entries)
    forest = _core.Forest(typed(entries, "forest", dict))
    require(forest.n_features == columns.width, "n_features")
    training = _training(typed(entries, "training", dict), forest)
    leaves = optional_array(entries, "leaves", (len(forest), training.n_rows), np.uint32)
    if leaves is not None:
        require(training.y is not None, "targets")
        _core.validate_leaves(forest, leaves)
    if entries["n_real_rows"] is not None:
        require(2 * typed(entries, "n_real_rows", int) == training.n_rows, "n_real_rows")
        require(forest.n_classes == [2] and leaves is not None, "n_real_rows")
    require(training.timeline is None or entries["isolation"] is None, "timeline")
    fine = tuple(typed(entries, "fine_features", list))
    require(
        all(type(each) is int and 0 <= each < columns.n_features for each in fine), "fine_features"
    )
    return FittedForest(
        columns,
        forest,
        training,
        leaves,
        _classes(entries, forest),
        _oob(typed(entries, "oob", dict), forest, training),
        None if entries["isolation"] is None else _isolation(entries["isolation"], forest),
        entries["n_real_rows"],
        fine,
    )


def _training(entries: Entries, forest: _core.Forest) -> Training:
    scalars = {name: typed(entries, name, kind) for name, kind in _BAGS.items()}
    require(scalars["scheme"] in _core.Scheme.__members__, "scheme")
    for name in ("n_rows", "n_draws"):
        require(1 <= scalars[name] <= _core.MAX_ROWS, name)
    require(forest.n_classes is not None or not scalars["balance"], "balance")
    n_rows = scalars["n_rows"]
    draws = entries["draws"]
    bags = Bags(
        **scalars,
        weights=optional_array(entries, "weights", (n_rows,), np.float64),
        groups=optional_array(entries, "groups", (n_rows,), np.int32),
        draws=None
        if draws is None
        else array(draws, "draws", (len(draws), scalars["n_draws"]), np.int32),
    )
    training = Training(
        **{name: typed(entries, name, kind) for name, kind in _RECORD.items()},
        y=optional_array(entries, "targets", (n_rows, forest.n_outputs), np.float64),
        n_classes=forest.n_classes,
        bags=bags,
        sample_weight=optional_array(entries, "sample_weight", (n_rows,), np.float64),
        originals=optional_array(entries, "originals", (n_rows,), np.int32),
        row_hashes=optional_array(entries, "row_hashes", (n_rows,), np.uint64),
    )
    if entries["timeline"] is not None:
        require(forest.n_classes is None and forest.n_outputs == 1, "timeline")
        training = replace(training, timeline=_timeline(entries["timeline"], training.y))
    weights, originals = training.sample_weight, training.originals
    if weights is not None:
        require(bool(weights.min() >= 0 and 0 < weights.max() <= MAX_WEIGHT), "sample_weight")
    if originals is not None:
        require(bool(originals.min() >= 0 and originals.max() < n_rows), "originals")
    # The core checks the values as it takes them.
    bags.sampling()
    require(bool(training.obstacle) or _first_tree_fits(bags, forest), "n_draws")
    if training.y is not None:
        training.targets()
    return training


def _timeline(entries: Entries, stages: NDArray[np.float64] | None) -> Timeline:
    times = array(entries["times"], "times", (len(entries["times"]),), np.float64)
    is_event = array(entries["is_event"], "is_event", times.shape, np.bool_)
    require(bool(is_event.any()), "is_event")
    require(bool(times[0] >= 0 and times[-1] < np.inf and (times[1:] > times[:-1]).all()), "times")
    if stages is not None:
        is_within = (stages > 0) & (stages < np.count_nonzero(is_event) + 1)
        require(bool(is_within.all() and not (stages % 0.5).any()), "targets")
    return Timeline(times, is_event)


def _first_tree_fits(bags: Bags, forest: _core.Forest) -> bool:
    """Whether its root weighs about as much as so many draws. No array bounds their number."""
    if bags.draws is not None or (bags.balance and forest.n_outputs > 1):
        return True
    root = float(_core.tree_arrays(forest, 0)["weights"][0])
    if bags.groups is None:
        n_draws = bags.n_draws if bags.leave_rows_out else bags.n_rows
        return (bags.weights is not None and n_draws <= bags.n_rows) or n_draws <= _SLACK * root
    n_groups = int(bags.groups.max()) + 1
    total = bags.n_rows if bags.weights is None else float(bags.weights.sum())
    # With fewer draws, the groups that hold the weight may have been missed.
    return bags.n_draws <= _SLACK * n_groups * max(1, root / total)


def _classes(entries: Entries, forest: _core.Forest) -> Classes | None:
    counts = forest.n_classes
    if counts is None:
        require(entries["classes"] is None, "classes")
        return None
    saved = typed(entries, "classes", list)
    require(len(saved) == len(counts), "classes")
    return [array(each, "classes", (n,)) for each, n in zip(saved, counts, strict=True)]


def _oob(entries: Entries, forest: _core.Forest, training: Training) -> OutOfBag:
    by_output = () if forest.n_outputs == 1 else (forest.n_outputs,)
    n_rows, n_classes = training.n_rows, max(forest.n_classes or [0])
    shapes = {
        "error_curve": (len(forest),),
        "prediction": (n_rows, *by_output),
        "decision_function": (n_rows, n_classes, *by_output),
        "margin": (n_rows, *by_output),
    }
    figures = {
        key: optional_array(entries, key, shape, np.float64) for key, shape in shapes.items()
    }
    margin, untold = figures["margin"], None
    require((margin is None) == (figures["decision_function"] is None), "margin")
    if entries["untold_classes"] is not None:
        require(margin is not None and not by_output, "untold_classes")
        shape = (int(np.count_nonzero(~(margin > 0))),)
        untold = array(entries["untold_classes"], "untold_classes", shape, np.int32)
        require(bool(((untold >= 0) & (untold < n_classes)).all()), "untold_classes")
    elif margin is not None and not by_output:
        require(training.y is not None, "untold_classes")
    score, hard_voting = entries["score"], typed(entries, "hard_voting", bool)
    return OutOfBag(**figures, score=score, untold_classes=untold, hard_voting=hard_voting)


def _isolation(entries: Entries, forest: _core.Forest) -> Isolation:
    sizes = array(entries["subspace_sizes"], "subspace_sizes", (len(forest),), np.int64)
    require(bool(((sizes >= 1) & (sizes <= forest.n_features)).all()), "subspace_sizes")
    require(1 <= typed(entries, "max_samples", int) <= _core.MAX_ROWS, "max_samples")
    return Isolation(entries["max_samples"], typed(entries, "offset", float), sizes)
