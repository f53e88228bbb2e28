"""The faces of one frame, held column by column."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facereel.stages.columns import Column, Columns
from facereel.stages.geometry import Floats, Pixels

if TYPE_CHECKING:
    import pandas as pd

Flags = NDArray[np.bool_]
#: In the gallery; seen well and not in it; too poor or too close a call to judge.
Identity = Literal["named", "unknown", "unsure"]

#: By how many there are: BlazeFace's, then YuNet's. Left and right are the person's own.
KEYPOINT_NAMES = {
    6: ("right_eye", "left_eye", "nose", "mouth", "right_ear", "left_ear"),
    5: ("right_eye", "left_eye", "nose", "mouth_right", "mouth_left"),
}


@dataclass(frozen=True, eq=False)
class Face:
    """One row of ``Faces``. What was not computed for this face is None."""

    box: Floats
    score: float
    keypoints: Floats = field(repr=False)
    track: int | None
    presence: float | None
    landmarks: Floats | None = field(repr=False)
    pose: Floats | None
    openness: Floats | None
    quality: float | None
    crop: Pixels | None = field(repr=False)
    embedding: Floats | None = field(repr=False)
    name: str | None
    similarity: float | None
    identity: Identity | None
    #: The user's own columns.
    extra: dict[str, Any]

    @property
    def named_keypoints(self) -> dict[str, Floats]:
        return dict(zip(KEYPOINT_NAMES[len(self.keypoints)], self.keypoints, strict=True))


class Faces(Columns[Face]):
    """Index by a number for a ``Face``, by a slice or mask for ``Faces``, by name for a column.

    ``faces["age"] = values`` adds a column, which survives slicing and reaches the outputs.
    """

    __slots__ = ("faint", "model")
    noun = "faces"

    #: (N, 4): x1, y1, x2, y2. A box may reach beyond the picture.
    boxes = Column[Floats]("Detect")
    scores = Column[Floats]("Detect")
    #: (N, K, 2), in the order of ``KEYPOINT_NAMES``.
    keypoints = Column[Floats]("Detect")
    tracks = Column[NDArray[np.int64]]("Track", dtype=np.int64)
    presence = Column[Floats]("Landmarks")
    #: Where this is false, ``landmarks``, ``pose`` and ``openness`` are NaN.
    has_mesh = Column[Flags]("Landmarks", dtype=bool)
    #: (N, 468, 3). Depth is in pixels too, and grows away from the camera.
    landmarks = Column[Floats]("Landmarks", 468, 3)
    #: (N, 3) degrees: yaw (towards the picture's right), pitch (up), roll (clockwise).
    pose = Column[Floats]("Landmarks", 3)
    #: (N, 3): height over width of the right eye, the left eye and the mouth.
    openness = Column[Floats]("Landmarks", 3)
    quality = Column[Floats]("Select")
    selected = Column[Flags]("Select", dtype=bool)
    #: Where this is false, ``crops`` is black.
    has_crop = Column[Flags]("Align", dtype=bool)
    #: (N, 112, 112, 3) RGB.
    crops = Column[Pixels]("Align", 112, 112, 3, dtype=np.uint8)
    #: Where this is false, ``embeddings`` is NaN.
    has_embedding = Column[Flags]("Embed", dtype=bool)
    #: (N, D), unit length.
    embeddings = Column[Floats]("Embed", 0)
    #: Each a string, or None.
    names = Column[NDArray[np.object_]]("Identify", dtype=object)
    #: To the nearest person in the gallery, or NaN for a face too poor to compare.
    similarities = Column[Floats]("Identify")
    identities = Column[NDArray[np.object_]]("Identify", dtype=object)

    def __init__(self, columns: dict[str, NDArray[Any]] | None = None, model: str = "") -> None:
        self.columns = _NOBODY.copy() if columns is None else columns
        #: The id of the recogniser that made the embeddings.
        self.model = model
        #: Detections too doubtful to report by themselves; Track adopts those that continue a
        #: track. Slicing leaves them behind, so that none gets past a user's filter.
        self.faint: Faces | None = None

    @classmethod
    def from_detections(cls, boxes: ArrayLike, scores: ArrayLike, keypoints: ArrayLike) -> "Faces":
        """For a detector of your own. Keypoints are (N, 6, 2) or (N, 5, 2)."""
        faces = cls({"boxes": np.asarray(boxes, np.float32).reshape(-1, 4)})
        if not len(faces):
            return cls()
        faces.scores = np.asarray(scores, np.float32)
        faces.keypoints = np.asarray(keypoints, np.float32)
        if faces.keypoints.shape[1:] not in [(count, 2) for count in KEYPOINT_NAMES]:
            raise ValueError(
                f"keypoints must be (N, 6, 2) or (N, 5, 2), not {faces.keypoints.shape}"
            )
        return faces

    def _with(self, columns: dict[str, NDArray[Any]]) -> "Faces":
        return Faces(columns, self.model)

    def _row(self, index: int) -> Face:
        row = self._values(index)

        def given(name: str, flag: str) -> Any:
            return row[name] if row.get(flag) else None

        return Face(
            box=row["boxes"],
            score=row["scores"],
            keypoints=row["keypoints"],
            track=row.get("tracks"),
            presence=row.get("presence"),
            landmarks=given("landmarks", "has_mesh"),
            pose=given("pose", "has_mesh"),
            openness=given("openness", "has_mesh"),
            quality=row.get("quality"),
            crop=given("crops", "has_crop"),
            embedding=given("embeddings", "has_embedding"),
            name=row.get("names"),
            similarity=None if np.isnan(row.get("similarities", np.nan)) else row["similarities"],
            identity=row.get("identities"),
            extra={name: row[name] for name in self.extra},
        )

    def to_pandas(self) -> "pd.DataFrame":
        """One row a face."""
        from facereel.stages.output.records import face_rows, to_dataframe

        return to_dataframe(face_rows(self))

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(max_cols=20, float_format="{:.2f}".format)


_NOBODY: dict[str, NDArray[Any]] = {
    "boxes": np.empty((0, 4), np.float32),
    "scores": np.empty(0, np.float32),
    "keypoints": np.empty((0, 6, 2), np.float32),
}
