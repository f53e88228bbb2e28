"""From a decoded frame to the picture a player would show: RGB, upright, square pixels."""

import threading
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideDataType
from av.video.reformatter import VideoReformatter

from facereel.pipeline import core_budget
from facereel.stages.geometry import Pixels
from facereel.stages.video.buffers import PictureBuffers

MAX_VIDEO_PIXELS = 40_000_000  # 8K is 35 million.
MAX_PHOTO_PIXELS = 210_000_000  # The largest phone sensors have 200 million.
MAX_SIDE = 32_000  # OpenCV warps with 16-bit coordinates.

# FFmpeg's numbers for colour tags.
BT709 = 1
HDR_TRANSFERS = (16, 18)  # PQ and HLG.
CONVERTIBLE_MATRICES = (0, 1, 4, 5, 6, 7, 9)


def size_problem(width: int, height: int, max_pixels: int) -> str | None:
    if width * height > max_pixels or max(width, height) > MAX_SIDE:
        return f"the picture is too large: {width}x{height}, where {size_limit(max_pixels)}"
    return None


def size_limit(max_pixels: int) -> str:
    return f"the limit is {max_pixels // 10**6} megapixels and {MAX_SIDE} px a side"


class PictureMaker:
    """Serves one stream, on one thread."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: float, buffers: PictureBuffers) -> None:
        self._buffers = buffers
        self._reformatter = VideoReformatter()
        self._pixel_aspect = pixel_aspect
        self._transpose, self._flip = _orientation(first)

    def width_of(self, frame: av.VideoFrame) -> int:
        return max(round(frame.width * self._pixel_aspect), 1)

    def make(self, frame: av.VideoFrame) -> Pixels:
        colours: dict[str, Any] = {}
        if frame.colorspace not in CONVERTIBLE_MATRICES:
            # Untagged: players take HD to be BT.709, and anything smaller BT.601.
            is_hd = frame.width >= 1280 or frame.height > 576
            colours["src_colorspace"] = "itu709" if is_hd else "itu601"
        convert = self._reformatter.reformat
        if frame.color_trc in HDR_TRANSFERS:
            convert = _tone_mapper(frame.width, frame.height, frame.color_trc)
        rgb = convert(frame, self.width_of(frame), format="rgb24", threads=1, **colours)
        stored = rgb.to_ndarray()
        upright = cv2.transpose(stored) if self._transpose else stored
        image = self._buffers.take(upright.shape)
        if self._flip is None:
            image[...] = upright
        else:
            cv2.flip(upright, self._flip, image)
        return read_only(image)


@lru_cache(maxsize=4)
def _tone_mapper(*_form: int) -> Callable[..., av.VideoFrame]:
    """Shared, since one takes over a second to set up and a phone's clips are all alike."""
    reformatter, lock = VideoReformatter(), threading.Lock()

    def convert(*arguments: Any, **keywords: Any) -> av.VideoFrame:
        keywords.update(dst_color_trc=BT709, dst_color_primaries=BT709, threads=core_budget())
        with lock:
            return reformatter.reformat(*arguments, **keywords)

    return convert


def read_only(image: Pixels) -> Pixels:
    image.flags.writeable = False
    return image


def _orientation(frame: av.VideoFrame) -> tuple[bool, int | None]:
    """Whether to transpose, then OpenCV's flip code. ``frame.rotation`` is wrong for mirrors."""
    matrix = _without_icc_profile(frame).side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, None
    xx, xy, _, yx, yy = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transpose = abs(xy) > abs(xx)
    mirrored = (yx < 0, xy < 0) if transpose else (xx < 0, yy < 0)
    return transpose, {(True, True): -1, (True, False): 1, (False, True): 0}.get(mirrored)


def _without_icc_profile(frame: av.VideoFrame) -> av.VideoFrame:
    """PyAV 18's ``side_data`` frees a named profile's name twice, crashing on PNG-coded video."""
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=Fraction(1)),
        graph.add("sidedata", mode="delete", type=str(SideDataType.ICC_PROFILE.value)),
        graph.add("buffersink"),
    )
    graph.vpush(frame)
    return graph.vpull()
