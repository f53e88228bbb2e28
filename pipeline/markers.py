"""News that travels through the queues in order among the items."""

from dataclasses import dataclass
from typing import Literal

from facereel.pipeline.errors import SourceError

Outcome = Literal["finished", "stopped", "damaged", "failed"]


@dataclass(frozen=True, eq=False)
class Marker:
    """Key state by ``source_id``: the same name can be read twice in one run."""

    source: str
    source_id: int


@dataclass(frozen=True, eq=False)
class SourceStarted(Marker):
    """Comes before everything else from its source."""


@dataclass(frozen=True, eq=False)
class SourceGap(Marker):
    """Items were lost between the one before this marker and the one after it."""


@dataclass(frozen=True, eq=False)
class SourceEnded(Marker):
    """Comes after everything else from its source."""

    outcome: Outcome = "finished"
    error: SourceError | None = None
