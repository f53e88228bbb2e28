"""Fit the 468-point mesh to each face."""

import os
from types import MappingProxyType
from typing import Unpack

import numpy as np

from facereel.stages.activations import sigmoid
from facereel.stages.face.mesh import MESH_POINTS, head_pose, openness
from facereel.stages.frame import FaceBatch, Frame
from facereel.stages.geometry import Floats, as_complex, project, square_views
from facereel.stages.model_stage import ModelStage
from facereel.weights import BackendOptions, choose_model

#: From a detection's box to the region the mesh was trained on, by the number of keypoints:
#: MediaPipe's figure for BlazeFace, and less for YuNet, whose boxes take in the forehead.
REGION_GROWTH = {6: 1.5, 5: 1.3}
MIN_PRESENCE = 0.5


def upright_views(batch: FaceBatch, growth: float, side: int) -> Floats:
    """A grown square around each face, turned so that its eyes are level."""
    keypoints = batch["keypoints"]
    return square_views(batch["boxes"], as_complex(keypoints[:, 1] - keypoints[:, 0]), growth, side)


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
            growth = REGION_GROWTH[batch["keypoints"].shape[1]]
            views = upright_views(batch, growth, self.model.size[0])
            points, logits = self.run_on_regions(batch.images(), views)
            meshes = project(views, points.reshape(len(views), MESH_POINTS, 3))
            presence = sigmoid(logits.ravel())

        has_mesh = presence >= MIN_PRESENCE
        meshes[~has_mesh] = np.nan
        batch.store(
            presence=presence,
            has_mesh=has_mesh,
            landmarks=meshes,
            pose=head_pose(meshes),
            openness=openness(meshes),
        )
