"""Stages on threads, joined by bounded queues. Knows nothing of video or models."""

from facereel.pipeline.cores import core_budget
from facereel.pipeline.errors import ChainError, DamagedSourceError, SourceError, StageError
from facereel.pipeline.live import Inlet, LiveFeed
from facereel.pipeline.markers import Marker, SourceEnded, SourceGap, SourceStarted
from facereel.pipeline.pipeline import Pipeline
from facereel.pipeline.source import Feed, Source
from facereel.pipeline.stage import Filter, Stage, StageLike
from facereel.pipeline.stats import StageStats, Stats

__all__ = [
    "ChainError",
    "DamagedSourceError",
    "Feed",
    "Filter",
    "Inlet",
    "LiveFeed",
    "Marker",
    "Pipeline",
    "Source",
    "SourceEnded",
    "SourceError",
    "SourceGap",
    "SourceStarted",
    "Stage",
    "StageError",
    "StageLike",
    "StageStats",
    "Stats",
    "core_budget",
]
