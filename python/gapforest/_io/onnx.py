"""A fitted forest as an ONNX model: columns, then one tree ensemble, then the outputs."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gapforest._data.columns import Columns
from gapforest._data.levels import Levels
from gapforest._io.onnx_orders import Orders
from gapforest._io.onnx_trees import Entries, Trees
from gapforest._model import FittedForest

if TYPE_CHECKING:
    from onnx import ModelProto

    from gapforest._io.onnx_graph import Graph

_ML = "ai.onnx.ml"
# Protocol Buffers' limit, and about the most that a node and a leaf's entry take of it. They keep
# the leaves under 2^24, so that a float holds their numbers.
_MAX_BYTES = 2**31
_NODE_BYTES, _ENTRY_BYTES = 56, 24
# ONNX Runtime loads a tree by recursion, with up to 800 bytes of stack for each node of a path. A
# thread may have as little as 1 MB.
_MAX_PATH = 1_000


def to_onnx(model: FittedForest, hard_voting: bool) -> "ModelProto":
    """docs/reference.md describes the inputs and outputs."""
    try:
        from gapforest._io.onnx_graph import Graph
    except ModuleNotFoundError as error:
        raise ImportError("to_onnx needs onnx: pip install 'gapforest[onnx]'.") from error

    orders = Orders(model.forest)
    trees = Trees(orders.arrays)
    entries = trees.entries()
    if hard_voting:
        assert model.forest.n_classes is not None
        entries = entries.votes(model.forest.n_classes)
    _require_expressible(trees, entries, orders)

    inputs = _input_names(model.columns)
    outputs = _output_names(model)
    for name in {"", *outputs}.intersection(inputs or []):
        raise ValueError(
            f"A column named {name!r} cannot be an ONNX input: a name must not be empty, nor that "
            f"of an output ({', '.join(outputs)}). Rename the column and refit."
        )
    graph = Graph("forest", [*(inputs or ["X"]), *outputs])
    if inputs is None:
        features = _read_array(graph, model.columns)
    else:
        features = _read_columns(graph, model.columns, inputs)
    if model.columns.cycles:
        features = _with_cycles(graph, model.columns, features)
    features = orders.widen(graph, features)

    if model.classes is not None:
        _classify(graph, model, trees, entries, features)
    elif model.isolation is not None:
        lengths = _means(graph, model, trees, entries, features)
        anomaly = graph.apply("Pow", graph.constant(2.0), graph.apply("Neg", lengths))
        graph.output("score", graph.apply("Neg", anomaly), np.float64, [])
    else:
        means = _means(graph, model, trees, entries, features)
        graph.output("prediction", means, np.float64, _row_shape(model))
    return graph.model


def _require_expressible(trees: Trees, entries: Entries, orders: Orders) -> None:
    if trees.has_oblique_splits:
        raise ValueError("ONNX has no oblique splits; refit with another splitter to export.")
    n_bytes = trees.n_onnx_nodes * _NODE_BYTES + len(entries.leaves) * _ENTRY_BYTES
    if n_bytes + orders.n_bytes > _MAX_BYTES:
        raise ValueError(
            f"This forest would be {trees.n_onnx_nodes:,} nodes, too many for the 2 GB of an ONNX "
            "model. Refit with fewer trees, or with a larger min_samples_leaf."
        )
    if (length := trees.longest_path()) > _MAX_PATH:
        raise ValueError(
            f"A path through a tree would be {length:,} tests: one for each split on a number, and "
            f"up to 22 for one on levels. ONNX Runtime can crash on more than {_MAX_PATH:,}. "
            "Set max_depth, and refit."
        )


def _output_names(model: FittedForest) -> list[str]:
    if model.classes is not None:
        return ["label", "probabilities"]
    return ["prediction"] if model.isolation is None else ["score"]


def _row_shape(model: FittedForest) -> list[int]:
    return [] if model.n_outputs == 1 else [model.n_outputs]


def _input_names(columns: Columns) -> list[str] | None:
    """None if one array of doubles can hold the table."""
    if columns.names is not None:
        return list(columns.names)
    levels = (level for each in columns.categories or [] for level in each or [])
    if all(not isinstance(level, str) and float(level) == level for level in levels):
        return None
    return [f"x{column}" for column in range(columns.n_features)]


def _read_array(graph: "Graph", columns: Columns) -> str:
    table = graph.input("X", np.float64, columns.n_features)
    if columns.categories is None:
        return table
    parts = []
    for column, levels in enumerate(columns.categories):
        part = graph.apply("Gather", table, graph.constant(np.array([column], np.int64)), axis=1)
        if levels is not None:
            part = _number_levels(graph, part, np.array(levels, np.float64), range(len(levels)))
        parts.append(part)
    return graph.apply("Concat", *parts, axis=1)


def _read_columns(graph: "Graph", columns: Columns, names: list[str]) -> str:
    parts = []
    for column, name in enumerate(names):
        if (levels := columns.levels.get(column)) is None:
            parts.append(graph.input(name, np.float64, 1))
        else:
            numbers = _spellings(levels, name)
            texts = np.array(list(numbers), object)
            parts.append(
                _number_levels(graph, graph.input(name, object, 1), texts, numbers.values())
            )
    return graph.apply("Concat", *parts, axis=1)


def _with_cycles(graph: "Graph", columns: Columns, features: str) -> str:
    """As `Columns.widen`, to the bit. ONNX's remainder has the sign of the seconds."""
    sources, periods = np.array(columns.cycles, np.int64).T
    seconds = graph.apply("Gather", features, graph.constant(sources), axis=1)
    period = graph.constant(periods.astype(np.float64))
    rest = graph.apply("Mod", seconds, period, fmod=1)
    is_negative = graph.apply("Less", rest, graph.constant(0.0))
    phases = graph.apply("Where", is_negative, graph.apply("Add", rest, period), rest)
    return graph.apply("Concat", features, phases, axis=1)


def _spellings(known: Levels, column: str) -> dict[str, int]:
    """The number of each level, by its own text and by that of the cells that it came from."""
    levels = known.values
    numbers = {str(level): number for number, level in enumerate(levels)}
    if len(numbers) < len(levels):
        raise ValueError(
            f"ONNX takes levels as text, and column {column!r} has two that are written alike, "
            "such as 1 and '1'. Give the column one type and refit."
        )
    numbers = known.spellings | numbers
    # A column of whole numbers turns to floats when it has a gap, and back when it has none.
    for number, level in enumerate(levels):
        if type(level) in (int, float) and level % 1 == 0:
            numbers.setdefault(f"{int(level)}", number)
            numbers.setdefault(f"{int(level)}.0", number)
        elif type(level) is float and float(narrow := np.float32(level)) == level:
            # float32 is written with fewer digits.
            numbers.setdefault(str(narrow), number)
    return numbers


def _number_levels(graph: "Graph", column: str, keys: NDArray[Any], numbers: Any) -> str:
    """Anything but `keys` becomes NaN, by way of the encoder's default, -1."""
    if len(keys) == 0:
        keys, numbers = np.array(["" if keys.dtype == object else 0.0], keys.dtype), [np.nan]
    found = graph.apply(
        "LabelEncoder",
        column,
        domain=_ML,
        keys_tensor=keys,
        values_tensor=np.arange(len(keys), dtype=np.int64),
        default_tensor=np.array([-1], np.int64),
    )
    return graph.apply("Gather", graph.constant(np.array([*numbers, np.nan], np.float64)), found)


def _sums(graph: "Graph", trees: Trees, entries: Entries, n_slots: int, features: str) -> str:
    """The operator compares and adds doubles, but gives floats."""
    attributes: dict[str, Any] = {"n_targets": n_slots, **trees.attributes(entries)}
    return graph.apply("TreeEnsembleRegressor", features, domain=_ML, **attributes)


def _means(
    graph: "Graph", model: FittedForest, trees: Trees, entries: Entries, features: str
) -> str:
    """Floats would round large targets, so each tree gives only the number of its leaf."""
    leaves = np.arange(len(trees.leaf_trees))
    numbering = Entries(leaves, trees.leaf_trees, leaves.astype(np.float64))
    reached = graph.cast(_sums(graph, trees, numbering, len(model.forest), features), np.int64)
    table = np.zeros((len(leaves), model.n_outputs))
    table[entries.leaves, entries.slots] = entries.values
    values = graph.apply("Gather", graph.constant(table), reached)
    sums = graph.apply("ReduceSum", values, graph.constant(np.array([1], np.int64)), keepdims=0)
    return graph.apply("Div", sums, graph.constant(float(len(model.forest))))


def _classify(
    graph: "Graph", model: FittedForest, trees: Trees, entries: Entries, features: str
) -> None:
    assert model.classes is not None
    bounds = np.cumsum([0, *map(len, model.classes)], dtype=np.int64)
    n_slots = int(bounds[-1])
    sums = graph.cast(_sums(graph, trees, entries, n_slots, features), np.float64)
    classes = _labels(model.classes)
    table, winners = graph.constant(classes), []
    for first, last in pairwise(bounds):
        own = graph.apply("Slice", sums, *(graph.constant([n]) for n in (first, last, np.int64(1))))
        winners.append(
            graph.apply("Add", graph.apply("ArgMax", own, axis=1), graph.constant(first))
        )
    labels = graph.apply("Gather", table, graph.apply("Concat", *winners, axis=1))
    graph.output("label", labels, classes.dtype, _row_shape(model))
    shares = graph.apply("Div", sums, graph.constant(float(len(model.forest))))
    graph.output("probabilities", shares, np.float64, [n_slots])


def _labels(classes: list[NDArray[Any]]) -> NDArray[Any]:
    """The classes of all outputs, as numbers or booleans if all are, and else as text."""
    labels = [
        label for each in classes for label in (each if each.dtype.kind in "Mm" else each.tolist())
    ]
    if all(isinstance(label, int | float) for label in labels):
        numbers = np.array(labels)
        if numbers.dtype != object and numbers.tolist() == labels:
            return numbers
    texts = [label.decode() if isinstance(label, bytes) else str(label) for label in labels]
    return np.array(texts, object)
