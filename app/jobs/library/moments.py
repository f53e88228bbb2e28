"""What a library holds and answers with."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from facereel.stages.geometry import Floats
from facereel.stages.output.draw import encode_image
from facereel.stages.output.records import Record
from facereel.stages.tracks import BestView
from facereel.stages.video.inputs import display_name

#: One person's tracks this close together are one moment.
JOIN_SECONDS = 1.0
STORED = np.dtype("<f2")


@dataclass(frozen=True, eq=False)
class Sighting:
    """One track or visit, as it is stored."""

    start: float
    end: float
    quality: float
    template: Floats = field(repr=False)
    thumbnail: bytes = field(repr=False)

    @classmethod
    def of(cls, start: float, end: float, template: Floats, best: BestView) -> "Sighting":
        return cls(start, end, best.quality, template, encode_image(best.crop, ".jpg"))


@dataclass(frozen=True)
class Moment:
    """A stretch of time for which one person is on screen."""

    #: A file's absolute path, or a camera's name.
    source: str
    #: Seconds into the file or, on a camera, since 1970.
    start: float
    end: float
    tracks: tuple[int, ...]
    #: The file and its length; None on a camera.
    path: Path | None = field(repr=False)
    source_duration: float | None = field(repr=False)
    #: Its stamp and fingerprint when it was indexed.
    version: tuple[str, str] = field(repr=False)
    #: To the photo searched with.
    similarity: float | None = None
    #: Whether that is too low to name anyone by: look before you believe it.
    doubtful: bool = False

    @classmethod
    def from_row(cls, row: tuple[Any, ...], similarity: float | None = None) -> "Moment":
        """From the columns in ``MOMENT_COLUMNS``."""
        track, start, end, is_camera, location, duration, stamp, fingerprint = row
        name = location if isinstance(location, str) else display_name(location)
        path = None if is_camera else Path(os.fsdecode(location))
        return cls(name, start, end, (track,), path, duration, (stamp, fingerprint), similarity)

    @property
    def when(self) -> str:
        if self.path:
            return f"{clock_text(self.start)} to {clock_text(self.end)}"
        began = datetime.fromtimestamp(self.start, UTC)
        return f"{began:%Y-%m-%d %H:%M:%S} UTC, for {clock_text(self.end - self.start)}"

    def to_record(self) -> Record:
        record: Record = {"source": self.source, "start": round(self.start, 3)}
        record["end"] = round(self.end, 3)
        if self.path is None:
            record["at"] = datetime.fromtimestamp(self.start, UTC).isoformat(timespec="seconds")
        if self.similarity is not None:
            record["similarity"] = round(self.similarity, 4)
            record["doubtful"] = self.doubtful
        return record | {"tracks": self.tracks}


MOMENT_COLUMNS = "tracks.id, start, end, is_camera, location, duration, stamp, fingerprint"
TRACKS_WITH_SOURCES = "tracks JOIN sources ON sources.id = source"


@dataclass(frozen=True)
class Person:
    id: int
    name: str | None
    appearances: tuple[Moment, ...] = field(repr=False)

    @property
    def seconds(self) -> float:
        return sum(moment.end - moment.start for moment in self.appearances)

    def to_record(self) -> Record:
        appearances = [moment.to_record() for moment in self.appearances]
        return {"person": self.id, "name": self.name, "appearances": appearances}


def joined(moments: Iterable[Moment]) -> list[Moment]:
    """In order of source and time, with those that nearly touch made one."""
    result: list[Moment] = []
    for moment in sorted(moments, key=lambda moment: (moment.source, moment.start)):
        last = result[-1] if result else None
        if last and last.source == moment.source and moment.start - last.end < JOIN_SECONDS:
            best = max(last, moment, key=lambda each: each.similarity or 0).similarity
            end, tracks = max(last.end, moment.end), last.tracks + moment.tracks
            result[-1] = replace(last, end=end, tracks=tracks, similarity=best)
        else:
            result.append(moment)
    return result


def clock_text(seconds: float) -> str:
    """As in 0:01:30.5, which ``--start`` reads."""
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:04.1f}"


def as_templates(vectors: list[bytes]) -> Floats:
    return np.frombuffer(b"".join(vectors), STORED).reshape(len(vectors), -1)
