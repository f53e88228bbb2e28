"""The objects, the poses or the hands of one frame, held column by column."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facereel.stages.columns import Column, Columns
from facereel.stages.geometry import Floats, bounds, project

#: The fields of a frame that hold them.
Part = Literal["objects", "poses", "hands"]
PARTS: dict[Part, str] = {"objects": "Objects", "poses": "OpenPose", "hands": "Hands"}


@dataclass(frozen=True)
class Skeleton:
    """The names of a model's keypoints, where left and right are the person's own."""

    names: tuple[str, ...]
    bones: tuple[tuple[int, int], ...] = ()
    #: A keypoint with a lower score is a guess, and is not drawn.
    min_score: float = 0.0


class PoseMaps(NamedTuple):
    """What OpenPose's network saw, kept for drawing."""

    #: (joints, rows, columns).
    heatmaps: Floats
    #: (limbs, 2, rows, columns): at each cell, a vector along the limb.
    fields: Floats
    #: From the maps' corner-based coordinates to the picture's.
    view: Floats


@dataclass(frozen=True, eq=False)
class Detection:
    """One row of ``Detections``. What its model does not give is None."""

    box: Floats
    score: float
    label: str | None
    keypoints: Floats | None = field(repr=False)
    keypoint_scores: Floats | None = field(repr=False)
    depths: Floats | None = field(repr=False)
    #: Those that were found.
    named_keypoints: dict[str, Floats] = field(repr=False)
    handedness: str | None
    track: int | None
    face_track: int | None
    name: str | None
    #: The user's own columns.
    extra: dict[str, Any]


class Detections(Columns[Detection]):
    """Boxes with scores, and any other columns by keyword. Indexed like ``Faces``."""

    __slots__ = ("maps", "skeleton")
    noun = "detections"

    #: (N, 4): x1, y1, x2, y2. For a pose or a hand, the bounds of its keypoints.
    boxes = Column[Floats]("Objects", 4)
    scores = Column[Floats]("Objects")
    classes = Column[NDArray[np.int64]]("Objects", dtype=np.int64)
    labels = Column[NDArray[np.object_]]("Objects", dtype=object)
    #: (N, K, 2), in the order of ``skeleton.names``. NaN where one was not found.
    keypoints = Column[Floats]("OpenPose", 0, 2)
    keypoint_scores = Column[Floats]("OpenPose", 0)
    #: (N, K), in pixels, growing away from the camera.
    depths = Column[Floats]("BlazePose", 0)
    #: (N, 2, 3): the view in which to look for this hand or body in the next frame.
    regions = Column[Floats]("Hands", 2, 3)
    #: "left" or "right", the person's own in a picture that is not mirrored.
    handedness = Column[NDArray[np.object_]]("Hands", dtype=object)
    handedness_scores = Column[Floats]("Hands")
    tracks = Column[NDArray[np.int64]]("Track", dtype=np.int64)
    #: The track of the face last seen on this body, or 0.
    face_tracks = Column[NDArray[np.int64]]("Link", dtype=np.int64)
    names = Column[NDArray[np.object_]]("Link", dtype=object)

    def __init__(
        self,
        boxes: ArrayLike = (),
        scores: ArrayLike = (),
        *,
        skeleton: Skeleton | None = None,
        **columns: ArrayLike,
    ) -> None:
        self.columns = {"boxes": np.asarray(boxes, np.float32).reshape(-1, 4)}
        self.scores = np.asarray(scores, np.float32)
        for name, values in columns.items():
            self[name] = values
        if skeleton is None and "keypoints" in self:
            skeleton = Skeleton(tuple(map(str, range(self.keypoints.shape[1]))))
        self.skeleton = skeleton
        self.maps: PoseMaps | None = None

    @classmethod
    def of_keypoints(
        cls, skeleton: Skeleton, keypoints: Floats, scores: Floats, **columns: ArrayLike
    ) -> "Detections":
        return cls(bounds(keypoints), scores, skeleton=skeleton, keypoints=keypoints, **columns)

    def move(self, view: Floats) -> None:
        """From a model's input to the frame, through a view that does not rotate."""
        corners = self.boxes.reshape(1, -1, 2)
        self.boxes = project(view[None], corners).reshape(-1, 4)
        if "keypoints" in self:
            points = self.keypoints.astype(np.float32)
            self.keypoints = project(view[None], points.reshape(1, -1, 2)).reshape(points.shape)
        if self.maps:
            self.maps = self.maps._replace(view=view @ np.vstack([self.maps.view, (0, 0, 1)]))

    def joined(self, more: "Detections") -> "Detections":
        if not self:
            return more
        return self._with({n: np.concatenate([own, more[n]]) for n, own in self.columns.items()})

    def _with(self, columns: dict[str, NDArray[Any]]) -> "Detections":
        result = Detections(skeleton=self.skeleton)
        result.columns, result.maps = columns, self.maps
        return result

    def _row(self, index: int) -> Detection:
        row = self._values(index)
        points = zip(self.skeleton.names, row["keypoints"], strict=True) if self.skeleton else ()
        return Detection(
            box=row["boxes"],
            score=row["scores"],
            label=row.get("labels"),
            keypoints=row.get("keypoints"),
            keypoint_scores=row.get("keypoint_scores"),
            depths=row.get("depths"),
            named_keypoints={name: point for name, point in points if not np.isnan(point[0])},
            handedness=row.get("handedness"),
            track=row.get("tracks"),
            face_track=row.get("face_tracks") or None,
            name=row.get("names"),
            extra={name: row[name] for name in self.extra},
        )
