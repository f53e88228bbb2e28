"""Describe each aligned face by an ArcFace embedding."""

import os
from functools import lru_cache
from types import MappingProxyType
from typing import Unpack

import numpy as np

from facereel.stages.face.align import CROP_SIDE
from facereel.stages.frame import FaceBatch, Frame
from facereel.stages.geometry import Floats, Pixels
from facereel.stages.model_stage import ModelStage
from facereel.weights import BackendOptions, Model, ModelError, Scaling, choose_model
from facereel.weights.catalogue import with_scaling


@lru_cache(maxsize=1)
def _warmed_dimensions(model: Model) -> int:
    """Remembered, since on one photo this trial would cost as much as a face."""
    model.engine.warm(CROP_SIDE, CROP_SIDE)
    return model.engine.run(np.zeros((1, CROP_SIDE, CROP_SIDE, 3), np.uint8))[0].size


class Embed(ModelStage):
    """Gives unit-length ``embeddings`` and ``has_embedding``, for the faces that have a crop.

    Args:
        model: A catalogue name, or any ArcFace ONNX file that takes 112x112 crops.
        scaling: How that file wants its pixels: "insightface" (the default), "imagenet",
            "unit" (0 to 1), "raw" (0 to 255), or a ``Scaling``.
    """

    needs = MappingProxyType({"aligned crops": "add Align() before it"})
    gives = frozenset({"embeddings"})

    def __init__(
        self,
        model: str | os.PathLike[str] = "w600k_mbf",
        *,
        scaling: str | Scaling | None = None,
        **backend: Unpack[BackendOptions],
    ) -> None:
        super().__init__(with_scaling(choose_model(model, "recognizer"), scaling), **backend)

    def open(self) -> None:
        super().open()
        if set(self.model.size) - {0, CROP_SIDE}:
            width, height = self.model.size
            raise ModelError(f"{self.spec.file} takes {width}x{height}, not ArcFace's 112x112")
        self._dimensions = _warmed_dimensions(self.model)

    def embed(self, crops: Pixels) -> Floats:
        """Embeddings of aligned RGB crops, (N, 112, 112, 3). The stage must have been opened."""
        features = self.model.engine.run(crops)[0].reshape(len(crops), -1)
        embeddings: Floats = features / np.sqrt(np.square(features).sum(axis=1, keepdims=True))
        return embeddings

    def process(self, frames: list[Frame]) -> None:
        batch = FaceBatch(frames)
        has_crop = batch["has_crop"]
        embeddings = np.full((len(batch), self._dimensions), np.nan, np.float32)
        crops = [
            frame.faces.crops[frame.faces.has_crop]
            for frame in frames
            if frame.faces.has_crop.any()
        ]
        if crops:
            embeddings[has_crop] = self.embed(np.concatenate(crops))
        batch.store(has_embedding=has_crop, embeddings=embeddings)
        for frame in frames:
            frame.faces.model = self.model.id
