"""How far an embedding of a face can be trusted, judged without computing one."""

import cv2
import numpy as np

from facereel.stages.face.align import alignment_views, part_of_crop
from facereel.stages.frame import FaceBatch
from facereel.stages.geometry import Floats, area, sample

#: Below this, a face neither enters a template nor counts as evidence against one.
QUALITY_FLOOR = 0.15

PATCH_SIDE = 32
#: Each term rises from 0 at the first value to 1 at the second.
SIZE_PIXELS = (12, 80)
SHARPNESS = (0.02, 0.2)
#: Presence as a logit: a mesh that is only fairly sure is often badly placed.
PRESENCE_LOGIT = (0, 6)
#: The least that pose and presence together give. Most faces without a mesh are turned away,
#: part hidden or badly boxed, and embed as someone else, so this is under the floor.
NO_MESH = 0.1


def face_patches(batch: FaceBatch) -> Floats:
    """Small aligned grey pictures of brow to lips, with zero mean and unit norm."""
    views = part_of_crop(alignment_views(batch), left=24, top=38, extent=64, side=PATCH_SIDE)
    colour = sample(batch.images(), views, (PATCH_SIDE, PATCH_SIDE), cv2.BORDER_REPLICATE)
    patches = colour[..., 1].astype(np.float32).reshape(len(views), -1)
    patches -= patches.sum(axis=1, keepdims=True) / patches.shape[1]
    patches /= np.sqrt(np.square(patches).sum(axis=1, keepdims=True) + 1)
    return patches.reshape(-1, PATCH_SIDE, PATCH_SIDE)


def face_quality(batch: FaceBatch, patches: Floats) -> Floats:
    """From 0 to 1: the product of terms for size, sharpness, pose and mesh presence."""
    size = _ramp(np.sqrt(area(batch["boxes"])), *SIZE_PIXELS)
    # The lesser of the two directions, since movement blurs only one.
    detail = np.minimum(
        np.square(patches[:, 1:] - patches[:, :-1]).reshape(len(patches), -1).sum(axis=1),
        np.square(patches[:, :, 1:] - patches[:, :, :-1]).reshape(len(patches), -1).sum(axis=1),
    )
    quality: Floats = np.sqrt(size * _ramp(detail, *SHARPNESS))
    if "pose" not in batch:
        scores: Floats = batch["scores"]
        return quality * scores
    presence = np.clip(batch["presence"], 1e-6, 1 - 1e-6)
    fit = _ramp(np.log(presence / (1 - presence)), *PRESENCE_LOGIT)
    facing = np.cos(np.radians(batch["pose"][:, :2])).prod(axis=1)
    view: Floats = np.fmax(np.maximum(facing, 0) * fit, NO_MESH)
    return quality * view


def _ramp(values: Floats, low: float, high: float) -> Floats:
    return ((values - low) / (high - low)).clip(0, 1)
