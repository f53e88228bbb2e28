"""Write RGB pictures as an H.264 video that keeps their times and their sound."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from facereel.pipeline import core_budget
from facereel.stages.geometry import Pixels, letterbox, letterbox_views
from facereel.stages.output.destination import open_private
from facereel.stages.output.sound import Sound
from facereel.stages.video.picture import BT709

#: Fragmented while it is written, so that a killed run leaves a file that plays.
_FRAGMENTED = {"movflags": "hybrid_fragmented+delay_moov", "frag_duration": "1000000"}
CONTAINERS = {
    ".mp4": _FRAGMENTED,
    ".m4v": _FRAGMENTED,
    ".mov": _FRAGMENTED,
    ".mkv": {"cluster_time_limit": "1000"},
}
TICKS_PER_SECOND = 90_000
LIMITED_RANGE = 1
MAX_THREADS = 8
#: Lookahead and reordering would hold dozens of frames in memory, for a slightly smaller file.
X264_OPTIONS = {"preset": "superfast", "crf": "21", "bf": "0", "x264-params": "sync-lookahead=0"}


def unfinished_path(path: Path) -> Path:
    return path.parent / f"{path.stem}.unfinished{path.suffix}"


class VideoWriter:
    """Writes under ``unfinished_path``, and renames the file once it is complete.

    The first picture sets the size, and later ones of another size are fitted into it. Nothing
    but the sound comes from ``sound_from``, the file whose frames these are: no metadata.
    """

    def __init__(self, path: Path, sound_from: Path | None = None) -> None:
        self._path, self._sound_from = path, sound_from
        self._container: av.container.OutputContainer | None = None
        self._sound: Sound | None = None
        self._reformatter = VideoReformatter()
        self._held: tuple[av.VideoFrame, float] | None = None
        self._step = 1 / 25
        self._durations: dict[int | None, int] = {}

    def write(self, image: Pixels, time: float) -> None:
        if self._held is None:
            self._start, self._size = time, (image.shape[1], image.shape[0])
        else:
            # Each frame waits for the next, which tells how long it lasts.
            self._step = max(time - self._held[1], 2 / TICKS_PER_SECOND)
            time = self._held[1] + self._step
            self._encode(*self._held)
        self._held = self._to_yuv(image), time

    def close(self, complete: bool = True) -> None:
        held, self._held = self._held, None
        if held is None:
            return
        try:
            self._encode(*held, is_last=True)
        finally:
            if self._sound:
                self._sound.close()
            if self._container:
                self._container.close()
        if complete:
            unfinished_path(self._path).replace(self._path)

    def _to_yuv(self, image: Pixels) -> av.VideoFrame:
        width, height = self._size
        if image.shape[:2] != (height, width):
            views = letterbox_views([(image.shape[1], image.shape[0])], self._size)
            image = letterbox([image], views, self._size)[0]
        if width % 2 or height % 2:  # 4:2:0 needs even sides.
            image = np.pad(image, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), format="rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range="MPEG",
            threads=1,
        )
        frame.time_base = Fraction(1, TICKS_PER_SECOND)
        return frame

    def _encode(self, frame: av.VideoFrame, time: float, is_last: bool = False) -> None:
        container = self._container or self._open()
        zero, duration = self._start, self._step
        if self._sound:
            zero -= self._sound.lead
            self._sound.write_until(time)
            duration = self._sound.finish(time, duration) if is_last else duration
        frame.pts = round((time - zero) * TICKS_PER_SECOND)
        self._durations[frame.pts] = round((time + duration - zero) * TICKS_PER_SECOND) - frame.pts
        stream = container.streams.video[0]
        for packet in [*stream.encode(frame), *(stream.encode(None) if is_last else ())]:
            packet.duration = self._durations.pop(packet.pts)
            container.mux(packet)

    def _open(self) -> av.container.OutputContainer:
        path = unfinished_path(self._path)
        open_private(path).close()
        options = {**CONTAINERS[self._path.suffix.lower()], "flush_packets": "1"}
        self._container = container = av.open(str(path.absolute()), "w", container_options=options)
        rate = max(Fraction(1 / self._step).limit_denominator(1001), Fraction(1, 1000))
        stream = container.add_stream("libx264", rate, options=dict(X264_OPTIONS))
        codec = stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in self._size)
        codec.pix_fmt = "yuv420p"
        codec.time_base = Fraction(1, TICKS_PER_SECOND)
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = LIMITED_RANGE
        codec.thread_count = min(core_budget(), MAX_THREADS)
        codec.thread_type = "FRAME"  # Slice threads would make every call wait for its frame.
        if self._sound_from:
            self._sound = Sound(self._sound_from, self._start, container)
        return container
