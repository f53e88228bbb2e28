"""Fit the 468-point mesh to each face."""

import os
from functools import partial
from types import MappingProxyType
from typing import Unpack

import cv2
import numpy as np

from facereel.stages.face.mesh import MESH_POINTS, head_pose, openness
from facereel.stages.frame import FaceBatch, Frame
from facereel.stages.geometry import as_complex, project, sample, square_views
from facereel.stages.model_stage import ModelStage
from facereel.weights import BackendOptions, choose_model

#: From a detection's box to the region the mesh was trained on, by the number of keypoints:
#: MediaPipe's figure for BlazeFace, and less for YuNet, whose boxes take in the forehead.
REGION_GROWTH = {6: 1.5, 5: 1.3}
MIN_PRESENCE = 0.5


class Landmarks(ModelStage):
    """Gives ``landmarks``, ``presence``, ``has_mesh``, ``pose`` and ``openness``."""

    needs = MappingProxyType({"faces": "add Detect() before it"})
    gives = frozenset({"landmarks"})

    def __init__(
        self, model: str | os.PathLike[str] = "mesh", **backend: Unpack[BackendOptions]
    ) -> None:
        super().__init__(choose_model(model, "landmarks"), **backend)

    def open(self) -> None:
        super().open()
        self.model.engine.warm(*self.model.size)

    def process(self, frames: list[Frame]) -> None:
        batch = FaceBatch(frames)
        meshes = np.empty((0, MESH_POINTS, 3), np.float32)
        presence = np.empty(0, np.float32)
        if len(batch):
            keypoints, size = batch["keypoints"], self.model.size
            eye_line = as_complex(keypoints[:, 1] - keypoints[:, 0])
            growth = REGION_GROWTH[keypoints.shape[1]]
            views = square_views(batch["boxes"], eye_line, growth, size[0])
            cut = partial(sample, size=size, border=cv2.BORDER_REPLICATE)
            points, logits = self.run_on_views(batch.images(), views, cut)
            meshes = project(views, points.reshape(len(views), MESH_POINTS, 3))
            presence = (np.tanh(logits.ravel() / 2) + 1) / 2  # A sigmoid that cannot overflow.

        has_mesh = presence >= MIN_PRESENCE
        meshes[~has_mesh] = np.nan
        batch.store(
            presence=presence,
            has_mesh=has_mesh,
            landmarks=meshes,
            pose=head_pose(meshes),
            openness=openness(meshes),
        )
