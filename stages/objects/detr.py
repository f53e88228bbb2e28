"""DETR's input size, its post-processing and its set loss."""

from typing import NamedTuple

import lap
import numpy as np
from numpy.typing import NDArray

from facereel.stages.activations import softmax
from facereel.stages.detections import Detections
from facereel.stages.geometry import Floats, Size, corners, giou, rounded_size
from facereel.stages.objects.decoding import Outputs, ShapeError

MIN_SCORE = 0.7
SHORT_SIDE = 800
LONG_SIDE_RATIO = 1333 / 800
#: The weights that DETR was trained with, in both the matching and the loss.
L1_WEIGHT = 5.0
GIOU_WEIGHT = 2.0
NO_OBJECT_WEIGHT = 0.1


def detr_size(picture: Size, short_side: int = SHORT_SIDE) -> Size:
    zoom = short_side * min(1 / min(picture), LONG_SIDE_RATIO / max(picture))
    return rounded_size(picture, zoom)


def detr(
    outputs: Outputs, size: Size, *, classes: int | None = None, min_score: float = MIN_SCORE
) -> Detections:
    """Each query is one object or none, so nothing needs suppressing."""
    match [output.shape for output in outputs[:2]]:
        case [(1, count, width), (1, same, 4)] if count == same and classes in (None, width - 1):
            found = answers(outputs, size)
            order = np.argsort(-found.scores, kind="stable")
            return found[order[found.scores[order] >= min_score]]
    expected = f"(1, queries, {classes or 'classes'} + 1) and (1, queries, 4)"
    raise ShapeError("detr", expected, outputs)


def answers(outputs: Outputs, size: Size) -> Detections:
    """Every query's box and likeliest class, in the queries' own order."""
    chances = softmax(outputs[0][0])[:, :-1]
    boxes = corners(outputs[1][0]) * np.tile(size, 2)
    return Detections(boxes, chances.max(axis=1), classes=chances.argmax(axis=1))


class SetLoss(NamedTuple):
    #: ``classes + 5 * l1 + 2 * giou``.
    total: float
    classes: float
    l1: float
    giou: float


def set_loss(logits: Floats, boxes: Floats, classes: NDArray[np.intp], truth: Floats) -> SetLoss:
    """The loss of one picture, once each label has been matched to the query that suits it.

    Both sets of boxes are centre, width and height, as shares of the picture.
    """
    chances = softmax(logits.astype(np.float64))
    distances = np.abs(boxes[:, None] - truth).sum(axis=2)
    misfits = 1 - giou(corners(boxes)[:, None], corners(truth))
    costs = L1_WEIGHT * distances + GIOU_WEIGHT * misfits - chances[:, classes]
    matches = lap.lapjv(costs, True)[1] if len(truth) else np.full(len(boxes), -1)
    queries = np.flatnonzero(matches >= 0)
    labels = matches[queries]

    targets = np.full(len(boxes), logits.shape[1] - 1)
    targets[queries] = classes[labels]
    weights = np.where(matches >= 0, 1, NO_OBJECT_WEIGHT)
    surprise = float(np.average(-np.log(chances[np.arange(len(boxes)), targets]), weights=weights))
    l1, misfit = (
        float(c[queries, labels].sum()) / max(len(truth), 1) for c in (distances, misfits)
    )
    return SetLoss(surprise + L1_WEIGHT * l1 + GIOU_WEIGHT * misfit, surprise, l1, misfit)
