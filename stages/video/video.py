"""The heads of a chain: files, folders and arrays."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from facereel.pipeline import Feed, SourceError, core_budget
from facereel.stages.chain import FrameSource
from facereel.stages.frame import Frame
from facereel.stages.geometry import Pixels
from facereel.stages.live.camera import Camera, is_camera
from facereel.stages.live.cameras import CameraSet
from facereel.stages.live.connection import ConnectionSettings
from facereel.stages.video.files import Entries, FileReader
from facereel.stages.video.inputs import (
    Input,
    Sources,
    display_name,
    expand,
    is_lazy,
    is_one_shot,
    is_single,
)
from facereel.stages.video.picture import MAX_PHOTO_PIXELS, read_only, size_problem
from facereel.stages.video.sampling import Sampling

MAX_READERS = 8
MAX_DECODE_THREADS = 4


class _GivenSource(FrameSource):
    _used_up = False

    def _claim(self, given: Any) -> None:
        if self._used_up:
            raise ValueError("these sources came from an iterator, which the first run used up")
        self._used_up = is_one_shot(given)


class Video(_GivenSource):
    """Video files, photos, folders of them, and RGB arrays. Each is a source of its own.

    Args:
        sources: Paths, (H, W, 3) uint8 arrays, and iterables of them. Or only cameras,
            as addresses or ``Camera`` objects: each reconnects once it has worked.
        fps: Analyse at most this many frames a second of video.
        start: Seconds of each video to pass over.
        end: The time at which to stop reading each video.
        pixel_aspect: Width over height of a stored pixel, for files that misstate it.
        parallel: Videos to decode at once; their frames then interleave. The default is
            one for every four cores.
    """

    burst = 16

    def __init__(
        self,
        *sources: Sources | Camera,
        fps: float | None = None,
        start: float = 0.0,
        end: float | None = None,
        pixel_aspect: float | None = None,
        parallel: int | None = None,
    ) -> None:
        if not sources:
            raise ValueError("give at least one file, folder or array")
        if pixel_aspect is not None and not 0.1 <= pixel_aspect <= 10:
            raise ValueError(f"the pixel aspect must be from 0.1 to 10, not {pixel_aspect}")
        if parallel is not None and parallel < 1:
            raise ValueError(f"parallel must be at least 1, not {parallel}")
        self._sources = files = cast(Sequence[Sources], sources)
        self._sampling, self._pixel_aspect = Sampling(fps, start, end), pixel_aspect
        self.several = len(sources) > 1 or not (is_camera(sources[0]) or is_single(files[0]))
        if cameras := _only_cameras(sources):
            self._inputs: list[Input] | None = []
            self.live = CameraSet(
                ConnectionSettings(self._sampling, pixel_aspect, False, patient=False)
            )
            for camera in cameras:
                self.live.add(camera)
            return
        if any(isinstance(source, Camera) for source in sources):
            raise ValueError("cameras and files cannot share a run")
        # Listed now, so that nothing a run writes into a folder becomes one of its inputs.
        self._inputs = None if is_lazy(files) else list(expand(files))

        cores = core_budget()
        count = math.inf if self._inputs is None else max(len(self._inputs), 1)
        self.parallel = int(min(parallel or max(cores // 4, 1), count))
        self.readers = int(min(cores, MAX_READERS, count))
        # One more than its share, since a decoder's threads spend much time waiting on each other.
        self._threads = 1 if cores == 1 else min(cores // self.parallel + 1, MAX_DECODE_THREADS)

    @property
    def paths(self) -> list[Path] | None:
        if self._inputs is None:
            return None
        return [item for item in self._inputs if isinstance(item, Path)]

    def share_read(self, frame: Frame) -> float:
        start, end = self._sampling.start, self._sampling.end
        span = min(frame.duration or math.inf, end or math.inf) - start
        return min(max((frame.time - start) / span, 0.0), 1.0) if span > 0 else 0.0

    def feeds(self) -> Iterator[Feed[Frame]]:
        self._claim(self._sources)
        reader = FileReader(self._sampling, self._pixel_aspect, self._threads)
        inputs = expand(self._sources) if self._inputs is None else self._inputs
        for number, item in enumerate(inputs):
            if isinstance(item, SourceError):
                name = item.source
            else:
                name = display_name(item) if isinstance(item, Path) else f"array {number}"
            yield Feed(name, number, partial(self._read, reader, item, name, number))

    def _read(self, reader: FileReader, item: Input, name: str, number: int) -> Entries:
        if isinstance(item, SourceError):
            raise item
        if isinstance(item, Path):
            yield from reader.read(item, name, number)
        else:
            yield Frame(name, number, 0, 0.0, _as_image(item, name), duration=0.0)


class Frames(_GivenSource):
    """RGB arrays taken as the consecutive frames of one video, so that faces are tracked."""

    def __init__(self, arrays: Iterable[NDArray[Any]], *, fps: float, name: str = "frames") -> None:
        if not 0 < fps < math.inf:
            raise ValueError(f"fps must be above 0, not {fps}")
        self._arrays, self._fps, self._name = arrays, fps, name

    def feeds(self) -> list[Feed[Frame]]:
        self._claim(self._arrays)
        return [Feed(self._name, 0, self._read)]

    def _read(self) -> Entries:
        for index, array in enumerate(self._arrays):
            yield Frame(self._name, 0, index, index / self._fps, _as_image(array, self._name))


def _only_cameras(sources: Sequence[Any]) -> list[Camera | str]:
    """The sources, if every one of them is live."""
    flat = [each for s in sources for each in (s if isinstance(s, list | tuple) else [s])]
    return flat if all(map(is_camera, flat)) else []


def _as_image(array: NDArray[Any], name: str) -> Pixels:
    array = np.asarray(array)
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or not array.size:
        raise SourceError(
            name, f"expected uint8 RGB of shape (H, W, 3), not {array.dtype} {array.shape}"
        )
    if problem := size_problem(array.shape[1], array.shape[0], MAX_PHOTO_PIXELS):
        raise SourceError(name, problem)
    return read_only(array.copy())  # The caller may reuse its memory, as a capture loop does.
