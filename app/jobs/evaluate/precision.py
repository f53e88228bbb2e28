"""Average precision, for any detector."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from facereel.stages.faces import Flags
from facereel.stages.geometry import Floats, iou


class Picture(NamedTuple):
    """The detections and the labels of one class in one picture."""

    boxes: Floats
    scores: Floats
    truth: Floats
    #: Labels that need not be found. A detection of one counts neither way.
    ignored: Flags


def average_precision(pictures: Iterable[Picture], min_iou: float) -> float:
    """The area under the interpolated precision curve, from 0 to 1. NaN without labels."""
    judged: list[tuple[float, bool]] = []
    wanted = 0
    for boxes, scores, truth, ignored in pictures:
        wanted += int((~ignored).sum())
        overlaps = iou(boxes[:, None], truth)
        free = ~ignored
        for row in np.argsort(-scores, kind="stable"):
            open_overlaps = overlaps[row] * free
            if open_overlaps.max(initial=0) >= min_iou:
                free[open_overlaps.argmax()] = False
                judged.append((scores[row], True))
            elif overlaps[row, ignored].max(initial=0) < min_iou:
                judged.append((scores[row], False))
    hits = np.array([hit for _, hit in sorted(judged, key=lambda pair: -pair[0])], float)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here @ hits / wanted) if wanted else np.nan
