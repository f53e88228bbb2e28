"""Translate the small convolutional ``.tflite`` graphs that MediaPipe ships into ONNX.

TFLite feature maps are NHWC; the translation computes in NCHW and turns them back wherever
the layout shows (reshapes and outputs). No operator depends on the batch or picture size.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import tflite
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from facereel.weights.errors import ModelError

OPSET = 17
TO_NCHW = (0, 3, 1, 2)
TO_NHWC = (0, 2, 3, 1)
DTYPES = {
    tflite.TensorType.FLOAT32: np.float32,
    tflite.TensorType.FLOAT16: np.float16,
    tflite.TensorType.INT32: np.int32,
}


def from_tflite(content: bytes) -> onnx.ModelProto:
    """Return an ONNX model with one float NCHW input and the outputs of the TFLite file."""
    return _Translator(content).translate()


class _Translator:
    def __init__(self, content: bytes) -> None:
        self.model = tflite.Model.GetRootAs(content)
        self.graph = self.model.Subgraphs(0)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.names: dict[int, str] = {self.graph.Inputs(0): "input"}
        self.dequantized: dict[int, NDArray[Any]] = {}

    def translate(self) -> onnx.ModelProto:
        handlers: dict[str, Callable[[Any], str]] = {
            "ADD": self.add,
            "CONCATENATION": self.concatenate,
            "CONV_2D": self.convolve,
            "DEPTHWISE_CONV_2D": self.convolve_depthwise,
            "MAX_POOL_2D": self.max_pool,
            "PAD": self.pad,
            "PRELU": self.prelu,
            "RELU": lambda op: self.emit("Relu", self.names[op.Inputs(0)]),
            "RESHAPE": self.reshape,
            "RESIZE_BILINEAR": self.resize,
        }
        for op in map(self.graph.Operators, range(self.graph.OperatorsLength())):
            kind = tflite.opcode2name(self.model.OperatorCodes(op.OpcodeIndex()).BuiltinCode())
            if kind == "DEQUANTIZE":
                self.dequantized[op.Outputs(0)] = self.constant(op.Inputs(0)).astype(np.float32)
            elif kind in handlers:
                self.names[op.Outputs(0)] = handlers[kind](op)
            else:
                raise ModelError(f"the TFLite operator {kind} is not supported")

        outputs = [self.in_tflite_layout(index) for index in self.graph.OutputsAsNumpy()]
        _, height, width, channels = self.shape(self.graph.Inputs(0))
        shape: list[str | int] = ["N", channels, height, width]
        graph = helper.make_graph(
            self.nodes,
            "tflite",
            [helper.make_tensor_value_info("input", TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.initializers,
        )
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])

    def shape(self, index: int) -> list[int]:
        return list(map(int, self.graph.Tensors(index).ShapeAsNumpy()))

    def constant(self, index: int) -> NDArray[Any]:
        if index in self.dequantized:
            return self.dequantized[index]
        tensor = self.graph.Tensors(index)
        data: NDArray[np.uint8] = self.model.Buffers(tensor.Buffer()).DataAsNumpy()
        return data.view(DTYPES[tensor.Type()]).reshape(self.shape(index))

    def emit(self, op_type: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Append a node, storing array inputs as initializers, and return its output's name."""
        output = f"{op_type}_{len(self.nodes)}"
        names = []
        for position, value in enumerate(inputs):
            if isinstance(value, str):
                names.append(value)
            else:
                names.append(f"{output}_{position}")
                self.initializers.append(numpy_helper.from_array(value, names[-1]))
        self.nodes.append(helper.make_node(op_type, names, [output], output, **attributes))
        return output

    def in_tflite_layout(self, index: int) -> str:
        if len(self.shape(index)) == 4:
            return self.emit("Transpose", self.names[index], perm=TO_NHWC)
        return self.names[index]

    def window(self, op: Any, options: Any, kernel: tuple[int, ...]) -> dict[str, Any]:
        """Kernel, strides and pads. SAME padding puts its odd pixel on the bottom and right."""
        strides = (options.StrideH(), options.StrideW())
        totals = [0, 0]
        if options.Padding() == tflite.Padding.SAME:
            sizes = self.shape(op.Inputs(0))[1:3]
            totals = [
                max(extent - (size % stride or stride), 0)
                for size, extent, stride in zip(sizes, kernel, strides, strict=True)
            ]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
        return {"kernel_shape": kernel, "strides": strides, "pads": pads}

    def convolve(self, op: Any) -> str:
        weight = self.constant(op.Inputs(1)).transpose(TO_NCHW)
        return self.emit_convolution(op, _options(op, tflite.Conv2DOptions), weight, groups=1)

    def convolve_depthwise(self, op: Any) -> str:
        weight = self.constant(op.Inputs(1)).transpose(3, 0, 1, 2)
        options = _options(op, tflite.DepthwiseConv2DOptions)
        return self.emit_convolution(op, options, weight, groups=self.shape(op.Inputs(0))[3])

    def emit_convolution(self, op: Any, options: Any, weight: NDArray[Any], groups: int) -> str:
        window = self.window(op, options, weight.shape[2:])
        bias = self.constant(op.Inputs(2))
        return self.emit("Conv", self.names[op.Inputs(0)], weight, bias, group=groups, **window)

    def max_pool(self, op: Any) -> str:
        options = _options(op, tflite.Pool2DOptions)
        window = self.window(op, options, (options.FilterHeight(), options.FilterWidth()))
        return self.emit("MaxPool", self.names[op.Inputs(0)], **window)

    def add(self, op: Any) -> str:
        _options(op, tflite.AddOptions)
        return self.emit("Add", self.names[op.Inputs(0)], self.names[op.Inputs(1)])

    def prelu(self, op: Any) -> str:
        slopes = self.constant(op.Inputs(1)).reshape(-1, 1, 1)
        return self.emit("PRelu", self.names[op.Inputs(0)], slopes)

    def pad(self, op: Any) -> str:
        pads = self.constant(op.Inputs(1))[list(TO_NCHW)].T.ravel().astype(np.int64)
        return self.emit("Pad", self.names[op.Inputs(0)], pads)

    def resize(self, op: Any) -> str:
        options = _options(op, tflite.ResizeBilinearOptions)
        scales = np.divide(self.shape(op.Outputs(0)), self.shape(op.Inputs(0)))[list(TO_NCHW)]
        grid = "align_corners" if options.AlignCorners() else "asymmetric"
        return self.emit(
            "Resize",
            self.names[op.Inputs(0)],
            "",
            scales.astype(np.float32),
            mode="linear",
            coordinate_transformation_mode="half_pixel" if options.HalfPixelCenters() else grid,
        )

    def reshape(self, op: Any) -> str:
        # These graphs reshape only to list their anchors; a free count lets any size through.
        rows = np.array([0, -1, self.shape(op.Outputs(0))[-1]], np.int64)
        return self.emit("Reshape", self.in_tflite_layout(op.Inputs(0)), rows)

    def concatenate(self, op: Any) -> str:
        axis = _options(op, tflite.ConcatenationOptions).Axis()
        if len(self.shape(op.Outputs(0))) == 4:
            axis = TO_NCHW.index(axis % 4)
        return self.emit("Concat", *(self.names[i] for i in op.InputsAsNumpy()), axis=axis)


def _options(op: Any, kind: Any) -> Any:
    """Read an operator's options, refusing those that would silently be left out."""
    options = kind()
    table = op.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    if hasattr(options, "FusedActivationFunction") and options.FusedActivationFunction():
        raise ModelError("fused TFLite activations are not supported")
    if hasattr(options, "DilationHFactor") and (
        (options.DilationHFactor(), options.DilationWFactor()) != (1, 1)
    ):
        raise ModelError("dilated TFLite convolutions are not supported")
    return options
