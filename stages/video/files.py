"""Read one file as frames."""

import logging
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path

import av

from facereel.pipeline import DamagedSourceError, Marker, SourceError, SourceGap
from facereel.stages.frame import Frame
from facereel.stages.video.buffers import PictureBuffers
from facereel.stages.video.container import check_file, open_container, video_stream
from facereel.stages.video.decode import Decoder
from facereel.stages.video.inputs import VIDEO_SUFFIXES
from facereel.stages.video.photo import declared_size_problem, read_photo
from facereel.stages.video.picture import MAX_VIDEO_PIXELS, PictureMaker, size_problem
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
        try:
            # By name first, since an MJPEG stream begins just as a photo does.
            photo = None if path.suffix.lower() in VIDEO_SUFFIXES else read_photo(path, name)
            if photo is None:
                yield from self._read_video(path, name, source_id)
            else:
                yield Frame(name, source_id, 0, 0.0, photo, duration=0.0, path=path)
        except SourceError:
            raise
        except Exception as error:  # However a decoder fails, the other files must go on.
            reason = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
            raise SourceError(name, f"cannot be read ({reason})") from None

    def _read_video(self, path: Path, name: str, source_id: int) -> Entries:
        with open_container(path, name) as container:
            stream = video_stream(container, name)
            stream.codec_context.thread_count = self.threads
            stream.codec_context.thread_type = "FRAME"  # Slice threads turn concealment off.
            decoder = Decoder(container, stream, self.sampling)
            maker = None
            for raw, index, time, after_gap in decoder:
                maker = maker or PictureMaker(raw, self._pixel_aspect(stream, name), self.buffers)
                if problem := size_problem(maker.width_of(raw), raw.height, MAX_VIDEO_PIXELS):
                    raise SourceError(name, problem)
                if after_gap:
                    yield SourceGap(name, source_id)
                image = maker.make(raw)
                yield Frame(name, source_id, index, time, image, decoder.duration, path=path)

            if decoder.latest_time is None:
                # FFmpeg turns an oversized GIF down just as it does a broken one.
                problem = declared_size_problem(path, MAX_VIDEO_PIXELS, ("GIF",))
                raise SourceError(name, problem or "holds no frame that can be decoded")
            if damage := decoder.damage():
                raise DamagedSourceError(name, f"damaged: {damage}")
            if maker is None:
                raise SourceError(name, "has no frame between the start and the end asked for")

    def _pixel_aspect(self, stream: av.VideoStream, name: str) -> float:
        if self.pixel_aspect:
            return self.pixel_aspect
        aspect = float(stream.sample_aspect_ratio or 1)
        if aspect == 1 and (stream.width, stream.height) in HALF_WIDTH_SIZES:
            logger.warning(
                "%s: recorders often store this size at half width; "
                "if its faces look squeezed, give --pixel-aspect 2",
                name,
            )
        return aspect
