"""What a watcher is told."""

import base64
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from facereel.pipeline import Marker
from facereel.stages.geometry import Floats
from facereel.stages.output.records import Record
from facereel.stages.tracks import BestView

Kind = Literal["camera_up", "camera_down", "enter", "identified", "unknown", "exit"]


@dataclass(frozen=True, eq=False)
class Event(Marker):
    """``source`` is the camera. What does not apply to an event is None."""

    kind: Kind
    #: Seconds since 1970.
    at: float
    visit: str | None = None
    name: str | None = None
    similarity: float | None = None
    zone: str | None = None
    #: Why a camera is down; or why a visit ended: "left", "camera_down" or "stopped".
    reason: str | None = None
    #: Of an exit: seconds from first to last sight, and when the last was.
    duration: float | None = None
    last_seen: float | None = None
    #: A JPEG of the head and its surroundings.
    snapshot: bytes | None = field(default=None, repr=False)
    #: Of an exit, for a library. They are not in the record.
    template: Floats | None = field(default=None, repr=False)
    best: BestView | None = field(default=None, repr=False)

    def to_record(self) -> Record:
        record = {
            "event": self.kind,
            "camera": self.source,
            "at": _iso(self.at),
            "visit": self.visit,
            "name": self.name,
            "similarity": self.similarity and round(self.similarity, 4),
            "zone": self.zone,
            "reason": self.reason,
            "duration": self.duration and round(self.duration, 3),
            "last_seen": self.last_seen and _iso(self.last_seen),
            "snapshot": self.snapshot and base64.b64encode(self.snapshot).decode(),
        }
        return {key: value for key, value in record.items() if value is not None}


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
