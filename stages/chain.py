"""A pipeline of frames, built with ``|``."""

from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from facereel.pipeline import ChainError, Marker, Pipeline, Source, SourceError, StageLike
from facereel.stages.frame import Frame
from facereel.stages.output.destination import Output, check_destinations
from facereel.stages.output.records import frame_rows, to_dataframe
from facereel.stages.tracks import FinishedTrack

if TYPE_CHECKING:
    import pandas as pd


class FrameSource(Source[Frame]):
    @property
    def paths(self) -> list[Path] | None:
        """The files that will be read, or None if they cannot be listed beforehand."""
        return []

    def share_read(self, frame: Frame) -> float:
        """How much of its source, from 0 to 1, has been read by this frame."""
        return 0.0

    def weigh(self, item: Frame) -> int:
        return item.image.nbytes + item.faces.nbytes

    def __or__(self, step: StageLike[Frame]) -> "Chain":
        return Chain(self) | step

    def __iter__(self) -> Iterator[Frame]:
        return iter(Chain(self))


class Chain(Pipeline[Frame]):
    """Iterate it for frames, ``tracks()`` for finished tracks, or ``events()`` for everything."""

    source: FrameSource

    def check_outputs(self, *others: Output) -> None:
        """Refuse outputs that would overwrite an input, each other, or anything unasked."""
        outputs = [stage for stage in (*self.stages, *others) if isinstance(stage, Output)]
        check_destinations(outputs, self.source.paths, self.source.several)

    def events(self) -> Generator[Frame | Marker, None, None]:
        self.check_outputs()
        reported = set()
        with closing(super().events()) as entries:
            for entry in entries:
                if isinstance(entry, Frame) and entry.error and entry.source_id not in reported:
                    reported.add(entry.source_id)
                    self._report(SourceError(entry.source, entry.error))
                yield entry

    def tracks(self) -> Iterator[FinishedTrack]:
        """Run, yielding each track as it ends."""
        if not any("tracks" in stage.gives for stage in self.stages):
            raise ChainError("this chain makes no tracks: add Track() after Detect()")
        with closing(self.events()) as entries:
            yield from (entry for entry in entries if isinstance(entry, FinishedTrack))

    def to_pandas(self) -> "pd.DataFrame":
        """Run, and return one row for each face of each frame."""
        return to_dataframe([row for frame in self for row in frame_rows(frame)])
