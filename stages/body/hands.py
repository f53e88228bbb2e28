"""Find hands with MediaPipe's palm detector and landmark model."""

from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from facereel.stages.body.regions import RegionLandmarks
from facereel.stages.body.skeletons import HAND
from facereel.stages.geometry import Floats, as_complex, square_views
from facereel.stages.objects.decoding import Outputs
from facereel.weights import BackendOptions

WRIST, MIDDLE_KNUCKLE = 0, 2
#: From a palm's box to the whole hand: moved towards the fingers, in heights, and then grown.
REGION_SHIFT = 0.5
REGION_GROWTH = 2.6
DEPTH_SCALE = 0.4


class Hands(RegionLandmarks):
    """Gives ``frame.hands``: 21 ``keypoints`` with ``depths``, and ``handedness``.

    Args:
        min_score: The lowest score of a palm worth a closer look.
    """

    part = "hands"
    skeleton = HAND

    def __init__(self, *, min_score: float = 0.5, **backend: Unpack[BackendOptions]) -> None:
        super().__init__("palm", "hand", min_score, **backend)

    def regions(self, boxes: Floats, keypoints: Floats) -> Floats:
        up = np.exp(1j * np.angle(as_complex(keypoints[:, MIDDLE_KNUCKLE] - keypoints[:, WRIST])))
        shifts = up * (boxes[:, 3] - boxes[:, 1]) * REGION_SHIFT
        moved = boxes + np.stack([shifts.real, shifts.imag] * 2, axis=1)
        return square_views(moved, up * 1j, REGION_GROWTH, self.model.size[0])

    def read(self, outputs: Outputs) -> tuple[Floats, dict[str, NDArray[np.generic]]]:
        points = outputs[0].reshape(-1, len(HAND.names), 3) / np.float32([1, 1, DEPTH_SCALE])
        # MediaPipe calls this "left", because it expects the mirrored picture of a selfie.
        right = outputs[2].ravel()
        return points, {
            "handedness": np.where(right >= 0.5, "right", "left").astype(object),
            "handedness_scores": np.maximum(right, 1 - right),
        }
