"""Single-shot detectors: anchors, decoding and weighted non-maximum suppression.

Constants follow MediaPipe's graph files, and OpenCV's FaceDetectorYN for YuNet.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facereel.stages.activations import sigmoid
from facereel.stages.geometry import Floats, Size, area, intersection, iou

#: Below this, nearly every anchor fires.
LOWEST_SCORE = 0.05
SAME_OBJECT_IOU = 0.3
NESTED = 0.7
#: The most candidate-leader pairs compared at once, which bounds the memory a crowd takes.
MAX_PAIRS = 1_000_000
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Head:
    """MediaPipe's form: logits, and offsets in input pixels from the centre of a cell."""

    #: (stride, anchors in each cell) for each grid.
    grids: tuple[tuple[int, int], ...]

    def raw_threshold(self, score: float) -> float:
        return math.log(score / (1 - score)) if score < 1 else math.inf

    def scores(self, raw: Floats) -> Floats:
        return sigmoid(raw)

    def decode(self, offsets: Floats, cells: Floats) -> Floats:
        """To points (N, 2 + K, 2) in input pixels: two corners, then the keypoints."""
        points = offsets.reshape(len(offsets), offsets.shape[1] // 2, 2)
        return _with_corners(points + (cells[:, None, :2] + cells[:, None, 2:] / 2), points[:, 1])


class YuNetHead(Head):
    """Probabilities, and offsets in strides from the corner of a cell, with log sizes."""

    def raw_threshold(self, score: float) -> float:
        return score

    def scores(self, raw: Floats) -> Floats:
        return raw

    def decode(self, offsets: Floats, cells: Floats) -> Floats:
        points = offsets.reshape(len(offsets), offsets.shape[1] // 2, 2)
        extents = np.exp(points[:, 1]) * cells[:, 2:]
        return _with_corners(points * cells[:, None, 2:] + cells[:, None, :2], extents)


def _with_corners(points: Floats, extents: Floats) -> Floats:
    points[:, 1] = points[:, 0] + extents / 2
    points[:, 0] -= extents / 2
    return points


@lru_cache(maxsize=64)
def anchor_cells(head: Head, size: Size) -> Floats:
    """(left, top, stride) of each anchor's cell, ordered by grid, row and column."""
    cells = []
    for stride, count in head.grids:
        tops, lefts = np.mgrid[: size[1] : stride, : size[0] : stride]
        grid = np.stack([lefts, tops, np.full_like(lefts, stride)], axis=-1).reshape(-1, 3)
        cells.append(grid.repeat(count, axis=0))
    return np.concatenate(cells).astype(np.float32)


def cluster(boxes: Floats, scores: Floats, pictures: Indices) -> tuple[Indices, Indices]:
    """Group each picture's candidates as NMS does. ``pictures`` must be sorted.

    Returns the leaders, by picture and then best first, and for each candidate the position
    among them of the best leader that it overlaps.
    """
    rectangles = boxes.astype(np.float64)
    rectangles[:, 2:] -= rectangles[:, :2]
    starts = pictures.searchsorted(np.arange(pictures[-1] + 2)).tolist()
    nms: Any = cv2.dnn.NMSBoxes
    leaders = np.array(
        [
            start + kept
            for start, end in pairwise(starts)
            for kept in nms(rectangles[start:end], scores[start:end], 0.0, SAME_OBJECT_IOU)
        ]
    )

    # The slack absorbs OpenCV's other rounding.
    clusters = _first_match(
        boxes, pictures, leaders, lambda own, other: iou(own, other) > SAME_OBJECT_IOU - 1e-4
    )
    clusters[leaders] = np.arange(len(leaders))
    return leaders, clusters


def nested(boxes: Floats, pictures: Indices) -> NDArray[np.bool_]:
    """Which boxes lie mostly within an earlier, better one of the same picture."""
    everyone = np.arange(len(boxes))
    holders = _first_match(
        boxes, pictures, everyone, lambda own, other: intersection(own, other) > NESTED * area(own)
    )
    result: NDArray[np.bool_] = holders < everyone
    return result


def _first_match(
    boxes: Floats,
    pictures: Indices,
    chosen: Indices,
    matches: Callable[[Floats, Floats], NDArray[np.bool_]],
) -> Indices:
    """For each box, the position in ``chosen`` of its first match in its own picture.

    Every box must have one. Looking a little too far, into the next picture, is then harmless.
    """
    firsts = pictures[chosen].searchsorted(pictures)
    ranks = np.arange(np.bincount(pictures[chosen]).max())
    step = max(MAX_PAIRS // len(ranks), 1)
    rivals = boxes[chosen]
    for start in range(0, len(boxes), step):
        part = slice(start, start + step)
        own_rivals = rivals.take(firsts[part, None] + ranks, axis=0, mode="clip")
        firsts[part] += matches(boxes[part, None], own_rivals).argmax(axis=1)
    return firsts


def blend(points: Floats, weights: Floats, clusters: Indices) -> Floats:
    """The weighted mean of each cluster's points, which is steadier than its leader's alone."""
    order = clusters.argsort(kind="stable")
    starts = clusters[order].searchsorted(np.arange(clusters.max() + 1))
    totals = np.add.reduceat((points * weights[:, None, None])[order], starts)
    blended: Floats = totals / np.add.reduceat(weights[order], starts)[:, None, None]
    return blended
