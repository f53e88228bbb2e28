"""Run an ONNX graph as torch operations.

Covers what the catalogue's networks and YOLO are made of. Integer tensors only ever describe
shapes there, so they stay on the host, where a CUDA graph never sees them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from facereel.weights.errors import ModelError
from facereel.weights.rewrites import stored_tensors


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


def _average_pool(x: Tensor, kernel_shape: list[int], **given: Any) -> Tensor:
    pads = given.get("pads", [0] * 4)
    if pads[:2] != pads[2:]:
        raise _unsupported("AveragePool with lopsided padding")
    round_up, count_padding = (bool(given.get(key)) for key in ("ceil_mode", "count_include_pad"))
    strides = given.get("strides", 1)
    return functional.avg_pool2d(x, kernel_shape, strides, pads[:2], round_up, count_padding)


def _depth_to_space(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    if mode == "DCR":  # torch has a block's pixels as the inner part of the channel index.
        x = torch.unflatten(x, 1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(x, blocksize)


def _slice(
    x: Tensor, starts: list[int], ends: list[int], axes: Any = None, steps: Any = None
) -> Tensor:
    if steps and min(steps) < 0:
        raise _unsupported("Slice with a negative step")
    parts = [slice(None)] * x.ndim
    for position, axis in enumerate(axes or range(len(starts))):
        parts[axis] = slice(starts[position], ends[position], steps[position] if steps else 1)
    return x[tuple(parts)]


def _split(x: Tensor, split: Any = None, *, num_outputs: int, axis: int = 0) -> Sequence[Tensor]:
    return torch.split(x, split, axis) if split else x.chunk(num_outputs, axis)


def _softmax(x: Tensor, axis: int = -1, flatten: bool = False) -> Tensor:
    return x.flatten(axis).softmax(-1).reshape(x.shape) if flatten else x.softmax(axis)


def _layer_norm(x: Tensor, scale: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
    shape = x.shape[given.get("axis", -1) :]
    return functional.layer_norm(x, shape, scale, bias, given.get("epsilon", 1e-5))


def _reduce_mean(x: Tensor, axes: Any = None, *, keepdims: int = 1, **_others: Any) -> Tensor:
    return x.mean(axes, keepdim=bool(keepdims))


def _cumulative_sum(x: Tensor, axis: int, exclusive: int = 0, reverse: int = 0) -> Tensor:
    if exclusive or reverse:
        raise _unsupported("an exclusive or reversed CumSum")
    return x.cumsum(axis)


OPERATORS: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    "Add": torch.add,
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Cast": lambda x, to: x.to(to),
    "Clip": lambda x, min=None, max=None: x.clamp(min, max),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "CumSum": _cumulative_sum,
    "DepthToSpace": _depth_to_space,
    "Div": lambda a, b: a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc"),
    "Dropout": lambda x, *_ratio, **_training: x,
    "Elu": lambda x, alpha=1.0: functional.elu(x, alpha),
    "Expand": lambda x, shape: x.expand(np.broadcast_shapes(x.shape, shape)),
    "Flatten": lambda x, axis=1: x.reshape(x.shape[:axis].numel(), -1),
    "Gather": lambda x, indices, axis=0: x[(slice(None),) * (axis % x.ndim) + (indices,)],
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (x * alpha + beta).clamp(0, 1),
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "MatMul": torch.matmul,
    "MaxPool": _max_pool,
    "Mul": torch.mul,
    "PRelu": lambda x, slopes: functional.prelu(x, slopes.flatten()),
    "Pad": _pad,
    "Pow": torch.pow,
    "ReduceMean": _reduce_mean,
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Resize": _resize,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Sigmoid": torch.sigmoid,
    "Sin": torch.sin,
    "Slice": _slice,
    "Softmax": _softmax,
    "Split": _split,
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes=None: x.squeeze(axes) if axes else x.squeeze(),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
}
#: Every input of these but the first is a setting, which torch takes as plain numbers.
TAKE_SETTINGS = set(
    "Clip CumSum Expand Pad ReduceMean Reshape Resize Slice Split Squeeze Unsqueeze".split()
)


@dataclass
class _Step:
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    #: Values that no later step reads, freed here to keep peak memory down.
    spent: list[str]


class TorchGraph:
    def __init__(self, model: onnx.ModelProto, device: torch.device, dtype: torch.dtype) -> None:
        graph = model.graph
        self._input = graph.input[0].name
        self._outputs = [output.name for output in graph.output]
        opset = max(entry.version for entry in model.opset_import if not entry.domain)
        self._steps = [_step(n, dtype, opset) for n in graph.node if n.op_type != "Constant"]

        settings = {name for s in self._steps if s.kind in TAKE_SETTINGS for name in s.inputs[1:]}
        self._constants: dict[str, Tensor | None] = {"": None}
        for name, proto in stored_tensors(model).items():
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
            result = OPERATORS[step.kind](first, *rest, **step.attributes)
            results = [result] if isinstance(result, Tensor) else result
            values.update(zip(step.outputs, results, strict=False))
            for name in step.spent:
                del values[name]
        return [values[name] for name in self._outputs]


def _step(node: onnx.NodeProto, dtype: torch.dtype, opset: int) -> _Step:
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
    if node.op_type == "Split":
        given["num_outputs"] = len(node.output)
    if node.op_type == "Softmax" and opset < 13:  # It then spanned every axis from its own on.
        given = {"axis": given.get("axis", 1), "flatten": True}
    return _Step(node.op_type, list(node.input), list(node.output), given, [])


def _unsupported(what: str) -> ModelError:
    return ModelError(f"the torch engine does not support {what}: use --engine onnxruntime")
