"""Find hands with MediaPipe's palm detector and landmark model."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from facereel.pipeline.stage import Stages
from facereel.stages.body.regions import FollowRegions, RegionLandmarks
from facereel.stages.body.skeletons import HAND
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, as_complex, bounds, square_views
from facereel.stages.objects.decoding import Outputs
from facereel.weights import BackendOptions

WRIST, MIDDLE_KNUCKLE = 0, 2
#: From a palm's box to the whole hand: moved towards the fingers, in heights, and then grown.
REGION_SHIFT = 0.5
REGION_GROWTH = 2.6
DEPTH_SCALE = 0.4
#: The same from the landmarks that move least, which leave out the ends of the fingers.
STEADY_POINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]
KNUCKLES = [5, 9, 9, 13]
NEXT_SHIFT = 0.1
NEXT_GROWTH = 2.0


class Hands(Stages[Frame]):
    """Gives ``frame.hands``: 21 ``keypoints`` with ``depths``, and ``handedness``.

    Args:
        min_score: The lowest score of a palm worth a closer look.
        follow: In a video, keep hold of a hand whose palm the detector has lost.
    """

    def __init__(
        self, *, min_score: float = 0.5, follow: bool = True, **backend: Unpack[BackendOptions]
    ) -> None:
        finder = FindHands("palm", "hand", min_score, **backend)
        super().__init__([finder, FollowRegions(finder)] if follow else [finder])


class FindHands(RegionLandmarks):
    part = "hands"
    skeleton = HAND

    def regions(self, boxes: Floats, keypoints: Floats) -> Floats:
        up = _direction(keypoints[:, MIDDLE_KNUCKLE] - keypoints[:, WRIST])
        return self._views(boxes, up * (boxes[:, 3] - boxes[:, 1]) * REGION_SHIFT, REGION_GROWTH)

    def next_regions(self, points: Floats) -> Floats:
        up = _direction(points[:, KNUCKLES].mean(axis=1) - points[:, WRIST])
        turned = as_complex(points[:, STEADY_POINTS]) / up[:, None]  # The fingers point along x.
        boxes = bounds(_as_points(turned))
        centres = as_complex(boxes[:, :2] + boxes[:, 2:]) / 2
        boxes += np.tile(_as_points(centres * up - centres), 2)
        return self._views(boxes, up * (boxes[:, 2] - boxes[:, 0]) * NEXT_SHIFT, NEXT_GROWTH)

    def _views(self, boxes: Floats, shifts: NDArray[Any], growth: float) -> Floats:
        """Around the shifted boxes, with the shift pointing up."""
        moved = boxes + np.tile(_as_points(shifts), 2)
        return square_views(moved, shifts * 1j, growth, self.model.size[0])

    def read(self, outputs: Outputs) -> tuple[Floats, dict[str, NDArray[Any]]]:
        points = outputs[0].reshape(-1, len(HAND.names), 3).copy()
        points[..., 2] /= DEPTH_SCALE
        # MediaPipe calls this "left", because it expects the mirrored picture of a selfie.
        right = outputs[2].ravel()
        return points, {
            "handedness": np.where(right >= 0.5, "right", "left").astype(object),
            "handedness_scores": np.maximum(right, 1 - right),
        }


def _direction(vectors: Floats) -> NDArray[Any]:
    unit: NDArray[Any] = np.exp(1j * np.angle(as_complex(vectors)))
    return unit


def _as_points(numbers: NDArray[Any]) -> Floats:
    return np.stack([numbers.real, numbers.imag], axis=-1)
