"""True, strictly rising times for a stream, whatever its timestamps do."""

from typing import Any, TypeAlias

import av

DEFAULT_RATE = 25
#: How far apart to put frames that claim the same time.
NUDGE_SECONDS = 0.001
Packet: TypeAlias = "av.Packet[Any]"


class Clock:
    def __init__(self, stream: av.VideoStream) -> None:
        self.step = 1 / float(stream.guessed_rate or stream.average_rate or DEFAULT_RATE)
        self._tick = stream.time_base or 1
        #: AVI stores no presentation times, so reordered frames get scrambled ones.
        self.scrambled = stream.container.format.name == "avi" and stream.codec_context.has_b_frames
        self._origin: int | None = None
        self._shift = 0
        self._latest_packet: int | None = None
        #: The time of the last frame, or None before the first.
        self.latest: float | None = None

    @property
    def running(self) -> bool:
        """Whether a first frame has fixed which timestamp is time zero."""
        return self._origin is not None

    def seconds(self, timestamp: int) -> float:
        ticks = timestamp - (self._origin or 0)
        return ticks * self._tick.numerator / self._tick.denominator

    def time_of(self, frame: av.VideoFrame) -> float:
        """Call this for each decoded frame in turn."""
        timestamp = frame.dts if self.scrambled else frame.pts
        if self.latest is None:
            self._origin, self.latest = timestamp, 0.0
        elif timestamp is None or self._origin is None:
            self.latest += self.step
        else:
            self.latest = max(
                self.seconds(timestamp), self.latest + min(NUDGE_SECONDS, self.step / 2)
            )
        return self.latest

    def carry_on(self, packet: Packet) -> Packet:
        """Where timestamps start over, as in joined recordings, continue from the last one."""
        if packet.pts is not None:
            latest = self._latest_packet
            if latest is not None and packet.is_keyframe and packet.pts + self._shift < latest:
                self._shift = latest + max(round(self.step / self._tick), 1) - packet.pts
            packet.pts += self._shift
            self._latest_packet = packet.pts if latest is None else max(latest, packet.pts)
        return packet

    @property
    def carried_seconds(self) -> float:
        """What ``carry_on`` now adds to each timestamp."""
        return float(self._shift * self._tick)
