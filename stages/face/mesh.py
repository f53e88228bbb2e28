"""Measurements on MediaPipe's 468-point face mesh."""

import numpy as np

from facereel.stages.geometry import Floats

MESH_POINTS = 468

#: Pairs whose midpoints are the eye centres, the nose tip and the mouth corners.
FIVE_POINT_PAIRS = np.array([[33, 133], [362, 263], [1, 1], [61, 61], [291, 291]])
#: Across the eyes, across the cheeks, and from forehead to chin.
_AXES = np.array([[33, 263], [234, 454], [10, 152]])
#: The heights of the right eye, left eye and inner lips, then their widths.
_GAPS = np.array([[159, 145], [386, 374], [13, 14], [33, 133], [362, 263], [78, 308]])


def midpoints(pairs: Floats) -> Floats:
    """From the meshes at ``FIVE_POINT_PAIRS`` to the five alignment points, (N, 5, 2)."""
    return (pairs[:, :, 0, :2] + pairs[:, :, 1, :2]) / 2


def five_points(meshes: Floats) -> Floats:
    return midpoints(meshes.take(FIVE_POINT_PAIRS, axis=1))


def head_pose(meshes: Floats) -> Floats:
    """(N, 3) degrees of yaw, pitch and roll. Turning the picture changes only the roll."""
    spans = _spans(meshes, _AXES)
    across, down = spans[:, 0] + spans[:, 1], spans[:, 2]
    across /= np.sqrt((across * across).sum(axis=1, keepdims=True))
    down -= across * (down * across).sum(axis=1, keepdims=True)
    (x, y, z), (down_x, down_y, down_z) = across.T, down.T
    sines = np.stack([z, -down_z, y], axis=1)
    cosines = np.stack([np.hypot(x, y), x * down_y - y * down_x, x], axis=1)
    angles: Floats = np.degrees(np.arctan2(sines, cosines))
    return angles


def openness(meshes: Floats) -> Floats:
    """(N, 3): height over width of the right eye, the left eye and the mouth."""
    lengths = np.sqrt(np.square(_spans(meshes, _GAPS)).sum(axis=2))
    ratios: Floats = lengths[:, :3] / lengths[:, 3:]
    return ratios


def _spans(meshes: Floats, pairs: np.typing.NDArray[np.intp]) -> Floats:
    ends = meshes.take(pairs, axis=1)
    return ends[:, :, 1] - ends[:, :, 0]
