"""The main job: the full chain, built from the same options as ``facereel run``."""

import os
from typing import Any, Literal, Unpack

from numpy.typing import NDArray

from facereel.pipeline import Stage
from facereel.stages.body.blazepose import BlazePose
from facereel.stages.body.hands import Hands
from facereel.stages.body.link import Link
from facereel.stages.body.openpose import OpenPose
from facereel.stages.chain import Chain
from facereel.stages.face.smooth import Smooth
from facereel.stages.face.standard import FaceOptions, backend_of, standard_stages
from facereel.stages.face.track import Track
from facereel.stages.frame import Frame
from facereel.stages.identity.gallery import Gallery
from facereel.stages.identity.identify import Identify
from facereel.stages.live.camera import Camera
from facereel.stages.objects.detect import Objects
from facereel.stages.video.inputs import Sources
from facereel.stages.video.video import Video
from facereel.weights import BackendOptions

SCENE_KEYWORDS = ("objects", "object_score", "pose", "pose_maps", "hands")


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


def scene_stages(
    *,
    objects: str | os.PathLike[str] | None = None,
    object_score: float | None = None,
    pose: str | os.PathLike[str] | None = None,
    pose_maps: bool = False,
    hands: bool = False,
    **backend: Unpack[BackendOptions],
) -> list[Stage[Frame]]:
    """To follow ``face_stages``: the stages asked for, each with its Track, and then Link."""
    is_blazepose = str(pose).lower() == "blazepose"
    if object_score is not None and objects is None:
        raise ValueError("--object-score needs --objects")
    if pose_maps and (pose is None or is_blazepose):
        raise ValueError("--pose-maps needs --pose openpose")
    stages: list[Stage[Frame]] = []
    if objects is not None:
        stages += [Objects(objects, min_score=object_score, **backend), Track(of="objects")]
    if pose is not None:
        finder = (
            BlazePose(**backend)
            if is_blazepose
            else [OpenPose(pose, keep_maps=pose_maps, **backend)]
        )
        stages += [*finder, Track(of="poses")]
    if stages:
        stages.append(Link())
    return [*stages, *Hands(**backend), Track(of="hands")] if hands else stages


def build_chain(
    *sources: Sources | Camera,
    fps: float | None = None,
    start: float = 0.0,
    end: float | None = None,
    pixel_aspect: float | None = None,
    parallel: int | None = None,
    **options: Any,
) -> Chain:
    """``Video`` joined to ``face_stages`` and ``scene_stages``, with the keywords of all."""
    video = Video(
        *sources, fps=fps, start=start, end=end, pixel_aspect=pixel_aspect, parallel=parallel
    )
    scene = {name: options.pop(name) for name in SCENE_KEYWORDS if name in options}
    backend = backend_of(options)
    return video | face_stages(**options) | scene_stages(**scene, **backend)


def analyse(picture: str | os.PathLike[str] | NDArray[Any], **options: Any) -> Frame:
    """What is in one photo or RGB array. Takes the keywords of ``build_chain``."""
    with build_chain(picture, **options) as chain:
        frames = iter(chain)
        first = next(frames, None)
        if first is None or chain.source.several or next(frames, None):
            raise ValueError(
                "analyse() takes one picture: use build_chain() for videos and folders"
            )
        return first
