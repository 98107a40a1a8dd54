"""An ONNX graph under construction. Importing this module needs the `onnx` package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

# Version 4 of the ML operators is the first to look up doubles, and the last whose tree ensemble
# lets a leaf hold several values.
_OPSETS = {"": 18, "ai.onnx.ml": 4}
_IR_VERSION = 9
_ROWS = "rows"


class Graph:
    """Values are known by their names, which the methods take and return."""

    def __init__(self, name: str, public_names: Sequence[str]) -> None:
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        self.model = onnx.ModelProto(
            ir_version=_IR_VERSION, opset_import=opsets, producer_name="gapforest"
        )
        self._graph = self.model.graph
        self._graph.name = name
        self._names = set(public_names)

    def input(self, name: str, dtype: DTypeLike, width: int) -> str:
        self._graph.input.append(_declared(name, dtype, [width]))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, row_shape: Sequence[int]) -> None:
        shape = self.constant(np.array([0, *row_shape], np.int64))  # 0 keeps the number of rows
        self._graph.node.add(op_type="Reshape", input=[value, shape], output=[name])
        self._graph.output.append(_declared(name, dtype, row_shape))

    def constant(self, array: Any) -> str:
        name = self._new_name("constant")
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def apply(
        self, operator: str, *inputs: str, domain: str = "", **attributes: int | NDArray[Any]
    ) -> str:
        """Add an operator with one output. Arrays become lists, or tensors if named so."""
        name = self._new_name(operator)
        node = self._graph.node.add(op_type=operator, domain=domain, input=inputs, output=[name])
        _set_attributes(node, attributes)
        return name

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.apply("Cast", value, to=_element_type(dtype))

    def _new_name(self, stem: str) -> str:
        name = f"{stem}_{len(self._names)}"
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declared(name: str, dtype: DTypeLike, row_shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), [_ROWS, *row_shape])


def _set_attributes(node: onnx.NodeProto, attributes: Mapping[str, int | NDArray[Any]]) -> None:
    # helper.make_attribute would ask each of millions of items for its type.
    kinds = onnx.AttributeProto
    for name, value in attributes.items():
        if isinstance(value, int):
            node.attribute.add(name=name, type=kinds.INT, i=value)
        elif name.endswith("tensor"):
            node.attribute.add(name=name, type=kinds.TENSOR, t=numpy_helper.from_array(value))
        elif value.dtype.kind == "S":
            node.attribute.add(name=name, type=kinds.STRINGS, strings=value.tolist())
        else:
            node.attribute.add(name=name, type=kinds.INTS, ints=value.tolist())
