"""Post-processing for Darknet's YOLOv2."""

import numpy as np
from numpy.typing import ArrayLike

from facereel.stages.activations import sigmoid, softmax
from facereel.stages.detections import Detections
from facereel.stages.geometry import Size
from facereel.stages.objects.decoding import Outputs, ShapeError, best_of_each_class

STRIDES = (8, 16, 32, 64)


def yolov2(
    outputs: Outputs,
    size: Size,
    *,
    anchors: ArrayLike,
    classes: int | None = None,
    min_score: float = 0.25,
    max_iou: float = 0.45,
) -> Detections:
    """A grid, channels first or last, with a box, objectness and class logits for each anchor.

    Args:
        anchors: (width, height) pairs in grid cells, as in a Darknet ``.cfg``.
        classes: How many there should be, to catch a wrong model or wrong anchors.
    """
    extents = np.asarray(anchors, np.float32)
    if not extents.size or extents.size % 2 or not (extents > 0).all():
        raise ValueError(f"anchors must be pairs of positive numbers, not {extents.tolist()}")
    extents = extents.reshape(-1, 2)
    grids = [(size[1] // stride, size[0] // stride) for stride in STRIDES]
    layouts = [outputs[0][0], np.moveaxis(outputs[0][0], 0, -1)] if outputs[0].ndim == 4 else []
    for grid in layouts:
        values, spare = divmod(grid.shape[2], len(extents))
        if grid.shape[:2] in grids and not spare and values > 5 and classes in (None, values - 5):
            break
    else:
        depth = f"{len(extents)} x (5 + {classes or 'classes'})"
        raise ShapeError("yolov2", f"(1, {depth}, rows, columns) or channels last", outputs)

    rows, columns = grid.shape[:2]
    raw = grid.reshape(rows, columns, len(extents), values)
    cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)[:, :, None]
    centred = np.concatenate([cells + sigmoid(raw[..., :2]), extents * np.exp(raw[..., 2:4])], -1)
    centred *= np.tile(np.divide(size, (columns, rows)), 2)
    scores = (sigmoid(raw[..., 4:5]) * softmax(raw[..., 5:])).reshape(-1, values - 5)
    return best_of_each_class(centred.reshape(-1, 4), scores, min_score, max_iou)
