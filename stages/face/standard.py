"""The face stages in their usual order."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, Unpack, cast

from facereel.pipeline import Stage
from facereel.stages.face.align import Align
from facereel.stages.face.detect import Detect
from facereel.stages.face.detectors import InputSize
from facereel.stages.face.embed import Embed
from facereel.stages.face.landmarks import Landmarks
from facereel.stages.face.select import Select
from facereel.stages.face.templates import Templates
from facereel.stages.face.track import Track
from facereel.stages.frame import Frame
from facereel.weights import BackendOptions, Scaling


class RecognizerOptions(BackendOptions, total=False):
    recognizer: str | os.PathLike[str]
    recognizer_scaling: str | Scaling | None


class FaceOptions(RecognizerOptions, total=False):
    """The keywords of every job that finds and recognises faces."""

    detector: str | os.PathLike[str]
    detect_size: str | int | Sequence[InputSize] | None
    min_face: float | None
    min_score: float | None
    landmarks: bool


def standard_stages(
    embed: Literal["track", "every", "off"] = "track",
    interval: float = 1.0,
    *,
    detector: str | os.PathLike[str] = "full",
    detect_size: str | int | Sequence[InputSize] | None = None,
    min_face: float | None = None,
    min_score: float | None = None,
    landmarks: bool = True,
    recognizer: str | os.PathLike[str] = "w600k_mbf",
    recognizer_scaling: str | Scaling | None = None,
    **backend: Unpack[BackendOptions],
) -> list[Stage[Frame]]:
    """From Detect to Templates. ``interval`` is the seconds between a track's embeddings."""
    if embed not in ("track", "every", "off"):
        raise ValueError(f"embed must be track, every or off, not {embed!r}")
    return [
        Detect(detector, size=detect_size, min_face=min_face, min_score=min_score, **backend),
        Track(),
        *([Landmarks(**backend)] if landmarks else []),
        Select(0 if embed == "every" else interval),
        Align(),
        *([Embed(recognizer, scaling=recognizer_scaling, **backend)] if embed != "off" else []),
        Templates(),
    ]


def backend_of(options: Mapping[str, object]) -> BackendOptions:
    backend = {name: value for name, value in options.items() if name in _BACKEND_KEYWORDS}
    return cast(BackendOptions, backend)


def open_recognizer(options: FaceOptions) -> Embed:
    """The recogniser that these options name, loaded, for its id and its thresholds."""
    name, scaling = options.get("recognizer", "w600k_mbf"), options.get("recognizer_scaling")
    recognizer = Embed(name, scaling=scaling, **backend_of(options))
    recognizer.open()
    return recognizer


_BACKEND_KEYWORDS = BackendOptions.__annotations__.keys()
