"""The main job: the full chain, built from the same options as ``facereel run``."""

import os
from typing import Any, Literal, Unpack

from numpy.typing import NDArray

from facereel.pipeline import Stage
from facereel.stages.chain import Chain
from facereel.stages.face.smooth import Smooth
from facereel.stages.face.standard import FaceOptions, standard_stages
from facereel.stages.frame import Frame
from facereel.stages.identity.gallery import Gallery
from facereel.stages.identity.identify import Identify
from facereel.stages.video.inputs import Sources
from facereel.stages.video.video import Video


def face_stages(
    *,
    embed: Literal["track", "every", "off"] = "track",
    gallery: Gallery | str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    smooth: bool = False,
    **options: Unpack[FaceOptions],
) -> list[Stage[Frame]]:
    """Detect, Track, Landmarks, Select, Align, Embed, Templates and, with a gallery, Identify.

    ``options`` are ``detector``, ``detect_size``, ``min_face``, ``min_score``, ``landmarks``,
    ``recognizer`` and ``recognizer_scaling``, and those that every model stage takes.
    """
    stages = standard_stages(embed, **options)
    if threshold is not None and (gallery is None or isinstance(gallery, Gallery)):
        raise ValueError("a threshold goes with a gallery folder")
    if gallery is not None:
        if embed == "off":
            raise ValueError("a gallery needs embeddings: it cannot go with --embed off")
        if not isinstance(gallery, Gallery):
            gallery = Gallery(gallery, threshold=threshold, **options)
        gallery.check_not_empty()
        stages.append(Identify(gallery))
    return [*stages, Smooth()] if smooth else stages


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
