"""Read one file as frames."""

import logging
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path

import av
import numpy as np

from facereel.pipeline import DamagedSourceError, Marker, SourceError, SourceGap
from facereel.stages.frame import Frame
from facereel.stages.geometry import Pixels
from facereel.stages.video.buffers import PictureBuffers
from facereel.stages.video.container import check_file, open_container, video_stream, why_no_frame
from facereel.stages.video.decode import Decoder
from facereel.stages.video.inputs import IMAGE_SUFFIXES
from facereel.stages.video.picture import (
    MAX_PHOTO_PIXELS,
    MAX_VIDEO_PIXELS,
    PictureMaker,
    read_only,
    size_problem,
)
from facereel.stages.video.sampling import Sampling

logger = logging.getLogger("facereel")

#: Sizes at which security recorders store 16:9 video at half width, without saying so.
HALF_WIDTH_SIZES = ((960, 1080), (944, 1080))
Entries = Generator[Frame | Marker, None, None]


@dataclass(frozen=True)
class FileReader:
    sampling: Sampling
    pixel_aspect: float | None
    threads: int
    buffers: PictureBuffers = field(default_factory=PictureBuffers)

    def read(self, path: Path, name: str, source_id: int) -> Entries:
        check_file(path, name)
        is_photo = path.suffix.lower() in IMAGE_SUFFIXES
        try:
            if _is_heif(path):
                yield Frame(name, source_id, 0, 0.0, _read_heif(path, name), duration=0.0)
            else:
                yield from self._decode(path, name, source_id, is_photo)
        except (av.FFmpegError, OSError) as error:
            raise SourceError(name, f"cannot be read ({str(error.strerror).lower()})") from None

    def _decode(self, path: Path, name: str, source_id: int, is_photo: bool) -> Entries:
        max_pixels = MAX_PHOTO_PIXELS if is_photo else MAX_VIDEO_PIXELS
        with open_container(path, name, max_pixels) as container:
            stream = video_stream(container, name, max_pixels)
            stream.codec_context.thread_count = 1 if is_photo else self.threads
            stream.codec_context.thread_type = "FRAME"  # Slice threads turn concealment off.
            decoder = Decoder(container, stream, Sampling() if is_photo else self.sampling)
            duration = 0.0 if is_photo else decoder.duration
            maker = None
            for decoded in decoder:
                raw = decoded.frame
                maker = maker or PictureMaker(
                    raw, self._pixel_aspect(stream, name, is_photo), self.buffers
                )
                if problem := size_problem(maker.width_of(raw), raw.height, max_pixels):
                    raise SourceError(name, problem)
                if decoded.after_gap:
                    yield SourceGap(name, source_id)
                yield Frame(
                    name, source_id, decoded.position, decoded.time, maker.make(raw), duration
                )

            if decoder.latest_time is None:
                raise SourceError(name, why_no_frame(path, max_pixels))
            if damage := decoder.damage():
                raise DamagedSourceError(name, f"damaged: {damage}")
            if maker is None:
                raise SourceError(name, "has no frame between the start and the end asked for")

    def _pixel_aspect(self, stream: av.VideoStream, name: str, is_photo: bool) -> float:
        aspect = self.pixel_aspect or float(stream.sample_aspect_ratio or 1)
        squeezed = aspect == 1 and (stream.width, stream.height) in HALF_WIDTH_SIZES
        if squeezed and not (is_photo or self.pixel_aspect):
            logger.warning(
                "%s: recorders often store this size at half width; "
                "if its faces look squeezed, give --pixel-aspect 2",
                name,
            )
        return aspect


def _is_heif(path: Path) -> bool:
    """By content, since sharing a photo often changes its format and keeps its name."""
    with path.open("rb") as file:
        return file.read(12)[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1")


def _read_heif(path: Path, name: str) -> Pixels:
    """Phones store these as a grid of tiles, which PyAV would give one by one."""
    import pillow_heif

    try:
        photo = pillow_heif.open_heif(path)
        if problem := size_problem(photo.size[0], photo.size[1], MAX_PHOTO_PIXELS):
            raise SourceError(name, problem)
        return read_only(np.array(photo.to_pillow().convert("RGB")))
    except (ValueError, EOFError, SyntaxError, RuntimeError) as error:
        reason = " ".join(str(error).split())
        raise SourceError(name, f"is not a HEIC photo that can be read ({reason})") from None
