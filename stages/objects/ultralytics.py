"""Post-processing for Ultralytics' ONNX exports of YOLOv5, and of YOLOv8 and its successors."""

from facereel.stages.detections import Detections
from facereel.stages.geometry import Size
from facereel.stages.objects.decoding import Outputs, ShapeError, best_of_each_class

#: The usual heads, then those with a coarser or a finer grid added.
PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
V5_ANCHORS = 3


def _cell_counts(size: Size) -> list[int]:
    return [sum((size[0] // s) * (size[1] // s) for s in strides) for strides in PYRAMIDS]


def _holds_classes(count: int, classes: int | None) -> bool:
    return count > 0 and classes in (None, count)


def yolov5(
    outputs: Outputs,
    size: Size,
    *,
    classes: int | None = None,
    min_score: float = 0.25,
    max_iou: float = 0.45,
) -> Detections:
    """A row for each anchor: centre, size, objectness and class scores."""
    counts = [V5_ANCHORS * cells for cells in _cell_counts(size)]
    shape = outputs[0].shape
    if len(shape) != 3 or shape[1] not in counts or not _holds_classes(shape[2] - 5, classes):
        raise ShapeError("yolov5", f"(1, {counts[0]}, 5 + {classes or 'classes'})", outputs)
    rows = outputs[0][0]
    rows = rows[rows[:, 4] >= min_score]
    return best_of_each_class(rows[:, :4], rows[:, 4:5] * rows[:, 5:], min_score, max_iou)


def yolov8(
    outputs: Outputs,
    size: Size,
    *,
    classes: int | None = None,
    min_score: float = 0.25,
    max_iou: float = 0.45,
) -> Detections:
    """A column for each cell: centre, size and class scores."""
    counts = _cell_counts(size)
    shape = outputs[0].shape
    if len(shape) != 3 or shape[2] not in counts or not _holds_classes(shape[1] - 4, classes):
        raise ShapeError("yolov8", f"(1, 4 + {classes or 'classes'}, {counts[0]})", outputs)
    rows = outputs[0][0].T
    return best_of_each_class(rows[:, :4], rows[:, 4:], min_score, max_iou)
