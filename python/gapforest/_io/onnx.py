"""A fitted forest as an ONNX model: columns, then one tree ensemble, then the outputs."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gapforest._data.columns import Columns
from gapforest._data.levels import Levels
from gapforest._io.onnx_orders import Orders
from gapforest._io.onnx_pieces import Pieces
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
    pieces = Pieces(trees)
    n_slots = sum(model.forest.n_classes or [model.n_outputs])
    # The operator's floats would round large targets, and it cannot follow a tree across pieces.
    # In both cases the leaves' values are looked up in a table.
    has_table = model.classes is None or pieces.n_exits > 0
    table_shape = (len(trees.leaf_trees) if has_table else 0, n_slots)
    _require_expressible(trees, entries, orders, table_shape)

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

    if has_table:
        table = np.zeros(table_shape)
        table[entries.leaves, entries.slots] = entries.values
        values = graph.apply("Gather", graph.constant(table), pieces.leaves(graph, features))
        sums = graph.apply("ReduceSum", values, graph.constant(np.array([1], np.int64)), keepdims=0)
    else:
        sums = graph.cast(trees.sums(graph, entries, n_slots, features), np.float64)
    means = graph.apply("Div", sums, graph.constant(float(len(model.forest))))
    if model.classes is not None:
        _output_labels(graph, model, sums)
        graph.output("probabilities", means, np.float64, [n_slots])
    elif model.isolation is not None:
        anomaly = graph.apply("Pow", graph.constant(2.0), graph.apply("Neg", means))
        graph.output("score", graph.apply("Neg", anomaly), np.float64, [])
    else:
        graph.output("prediction", means, np.float64, _row_shape(model))
    return graph.model


def _require_expressible(
    trees: Trees, entries: Entries, orders: Orders, table_shape: tuple[int, int]
) -> None:
    if trees.has_oblique_splits:
        raise ValueError("ONNX has no oblique splits; refit with another splitter to export.")
    leaf_bytes = max(
        len(entries.leaves) * _ENTRY_BYTES, math.prod(table_shape) * np.float64().itemsize
    )
    if trees.n_onnx_nodes * _NODE_BYTES + leaf_bytes + orders.n_bytes > _MAX_BYTES:
        raise ValueError(
            f"This forest would be {trees.n_onnx_nodes:,} nodes, too many for the 2 GB of an ONNX "
            "model. Refit with fewer trees, or with a larger min_samples_leaf."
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


def _output_labels(graph: "Graph", model: FittedForest, sums: str) -> None:
    assert model.classes is not None
    bounds = np.cumsum([0, *map(len, model.classes)], dtype=np.int64)
    classes = _labels(model.classes)
    table, winners = graph.constant(classes), []
    for first, last in pairwise(bounds):
        own = graph.apply("Slice", sums, *(graph.constant([n]) for n in (first, last, np.int64(1))))
        winners.append(
            graph.apply("Add", graph.apply("ArgMax", own, axis=1), graph.constant(first))
        )
    labels = graph.apply("Gather", table, graph.apply("Concat", *winners, axis=1))
    graph.output("label", labels, classes.dtype, _row_shape(model))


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
