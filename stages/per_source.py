"""Bases for stages that remember something about each source, or each track."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from types import MappingProxyType
from typing import Generic, TypeVar

from facereel.pipeline import ChainError, Marker, SourceEnded, SourceStarted, Stage
from facereel.stages.frame import Frame
from facereel.stages.tracks import FinishedTrack

State = TypeVar("State")


class _States(dict[int, State]):
    def __missing__(self, source_id: int) -> State:
        raise ChainError(
            "a frame came after the end of its source: an earlier stage that holds frames back "
            "must release them in on_marker, before SourceEnded"
        )


class PerSource(Stage[Frame], ABC, Generic[State]):
    """``states`` holds one state for each source that has started and not yet ended."""

    batch_size = 16

    def open(self) -> None:
        self.states: dict[int, State] = _States()

    @abstractmethod
    def start(self, source: SourceStarted) -> State: ...

    def finish(self, state: State) -> Iterable[Frame | Marker]:
        """Return what a source still has to send on before its end."""
        return ()

    def notice(self, state: State, marker: Marker) -> Iterable[Frame | Marker]:
        """Like ``on_marker``, for the markers between a source's start and end."""
        return (marker,)

    def on_marker(self, marker: Marker) -> Iterable[Frame | Marker]:
        if isinstance(marker, SourceStarted):
            self.states[marker.source_id] = self.start(marker)
            return (marker,)
        if isinstance(marker, SourceEnded):
            return [*self.finish(self.states.pop(marker.source_id)), marker]
        return self.notice(self.states[marker.source_id], marker)

    def flush(self) -> Iterable[Frame | Marker]:
        while self.states:
            yield from self.finish(self.states.pop(next(iter(self.states))))


class PerTrack(PerSource[dict[int, State]]):
    """Each source's state is a dict by track id, from which finished tracks are removed."""

    needs = MappingProxyType({"tracks": "add Track() before it"})

    def start(self, source: SourceStarted) -> dict[int, State]:
        return {}

    def notice(self, state: dict[int, State], marker: Marker) -> Iterable[Marker]:
        if isinstance(marker, FinishedTrack):
            state.pop(marker.id, None)
        return (marker,)
