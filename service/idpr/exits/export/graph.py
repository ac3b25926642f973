"""An ONNX graph, written one operator at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from torch import Tensor

from idpr.errors import BadInput

OPSET, IR_VERSION = 23, 11
RUNTIME_DOMAIN = "com.microsoft"  # of ONNX Runtime's own operators
MOST_BYTES = 2**31 - 2**24  # of weights, as a protocol buffer holds less than 2 GiB

Value = str  # the name of a tensor in the graph
Shape = Sequence[int | str]  # a name stands for a size that varies


class Graph:
    """Operands are values of the graph, or else constants: tensors, arrays, numbers and lists."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._bytes = 0

    def __call__(self, operator: str, *operands: object, **attributes: Any) -> Value:
        return self._add(operator, operands, 1, attributes)[0]

    def split(self, value: Value, sizes: Sequence[int]) -> list[Value]:
        """Cut the last axis into parts."""
        return self._add("Split", (value, sizes), len(sizes), {"axis": -1})

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self("Cast", value, to=_element_type(dtype))

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return name

    def output(self, name: str, value: Value, shape: Shape) -> None:
        """Rename a value that a node gives, as an operator that did so would copy it."""
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [name if each == value else each for each in names]
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def constant(self, data: object) -> Value:
        array = data.numpy(force=True) if isinstance(data, Tensor) else np.asarray(data)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        self._bytes += array.nbytes
        if self._bytes > MOST_BYTES:
            raise BadInput(
                "A stage of this classifier passes the 2 GiB that an ONNX file holds: export it "
                "with --precision int8, or fit it with more --checkpoints or a smaller model."
            )
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def serialise(self) -> bytes:
        graph = helper.make_graph(
            self._nodes, "stage", self._inputs, self._outputs, self._constants
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="idpr"
        )
        data: bytes = model.SerializeToString()
        return data

    def _add(
        self, operator: str, operands: Sequence[object], count: int, attributes: Mapping[str, Any]
    ) -> list[Value]:
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        outputs = [f"v{len(self._nodes)}_{number}" for number in range(count)]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
