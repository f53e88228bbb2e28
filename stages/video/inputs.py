"""Turn what the user named into a list of things to read."""

# os.path answers for names that make pathlib raise, such as "~nobody" or an overlong one.
# ruff: noqa: PTH111, PTH112

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from natsort import natsorted, ns
from numpy.typing import NDArray

from facereel.pipeline import SourceError

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .heic .heif .hif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()
)
VIDEO_SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .asf .avi .dav .dv .flv .gif .h264 .h265 .hevc .m2ts .m4v .mjpeg .mjpg "
    ".mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .vob .webm .wmv .y4m".split()
)
#: Where file managers and NAS boxes keep thumbnails and deleted files.
JUNK_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle"})

NOT_A_FILE = "is a URL: only run and watch read cameras, by a plain rtsp or http URL, without files"

Place: TypeAlias = str | os.PathLike[str]
Stamp: TypeAlias = str
Sources: TypeAlias = Place | NDArray[Any] | Iterable["Sources"]
#: An error stands in for something that is already known to be unreadable.
Input: TypeAlias = Path | NDArray[Any] | SourceError


def expand(sources: Sources) -> Iterator[Input]:
    if isinstance(sources, np.ndarray):
        yield sources
    elif isinstance(sources, str | os.PathLike):
        yield from _expand_name(os.fspath(sources))
    elif isinstance(sources, Iterable) and not isinstance(sources, bytes):
        for source in sources:
            yield from expand(source)
    else:
        raise TypeError(f"a source is a path or an RGB array, not {type(sources).__name__}")


def is_lazy(sources: Sources) -> bool:
    """Whether looking through these might use them up, or never end."""
    if isinstance(sources, list | tuple):
        return any(map(is_lazy, sources))
    return isinstance(sources, Iterable) and not isinstance(sources, Collection)


def is_one_shot(sources: Sources) -> bool:
    if isinstance(sources, list | tuple):
        return any(map(is_one_shot, sources))
    return isinstance(sources, Iterator)


def is_single(source: Sources) -> bool:
    """Whether this is one file or array, rather than a folder or a collection."""
    if isinstance(source, str | os.PathLike):
        return not os.path.isdir(os.path.expanduser(source))
    return isinstance(source, np.ndarray)


def display_name(path: str | bytes | os.PathLike[str]) -> str:
    """A name that any output can hold, even if the file system's is not valid UTF-8."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def stamp_of(path: Path) -> Stamp:
    """While this stays the same, so has the file's content."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _expand_name(name: str) -> Iterator[Input]:
    path = Path(os.path.expanduser(name))
    if name and os.path.isdir(path):
        yield from _walk(path) or [SourceError(display_name(path), "holds no videos or images")]
    elif not name:
        yield SourceError('""', "the name is empty")
    elif not os.path.lexists(path) and re.search(r"^\w+:/|://|:.*@|^[\w.-]+:\d+/|\?\w+=", name):
        yield SourceError(_without_secrets(name), NOT_A_FILE)
    else:
        yield path


def _without_secrets(url: str) -> str:
    """Passwords and tokens hide anywhere in a URL, even a mistyped one: show only its scheme."""
    scheme = re.match(r"\w+://", url)
    return f"{scheme[0] if scheme else ''}..."


def _walk(folder: Path) -> list[Input]:
    """Videos and images at any depth, in the order a file manager shows them."""
    unreadable: list[OSError] = []
    files = []
    for parent, folders, names in os.walk(folder, onerror=unreadable.append):
        folders[:] = [name for name in folders if name[0] != "." and name not in JUNK_FOLDERS]
        files += [Path(parent, name) for name in names if name[0] != "."]
    media = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES]
    return [
        *natsorted(sorted(media), alg=ns.PATH | ns.IGNORECASE),
        *(SourceError(display_name(error.filename), str(error.strerror)) for error in unreadable),
    ]
