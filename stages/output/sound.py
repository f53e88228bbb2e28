"""Carry a file's sound over into a video made from its frames."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

import av
from av.container import OutputContainer

from facereel.stages.video.clock import Clock, Packet
from facereel.stages.video.container import open_container, video_stream
from facereel.stages.video.decode import Decoder
from facereel.stages.video.sampling import Sampling

#: What players accept in every container written, and in some. Anything else becomes AAC.
COPIED_CODECS = ("aac", "ac3", "alac")
ALSO_COPIED = dict.fromkeys(("mp4", "matroska"), ("eac3", "flac", "mp3", "opus"))
#: MP4 refuses MP3 below this.
MIN_ALSO_COPIED_RATE = 16000
MAX_AAC_CHANNELS = 8
AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
#: Packets this far ahead of the first picture are kept, since decoders need them to warm up.
PRE_ROLL_SECONDS = 0.1
#: How far apart a file may store a picture and its sound.
INTERLEAVE_SECONDS = 5.0
SAME_FRAME_SECONDS = 0.002


class Sound:
    """Every audio track of a file, from the frame at ``start`` on. Times are frames' times."""

    def __init__(self, path: Path, start: float, output: OutputContainer) -> None:
        self._output = output
        origin = _first_picture_time(path)
        self._container = open_container(path, str(path))
        self._video = video_stream(self._container, str(path))
        self._clock = Clock(self._video)
        tracks = [track for track in self._container.streams.audio if _can_be_heard(track)]
        self._recoded: set[int] = set()
        self._copies = {track.index: self._add_copy(track) for track in tracks}

        begins = [float((track.start_time or 0) * (track.time_base or 0)) for track in tracks]
        #: How long the sound plays before the first picture does.
        self.lead = 0.0 if start or not begins else max(origin - min(begins), 0.0)
        self._origin, self._zero = origin, origin + start - self.lead
        self._latest: dict[int, int] = {}
        self._waiting: deque[tuple[float, Packet]] = deque()
        #: When the latest picture read so far starts, and stops, showing.
        self._last_picture = self._video_end = 0.0
        self._packets = self._demux()

    def _add_copy(self, track: av.AudioStream) -> av.AudioStream:
        codec = track.codec_context
        is_low_rate = codec.sample_rate < MIN_ALSO_COPIED_RATE
        also = () if is_low_rate else ALSO_COPIED.get(self._output.format.name, ())
        if codec.codec.canonical_name in COPIED_CODECS + also:
            return self._output.add_stream_from_template(track)
        self._recoded.add(track.index)
        rate = codec.sample_rate if codec.sample_rate in AAC_RATES else AAC_RATES[-1]
        # A count of channels without a layout, as PCM often has, is refused by the encoder.
        return self._output.add_stream(
            "aac", rate, layout=f"{min(codec.channels, MAX_AAC_CHANNELS)}c"
        )

    def write_until(self, time: float) -> None:
        while True:
            while self._waiting and self._waiting[0][0] < time:
                self._write(self._waiting.popleft()[1])
            # Where the sound has ended or pauses, the pictures tell how far reading has come.
            if self._last_picture > time + INTERLEAVE_SECONDS or not self._read_packet():
                return

    def finish(self, time: float, duration: float) -> float:
        """Write the sound under the last frame, or all the rest if that is the file's last too.

        Returns how long that frame shows.
        """
        self.write_until(time + duration)
        if self._last_picture < time + SAME_FRAME_SECONDS:
            self.write_until(math.inf)
            if self._video_end > time + SAME_FRAME_SECONDS:
                duration = self._video_end - time
        for index in self._recoded:
            self._output.mux(self._copies[index].encode(None))
        return duration

    def _demux(self) -> Iterator[Packet]:
        # Damage is reported by whoever reads the pictures.
        with suppress(av.FFmpegError, IndexError):
            yield from (p for p in self._container.demux() if p.size and p.pts is not None)

    def _read_packet(self) -> bool:
        packet = next(self._packets, None)
        if packet is None or packet.pts is None:
            return False
        tick = packet.time_base
        if packet.stream_index == self._video.index:
            self._clock.carry_on(packet)
            if (time := float(packet.pts * tick) - self._origin) >= self._last_picture:
                self._last_picture = time
                self._video_end = time + float((packet.duration or 0) * tick)
        elif packet.stream_index in self._copies:
            packet.pts += round((self._clock.carried_seconds - self._zero) / tick)
            packet.dts = packet.pts
            if (time := float(packet.pts * tick)) >= -PRE_ROLL_SECONDS:
                self._waiting.append((time + self._zero - self._origin, packet))
        return True

    def _write(self, packet: Packet) -> None:
        index, pts = packet.stream_index, packet.pts or 0
        if pts <= self._latest.get(index, pts - 1):
            return  # Where recordings were joined, a little sound can overlap.
        self._latest[index] = pts
        copy = self._copies[index]
        if index not in self._recoded:
            packet.stream = copy
            self._output.mux(packet)
            return
        try:
            frames = cast(list[av.AudioFrame], packet.decode())
        except av.FFmpegError:
            return
        for frame in frames:
            self._output.mux(copy.encode(frame))

    def close(self) -> None:
        self._container.close()


def _can_be_heard(track: av.AudioStream) -> bool:
    """A transport stream can announce a track that it never sends."""
    return bool(
        track.codec_context and track.codec_context.sample_rate and track.codec_context.channels
    )


def _first_picture_time(path: Path) -> float:
    """In the file's own seconds. It is later than the stated start if the file begins mid-group."""
    with open_container(path, str(path)) as container:
        for first in Decoder(container, video_stream(container, str(path)), Sampling()):
            return first.frame.time or 0.0
    return 0.0
