"""Decode one video stream, keeping count of what is skipped and what is lost."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import av
from av.container import InputContainer

from facereel.stages.video.clock import Clock, Packet
from facereel.stages.video.sampling import Need, Sampling, plan

#: Containers that state their length, so that one cut short can be recognised.
STATE_THEIR_LENGTH = ("mov", "matroska")
#: Codecs whose decoders can tell which frames no other frame refers to.
CAN_SKIP_FRAMES = ("h264", "hevc", "mpeg2video")
MIN_MISSING_SECONDS = 0.2
MIN_UNREAD_BYTES = 10_000


class Decoded(NamedTuple):
    frame: av.VideoFrame
    position: int
    time: float
    #: Whether something was lost just before this frame.
    after_gap: bool


class Decoder:
    """Only the thread that opened the container may use this."""

    def __init__(
        self, container: InputContainer, stream: av.VideoStream, sampling: Sampling
    ) -> None:
        self._container, self._stream, self._sampling = container, stream, sampling
        self._clock = Clock(stream)
        self._can_skip = stream.codec_context.name in CAN_SKIP_FRAMES
        #: A heap of the packets whose frames have not come yet: timestamp, and whether wanted.
        self._awaited: list[tuple[int, bool]] = []
        self._numbered_losses = 0
        self._read_until = 0.0
        self._first_byte, self._last_byte = container.size or 0, 0
        self._read_to_end = False
        self._bad_packets = self._bad_frames = self._before_keyframe = 0
        self._read_error = ""

    @property
    def latest_time(self) -> float | None:
        return self._clock.latest

    @property
    def duration(self) -> float | None:
        return self._container.duration / av.time_base if self._container.duration else None

    def __iter__(self) -> Iterator[Decoded]:
        position, slot, losses = -1, None, 0
        for frame in self._frames():
            position += 1 + self._missing_before(frame)
            time = self._clock.time_of(frame)
            self._bad_frames += frame.is_corrupt
            if self._sampling.is_over(time):
                self._read_to_end = False
                return
            if (own_slot := self._sampling.slot(time)) not in (None, slot):
                yield Decoded(frame, position, time, self._bad_packets > losses)
                slot, losses = own_slot, self._bad_packets

    def _missing_before(self, frame: av.VideoFrame) -> int:
        """Frames that were skipped or lost since the last one. Each keeps its number."""
        skipped = lost = 0
        while self._awaited and frame.pts is not None and self._awaited[0][0] <= frame.pts:
            pts, was_wanted = heapq.heappop(self._awaited)
            if pts < frame.pts:
                lost += was_wanted
                skipped += not was_wanted
        # A packet can give no frame and be sound, as the second field of a picture does.
        lost = min(lost, self._bad_packets - self._numbered_losses)
        self._numbered_losses += lost
        return 0 if self.latest_time is None else skipped + lost

    def _frames(self) -> Iterator[av.VideoFrame]:
        codec = self._stream.codec_context
        skipping = False
        resumed_at: int | None = None
        packets = map(self._clock.carry_on, self._packets())
        for packet, need in plan(packets, self._clock, self._sampling):
            if skipping and need is not Need.SKIP:
                yield from self._decode(None)
                codec.flush_buffers()
                resumed_at = packet.pts
            if packet.pts is not None and not packet.is_discard:
                heapq.heappush(self._awaited, (packet.pts, need is Need.DECODE))
            if skipping := need is Need.SKIP:
                continue
            if resumed_at is not None and packet.pts is not None and packet.pts < resumed_at:
                continue  # It refers to frames that were skipped.
            if self._can_skip:
                codec.skip_frame = "NONREF" if need is Need.IF_REFERENCE else "DEFAULT"
            yield from self._decode(packet)
        yield from self._decode(None)

    def _decode(self, packet: "Packet | None") -> list[av.VideoFrame]:
        try:
            frames: list[av.VideoFrame] = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            self._bad_packets += 1
            return []
        return frames

    def _packets(self) -> Iterator[Packet]:
        started = False
        other_videos = {video.index for video in self._container.streams.video}
        other_videos.discard(self._stream.index)
        # A transport stream also flags the harmless place where two recordings were joined.
        flags_are_damage = self._container.format.name != "mpegts"
        try:
            # All streams, because the stated length is that of the longest.
            for packet in self._container.demux():
                if not packet.size:
                    continue
                if packet.stream_index not in other_videos and packet.pos is not None:
                    self._first_byte = min(self._first_byte, packet.pos)
                    self._last_byte = max(self._last_byte, packet.pos + packet.size)
                if packet.pts is not None:
                    ticks, tick = packet.pts + (packet.duration or 0), packet.time_base
                    self._read_until = max(
                        self._read_until, ticks * tick.numerator / tick.denominator
                    )
                if packet.stream_index == self._stream.index:
                    started = started or packet.is_keyframe
                    self._before_keyframe += not started
                    self._bad_frames += packet.is_corrupt and flags_are_damage
                    yield packet
        except av.FFmpegError as error:
            self._read_error = str(error.strerror).lower()
        except IndexError:  # How PyAV ends a file in which new streams appeared part way.
            pass
        self._read_to_end = not self._read_error

    def damage(self) -> str:
        """What was lost, once iteration has ended. Empty if nothing was."""
        found = []
        if self._before_keyframe:
            found.append(f"frames lost before the first key frame: {self._before_keyframe}")
        if self._bad_packets:
            found.append(f"frames that could not be decoded: {self._bad_packets}")
        if self._bad_frames:
            found.append(f"corrupt frames, which may spoil those after them: {self._bad_frames}")
        if self._read_error:
            found.append(f"reading failed after {self.latest_time or 0:.2f} s ({self._read_error})")
        if self._read_to_end and self._container.format.name.startswith(STATE_THEIR_LENGTH):
            missing = (self.duration or 0) - self._read_until
            if missing > MIN_MISSING_SECONDS + self._clock.step:
                found.append(f"it is cut short: the last {missing:.2f} s are missing")
        if self._read_to_end and self._container.format.name == "mpegts":
            size = self._container.size or 0
            if size - (self._last_byte - self._first_byte) > max(MIN_UNREAD_BYTES, size / 10):
                found.append("its streams change part way, and only one part is read")
        return "; ".join(found)
