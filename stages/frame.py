"""One picture on its way through a chain, and whole-batch access to its faces."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facereel.stages.detections import PARTS, Detections, Part
from facereel.stages.faces import Faces
from facereel.stages.geometry import Floats, Pixels


@dataclass(slots=True, eq=False)
class Frame:
    source: str
    #: Tells sources apart within a run, even if one file is given twice.
    source_id: int
    #: Position among all of the source's frames, including any that sampling skipped.
    index: int
    #: Seconds since the source's first frame.
    time: float
    #: (height, width, 3) RGB, upright, with square pixels. Read-only: copy it to draw on it.
    image: Pixels
    #: The source's length in seconds: 0 for a still picture, None if it is not known.
    duration: float | None = None
    faces: Faces = field(default_factory=Faces)
    #: Why this frame was not analysed, if it was past a limit.
    error: str | None = None
    #: The user's own values, which reach the outputs.
    extra: dict[str, Any] = field(default_factory=dict)
    #: The file it came from, if it came from one.
    path: Path | None = None
    #: When a live camera's frame was decoded, in seconds since 1970.
    received: float | None = None
    #: The smallest face to look for, where the source says so. It overrides Detect's own sizes.
    min_face: float | None = None
    #: Each is None unless a stage has looked for them.
    objects: Detections | None = None
    poses: Detections | None = None
    hands: Detections | None = None

    @property
    def parts(self) -> dict[Part, Detections]:
        """Those of ``objects``, ``poses`` and ``hands`` that were looked for."""
        if self.objects is self.poses is self.hands is None:
            return {}
        return {part: found for part in PARTS if (found := getattr(self, part)) is not None}

    @property
    def is_photo(self) -> bool:
        return self.duration == 0

    @property
    def width(self) -> int:
        return int(self.image.shape[1])

    @property
    def height(self) -> int:
        return int(self.image.shape[0])

    def __repr__(self) -> str:
        return (
            f"Frame({self.source!r}, index={self.index}, time={self.time:.3f}, "
            f"{self.width}x{self.height}, {self.faces})"
        )

    def annotated(self) -> Pixels:
        """A copy of the picture with everything that was found drawn on it."""
        from facereel.stages.output.draw import annotate

        return annotate(self.image, self.faces, *self.parts.values())

    def _repr_jpeg_(self) -> bytes:
        from facereel.stages.output.draw import encode_image

        return encode_image(self.annotated(), ".jpg")


class FaceBatch:
    """The faces of several frames as one set of columns, so that NumPy runs once a batch."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._frames = frames
        self._counts = [len(frame.faces) for frame in frames]
        # A frame without faces may lack a column, or have it in another shape.
        self._filled = [frame.faces for frame in frames if frame.faces] or [frames[0].faces]

    def __len__(self) -> int:
        return sum(self._counts)

    def __contains__(self, name: str) -> bool:
        return all(name in faces for faces in self._filled)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return np.concatenate([getattr(faces, name) for faces in self._filled])

    def flags(self, name: str) -> NDArray[np.bool_]:
        """A column of flags, taken as true in the frames that lack it."""
        columns = (f.columns.get(name, np.ones(len(f), bool)) for f in self._filled)
        return np.concatenate(list(columns)).astype(bool)

    def points(self, indices: NDArray[np.intp]) -> Floats:
        """Some points of each mesh, without copying the other hundreds."""
        return np.concatenate([faces.landmarks.take(indices, 1) for faces in self._filled])

    def images(self) -> list[Pixels]:
        """For each face, the picture it is in."""
        return [
            frame.image
            for frame, count in zip(self._frames, self._counts, strict=True)
            for _ in range(count)
        ]

    def store(self, **columns: NDArray[Any]) -> None:
        """Give each frame its own rows of these columns."""
        start = 0
        for frame, count in zip(self._frames, self._counts, strict=True):
            own = frame.faces.columns
            for name, column in columns.items():
                own[name] = column[start : start + count]
            start += count
