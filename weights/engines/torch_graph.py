"""Run an ONNX graph as torch operations.

Covers what face detectors, landmark models and ArcFace backbones are made of. Integer tensors
only ever describe shapes there, so they stay on the host, where a CUDA graph never sees them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from facereel.weights.errors import ModelError


def _pad_pairs(pads: list[int]) -> list[int]:
    """From ONNX's starts then ends to torch's (start, end) pairs, last axis first."""
    half = len(pads) // 2
    return [pads[axis + side] for axis in reversed(range(half)) for side in (0, half)]


def _window_padding(x: Tensor, pads: list[int], fill: float) -> tuple[Tensor, list[int]]:
    """torch's windows pad both sides alike, so lopsided padding is applied beforehand."""
    if pads[:2] == pads[2:]:
        return x, pads[:2]
    return functional.pad(x, _pad_pairs(pads), value=fill), [0, 0]


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
    x, padding = _window_padding(x, given.get("pads", [0] * 4), 0.0)
    strides, dilations = given.get("strides", 1), given.get("dilations", 1)
    return functional.conv2d(x, weight, bias, strides, padding, dilations, given.get("group", 1))


def _max_pool(x: Tensor, kernel_shape: list[int], **given: Any) -> Tensor:
    x, padding = _window_padding(x, given.get("pads", [0] * 4), -torch.inf)
    strides, dilations = given.get("strides", 1), given.get("dilations", 1)
    round_up = bool(given.get("ceil_mode"))
    return functional.max_pool2d(x, kernel_shape, strides, padding, dilations, round_up)


def _pad(x: Tensor, pads: Any, value: float | None = None, *, mode: str = "constant") -> Tensor:
    return functional.pad(x, _pad_pairs(pads), mode, value)


def _resize(x: Tensor, _roi: Any, scales: Any, sizes: Any = None, **given: Any) -> Tensor:
    target = {"size": sizes[2:]} if sizes else {"scale_factor": scales[2:]}
    grid = given.get("coordinate_transformation_mode", "half_pixel")
    match given.get("mode", "nearest"), grid, given.get("nearest_mode"):
        case "nearest", "asymmetric", "floor":
            return functional.interpolate(x, **target, mode="nearest")
        case "linear", "half_pixel" | "align_corners", _:
            corners = grid == "align_corners"
            return functional.interpolate(x, **target, mode="bilinear", align_corners=corners)
    raise _unsupported(f"Resize with {given}")


def _reshape(x: Tensor, shape: list[int], allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


def _gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **given: Any) -> Tensor:
    product = (a.T if given.get("transA") else a) @ (b.T if given.get("transB") else b)
    product = product * float(given.get("alpha", 1.0))
    return product if c is None else product.add(c, alpha=given.get("beta", 1.0))


def _batch_norm(x: Tensor, *statistics: Tensor, epsilon: float = 1e-5, **_training: Any) -> Tensor:
    scale, bias, mean, variance = statistics
    return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def _unsqueeze(x: Tensor, axes: list[int]) -> Tensor:
    for axis in sorted(axes):
        x = x.unsqueeze(axis)
    return x


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "BatchNormalization": _batch_norm,
    "Cast": lambda x, to: x.to(to),
    "Clip": lambda x, min=None, max=None: x.clamp(min, max),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "Div": lambda a, b: a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc"),
    "Dropout": lambda x, *_ratio, **_training: x,
    "Flatten": lambda x, axis=1: x.reshape(x.shape[:axis].numel(), -1),
    "Gather": lambda x, indices, axis=0: x[(slice(None),) * (axis % x.ndim) + (indices,)],
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "Identity": lambda x: x,
    "MatMul": torch.matmul,
    "MaxPool": _max_pool,
    "Mul": torch.mul,
    "PRelu": lambda x, slopes: functional.prelu(x, slopes.flatten()),
    "Pad": _pad,
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Resize": _resize,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Sigmoid": torch.sigmoid,
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes=None: x.squeeze(axes) if axes else x.squeeze(),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
}
#: Every input of these but the first is a setting, which torch takes as plain numbers.
TAKE_SETTINGS = {"Clip", "Pad", "Reshape", "Resize", "Squeeze", "Unsqueeze"}


@dataclass
class _Step:
    kind: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]
    #: Values that no later step reads, freed here to keep peak memory down.
    spent: list[str]


class TorchGraph:
    def __init__(self, model: onnx.ModelProto, device: torch.device, dtype: torch.dtype) -> None:
        graph = model.graph
        self._input = graph.input[0].name
        self._outputs = [output.name for output in graph.output]
        stored = {tensor.name: tensor for tensor in graph.initializer}
        stored |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
        self._steps = [_step(node, dtype) for node in graph.node if node.op_type != "Constant"]

        settings = {name for s in self._steps if s.kind in TAKE_SETTINGS for name in s.inputs[1:]}
        self._constants: dict[str, Tensor | None] = {"": None}
        for name, proto in stored.items():
            value = torch.tensor(numpy_helper.to_array(proto))
            if value.is_floating_point() and name not in settings:
                layout = torch.channels_last if value.ndim == 4 else torch.contiguous_format
                value = value.to(device, dtype, memory_format=layout)
            self._constants[name] = value

        last_readers = {name: step for step in self._steps for name in step.inputs}
        for name, step in last_readers.items():
            if name not in self._outputs:
                step.spent.append(name)

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        """(N, H, W, 3) in memory is channels-last already, and convolutions keep it so."""
        values: dict[str, Any] = {**self._constants, self._input: pixels}
        for step in self._steps:
            first, *rest = (values[name] for name in step.inputs)
            if step.kind in TAKE_SETTINGS:
                rest = [None if value is None else value.tolist() for value in rest]
            values[step.output] = OPERATORS[step.kind](first, *rest, **step.attributes)
            for name in step.spent:
                del values[name]
        return [values[name] for name in self._outputs]


def _step(node: onnx.NodeProto, dtype: torch.dtype) -> _Step:
    if node.op_type not in OPERATORS:
        raise _unsupported(node.op_type)
    values = {field.name: helper.get_attribute_value(field) for field in node.attribute}
    given = {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}
    if given.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        raise _unsupported(f"{node.op_type} with auto_pad")
    if node.op_type == "Cast":
        given = {
            "to": dtype if given["to"] in (TensorProto.FLOAT, TensorProto.FLOAT16) else torch.int64
        }
    return _Step(node.op_type, list(node.input), node.output[0], given, [])


def _unsupported(what: str) -> ModelError:
    return ModelError(f"the torch engine does not support {what}: use --engine onnxruntime")
