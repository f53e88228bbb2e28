"""The stages that hide faces, in order."""

import os
from collections.abc import Sequence
from typing import Unpack

from facereel.pipeline import Stage
from facereel.pipeline.stage import Stages
from facereel.stages.face.standard import RecognizerOptions, backend_of, standard_stages
from facereel.stages.face.track import Track
from facereel.stages.frame import Frame
from facereel.stages.identity.gallery import Gallery
from facereel.stages.privacy.cover import WINDOW_SECONDS, Cover
from facereel.stages.privacy.paint import Paint, Style
from facereel.stages.privacy.sweep import Sweep
from facereel.stages.video.inputs import Place


def covering_stages(
    keep: Place | Sequence[Place], fast: bool, threshold: float | None, options: RecognizerOptions
) -> tuple[list[Stage[Frame]], Cover]:
    """The stages that find and recognise faces, and the one that turns them into regions."""
    places = [keep] if isinstance(keep, str | os.PathLike) else keep
    stages: list[Stage[Frame]] = [
        Sweep(fast=fast, **backend_of(options)),
        Track(max_gap=WINDOW_SECONDS),
    ]
    if not places:
        if threshold is not None:
            raise ValueError("a threshold goes with someone to keep")
        return stages, Cover()
    gallery = Gallery(*places, threshold=threshold, **options)
    gallery.check_not_empty()
    # Every face is embedded, or someone could show unnoticed between two embeddings.
    _detect, _track, *describing, _templates = standard_stages("every", **options)
    return stages + describing, Cover(gallery)


class Blur(Stages[Frame]):
    """Hides every face in ``frame.image``. It finds them itself, and delays frames by a second.

    Args:
        keep: Photos, clips or gallery folders of the people to leave clear.
        style: "blur", "mosaic" or "solid".
        fast: Look only for upright faces, and less closely.
    """

    def __init__(
        self,
        keep: Place | Sequence[Place] = (),
        *,
        style: Style = "blur",
        fast: bool = False,
        threshold: float | None = None,
        **options: Unpack[RecognizerOptions],
    ) -> None:
        paint = Paint(style)
        finding, cover = covering_stages(keep, fast, threshold, options)
        super().__init__([*finding, cover, paint])
