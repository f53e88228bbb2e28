"""How many labelled faces a detector finds."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from facereel.jobs.evaluate.labels import read_wider
from facereel.jobs.evaluate.precision import Picture, average_precision
from facereel.stages.face.standard import FaceOptions, standard_stages
from facereel.stages.video.inputs import Place
from facereel.stages.video.video import Video

LOWEST_SCORE = 0.1
#: Below the usual 0.5, since BlazeFace's boxes are square and WIDER's are not.
FACE_IOU = 0.4
INVALID = 7


def evaluate_detection(
    labels: Place,
    images: Place,
    *,
    sizes: Sequence[int] = (24, 50, 100),
    iou: float = FACE_IOU,
    **options: Unpack[FaceOptions],
) -> dict[str, float]:
    """AP on WIDER-format labels over the faces of at least each size, ignoring smaller ones."""
    if not 0 < iou <= 1:
        raise ValueError(f"the IoU must be above 0 and at most 1, not {iou}")
    faces = read_wider(labels, images)
    options["min_score"] = options.get("min_score") or LOWEST_SCORE
    chain = Video(list(faces)) | standard_stages("off", **options)[0]
    found = {frame.path: frame.faces for frame in chain}
    if chain.errors:
        raise chain.errors[0]

    def pictures(size: int) -> list[Picture]:
        return [
            Picture(
                found[path].boxes,
                found[path].scores,
                np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]),
                (rows[:, 2] * rows[:, 3] < size**2) | (rows[:, INVALID] > 0),
            )
            for path, rows in faces.items()
        ]

    return {f"ap_{size}px": average_precision(pictures(size), iou) for size in sizes}
