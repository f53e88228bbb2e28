"""What post-processors share.

A post-processor is a pure function of one picture's raw outputs, each with a batch axis of 1,
and the (width, height) of the model's input. Boxes and points come back in that input's pixels.
"""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from facereel.stages.detections import Detections
from facereel.stages.geometry import Floats, Size, corners
from facereel.weights import ModelError

Outputs = Sequence[Floats]
Postprocess = Callable[[Outputs, Size], Any]

MAX_OBJECTS = 300
#: Suppression compares every pair, so only the best candidates take part.
MAX_CANDIDATES = 10_000


class ShapeError(ModelError):
    """A post-processor was paired with a model of another kind."""

    def __init__(self, reader: str, expected: str, outputs: Outputs) -> None:
        found = " and ".join(str(output.shape) for output in outputs)
        super().__init__(f"{reader} expects {expected}, but the model gives {found}")


def classifier(outputs: Outputs, size: Size) -> Floats:
    """One score for each class, as the model gives them."""
    if len(outputs) != 1 or outputs[0].squeeze().ndim > 1:
        raise ShapeError("without postprocess=, Model", "a classifier's (1, classes)", outputs)
    return outputs[0].ravel()


def best_of_each_class(
    centred: Floats, class_scores: Floats, min_score: float, max_iou: float
) -> Detections:
    """Non-maximum suppression within each class, of boxes as centre, width and height."""
    best = class_scores.max(axis=1)
    rows = np.flatnonzero(best >= min_score)
    boxes, scores, classes = corners(centred[rows]), best[rows], class_scores[rows].argmax(axis=1)
    rectangles = np.hstack([boxes[:, :2], centred[rows, 2:]]).astype(np.float64)
    nms: Any = cv2.dnn.NMSBoxesBatched
    kept = nms(rectangles, scores, classes, 0.0, max_iou, top_k=MAX_CANDIDATES) if len(rows) else []
    return Detections(boxes, scores, classes=classes)[np.array(kept, np.intp)[:MAX_OBJECTS]]
