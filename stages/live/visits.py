"""Join each person's tracks into visits, and announce each visit once."""

import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from facereel.pipeline import Marker, SourceStarted
from facereel.stages.face.templates import GOOD_QUALITY, RunningTemplate, best_view
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, Pixels, giou, sample, square_views
from facereel.stages.live.events import Event, Kind
from facereel.stages.live.markers import CameraDown, CameraUp, Tick
from facereel.stages.output.draw import encode_image
from facereel.stages.per_source import PerSource
from facereel.stages.tracks import BestView, FinishedTrack

ENTER_SECONDS = 0.5
#: While someone is briefly out of sight, a new track gets this long to prove to be another.
DOUBT_SECONDS = 2.0
GOOD_VIEWS_FOR_UNKNOWN = 3
#: A track continues a visit whose template it matches this well.
SAME_VISITOR = 0.38
#: In the same place, as by GIoU, less will do: a head that turns agrees less with itself.
SAME_PLACE, SAME_VISITOR_IN_PLACE = -0.3, 0.25
SNAPSHOT_SIDE, SNAPSHOT_GROWTH = 256, 2.5


@dataclass(eq=False)
class _Visit:
    start: float
    end: float
    box: Floats
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    views: RunningTemplate = field(default_factory=RunningTemplate)
    best: BestView | None = None
    snapshot: Pixels | None = None
    name: str | None = None
    zone: str | None = None
    told: set[Kind] = field(default_factory=set)
    #: Good views that matched nobody in the gallery.
    rejections: int = 0


@dataclass(eq=False)
class _Sighted:
    """One track. It has a visit of its own from the start, which it may give up for another."""

    own: _Visit
    visit: _Visit | None = None
    good_views: int = 0


@dataclass
class _Place:
    source: SourceStarted
    tracks: dict[int, _Sighted] = field(default_factory=dict)
    visits: list[_Visit] = field(default_factory=list)
    time: float = 0.0
    #: What to add to ``time`` for seconds since 1970.
    epoch: float = 0.0
    down_at: float = -np.inf

    def set_time(self, time: float, received: float | None) -> None:
        self.time, self.epoch = time, self.epoch if received is None else received - time

    def event(self, kind: Kind, **details: Any) -> Event:
        return Event(
            self.source.source, self.source.source_id, kind, self.epoch + self.time, **details
        )


class Visits(PerSource[_Place]):
    """Puts an ``Event`` among the frames for each camera change, arrival, verdict and departure.

    Args:
        linger: Seconds for which someone out of sight has not yet left.
        snapshots: Give each visit's events the best picture of it so far.
    """

    needs = MappingProxyType({"templates": "add Templates() before it"})
    follows = frozenset({"names"})

    def __init__(self, linger: float = 10.0, *, snapshots: bool = False) -> None:
        if not 0 < linger <= 86_400:
            raise ValueError(f"linger must be above 0 seconds and at most a day, not {linger}")
        self._linger, self._snapshots = linger, snapshots

    def start(self, source: SourceStarted) -> _Place:
        return _Place(source, epoch=time.time())

    def finish(self, state: _Place) -> Iterable[Marker]:
        return [_exit(state, visit, "stopped") for visit in state.visits]

    def notice(self, state: _Place, marker: Marker) -> Iterator[Marker]:
        yield marker
        if isinstance(marker, FinishedTrack):
            sighted = state.tracks.pop(marker.id, None)
            if sighted and not sighted.visit and _length(sighted.own) >= ENTER_SECONDS:
                yield from self._settle(state, sighted, last_chance=True)
        elif isinstance(marker, Tick):
            state.set_time(marker.time, marker.received)
            if isinstance(marker, CameraUp):
                yield state.event("camera_up")
            elif isinstance(marker, CameraDown):
                state.down_at = marker.time
                yield state.event("camera_down", reason=marker.reason)
            yield from self._departures(state)

    def process(self, frames: list[Frame]) -> Iterator[Frame | Marker]:
        for frame in frames:
            place = self.states[frame.source_id]
            place.set_time(frame.time, frame.received)
            present = []
            for row, track in enumerate(frame.faces.tracks.tolist()):
                if track not in place.tracks:
                    place.tracks[track] = _Sighted(
                        _Visit(frame.time, frame.time, frame.faces.boxes[row])
                    )
                present.append(sighted := place.tracks[track])
                self._observe(sighted, frame, row)
            events = list(self._departures(place))
            for row, sighted in enumerate(present):
                if sighted.visit is not sighted.own:
                    events += self._settle(place, sighted, last_chance=False)
                if sighted.visit and "names" in frame.faces:
                    events += _verdict(place, sighted.visit, frame, row)
            yield frame
            yield from events

    def _departures(self, place: _Place) -> Iterator[Event]:
        # A track that is still being judged may turn out to continue a visit.
        pending = [sighted.own.start for sighted in place.tracks.values() if not sighted.visit]
        since = max(min(pending, default=place.time), place.time - DOUBT_SECONDS)
        for visit in [visit for visit in place.visits if since - visit.end > self._linger]:
            place.visits.remove(visit)
            # A face can outlast its visit, outside the zones.
            place.tracks = {n: s for n, s in place.tracks.items() if s.visit is not visit}
            yield _exit(place, visit, "camera_down" if place.down_at >= visit.end else "left")

    def _observe(self, sighted: _Sighted, frame: Frame, row: int) -> None:
        faces = frame.faces
        quality = float(faces.quality[row])
        for visit in {sighted.own, sighted.visit or sighted.own}:
            visit.end, visit.box = frame.time, faces.boxes[row]
            visit.zone = faces["zone"][row] if "zone" in faces else None
            if faces.has_crop[row] and (visit.best is None or quality > visit.best.quality):
                visit.best = best_view(frame, row)
                if self._snapshots:
                    view = square_views(visit.box[None], np.ones(1), SNAPSHOT_GROWTH, SNAPSHOT_SIDE)
                    visit.snapshot = sample([frame.image], view, (SNAPSHOT_SIDE, SNAPSHOT_SIDE))[0]
        if sighted.own.views.add(faces, row):
            sighted.good_views += quality >= GOOD_QUALITY
            is_stranger = "names" in faces and faces.identities[row] == "unknown"
            sighted.own.rejections += is_stranger and quality >= GOOD_QUALITY
            if sighted.visit not in (None, sighted.own) and _continues(sighted.own, sighted.visit):
                sighted.visit.views.add(faces, row)
                sighted.visit.rejections += is_stranger and quality >= GOOD_QUALITY
        if "names" in faces:
            sighted.own.name = sighted.own.name or faces.names[row]

    def _settle(self, place: _Place, sighted: _Sighted, last_chance: bool) -> Iterator[Event]:
        """Join a visit that is under way, start one, or wait for a better view."""
        own = sighted.own
        if sighted.visit and (sighted.good_views < 2 or _continues(own, sighted.visit)):
            return
        if _length(own) < ENTER_SECONDS and own.views.template is None:
            return
        absent = [visit for visit in place.visits if visit.end < own.start]
        if fitting := [visit for visit in absent if _continues(own, visit)]:
            sighted.visit = visit = max(fitting, key=lambda v: (_similarity(own, v) or 0, v.end))
            visit.end = own.end
            return
        is_sure = not absent or sighted.good_views >= 2 or _length(own) >= DOUBT_SECONDS
        if _length(own) >= ENTER_SECONDS and (is_sure or last_chance):
            sighted.visit = own
            place.visits.append(own)
            yield _about(place, own, "enter")


def _length(visit: _Visit) -> float:
    return visit.end - visit.start + 1e-6


def _similarity(a: _Visit, b: _Visit) -> float | None:
    first, second = a.views.template, b.views.template
    return None if first is None or second is None else float(first @ second)


def _continues(new: _Visit, earlier: _Visit) -> bool:
    if new.name is not None and earlier.name is not None:
        return new.name == earlier.name
    in_place = bool(giou(new.box, earlier.box) > SAME_PLACE)
    if (similarity := _similarity(new, earlier)) is None:
        return in_place
    are_good = min(new.views.best, earlier.views.best) >= GOOD_QUALITY
    return similarity >= (SAME_VISITOR_IN_PLACE if in_place and not are_good else SAME_VISITOR)


def _verdict(place: _Place, visit: _Visit, frame: Frame, row: int) -> Iterator[Event]:
    name = frame.faces.names[row]
    if name is not None and "identified" not in visit.told and visit.name in (None, name):
        visit.name = name
        yield _about(place, visit, "identified", similarity=float(frame.faces.similarities[row]))
    elif (
        visit.name is None
        and visit.rejections >= GOOD_VIEWS_FOR_UNKNOWN
        and "unknown" not in visit.told
    ):
        yield _about(place, visit, "unknown")


def _exit(place: _Place, visit: _Visit, reason: str) -> Event:
    times = {"duration": visit.end - visit.start, "last_seen": place.epoch + visit.end}
    return _about(
        place, visit, "exit", reason=reason, template=visit.views.template, best=visit.best, **times
    )


def _about(place: _Place, visit: _Visit, kind: Kind, **details: Any) -> Event:
    visit.told.add(kind)
    snapshot = None if visit.snapshot is None else encode_image(visit.snapshot, ".jpg")
    name = visit.name if "identified" in visit.told else None
    return place.event(
        kind, visit=visit.id, name=name, zone=visit.zone, snapshot=snapshot, **details
    )
