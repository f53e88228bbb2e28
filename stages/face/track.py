"""Follow faces, objects, poses or hands from frame to frame by where they are and how they move."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from types import MappingProxyType
from typing import Literal

import lap
import numpy as np

from facereel.pipeline import Marker, SourceStarted
from facereel.stages.detections import PARTS, Detections, Part
from facereel.stages.face.cuts import CutDetector
from facereel.stages.faces import Faces
from facereel.stages.frame import Frame
from facereel.stages.geometry import giou
from facereel.stages.live.markers import CameraDown
from facereel.stages.per_source import PerSource
from facereel.stages.tracks import EndReason, FinishedTrack

#: The least GIoU between where a face was expected and a detection of it. Below zero the
#: boxes need not touch, which a fast face or a low frame rate needs.
MIN_GIOU = -0.3
#: A faint detection has to fit this much better, and so loses to any fair confident one.
FAINT_HANDICAP = 0.6
#: A face unseen for a whole ``max_gap`` has to fit this much better than one just seen.
GAP_HANDICAP = 0.1
#: Velocity is averaged over about this long, since one frame's movement is mostly jitter.
VELOCITY_SECONDS = 0.15


@dataclass(slots=True)
class _Followed:
    id: int
    box: list[float]
    start: float
    end: float
    #: When it was last detected confidently.
    confirmed: float
    kind: int = 0
    frames: int = 1
    velocity: complex = 0j
    #: How much of the velocity's averaging window has been filled, from 0 to 1.
    settled: float = 0.0

    def expected_box(self, time: float) -> tuple[float, ...]:
        shift = self.velocity * (time - self.end)
        left, top, right, bottom = self.box
        return left + shift.real, top + shift.imag, right + shift.real, bottom + shift.imag

    def move_to(self, box: list[float], time: float) -> None:
        if (elapsed := time - self.end) > 0:
            moved = (_centre(box) - _centre(self.box)) / elapsed
            share = elapsed / (elapsed + VELOCITY_SECONDS)
            self.settled += share * (1 - self.settled)
            self.velocity += (moved - self.velocity) * share / max(self.settled, 0.5)
        self.box, self.end, self.frames = box, time, self.frames + 1


def _centre(box: list[float]) -> complex:
    return complex(box[0] + box[2], box[1] + box[3]) / 2


@dataclass
class _Scene:
    source: SourceStarted
    #: Later stages take every ``FinishedTrack`` to be a face's.
    announces: bool
    followed: list[_Followed] = field(default_factory=list)
    ids: "count[int]" = field(default_factory=lambda: count(1))
    cuts: CutDetector = field(default_factory=CutDetector)
    width: int = 0
    time: float = 0.0

    def end(self, tracks: list[_Followed], reason: EndReason) -> list[FinishedTrack]:
        ended = {track.id for track in tracks}
        self.followed = [track for track in self.followed if track.id not in ended]
        if not self.announces:
            return []
        origin = (self.source.source, self.source.source_id)
        return [FinishedTrack(*origin, t.id, t.start, t.end, t.frames, reason) for t in tracks]


class Track(PerSource[_Scene]):
    """Gives ``tracks``, ids that count from 1 in each source, and a ``FinishedTrack`` for each.

    Args:
        max_gap: Seconds for which a face that is out of sight keeps its id, and for which
            faint detections can stand in for confident ones.
        of: "faces", or "objects", "poses" or "hands". Each of those counts its own ids, and
            gives no ``FinishedTrack``. An object keeps to its class.
    """

    needs = MappingProxyType({"faces": "add Detect() before it"})
    gives = frozenset({"tracks"})

    def __init__(self, *, max_gap: float = 1.0, of: Literal["faces"] | Part = "faces") -> None:
        if not max_gap > 0:
            raise ValueError(f"max_gap must be above 0 seconds, not {max_gap}")
        if of != "faces":
            if of not in PARTS:
                raise ValueError(f"of must be faces or one of {', '.join(PARTS)}, not {of!r}")
            self.needs = MappingProxyType({of: f"add {PARTS[of]}() before it"})
            self.gives = frozenset({f"tracks of {of}"})
        self._max_gap, self._of = max_gap, of

    @property
    def name(self) -> str:
        return super().name if self._of == "faces" else f"{super().name}({self._of})"

    def start(self, source: SourceStarted) -> _Scene:
        return _Scene(source, announces=self._of == "faces")

    def finish(self, state: _Scene) -> Iterable[Marker]:
        return state.end(state.followed, "end")

    def notice(self, state: _Scene, marker: Marker) -> Iterable[Marker]:
        lost = state.end(state.followed, "lost") if isinstance(marker, CameraDown) else []
        return [*lost, marker]

    def process(self, frames: list[Frame]) -> Iterable[Frame | Marker]:
        for frame in frames:
            scene = self.states[frame.source_id]
            if scene.cuts.is_cut(frame.image):
                yield from scene.end(scene.followed, "cut")
            if lost := [track for track in scene.followed if self._is_lost(track, scene, frame)]:
                yield from scene.end(lost, "lost")
            self._follow(scene, frame)
            yield frame

    def _is_lost(self, track: _Followed, scene: _Scene, frame: Frame) -> bool:
        # A face in the previous frame has not been missed, however long ago that frame was.
        return track.end < scene.time and (frame.time - track.end > self._max_gap)

    def _follow(self, scene: _Scene, frame: Frame) -> None:
        if frame.width != scene.width:  # A stream can change its resolution.
            for track in scene.followed:
                track.box = [edge * frame.width / scene.width for edge in track.box]
                track.velocity *= frame.width / scene.width
        scene.width, scene.time = frame.width, frame.time

        if self._of == "faces":
            self._follow_faces(scene, frame.faces)
        elif (found := frame.parts.get(self._of)) is not None:
            self._follow_detections(scene, found)

    def _follow_faces(self, scene: _Scene, faces: Faces) -> None:
        # Faint rows cannot join faces that other stages have already added columns to.
        faint, faces.faint = faces.faint, None
        if faint is None or faint.columns.keys() != faces.columns.keys():
            faint = Faces()
        ids, adopted = self._assign(scene, faces.boxes.tolist() + faint.boxes.tolist(), len(faces))
        if adopted:
            for name, column in faint.columns.items():
                faces.columns[name] = np.concatenate([faces.columns[name], column[adopted]])
        faces.columns["tracks"] = np.array(ids, np.int64)

    def _follow_detections(self, scene: _Scene, found: Detections) -> None:
        # The margin gives an area to keypoints that lie in a line.
        boxes = (found.boxes + np.array([-1, -1, 1, 1])).tolist()
        kinds = found.classes.tolist() if "classes" in found else None
        found.tracks = np.array(self._assign(scene, boxes, len(found), kinds)[0], np.int64)

    def _assign(
        self,
        scene: _Scene,
        boxes: list[list[float]],
        confident: int,
        kinds: list[int] | None = None,
    ) -> tuple[list[int], list[int]]:
        """The ids of the confident boxes and of the faint ones adopted; and which those are."""
        ids, adopted, now = [], [], scene.time
        for position, match in enumerate(self._match(scene, boxes, confident, kinds)):
            if match >= 0:
                track = scene.followed[match]
                track.move_to(boxes[position], now)
                ids.append(track.id)
                if position < confident:
                    track.confirmed = now
                else:
                    adopted.append(position - confident)
            elif position < confident:
                ids.append(next(scene.ids))
                kind = kinds[position] if kinds else 0
                scene.followed.append(_Followed(ids[-1], boxes[position], now, now, now, kind))
        return ids, adopted

    def _match(
        self, scene: _Scene, boxes: list[list[float]], confident: int, kinds: list[int] | None
    ) -> list[int]:
        """For each box, the position of its track, or -1."""
        followed, time = scene.followed, scene.time
        if not followed or not boxes:
            return [-1] * len(boxes)
        expected = np.array([track.expected_box(time) for track in followed])
        gaps = [min((time - track.end) / self._max_gap, 1) * GAP_HANDICAP for track in followed]
        costs = np.add(gaps, 1) - giou(np.array(boxes)[:, None], expected)
        if confident < len(boxes):
            recent = [time - track.confirmed <= self._max_gap for track in followed]
            costs[confident:] += np.where(recent, FAINT_HANDICAP, 1 - MIN_GIOU)
        if kinds:
            costs[np.not_equal.outer(kinds, [track.kind for track in followed])] += 1 - MIN_GIOU
        matches: list[int] = lap.lapjv(costs, True, 1 - MIN_GIOU, False)[0].tolist()
        return matches
