"""One person's continuous appearance in one source."""

from dataclasses import dataclass, field
from typing import Literal

from facereel.pipeline import Marker
from facereel.stages.faces import Identity
from facereel.stages.geometry import Floats, Pixels

#: Out of sight for too long; a scene cut; taken over by another person; the source's end.
EndReason = Literal["lost", "cut", "split", "end"]


@dataclass(frozen=True, eq=False)
class BestView:
    """The highest-quality aligned crop of a track, and where it came from."""

    frame: int
    time: float
    box: Floats
    quality: float
    crop: Pixels = field(repr=False)


@dataclass(frozen=True, eq=False)
class FinishedTrack(Marker):
    """Follows the last frame in which a track appears."""

    id: int
    #: The times of its first and last frames.
    start: float
    end: float
    frames: int
    reason: EndReason
    # From Templates.
    best: BestView | None = None
    #: Unit length. None if no view was good enough to embed reliably.
    template: Floats | None = field(default=None, repr=False)
    #: The id of the recogniser that made the template.
    model: str = ""
    # From Identify.
    name: str | None = None
    similarity: float | None = None
    identity: Identity | None = None
