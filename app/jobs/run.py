"""The main job: the full chain, built from the same options as ``facereel run``."""

import os
from collections.abc import Sequence
from typing import Any, Literal, Unpack

from numpy.typing import NDArray

from facereel.pipeline import Stage
from facereel.stages.chain import Chain
from facereel.stages.face.align import Align
from facereel.stages.face.detect import Detect
from facereel.stages.face.detectors import InputSize
from facereel.stages.face.embed import Embed
from facereel.stages.face.landmarks import Landmarks
from facereel.stages.face.select import Select
from facereel.stages.face.smooth import Smooth
from facereel.stages.face.templates import Templates
from facereel.stages.face.track import Track
from facereel.stages.frame import Frame
from facereel.stages.video.inputs import Sources
from facereel.stages.video.video import Video
from facereel.weights import BackendOptions, Scaling


def face_stages(
    *,
    detector: str | os.PathLike[str] = "full",
    detect_size: str | int | Sequence[InputSize] | None = None,
    min_face: float | None = None,
    min_score: float | None = None,
    landmarks: bool = True,
    embed: Literal["track", "every", "off"] = "track",
    recognizer: str | os.PathLike[str] = "w600k_mbf",
    recognizer_scaling: str | Scaling | None = None,
    smooth: bool = False,
    **backend: Unpack[BackendOptions],
) -> list[Stage[Frame]]:
    """Detect, Track, Landmarks, Select, Align, Embed and Templates, to put after any source."""
    if embed not in ("track", "every", "off"):
        raise ValueError(f"embed must be track, every or off, not {embed!r}")
    return [
        Detect(detector, size=detect_size, min_face=min_face, min_score=min_score, **backend),
        Track(),
        *([Landmarks(**backend)] if landmarks else []),
        Select(interval=0) if embed == "every" else Select(),
        Align(),
        *([Embed(recognizer, scaling=recognizer_scaling, **backend)] if embed != "off" else []),
        Templates(),
        *([Smooth()] if smooth else []),
    ]


def build_chain(
    *sources: Sources,
    fps: float | None = None,
    start: float = 0.0,
    end: float | None = None,
    pixel_aspect: float | None = None,
    parallel: int | None = None,
    **options: Any,
) -> Chain:
    """``Video`` joined to ``face_stages``, with the keywords of both."""
    video = Video(
        *sources, fps=fps, start=start, end=end, pixel_aspect=pixel_aspect, parallel=parallel
    )
    return video | face_stages(**options)


def analyse(picture: str | os.PathLike[str] | NDArray[Any], **options: Any) -> Frame:
    """The faces of one photo or RGB array. Takes the keywords of ``face_stages``."""
    with build_chain(picture, **options) as chain:
        frames = iter(chain)
        first = next(frames, None)
        if first is None or chain.source.several or next(frames, None):
            raise ValueError(
                "analyse() takes one picture: use build_chain() for videos and folders"
            )
        return first
