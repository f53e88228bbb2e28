"""Boxes, and the affine views through which every model sees a frame.

A view is a 2x3 matrix that takes a point in a model's input to the same point in the frame.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # Width, height.


def views_from(turns: NDArray[Any], origins: NDArray[Any]) -> Floats:
    """Views ``z -> turn * z + origin``: with points as complex numbers, any similarity."""
    views = np.empty((len(turns), 2, 3))
    views[:, 0, 0] = views[:, 1, 1] = turns.real
    views[:, 1, 0] = turns.imag
    views[:, 0, 1] = -turns.imag
    views[:, 0, 2] = origins.real
    views[:, 1, 2] = origins.imag
    return views


def as_complex(points: Floats) -> NDArray[np.complex128]:
    """(..., 2) to (...)."""
    return np.ascontiguousarray(points, np.float64).view(np.complex128)[..., 0]


def letterbox_views(pictures: Sequence[Size], size: Size, fill: float = 1.0) -> Floats:
    """Each whole picture, centred in an input of ``size``: as large as fits, times ``fill``."""
    extents = np.array(pictures, np.float64)
    fitted = np.maximum(np.rint(fill * extents / (extents / size).max(axis=1, keepdims=True)), 1)
    scales = extents / fitted
    views = np.zeros((len(extents), 2, 3))
    views[:, 0, 0], views[:, 1, 1] = scales.T
    views[:, :, 2] = (size - fitted) // 2 * -scales
    return views


def stretched_views(pictures: Sequence[Size], size: Size) -> Floats:
    """Each whole picture, filling an input of ``size``."""
    views: Floats = np.eye(2, 3) * np.divide(pictures, size)[:, :, None]
    return views


def rounded_size(picture: Size, zoom: float, step: int = 32) -> Size:
    """The zoomed picture's size in whole steps, since every distinct size is compiled."""
    width, height = (step * max(round(side * zoom / step), 1) for side in picture)
    return width, height


def letterbox(images: Sequence[Pixels], views: Floats, size: Size, padding: int = 0) -> Pixels:
    """What letterbox or stretched views see. They end on whole pixels: it is a plain resize."""
    crops = np.zeros((len(views), size[1], size[0], 3), np.uint8)
    if padding:
        crops.fill(padding)
    for image, view, crop in zip(images, views.tolist(), crops, strict=True):
        (scale_x, _, x), (_, scale_y, y) = view
        left, width = round(-x / scale_x), round(image.shape[1] / scale_x)
        top, height = round(-y / scale_y), round(image.shape[0] / scale_y)
        cv2.resize(image, (width, height), crop[top : top + height, left : left + width])
    return crops


def square_views(boxes: Floats, directions: NDArray[Any], growth: float, side: int) -> Floats:
    """Squares around boxes, grown, with their x axis along complex ``directions``."""
    extents = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    turns = np.exp(1j * np.angle(directions)) * extents * (growth / side)
    centres = as_complex(boxes[:, :2] + boxes[:, 2:]) / 2
    return views_from(turns, centres - turns * complex(side, side) / 2)


def fitted_views(template: Floats, points: Floats) -> Floats:
    """Views in which ``points`` (N, K, 2) fall on ``template`` (K, 2), by least squares.

    The error is measured in the template's space, as ArcFace's own alignment does.
    """
    target, found = as_complex(template), as_complex(points)
    target_centre, centres = target.mean(), found.mean(axis=1)
    spread = found - centres[:, None]
    agreement = (spread.conj() * (target - target_centre)).sum(axis=1)
    turns = (spread.conj() * spread).real.sum(axis=1) / (agreement + 1e-9)
    return views_from(turns, centres - turns * target_centre)


def sample(
    images: Sequence[Pixels], views: Floats, size: Size, border: int = cv2.BORDER_CONSTANT
) -> Pixels:
    """What each view sees of its image: (N, height, width, 3).

    Whole coordinates are pixel centres, as in MediaPipe's and InsightFace's own warps.
    """
    crops = np.empty((len(views), size[1], size[0], 3), np.uint8)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for image, view, crop in zip(images, views, crops, strict=True):
        cv2.warpAffine(image, view, size, crop, flags, border)
    return crops


def project(views: Floats, points: Floats) -> Floats:
    """Points (N, K, 2 or 3) found through each view, in the frame. Depth scales like x."""
    depth = points.shape[2]
    linear = np.zeros((len(views), 3, 3), np.float32)
    linear[:, :2, :2] = views[:, :, :2].transpose(0, 2, 1)
    linear[:, 2, 2] = np.hypot(views[:, 0, 0], views[:, 1, 0])
    projected: Floats = points @ linear[:, :depth, :depth]
    projected[..., 0] += views[:, None, 0, 2].astype(np.float32)
    projected[..., 1] += views[:, None, 1, 2].astype(np.float32)
    return projected


def corners(centred: Floats) -> Floats:
    """Boxes (N, 4), from centre, width and height."""
    return np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])


def bounds(points: Floats) -> Floats:
    """The box around each set of points (N, K, 2), leaving out NaN."""
    return np.hstack([np.fmin.reduce(points, axis=1), np.fmax.reduce(points, axis=1)])


def area(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Floats, b: Floats) -> Floats:
    """The area shared by boxes (..., 4). Like the functions below, it broadcasts."""
    # An axis at a time: NumPy is slow when its innermost loop is two long.
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    shared: Floats = np.maximum(width, 0) * np.maximum(height, 0)
    return shared


def iou(a: Floats, b: Floats) -> Floats:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared)


def giou(a: Floats, b: Floats) -> Floats:
    """Generalised IoU (Rezatofighi et al., 2019): goes on falling, to -1, as boxes move apart."""
    shared = intersection(a, b)
    union = area(a) + area(b) - shared
    hull = np.maximum(a[..., 2:], b[..., 2:]) - np.minimum(a[..., :2], b[..., :2])
    result: Floats = shared / union + union / (hull[..., 0] * hull[..., 1]) - 1
    return result


def grown(boxes: Floats, factor: float | Floats) -> Floats:
    """Boxes (..., 4) scaled about their centres."""
    extra = (boxes[..., 2:] - boxes[..., :2]) * ((factor - 1) / 2)
    return np.concatenate([boxes[..., :2] - extra, boxes[..., 2:] + extra], axis=-1)
