"""Open a media file so that it can lead to nothing but its own content."""

import os
import stat
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from facereel.pipeline import SourceError
from facereel.stages.video.picture import MAX_VIDEO_PIXELS, size_problem

#: No playlists, which open other files and addresses, no numbered sequences,
#: and no "tty", which plays any text.
FORMATS = (
    "asf,avi,dhav,dv,flv,gif,h264,hevc,matroska,mjpeg,mov,mpeg,mpegts,mxf,ogg,yuv4mpegpipe,"
    "jpeg_pipe"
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


def open_container(path: Path, name: str) -> InputContainer:
    options = {
        "format_whitelist": FORMATS,
        "protocol_whitelist": "file",
        "max_pixels": str(MAX_VIDEO_PIXELS),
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


def video_stream(container: InputContainer, name: str) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.disposition & Disposition.attached_pic:
        raise SourceError(
            name, "has sound but no video" if container.streams.audio else "has no video"
        )
    if stream.codec_context is None:
        raise SourceError(name, "its video codec is not supported")
    if problem := size_problem(stream.width, stream.height, MAX_VIDEO_PIXELS):
        raise SourceError(name, problem)
    # The limit given on opening covers only probing.
    stream.codec_context.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
    return stream
