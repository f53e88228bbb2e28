"""Are these two pictures of one person?"""

from dataclasses import dataclass
from typing import Unpack

from facereel.stages.face.standard import FaceOptions, open_recognizer
from facereel.stages.identity.subjects import one_template
from facereel.stages.identity.thresholds import match_threshold
from facereel.stages.video.inputs import Sources


@dataclass(frozen=True)
class Verdict:
    similarity: float
    threshold: float
    same: bool


def verify(
    first: Sources,
    second: Sources,
    *,
    threshold: float | None = None,
    **options: Unpack[FaceOptions],
) -> Verdict:
    """Each side is a photo, a clip or an RGB array, or a list or folder of them."""
    threshold = match_threshold(open_recognizer(options).spec, 1, threshold)
    similarity = float(one_template([first], **options) @ one_template([second], **options))
    return Verdict(similarity, threshold, similarity >= threshold)
