"""Which frames are wanted, and which packets need decoding to get them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, pairwise

from facereel.stages.video.clock import Clock, Packet

#: Longer groups of pictures are cut up, to bound the packets held in memory.
MAX_GROUP = 600
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Sampling:
    """The first frame of every ``1 / fps`` seconds, from ``start`` to just before ``end``."""

    fps: float | None = None
    start: float = 0.0
    end: float | None = None

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise ValueError(f"fps must be above 0, not {self.fps}")
        if not 0 <= self.start < math.inf:
            raise ValueError(f"start must be 0 seconds or more, not {self.start}")
        if self.end is not None and not self.end > self.start:
            raise ValueError(f"end must be after start, but {self.end} is not after {self.start}")

    def is_over(self, time: float) -> bool:
        return self.end is not None and time >= self.end - TOLERANCE

    def slot(self, time: float) -> float | None:
        """Of the frames that share a slot, the first is wanted. None is out of range."""
        if time < self.start - TOLERANCE or self.is_over(time):
            return None
        if self.fps is None:
            return time
        # Some containers round times to the millisecond.
        return math.floor((time - self.start + 0.001) * self.fps)


class Need(Enum):
    DECODE = auto()
    #: Decode it only if other frames refer to it.
    IF_REFERENCE = auto()
    SKIP = auto()


def plan(
    packets: Iterator[Packet], clock: Clock, sampling: Sampling
) -> Iterator[tuple[Packet, Need]]:
    """Say how far each packet is needed, erring towards decoding it."""
    for packet in packets:
        yield packet, Need.DECODE
        if clock.running and not clock.scrambled and sampling != Sampling():
            break

    marked = _mark_wanted(_groups(packets), clock, sampling)
    for group, following in pairwise(chain(marked, [[]])):
        needed = [position for position, (_, wanted) in enumerate(group) if wanted]
        last = len(group) if _leans_back(following) else max(needed, default=-1)
        for position, (packet, wanted) in enumerate(group):
            unwanted = Need.IF_REFERENCE if position <= last else Need.SKIP
            yield packet, Need.DECODE if wanted else unwanted


_Group = list[tuple[Packet, bool]]


def _groups(packets: Iterable[Packet]) -> Iterator[list[Packet]]:
    group: list[Packet] = []
    for packet in packets:
        if group and (packet.is_keyframe or len(group) == MAX_GROUP):
            yield group
            group = []
        group.append(packet)
    if group:
        yield group


def _mark_wanted(
    groups: Iterable[list[Packet]], clock: Clock, sampling: Sampling
) -> Iterator[_Group]:
    firsts: dict[float | None, int] = {}
    for group in groups:
        stamps = [packet.pts for packet in group if packet.pts is not None]
        if len(stamps) < len(group):
            yield [(packet, True) for packet in group]
            continue
        slots = [sampling.slot(clock.seconds(stamp)) for stamp in stamps]
        firsts = {slot: firsts[slot] for slot in slots if slot in firsts}
        for slot, stamp in zip(slots, stamps, strict=True):
            firsts[slot] = min(stamp, firsts.get(slot, stamp))
        # The frame just past the end is wanted too: decoding it is what ends the reading.
        yield [
            (
                packet,
                sampling.is_over(clock.seconds(stamp)) if slot is None else firsts[slot] == stamp,
            )
            for packet, slot, stamp in zip(group, slots, stamps, strict=True)
        ]


def _leans_back(group: _Group) -> bool:
    """Whether this group needs the whole of the one before it, as an open one can."""
    if not group:
        return False
    opener = group[0][0]
    if not opener.is_keyframe or opener.pts is None:
        return True
    return any(
        wanted and (packet.pts is None or packet.pts < opener.pts) for packet, wanted in group
    )
