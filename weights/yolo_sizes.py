"""Let a fixed-size YOLOv8 export take smaller inputs, so that no time is spent on padding.

The network is fully convolutional. Only its tables of cell centres and strides are tied to one
size, and a smaller input's tables are the top left corner of each grid's.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from facereel.weights.builder import GraphBuilder
from facereel.weights.rewrites import PIXELS, stored_tensors

STRIDES = (8, 16, 32)
#: From here on, Slice takes its bounds as inputs.
MIN_OPSET = 11


def free_yolo_size(model: onnx.ModelProto, size: tuple[int, int]) -> bool:
    """Returns whether the graph, which must already take pixels, is of that kind."""
    graph, stored = model.graph, stored_tensors(model)
    opset = max(entry.version for entry in model.opset_import if not entry.domain)
    grids = [(size[1] // stride, size[0] // stride) for stride in STRIDES]
    cells = sum(rows * columns for rows, columns in grids)
    tables = {name: t for name, t in stored.items() if t.dims[-1:] == [cells]}
    shapes = [stored.get(node.input[1]) for node in graph.node if node.op_type == "Reshape"]
    if not tables or opset < MIN_OPSET or len(graph.output) != 1 or not _resizes_by_scale(graph):
        return False
    if not all(s is not None and numpy_helper.to_array(s)[-1] in (-1, cells) for s in shapes):
        return False  # Such as the attention of later YOLOs.

    for shape in filter(None, shapes):
        freed = np.append(numpy_helper.to_array(shape)[:-1], -1)
        shape.CopyFrom(numpy_helper.from_array(freed, shape.name))
    builder = GraphBuilder(prefix="cells/")
    sides = builder.emit("Slice", builder.emit("Shape", PIXELS), np.array([1]), np.array([3]))
    ends = [builder.emit("Div", sides, np.array([stride])) for stride in STRIDES]
    renamed = {}
    for name, tensor in tables.items():
        values, pieces = numpy_helper.to_array(tensor), []
        levels = np.split(values, np.cumsum([rows * columns for rows, columns in grids[:-1]]), -1)
        for level, grid, end in zip(levels, grids, ends, strict=True):
            bounds = (np.array([0, 0]), end, np.array([1, 2]))
            corner = builder.emit("Slice", level.reshape(-1, *grid), *bounds)
            pieces.append(builder.emit("Reshape", corner, np.array([*values.shape[:-1], -1])))
        renamed[name] = builder.emit("Concat", *pieces, axis=-1)
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    builder.prepend_to(graph)
    return True


def _resizes_by_scale(graph: onnx.GraphProto) -> bool:
    return not any(node.op_type == "Resize" and any(node.input[3:]) for node in graph.node)
