"""Find poses with MediaPipe's body detector and BlazePose."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from facereel.pipeline.stage import Stages
from facereel.stages.activations import sigmoid
from facereel.stages.body.regions import FollowRegions, RegionLandmarks
from facereel.stages.body.skeletons import BLAZEPOSE
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, as_complex, square_views
from facereel.stages.objects.decoding import Outputs
from facereel.weights import BackendOptions

#: The detector's first keypoints: between the hips, and on the circle around the whole body.
#: The landmark model gives the same two after the skeleton's.
HIPS, RIM = 0, 1
REGION_GROWTH = 1.25
#: x, y, depth, and the logits of visibility and presence.
VALUES_PER_POINT = 5
REFINING_REACH = 3
REFINING_SCORE = 0.5


class BlazePose(Stages[Frame]):
    """Gives ``frame.poses``: 33 ``keypoints`` with ``depths`` and ``keypoint_scores``.

    It is for people near the camera whose faces show. OpenPose suits crowds.

    Args:
        min_score: The lowest score of a body worth a closer look.
        follow: In a video, keep hold of a body that the detector has lost, as when it turns away.
    """

    def __init__(
        self, *, min_score: float = 0.5, follow: bool = True, **backend: Unpack[BackendOptions]
    ) -> None:
        finder = FindBlazePose("body", "blazepose", min_score, **backend)
        super().__init__([finder, FollowRegions(finder)] if follow else [finder])


class FindBlazePose(RegionLandmarks):
    part = "poses"
    skeleton = BLAZEPOSE

    def regions(self, boxes: Floats, keypoints: Floats) -> Floats:
        return self._around(keypoints)

    def next_regions(self, points: Floats) -> Floats:
        return self._around(points[:, len(BLAZEPOSE.names) :])

    def _around(self, keypoints: Floats) -> Floats:
        centres = keypoints[:, HIPS]
        up = as_complex(keypoints[:, RIM] - centres)
        radii = np.abs(up)[:, None]
        squares = np.hstack([centres - radii, centres + radii])
        return square_views(squares, up * 1j, REGION_GROWTH, self.model.size[0])

    def read(self, outputs: Outputs) -> tuple[Floats, dict[str, NDArray[Any]]]:
        values, _, heatmaps = outputs
        values = values.reshape(len(values), -1, VALUES_PER_POINT)
        points, stride = values[..., :3].copy(), self.model.size[0] / heatmaps.shape[2]
        points[..., :2] = refine(points[..., :2] / stride, heatmaps) * stride
        return points, {"keypoint_scores": sigmoid(values[:, : len(BLAZEPOSE.names), 3])}


def refine(points: Floats, heatmaps: Floats) -> Floats:
    """Move points (N, K, 2), in cells, to the centre of the heat near them, where it is strong.

    ``heatmaps`` are logits, (N, side, side, K).
    """
    count, joints = points.shape[:2]
    side, span = heatmaps.shape[1], 2 * REFINING_REACH + 1
    window = np.indices((span, span)).reshape(2, -1).T - REFINING_REACH
    cells = points.astype(np.intp)[:, :, None] + window
    inside = ((cells >= 0) & (cells < side)).all(axis=3)
    x, y = np.moveaxis(cells.clip(0, side - 1), 3, 0)
    logits = heatmaps[np.arange(count)[:, None, None], y, x, np.arange(joints)[:, None]]
    heat = sigmoid(logits) * inside
    trusted = (heat.max(axis=2) >= REFINING_SCORE) & inside[:, :, len(window) // 2]
    centres = (heat[..., None] * cells).sum(axis=2) / (heat.sum(axis=2)[..., None] + 1e-9)
    return np.where(trusted[..., None], centres, points)
