"""Changes made once to an ONNX graph, so that engines can stay simple and fast."""

from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from facereel.weights.catalogue import Scaling
from facereel.weights.errors import ModelError

PIXELS = "pixels"
ARITHMETIC = ("Add", "Sub", "Mul", "Div")
#: The channels that one AVX-512 register holds.
GROUP_WIDTH = 16


def _image_input(model: onnx.ModelProto) -> onnx.ValueInfoProto:
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    if len(inputs) != 1 or len(inputs[0].type.tensor_type.shape.dim) != 4:
        raise ModelError("expected one input, a batch of images")
    image: onnx.ValueInfoProto = inputs[0]
    return image


def _dimensions(value: onnx.ValueInfoProto) -> list[int]:
    """A shape, with 0 for a free dimension."""
    return [max(dimension.dim_value, 0) for dimension in value.type.tensor_type.shape.dim]


def _store(model: onnx.ModelProto, name: str, values: ArrayLike, dtype: type = np.float32) -> str:
    model.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
    return name


def stored_tensors(model: onnx.ModelProto) -> dict[str, TensorProto]:
    """Initializers and constant nodes alike, by name."""
    constants = {n.output[0]: n.attribute[0].t for n in model.graph.node if n.op_type == "Constant"}
    return {tensor.name: tensor for tensor in model.graph.initializer} | constants


def describe_input(model: onnx.ModelProto) -> tuple[tuple[int, int], bool]:
    """The input's (width, height), and whether its batch size is free.

    A fixed batch size is usually baked into the operators too, so it is left as it is.
    """
    batch, *rest = _dimensions(_image_input(model))
    if 3 not in (rest[0], rest[2]):
        raise ModelError(f"expected an input with 3 colour channels, not of shape {rest}")
    height, width = rest[:2] if rest[2] == 3 else rest[1:]
    if batch > 1:
        raise ModelError(f"its batch size is fixed at {batch}: export it with 1 or a free size")
    return (width, height), batch == 0


def scales_its_input(model: onnx.ModelProto) -> bool:
    """MXNet exports begin by subtracting and multiplying."""
    kinds = [node.op_type for node in model.graph.node if node.op_type in ("Sub", "Mul", "Conv")]
    return kinds[:2] == ["Sub", "Mul"]


def takes_raw_pixels(model: onnx.ModelProto) -> bool:
    """Whether its input is bytes, or the first thing that it does is arithmetic on them."""
    image = _image_input(model)
    if image.type.tensor_type.elem_type == TensorProto.UINT8:
        return True
    return any(image.name in node.input for node in model.graph.node if node.op_type in ARITHMETIC)


def keep_outputs(model: onnx.ModelProto, positions: Sequence[int]) -> None:
    """Remove the other outputs, and the nodes and weights that only they need."""
    graph = model.graph
    for position in reversed(range(len(graph.output))):
        if position not in positions:
            del graph.output[position]
    needed = {output.name for output in graph.output}
    for position, node in reversed(list(enumerate(graph.node))):
        if needed.isdisjoint(node.output):
            del graph.node[position]
        else:
            needed.update(node.input)
    for position, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.name not in needed:
            del graph.initializer[position]


def take_pixels(model: onnx.ModelProto, scaling: Scaling, batches: bool) -> None:
    """Put scaling and layout in the graph: it then takes uint8 RGB (N, H, W, 3) of any size."""
    image = _image_input(model)
    mean = _store(model, "pixels/mean", scaling.mean)
    gain = _store(model, "pixels/gain", np.reciprocal(scaling.std))
    steps: list[tuple[str, list[str], dict[str, object]]] = [
        ("Cast", [], {"to": TensorProto.FLOAT}),
        ("Sub", [mean], {}),
        ("Mul", [gain], {}),
    ]
    if scaling.bgr:
        _reverse_input_channels(model, image.name)
    # Transposing last lets engines that compute channels-last leave it out.
    if _dimensions(image)[3] != 3:
        steps.append(("Transpose", [], {"perm": (0, 3, 1, 2)}))
    if image.type.tensor_type.elem_type != TensorProto.FLOAT:
        steps.append(("Cast", [], {"to": image.type.tensor_type.elem_type}))
    names = [PIXELS, *(f"pixels/{step}" for step in range(len(steps) - 1)), image.name]
    for position, (kind, constants, attributes) in enumerate(steps):
        node = helper.make_node(kind, [names[position], *constants], [names[position + 1]])
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        model.graph.node.insert(position, node)

    del model.graph.input[:]
    shape = ["N" if batches else 1, "H", "W", 3]
    model.graph.input.append(helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, shape))
    # Older files list their weights as inputs; shapes recorded for one size no longer hold.
    model.ir_version = max(model.ir_version, 4)
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")


def _reverse_input_channels(model: onnx.ModelProto, image: str) -> None:
    """Swapping the first layer's weights is free; swapping pixels is not."""
    weights = stored_tensors(model)
    quantisers = [n for n in model.graph.node if n.op_type == "FakeQuantize"]
    weights |= {n.output[0]: weights[n.input[0]] for n in quantisers if n.input[0] in weights}
    in_bgr = {image}
    for node in model.graph.node:
        if in_bgr.isdisjoint(node.input):
            continue
        constants = [weights[name] for name in node.input if name in weights]
        if node.op_type not in ("Conv", "FakeQuantize", *ARITHMETIC) or not constants:
            raise ModelError("a BGR model must begin with a convolution, after any scaling")
        for tensor in constants:
            if len(tensor.dims) >= 3:
                swapped = np.flip(numpy_helper.to_array(tensor), axis=-3)
                tensor.CopyFrom(numpy_helper.from_array(swapped, tensor.name))
        if node.op_type != "Conv":
            in_bgr.update(node.output)


def widen_groups(model: onnx.ModelProto) -> None:
    """Join narrow convolution groups into block-diagonal ones that fill a vector register.

    The result is the same. MobileFaceNet's one layer of two-channel groups otherwise takes
    a third of the whole network's time on a CPU.
    """
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        groups = next((field for field in node.attribute if field.name == "group"), None)
        if node.op_type != "Conv" or groups is None or node.input[1] not in weights:
            continue
        tensor = weights[node.input[1]]
        outputs, width = tensor.dims[:2]
        if width not in (2, 4) or groups.i % (joined := GROUP_WIDTH // width):
            continue
        narrow = numpy_helper.to_array(tensor)
        wide = np.zeros((outputs, joined, *narrow.shape[1:]), narrow.dtype)
        rows = np.arange(outputs)
        wide[rows, rows // (outputs // groups.i) % joined] = narrow
        wide = wide.reshape(outputs, GROUP_WIDTH, *narrow.shape[2:])
        tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
        groups.i //= joined


def is_yunet(model: onnx.ModelProto) -> bool:
    return {"cls_8", "obj_8", "kps_32"} <= {output.name for output in model.graph.output}


def join_yunet_heads(model: onnx.ModelProto) -> None:
    """Free YuNet's batch size, and give it BlazeFace's two outputs: offsets and scores."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Reshape":
            tensor = weights[node.input[1]]
            shape = np.array([0, -1, numpy_helper.to_array(tensor)[-1]], np.int64)
            tensor.CopyFrom(numpy_helper.from_array(shape, tensor.name))

    for head in ("cls", "obj", "bbox", "kps"):
        levels = [f"{head}_{stride}" for stride in (8, 16, 32)]
        model.graph.node.append(helper.make_node("Concat", levels, [head], axis=1))
    model.graph.node.extend(
        [
            helper.make_node("Concat", ["bbox", "kps"], ["offsets"], axis=2),
            helper.make_node("Mul", ["cls", "obj"], ["product"]),
            helper.make_node("Sqrt", ["product"], ["scores"]),
        ]
    )
    del model.graph.output[:]
    for name in ("offsets", "scores"):
        model.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
