"""Write RGB pictures as an H.264 video that keeps their times."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from facereel.pipeline import core_budget
from facereel.stages.geometry import Pixels, letterbox, letterbox_views
from facereel.stages.output.destination import open_private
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
#: Lookahead and reordering would hold dozens of frames in memory, for a slightly smaller file.
X264_OPTIONS = {"preset": "superfast", "crf": "21", "bf": "0", "x264-params": "sync-lookahead=0"}


class VideoWriter:
    """The first picture sets the size. Later ones of another size are fitted into it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._container: av.container.OutputContainer | None = None
        self._reformatter = VideoReformatter()
        self._held: av.VideoFrame | None = None
        self._step = TICKS_PER_SECOND // 25
        self._origin = 0.0

    def write(self, image: Pixels, time: float) -> None:
        if self._held is None:
            self._origin, self._size = time, (image.shape[1], image.shape[0])
        frame = self._to_yuv(image)
        frame.pts = round((time - self._origin) * TICKS_PER_SECOND)
        # Each frame waits for the next, which tells how long it lasts.
        if self._held is not None:
            frame.pts = max(frame.pts, (self._held.pts or 0) + 1)
            self._step = frame.pts - (self._held.pts or 0)
            self._encode(self._held)
        self._held = frame

    def close(self) -> None:
        try:
            if self._held is not None:
                self._encode(self._held)
                self._encode(None)
        finally:
            self._held = None
            if self._container:
                self._container.close()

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

    def _encode(self, frame: av.VideoFrame | None) -> None:
        if self._container is None:
            self._container = self._open()
        for packet in self._container.streams.video[0].encode(frame):
            packet.duration = self._step
            self._container.mux(packet)

    def _open(self) -> av.container.OutputContainer:
        open_private(self._path).close()
        options = {**CONTAINERS[self._path.suffix.lower()], "flush_packets": "1"}
        container = av.open(str(self._path.absolute()), "w", container_options=options)
        rate = Fraction(TICKS_PER_SECOND, self._step).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, options=dict(X264_OPTIONS))
        codec = stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in self._size)
        codec.pix_fmt = "yuv420p"
        codec.time_base = Fraction(1, TICKS_PER_SECOND)
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = LIMITED_RANGE
        codec.thread_count = min(core_budget(), 8)
        return container
