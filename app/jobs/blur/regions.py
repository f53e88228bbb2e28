"""The regions of one file, and the checks that they really are that file's."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from facereel.pipeline import SourceError
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, Size

#: A typed time takes in the frames this near to it.
SLACK_SECONDS = 0.05


class Region(NamedTuple):
    box: tuple[float, ...]
    hidden: bool
    track: int
    #: Whether a face was detected there, and not only guessed at.
    seen: bool = True
    #: Of a region read from a file.
    line: int = 0
    #: The time that its frame should have.
    time: float | None = None

    def is_in(self, frame: Frame) -> bool:
        left, top, right, bottom = self.box
        return right > 0 and bottom > 0 and left < frame.width and top < frame.height


@dataclass
class Regions:
    by_frame: defaultdict[int, list[Region]] = field(default_factory=lambda: defaultdict(list))
    #: Added by hand: the start, the end and the region.
    spans: list[tuple[float, float, Region]] = field(default_factory=list)
    #: Of the file that was searched: the size of its first frame, and the number of its last.
    size: Size | None = None
    last_frame: int | None = None
    _painted_lines: set[int] = field(default_factory=set)
    _has_begun: bool = False

    def hidden_in(self, frame: Frame) -> Floats:
        """Call this for each frame in turn. It raises rather than let a face slip."""
        is_resized = not self._has_begun and self.size not in (None, (frame.width, frame.height))
        if is_resized or (self.last_frame is not None and frame.index > self.last_frame):
            raise SourceError(frame.source, "has another size or length than its regions are for")
        self._has_begun = True
        regions = self.by_frame.get(frame.index, []) + [
            region
            for start, end, region in self.spans
            if start - SLACK_SECONDS <= frame.time <= end + SLACK_SECONDS
        ]
        for region in regions:
            if region.time is not None and abs(region.time - frame.time) > SLACK_SECONDS:
                reason = f"frame {frame.index} is at {frame.time:.2f} s, not {region.time:.2f}"
                raise SourceError(frame.source, f"line {region.line} of its regions: {reason}")
        hidden = [region for region in regions if region.hidden and region.is_in(frame)]
        self._painted_lines.update(region.line for region in hidden)
        return np.reshape([region.box for region in hidden], (-1, 4))

    def check_all_painted(self, source: str) -> None:
        framed = (region for own in self.by_frame.values() for region in own)
        for region in (*framed, *(region for *_, region in self.spans)):
            if region.hidden and region.line and region.line not in self._painted_lines:
                reason = "hides nothing: it is outside the picture or past the end"
                raise SourceError(source, f"line {region.line} of its regions {reason}")
