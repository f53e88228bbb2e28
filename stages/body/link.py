"""Link each face to the body that it belongs to, so that its name follows the body."""

from dataclasses import dataclass
from types import MappingProxyType

import lap
import numpy as np

from facereel.pipeline import SourceStarted
from facereel.stages.detections import Detections, Part
from facereel.stages.faces import Face, Faces
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, area, intersection
from facereel.stages.per_source import PerSource

PERSON = "person"
HEAD_POINTS = ("nose", "left_eye", "right_eye", "left_ear", "right_ear")
#: A skeleton's head may be this many face widths from the middle of its face.
MAX_HEAD_DISTANCE = 0.75
#: A person's box holds at least this share of their face.
MIN_INSIDE = 0.7
#: The top of a person's box is rarely more face heights than this above the middle of the face.
MAX_HEAD_DROP = 3.0
#: Between plausible faces, a body prefers one with a mesh, and the one that it already has.
HANDICAP = 0.25
#: Far longer than any track survives unseen.
FORGET_SECONDS = 60.0


@dataclass(slots=True)
class _Owner:
    face_track: int = 0
    name: str | None = None
    #: The face track that gave the name.
    named_by: int | None = None
    seen: float = 0.0

    def adopt(self, face: Face) -> None:
        # Someone who turns back has a new track, whose first views are often too poor to judge.
        if face.identity != "unsure" or face.track == self.named_by:
            self.name, self.named_by = face.name, face.track
        self.face_track = face.track or 0


#: By the frame's field and then the body's track.
_Owners = dict[Part, dict[int, _Owner]]


class Link(PerSource[_Owners]):
    """Gives ``face_tracks`` and ``names`` to poses, and to objects labelled "person".

    A tracked body keeps them while its face is out of sight, until that face or that name
    turns up somewhere else.
    """

    needs = MappingProxyType({"tracks": "add Track() before it"})
    follows = frozenset(
        {"templates", "names", "objects", "poses", "tracks of objects", "tracks of poses"}
    )

    def start(self, source: SourceStarted) -> _Owners:
        return {"objects": {}, "poses": {}}

    def process(self, frames: list[Frame]) -> None:
        for frame in frames:
            for part, owners in self.states[frame.source_id].items():
                if (bodies := frame.parts.get(part)) is not None:
                    _link(frame, bodies, owners)


def _link(frame: Frame, bodies: Detections, known: dict[int, _Owner]) -> None:
    for track in [t for t, owner in known.items() if frame.time - owner.seen > FORGET_SECONDS]:
        del known[track]
    if "tracks" in bodies:
        owners = [known.setdefault(track, _Owner()) for track in bodies.tracks.tolist()]
    else:
        owners = [_Owner() for _ in range(len(bodies))]
    rows = _match(frame.faces, bodies, [owner.face_track for owner in owners])
    for face, row in zip(frame.faces, rows, strict=True):
        own = owners[row] if row >= 0 else None
        for other in known.values():
            if other.face_track == face.track:
                has_left = own is not None
            else:
                has_left = face.name is not None and other.name == face.name
            if has_left and other is not own:
                other.face_track, other.name = 0, None
        if own:
            own.adopt(face)
    for owner in owners:
        owner.seen = frame.time
    bodies.face_tracks = np.array([owner.face_track for owner in owners], np.int64)
    bodies.names = np.array([owner.name for owner in owners], object)


def _match(faces: Faces, bodies: Detections, linked: list[int]) -> list[int]:
    """For each face, the row of its body, or -1. ``linked`` is each body's face track so far."""
    if not faces or not bodies:
        return [-1] * len(faces)
    misfits = (_skeleton_costs if bodies.skeleton else _box_costs)(faces.boxes, bodies)
    costs = misfits + HANDICAP * np.not_equal.outer(faces.tracks, linked)
    if "has_mesh" in faces:
        costs += 2 * HANDICAP * ~faces.has_mesh[:, None]
    limit = 1 + 3 * HANDICAP
    costs = np.where(misfits < 1, costs, 2 * limit)
    matches: list[int] = lap.lapjv(costs, True, limit, False)[0].tolist()
    return matches


def _skeleton_costs(faces: Floats, bodies: Detections) -> Floats:
    """(faces, bodies), below 1 where a pair is plausible."""
    names = bodies.skeleton.names if bodies.skeleton else ()
    points = bodies.keypoints[:, np.isin(names, HEAD_POINTS)]
    with np.errstate(invalid="ignore"):  # A skeleton without a head is at NaN.
        heads = np.nansum(points, axis=1) / np.isfinite(points).sum(axis=1)
    distances = np.linalg.norm((faces[:, None, :2] + faces[:, None, 2:]) / 2 - heads, axis=2)
    costs: Floats = distances / (MAX_HEAD_DISTANCE * (faces[:, 2:3] - faces[:, :1]))
    return costs


def _box_costs(faces: Floats, bodies: Detections) -> Floats:
    """The same for boxes, which overlap in a crowd: a head is near the top and the middle."""
    boxes, faces = bodies.boxes, faces[:, None]
    x, y = np.moveaxis(faces[..., :2] + faces[..., 2:], 2, 0) / 2
    drop = (y - boxes[:, 1]) / (faces[..., 3] - faces[..., 1])
    aside = np.abs(x - (boxes[:, 0] + boxes[:, 2]) / 2) / (boxes[:, 2] - boxes[:, 0] + 1e-6)
    # A face's box starts at the brow, so its middle is most of its height below the crown.
    costs = np.abs(drop - 0.8) / MAX_HEAD_DROP + aside / 2
    plausible = intersection(faces, boxes) >= MIN_INSIDE * area(faces)
    if "labels" in bodies:
        plausible &= bodies.labels == PERSON
    return np.where(plausible & (drop < MAX_HEAD_DROP), costs, np.inf)
