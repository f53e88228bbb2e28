"""Open a media file so that it can lead to nothing but its own content."""

import os
import stat
import warnings
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from facereel.pipeline import SourceError
from facereel.stages.video.picture import size_limit, size_problem

#: No playlists, which open other files and addresses, and no "tty", which plays any text.
FORMATS = (
    "asf,avi,dhav,dv,flv,gif,h264,hevc,matroska,mjpeg,mov,mpeg,mpegts,mxf,ogg,yuv4mpegpipe,"
    "apng,image2,bmp_pipe,jpeg_pipe,pgm_pipe,png_pipe,ppm_pipe,tiff_pipe,webp_pipe"
)


def check_file(path: Path, name: str) -> None:
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        raise SourceError(name, getattr(error, "strerror", str(error)).lower()) from None
    if not stat.S_ISREG(status.st_mode):
        raise SourceError(name, "is not a regular file")
    if not status.st_size:
        raise SourceError(name, "the file is empty")
    if not os.access(path, os.R_OK):
        raise SourceError(name, "permission denied")


def open_container(path: Path, name: str, max_pixels: int) -> InputContainer:
    options = {
        "format_whitelist": FORMATS,
        "protocol_whitelist": "file",
        "pattern_type": "none",  # Or "%03d" in a name would read a sequence of files.
        "max_pixels": str(max_pixels),
    }
    try:
        # An absolute path, or a colon in the name would be read as a protocol.
        return av.open(str(path.absolute()), metadata_errors="replace", options=options)
    except av.FFmpegError as error:
        raise SourceError(name, _why_unreadable(path, error)) from None


def _why_unreadable(path: Path, error: av.FFmpegError) -> str:
    with path.open("rb") as file:
        opening = file.read(16)
    if opening[4:8] == b"ftyp":
        return "the file is cut short or unfinished: its index is missing"
    if opening.startswith((b"#EXTM3U", b"ffconcat")):
        return "is a playlist, which is not followed: name the files themselves"
    return f"is not a video or image that can be read ({str(error.strerror).lower()})"


def video_stream(container: InputContainer, name: str, max_pixels: int) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.disposition & Disposition.attached_pic:
        raise SourceError(
            name, "has sound but no video" if container.streams.audio else "has no video"
        )
    if stream.codec_context is None:
        raise SourceError(name, "its video codec is not supported")
    if problem := size_problem(stream.width, stream.height, max_pixels):
        raise SourceError(name, problem)
    # The limit given on opening covers only probing.
    stream.codec_context.options = {"max_pixels": str(max_pixels)}
    return stream


def why_no_frame(path: Path, max_pixels: int) -> str:
    """FFmpeg turns an oversized picture down as it does a broken one; its header tells which."""
    from PIL import Image

    problem = None
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            problem = size_problem(*image.size, max_pixels)
    except Image.DecompressionBombError:
        problem = f"the picture is too large: {size_limit(max_pixels)}"
    except (OSError, ValueError):
        pass
    return problem or "holds no frame that can be decoded"
