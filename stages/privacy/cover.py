"""Decide which regions of each frame to hide, by looking a little way ahead."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import MappingProxyType

import numpy as np

from facereel.pipeline import Marker, SourceStarted
from facereel.stages.face.quality import QUALITY_FLOOR
from facereel.stages.faces import Faces, Flags
from facereel.stages.frame import Frame
from facereel.stages.geometry import intersection, iou
from facereel.stages.identity.gallery import Gallery
from facereel.stages.live.markers import Tick
from facereel.stages.per_source import PerSource
from facereel.stages.privacy.trail import Guess, Seen, Trail

#: How far output lags input: the longest gap that Track bridges.
WINDOW_SECONDS = 1.0
#: Every frame is another chance of a false match, so one needs more than a gallery's threshold.
STRICTER = 0.04
#: Between confirmations, a face less similar than this may be someone else.
PLAUSIBLE = 0.2
SAME_PLACE_IOU = 0.5
SURE_MESH = 0.9


@dataclass
class _Window:
    held: deque[Frame | Marker] = field(default_factory=deque)
    trails: dict[int, Trail] = field(default_factory=dict)


class Cover(PerSource[_Window]):
    """Replaces each frame's faces with regions: ``boxes``, ``tracks``, ``hidden`` and ``seen``."""

    needs = MappingProxyType({"cover": "add Sweep() before it", "tracks": "add Track() before it"})
    gives = frozenset({"regions"})

    def __init__(self, keep: Gallery | None = None) -> None:
        self.keep = keep

    def start(self, source: SourceStarted) -> _Window:
        return _Window()

    def finish(self, state: _Window) -> Iterator[Frame | Marker]:
        return self._release(state, np.inf)

    def notice(self, state: _Window, marker: Marker) -> Iterator[Frame | Marker]:
        state.held.append(marker)
        return self._release(state, marker.time if isinstance(marker, Tick) else -np.inf)

    def process(self, frames: list[Frame]) -> Iterator[Frame | Marker]:
        for frame in frames:
            window, faces = self.states[frame.source_id], frame.faces
            rows = zip(
                faces.boxes, faces["cover"], faces.scores, *self._evidence(faces), strict=True
            )
            for track, row in zip(faces.tracks.tolist(), rows, strict=True):
                trail = window.trails.setdefault(track, Trail(is_still=frame.is_photo))
                trail.seen.append(Seen(frame.time, *row))
            window.held.append(frame)
            yield from self._release(window, frame.time)

    def _evidence(self, faces: Faces) -> tuple[Flags, Flags, Flags]:
        """Which faces are confirmed as someone to keep, which might be, and which have a mesh."""
        confirmed = np.zeros(len(faces), bool)
        if not (self.keep and faces):
            return confirmed, confirmed, ~confirmed
        roster = self.keep.roster
        similarities = faces.embeddings @ roster.templates.T
        # Each person is at most one face of a frame.
        best = similarities == similarities.max(axis=0)
        confirmed = (best & (similarities >= roster.threshold + STRICTER)).any(axis=1)
        plausible = (best & (similarities >= PLAUSIBLE)).any(axis=1)
        return confirmed & (faces.quality >= QUALITY_FLOOR), plausible, faces.presence >= SURE_MESH

    def _release(self, window: _Window, now: float) -> Iterator[Frame | Marker]:
        while window.held:
            entry = window.held[0]
            if isinstance(entry, Frame):
                if now - entry.time < WINDOW_SECONDS:
                    return
                entry.faces = _regions(window, entry)
            yield window.held.popleft()


def _regions(window: _Window, frame: Frame) -> Faces:
    guesses: dict[int, Guess] = {}
    for track, trail in list(window.trails.items()):
        trail.forget_before(frame.time - 2 * WINDOW_SECONDS)
        if not trail.seen:
            del window.trails[track]
        elif guess := trail.at(frame.time):
            guesses[track] = guess
    detected = frame.faces.tracks.tolist()
    for face in frame.faces.boxes[np.array([not guesses[t].hidden for t in detected], bool)]:
        for track, guess in list(guesses.items()):
            if not (guess.hidden and intersection(guess.cover, face)):
                continue
            del guesses[track]
            # After a cut, someone to keep can be just where another person was.
            box = guess.extended_box
            is_replaced = box is not None and iou(box, face) > SAME_PLACE_IOU
            if not is_replaced and (
                own := window.trails[track].beside_someone_kept(guess, frame.time)
            ):
                guesses[track] = own
    if frame.error:  # It was not analysed.
        guesses[0] = Guess(np.array([0.0, 0, frame.width, frame.height]), True)

    regions = Faces({"boxes": np.reshape([g.cover for g in guesses.values()], (-1, 4))})
    regions.tracks = np.array(list(guesses), np.int64)
    regions["hidden"] = np.array([guess.hidden for guess in guesses.values()], bool)
    regions["seen"] = np.isin(regions.tracks, detected)
    return regions
