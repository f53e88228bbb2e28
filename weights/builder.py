"""Assemble an ONNX graph node by node."""

from collections.abc import Sequence
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
INPUT = "input"
OPENVINO_DOMAIN = "org.openvinotoolkit"
#: The name of a computed value, or a constant.
Operand = str | NDArray[Any]


class GraphBuilder:
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[TensorProto] = []

    def emit(self, op_type: str, *inputs: Operand, **attributes: Any) -> str:
        """Append a node, storing array inputs as initializers, and return its output's name."""
        output = f"{self._prefix}{op_type}_{len(self._nodes)}"
        names = []
        for position, value in enumerate(inputs):
            if isinstance(value, str):
                names.append(value)
            else:
                names.append(f"{output}_{position}")
                self._initializers.append(numpy_helper.from_array(value, names[-1]))
        self._nodes.append(helper.make_node(op_type, names, [output], output, **attributes))
        return output

    def prepend_to(self, graph: onnx.GraphProto) -> None:
        graph.initializer.extend(self._initializers)
        for position, node in enumerate(self._nodes):
            graph.node.insert(position, node)

    def finish(self, shape: Sequence[str | int], outputs: Sequence[str]) -> onnx.ModelProto:
        """The model, whose one float input is called ``INPUT``."""
        graph = helper.make_graph(
            self._nodes,
            "translated",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._initializers,
        )
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
        if any(node.domain == OPENVINO_DOMAIN for node in self._nodes):
            model.opset_import.add(domain=OPENVINO_DOMAIN, version=1)
        return model
