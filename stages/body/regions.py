"""MediaPipe's two steps for hands and bodies: a detector, then landmarks in each region."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from facereel.stages.detections import Detections, Part, Skeleton
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, Size, project, sample, square_views
from facereel.stages.model_stage import Cut, ModelStage
from facereel.stages.objects.decoding import Outputs
from facereel.stages.objects.mediapipe import mediapipe_ssd
from facereel.stages.objects.whole_frame import WholeFrame
from facereel.weights import CATALOGUE, BackendOptions

MIN_PRESENCE = 0.5
MAX_REGIONS = 32


class _Detector(WholeFrame):
    def fit(self, pictures: Sequence[Size], size: Size) -> tuple[Floats, Cut]:
        """MediaPipe's own warp. A resize is half a pixel off it, and the landmarks show that."""
        boxes = np.array([(0, 0, *picture) for picture in pictures], float)
        return square_views(boxes, np.ones(len(boxes)), 1, size[0]), partial(sample, size=size)


class RegionLandmarks(ModelStage, ABC):
    part: Part
    skeleton: Skeleton

    def __init__(
        self, detector: str, landmarks: str, min_score: float, **backend: Unpack[BackendOptions]
    ) -> None:
        if not 0.05 <= min_score <= 1:
            raise ValueError(f"the lowest score must be from 0.05 to 1, not {min_score}")
        super().__init__(CATALOGUE[landmarks], **backend)
        decode = partial(mediapipe_ssd, min_score=min_score)
        self._detector = _Detector(CATALOGUE[detector], decode, padding=0, **backend)
        self.gives = frozenset({self.part})

    @abstractmethod
    def regions(self, boxes: Floats, keypoints: Floats) -> Floats:
        """The view that the landmark model takes of each detection."""

    @abstractmethod
    def read(self, outputs: Outputs) -> tuple[Floats, dict[str, NDArray[np.generic]]]:
        """Points (N, K, 3) in the regions' pixels, and any further columns."""

    def open(self) -> None:
        super().open()
        self._detector.open()
        self._detector.try_out(self._detector.model.size)
        self.model.engine.warm(*self.model.size)

    def process(self, frames: list[Frame]) -> None:
        detected = [d[:MAX_REGIONS] for d in self._detector.predict([f.image for f in frames])]
        owners = np.repeat(np.arange(len(frames)), [len(found) for found in detected])
        found, present = Detections(skeleton=self.skeleton), np.zeros(0, bool)
        if len(owners):
            boxes, keypoints = (
                np.concatenate([d[name] for d in detected]) for name in ("boxes", "keypoints")
            )
            views = self.regions(boxes, keypoints)
            outputs = self.run_on_regions([frames[owner].image for owner in owners], views)
            points, columns = self.read(outputs)
            points, presence = project(views, points), outputs[1].ravel()
            found = Detections.of_keypoints(
                self.skeleton, points[..., :2], presence, depths=points[..., 2], **columns
            )
            present = presence >= MIN_PRESENCE
        for number, frame in enumerate(frames):
            setattr(frame, self.part, found[present & (owners == number)])
