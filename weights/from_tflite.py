"""Translate convolutional ``.tflite`` graphs into ONNX. Quantised ones become float.

TFLite feature maps are NHWC; the translation computes in NCHW and turns them back wherever
the layout shows (reshapes and outputs). No operator depends on the batch size, and a fully
convolutional graph takes any picture size.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
import tflite
from numpy.typing import NDArray

from facereel.weights.builder import INPUT, GraphBuilder, Operand
from facereel.weights.errors import ModelError
from facereel.weights.tflite_tensors import is_quantised, quantised_range, read_constant, shape_of

TO_NCHW = (0, 3, 1, 2)
TO_NHWC = (0, 2, 3, 1)
#: These only change how numbers are stored.
REPACKING = ("DENSIFY", "DEQUANTIZE", "QUANTIZE")
CLAMPS = {
    tflite.ActivationFunctionType.RELU6: (0, 6),
    tflite.ActivationFunctionType.RELU_N1_TO_1: (-1, 1),
}


def from_tflite(content: bytes) -> onnx.ModelProto:
    """Return an ONNX model with one float NCHW input and the outputs of the TFLite file."""
    return _Translator(content).translate()


class _Translator(GraphBuilder):
    def __init__(self, content: bytes) -> None:
        super().__init__()
        self.model = tflite.Model.GetRootAs(content)
        self.graph = self.model.Subgraphs(0)
        #: By tensor, for those that are computed; the rest are constants.
        self.names: dict[int, str] = {}
        self.repacked: dict[int, NDArray[Any]] = {}

    def translate(self) -> onnx.ModelProto:
        handlers: dict[str, Callable[[Any], str]] = {
            "ADD": partial(self.arithmetic, "Add", tflite.AddOptions),
            "AVERAGE_POOL_2D": partial(self.pool, "AveragePool"),
            "CONCATENATION": self.concatenate,
            "CONV_2D": self.convolve,
            "DEPTH_TO_SPACE": self.depth_to_space,
            "DEPTHWISE_CONV_2D": self.convolve_depthwise,
            "FULLY_CONNECTED": self.fully_connect,
            "HARD_SWISH": lambda op: self.emit("HardSwish", self.first(op)),
            "LEAKY_RELU": self.leaky_relu,
            "LOGISTIC": lambda op: self.emit("Sigmoid", self.first(op)),
            "MAX_POOL_2D": partial(self.pool, "MaxPool"),
            "MEAN": self.mean,
            "MUL": partial(self.arithmetic, "Mul", tflite.MulOptions),
            "PAD": self.pad,
            "PRELU": self.prelu,
            "RELU": lambda op: self.emit("Relu", self.first(op)),
            "RELU6": lambda op: self.clamp(self.first(op), 0, 6),
            "RESHAPE": self.reshape,
            "RESIZE_BILINEAR": self.resize,
            "SOFTMAX": self.softmax,
            "SQUEEZE": self.reshape,
            "SUB": partial(self.arithmetic, "Sub", tflite.SubOptions),
        }
        image = self.graph.Inputs(0)
        if self.graph.InputsLength() != 1 or len(self.shape(image)) != 4:
            raise ModelError("expected one input, a batch of images")
        self.names[image] = self.real_input(self.graph.Tensors(image))
        for op in map(self.graph.Operators, range(self.graph.OperatorsLength())):
            kind = tflite.opcode2name(self.model.OperatorCodes(op.OpcodeIndex()).BuiltinCode())
            output = op.Outputs(0)
            if kind in handlers:
                self.names[output] = self.saturate(handlers[kind](op), self.graph.Tensors(output))
            elif kind not in REPACKING:
                raise ModelError(f"the TFLite operator {kind} is not supported: use an ONNX export")
            elif op.Inputs(0) in self.names:
                self.names[output] = self.first(op)
            else:
                self.repacked[output] = self.constant(op.Inputs(0))

        outputs = [self.in_tflite_layout(index) for index in self.graph.OutputsAsNumpy()]
        _, height, width, channels = self.shape(image)
        return self.finish(["N", channels, height, width], outputs)

    def shape(self, index: int) -> list[int]:
        return shape_of(self.graph.Tensors(index))

    def first(self, op: Any) -> str:
        return self.names[op.Inputs(0)]

    def constant(self, index: int) -> NDArray[Any]:
        if index in self.repacked:
            return self.repacked[index]
        return read_constant(self.model, self.graph.Tensors(index))

    def bias(self, op: Any) -> list[Operand]:
        return [self.constant(op.Inputs(2))] if op.InputsLength() > 2 and op.Inputs(2) >= 0 else []

    def real_input(self, tensor: Any) -> str:
        """A quantised input spreads the 256 pixel values over its range."""
        if not is_quantised(tensor):
            return INPUT
        low, high = quantised_range(tensor)
        return self.emit(
            "Add", self.emit("Mul", INPUT, np.array((high - low) / 255)), np.array(low)
        )

    def clamp(self, x: str, low: float, high: float) -> str:
        return self.emit("Clip", x, np.array(low, np.float32), np.array(high, np.float32))

    def saturate(self, x: str, tensor: Any) -> str:
        """Quantisers leave out an activation that the tensor's range already applies."""
        return self.clamp(x, *quantised_range(tensor)) if is_quantised(tensor) else x

    def activate(self, x: str, options: Any) -> str:
        match options.FusedActivationFunction():
            case tflite.ActivationFunctionType.NONE:
                return x
            case tflite.ActivationFunctionType.RELU:
                return self.emit("Relu", x)
            case function if function in CLAMPS:
                return self.clamp(x, *CLAMPS[function])
        raise ModelError("of fused TFLite activations, only the ReLUs are supported")

    def in_tflite_layout(self, index: int) -> str:
        if len(self.shape(index)) == 4:
            return self.emit("Transpose", self.names[index], perm=TO_NHWC)
        return self.names[index]

    def axis(self, op: Any, axis: int) -> int:
        return TO_NCHW.index(axis % 4) if len(self.shape(op.Outputs(0))) == 4 else axis

    def window(self, op: Any, options: Any, extents: tuple[int, ...]) -> dict[str, Any]:
        """Strides and pads. SAME padding puts its odd pixel on the bottom and right."""
        strides = (options.StrideH(), options.StrideW())
        totals = [0, 0]
        if options.Padding() == tflite.Padding.SAME:
            sizes = self.shape(op.Inputs(0))[1:3]
            totals = [
                max(extent - (size % stride or stride), 0)
                for size, extent, stride in zip(sizes, extents, strides, strict=True)
            ]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
        return {"strides": strides, "pads": pads}

    def convolve(self, op: Any) -> str:
        weight = self.constant(op.Inputs(1)).transpose(TO_NCHW)
        return self.emit_convolution(op, _options(op, tflite.Conv2DOptions), weight)

    def convolve_depthwise(self, op: Any) -> str:
        weight = self.constant(op.Inputs(1)).transpose(3, 0, 1, 2)
        return self.emit_convolution(op, _options(op, tflite.DepthwiseConv2DOptions), weight)

    def emit_convolution(self, op: Any, options: Any, weight: NDArray[Any]) -> str:
        kernel = weight.shape[2:]
        dilations = (options.DilationHFactor(), options.DilationWFactor())
        extents = tuple((side - 1) * gap + 1 for side, gap in zip(kernel, dilations, strict=True))
        settings = {"kernel_shape": kernel, "dilations": dilations}
        settings |= self.window(op, options, extents)
        groups = self.shape(op.Inputs(0))[3] // weight.shape[1]
        x = self.emit("Conv", self.first(op), weight, *self.bias(op), group=groups, **settings)
        return self.activate(x, options)

    def fully_connect(self, op: Any) -> str:
        if len(self.shape(op.Outputs(0))) != 2:
            raise ModelError("a TFLite dense layer must give one row for each image")
        rows = self.emit("Flatten", self.in_tflite_layout(op.Inputs(0)))
        x = self.emit("Gemm", rows, self.constant(op.Inputs(1)), *self.bias(op), transB=1)
        return self.activate(x, _options(op, tflite.FullyConnectedOptions))

    def pool(self, kind: str, op: Any) -> str:
        options = _options(op, tflite.Pool2DOptions)
        kernel = (options.FilterHeight(), options.FilterWidth())
        x = self.emit(kind, self.first(op), kernel_shape=kernel, **self.window(op, options, kernel))
        return self.activate(x, options)

    def mean(self, op: Any) -> str:
        if sorted(self.constant(op.Inputs(1)).ravel()) != [1, 2]:
            raise ModelError("a TFLite mean must be over height and width")
        x = self.emit("GlobalAveragePool", self.first(op))
        return x if len(self.shape(op.Outputs(0))) == 4 else self.emit("Flatten", x)

    def arithmetic(self, kind: str, options: Any, op: Any) -> str:
        rank = len(self.shape(op.Outputs(0)))

        def operand(index: int) -> Operand:
            if index not in self.names:
                values = np.array(self.constant(index), ndmin=rank)
                return values.transpose(TO_NCHW) if rank == 4 else values
            if len(self.shape(index)) != rank:
                raise ModelError("TFLite arithmetic between different ranks is not supported")
            return self.names[index]

        x = self.emit(kind, *map(operand, op.InputsAsNumpy()))
        return self.activate(x, _options(op, options))

    def prelu(self, op: Any) -> str:
        return self.emit("PRelu", self.first(op), self.constant(op.Inputs(1)).reshape(-1, 1, 1))

    def leaky_relu(self, op: Any) -> str:
        slope = _options(op, tflite.LeakyReluOptions).Alpha()
        return self.emit("LeakyRelu", self.first(op), alpha=slope)

    def softmax(self, op: Any) -> str:
        gain = np.array(_options(op, tflite.SoftmaxOptions).Beta(), np.float32)
        return self.emit("Softmax", self.emit("Mul", self.first(op), gain), axis=self.axis(op, -1))

    def pad(self, op: Any) -> str:
        pads = self.constant(op.Inputs(1))[list(TO_NCHW)].T.ravel().astype(np.int64)
        return self.emit("Pad", self.first(op), pads)

    def depth_to_space(self, op: Any) -> str:
        block = _options(op, tflite.DepthToSpaceOptions).BlockSize()
        return self.emit("DepthToSpace", self.first(op), blocksize=block)

    def resize(self, op: Any) -> str:
        options = _options(op, tflite.ResizeBilinearOptions)
        scales = np.divide(self.shape(op.Outputs(0)), self.shape(op.Inputs(0)))[list(TO_NCHW)]
        grid = "align_corners" if options.AlignCorners() else "asymmetric"
        return self.emit(
            "Resize",
            self.first(op),
            "",
            scales.astype(np.float32),
            mode="linear",
            coordinate_transformation_mode="half_pixel" if options.HalfPixelCenters() else grid,
        )

    def reshape(self, op: Any) -> str:
        # Detectors reshape to list their anchors; a free count lets any size through.
        shape = np.array([0, -1, *self.shape(op.Outputs(0))[2:]], np.int64)
        x = self.emit("Reshape", self.in_tflite_layout(op.Inputs(0)), shape)
        return self.emit("Transpose", x, perm=TO_NCHW) if len(shape) == 4 else x

    def concatenate(self, op: Any) -> str:
        options = _options(op, tflite.ConcatenationOptions)
        parts = (self.names[index] for index in op.InputsAsNumpy())
        return self.activate(
            self.emit("Concat", *parts, axis=self.axis(op, options.Axis())), options
        )


def _options(op: Any, kind: Any) -> Any:
    options = kind()
    table = op.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    return options
