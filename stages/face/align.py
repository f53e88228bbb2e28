"""Cut each face out in the pose that ArcFace models were trained on."""

from itertools import compress
from types import MappingProxyType

import numpy as np

from facereel.pipeline import Stage
from facereel.stages.face.mesh import FIVE_POINT_PAIRS, midpoints
from facereel.stages.frame import FaceBatch, Frame
from facereel.stages.geometry import Floats, fitted_views, sample

CROP_SIDE = 112
#: InsightFace's eyes, nose tip and mouth corners.
TEMPLATE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)
#: BlazeFace has one point for the mouth.
BLAZEFACE_TEMPLATE = np.vstack([TEMPLATE[:3], TEMPLATE[3:].mean(axis=0)])


def alignment_views(batch: FaceBatch) -> Floats:
    """Views of the 112 px crops: from the mesh where there is one, else from the keypoints."""
    has_mesh = batch["has_mesh"] if "has_mesh" in batch else np.zeros(len(batch), bool)
    views = np.empty((len(batch), 2, 3))
    if has_mesh.any():
        views[has_mesh] = fitted_views(
            TEMPLATE, midpoints(batch.points(FIVE_POINT_PAIRS)[has_mesh])
        )
    if not has_mesh.all():
        keypoints = batch["keypoints"][~has_mesh]
        template = TEMPLATE if keypoints.shape[1] == len(TEMPLATE) else BLAZEFACE_TEMPLATE
        views[~has_mesh] = fitted_views(template, keypoints[:, : len(template)])
    return views


def part_of_crop(views: Floats, left: float, top: float, extent: float, side: int) -> Floats:
    """Views, ``side`` pixels wide, of a square given in the 112 px crop's coordinates."""
    scale = extent / side
    parts: Floats = views @ np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]])
    return parts


class Align(Stage[Frame]):
    """Gives ``crops`` and ``has_crop``: for every face or, after Select, for those it chose."""

    needs = MappingProxyType({"faces": "add Detect() before it"})
    gives = frozenset({"aligned crops"})
    follows = frozenset({"landmarks", "quality"})
    stateless = True
    batch_size = 16

    def process(self, frames: list[Frame]) -> None:
        batch = FaceBatch(frames)
        chosen = batch.flags("selected")
        size = (CROP_SIDE, CROP_SIDE)
        if chosen.all():
            crops = sample(batch.images(), alignment_views(batch), size)
        else:
            crops = np.zeros((len(batch), *size, 3), np.uint8)
            if chosen.any():
                images = list(compress(batch.images(), chosen))
                crops[chosen] = sample(images, alignment_views(batch)[chosen], size)
        batch.store(has_crop=chosen, crops=crops)
