"""Translate a fully convolutional OpenVINO IR (``.xml`` and ``.bin``) into ONNX.

A quantised file can keep its quantisers, as operators that only OpenVINO runs. Otherwise its
weights keep their rounded values, in float32, and its activations are not rounded.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from facereel.weights.builder import INPUT, OPENVINO_DOMAIN, GraphBuilder, Operand
from facereel.weights.engines.with_openvino import core
from facereel.weights.errors import ModelError

SAME_MEANING = {"Add": "Add", "Multiply": "Mul", "Subtract": "Sub", "Relu": "Relu"}


def from_openvino(path: Path, quantised: bool) -> onnx.ModelProto:
    if not (weights := path.with_suffix(".bin")).is_file():
        raise ModelError(f"its weights, {weights.name}, must be beside it")
    model = core.read_model(path, weights)
    builder = GraphBuilder()
    values: dict[str, Operand] = {}
    for node in model.get_ordered_ops():
        inputs = [values[source.get_node().get_name()] for source in node.input_values()]
        values[node.get_name()] = _translate(builder, node, inputs, quantised)
    outputs = [str(values[result.get_name()]) for result in model.get_results()]
    return builder.finish(["N", 3, "H", "W"], outputs)


def _translate(builder: GraphBuilder, node: Any, inputs: list[Any], quantised: bool) -> Operand:
    kind = node.get_type_name()
    if kind == "Constant":
        return np.array(node.get_data(), np.float32)
    given = node.get_attributes()
    is_constant = not any(isinstance(value, str) for value in inputs)
    first: Operand = inputs[0] if inputs else INPUT
    match kind:
        case "Parameter" | "Result" | "Convert":
            return first
        case "FakeQuantize" if quantised:
            return builder.emit(kind, *inputs, domain=OPENVINO_DOMAIN, levels=given["levels"])
        case "FakeQuantize":
            return _rounded(given["levels"], *inputs) if is_constant else first
        case "Reshape" if len(node.get_output_shape(0)) == 5:  # Weights, split into their groups.
            return first
        case "Convolution" | "GroupConvolution" if given["auto_pad"] == "explicit":
            groups = node.get_input_shape(1)[0] if kind == "GroupConvolution" else 1
            return _convolution(builder, first, inputs[1], groups, given)
        case "Elu":
            return builder.emit("Elu", first, alpha=float(given["alpha"]))
        case "Concat":
            return builder.emit("Concat", *inputs, axis=given["axis"])
        case _ if kind in SAME_MEANING and not is_constant:
            return builder.emit(SAME_MEANING[kind], *inputs)
    raise ModelError(f"the OpenVINO operator {kind} is not supported: use an ONNX export")


def _rounded(levels: int, values: NDArray[Any], *ranges: NDArray[Any]) -> NDArray[np.float32]:
    low, high, new_low, new_high = ranges
    steps = np.rint((values.clip(low, high) - low) / (high - low) * (levels - 1))
    return np.array(steps / (levels - 1) * (new_high - new_low) + new_low, np.float32)


def _convolution(
    builder: GraphBuilder, x: Operand, weight: Operand, groups: int, given: dict[str, Any]
) -> str:
    return builder.emit(
        "Conv",
        x,
        weight if isinstance(weight, str) else weight.reshape(-1, *weight.shape[-3:]),
        group=groups,
        strides=given["strides"],
        dilations=given["dilations"],
        pads=given["pads_begin"] + given["pads_end"],
    )
