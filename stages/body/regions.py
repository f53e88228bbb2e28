"""MediaPipe's two steps for hands and bodies: a detector, then landmarks in each region."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from facereel.pipeline import SourceStarted
from facereel.stages.detections import Detections, Part, Skeleton
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, Pixels, Size, project, sample, square_views
from facereel.stages.model_stage import Cut, ModelStage, check_score
from facereel.stages.objects.decoding import Outputs
from facereel.stages.objects.mediapipe import mediapipe_ssd
from facereel.stages.objects.whole_frame import WholeFrame
from facereel.stages.per_source import PerSource
from facereel.stages.ssd import LOWEST_SCORE
from facereel.weights import CATALOGUE, BackendOptions

MIN_PRESENCE = 0.5
MAX_REGIONS = 32
#: Two results are one hand or body if their points lie within this share of its size, on average.
SAME_DISTANCE = 0.25
#: Frames further apart than this say too little about each other.
MAX_FOLLOW_SECONDS = 0.5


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
        check_score(min_score, LOWEST_SCORE)
        super().__init__(CATALOGUE[landmarks], **backend)
        decode = partial(mediapipe_ssd, min_score=min_score)
        self._detector = _Detector(CATALOGUE[detector], decode, padding=0, **backend)
        self.gives = frozenset({self.part})

    @property
    def name(self) -> str:
        return super().name.removeprefix("Find")

    @abstractmethod
    def regions(self, boxes: Floats, keypoints: Floats) -> Floats:
        """The view that the landmark model takes of each detection."""

    @abstractmethod
    def next_regions(self, points: Floats) -> Floats:
        """The same from landmarks (N, K, 2), for the next frame."""

    @abstractmethod
    def read(self, outputs: Outputs) -> tuple[Floats, dict[str, NDArray[Any]]]:
        """Points (N, K, 3) in the regions' pixels, the skeleton's first; and further columns."""

    def open(self) -> None:
        super().open()
        self._detector.open()
        self._detector.try_out(self._detector.model.size)
        self.model.engine.warm(*self.model.size)

    def look(self, images: Sequence[Pixels], views: Floats) -> Detections:
        """A row for each view, whose score is the belief that anything is there."""
        outputs = self.run_on_regions(images, views)
        points, columns = self.read(outputs)
        points = project(views, points)
        shown = points[:, : len(self.skeleton.names)]
        columns |= {"depths": shown[..., 2], "regions": self.next_regions(points[..., :2])}
        return Detections.of_keypoints(self.skeleton, shown[..., :2], outputs[1].ravel(), **columns)

    def process(self, frames: list[Frame]) -> None:
        detected = [d[:MAX_REGIONS] for d in self._detector.predict([f.image for f in frames])]
        owners = np.repeat(np.arange(len(frames)), [len(found) for found in detected])
        found = Detections(skeleton=self.skeleton)
        if len(owners):
            boxes, keypoints = (
                np.concatenate([d[name] for d in detected]) for name in ("boxes", "keypoints")
            )
            found = self.look(
                [frames[owner].image for owner in owners], self.regions(boxes, keypoints)
            )
        for number, frame in enumerate(frames):
            setattr(frame, self.part, found[(found.scores >= MIN_PRESENCE) & (owners == number)])


@dataclass
class _Latest:
    found: Detections | None = None
    time: float = 0.0


class FollowRegions(PerSource[_Latest]):
    """Looks again where the previous frame had a hand or body that the detector has now missed.

    Only those misses wait for the frame before; the rest is found in parallel and in batches.
    """

    def __init__(self, finder: RegionLandmarks) -> None:
        self._finder = finder

    @property
    def name(self) -> str:
        return f"Follow({self._finder.part})"

    def start(self, source: SourceStarted) -> _Latest:
        return _Latest()

    def process(self, frames: list[Frame]) -> None:
        for frame in frames:
            latest, found = self.states[frame.source_id], frame.parts[self._finder.part]
            if latest.found and frame.time - latest.time <= MAX_FOLLOW_SECONDS:
                found = self._recover(frame, found, latest.found[~_is_among(latest.found, found)])
            # A slice of its own, since later stages add columns to the frame's.
            latest.found, latest.time = found[:MAX_REGIONS], frame.time
            setattr(frame, self._finder.part, found)

    def _recover(self, frame: Frame, found: Detections, missed: Detections) -> Detections:
        if missed:
            again = self._finder.look([frame.image] * len(missed), missed.regions)
            for row in np.flatnonzero(again.scores >= MIN_PRESENCE):
                if not _is_among(one := again[row : row + 1], found)[0]:
                    found = found.joined(one)
        return found


def _is_among(these: Detections, those: Detections) -> NDArray[np.bool_]:
    if not those:
        return np.zeros(len(these), bool)
    distances = np.linalg.norm(these.keypoints[:, None] - those.keypoints, axis=3).mean(axis=2)
    sizes = (these.boxes[:, 2:] - these.boxes[:, :2]).max(axis=1)
    among: NDArray[np.bool_] = distances.min(axis=1) < SAME_DISTANCE * sizes
    return among
