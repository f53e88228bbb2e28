"""A first run that needs no input."""

import logging
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import cbook

from facereel.jobs.run import face_stages
from facereel.stages.chain import Chain
from facereel.stages.geometry import Pixels, sample, views_from
from facereel.stages.output.render import Render
from facereel.stages.video.video import Frames, Video
from facereel.weights import CATALOGUE, MissingModelError
from facereel.weights.fetch import fetch

logger = logging.getLogger("facereel")

SIZE = (854, 480)
FPS = 25
SECONDS = 4


def demo_frames() -> Iterator[Pixels]:
    """The US Navy's public-domain portrait of Grace Hopper, drifting, turning and zooming."""
    (photo,) = Video(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    face = complex(photo.width * 0.51, photo.height * 0.4)
    for index in range(SECONDS * FPS):
        phase = 2 * math.pi * index / (SECONDS * FPS)
        turn = np.array([(1.2 - 0.35 * math.cos(phase)) * np.exp(0.3j * math.sin(2 * phase))])
        place = complex(SIZE[0] * (0.5 + 0.2 * math.sin(phase)), SIZE[1] / 2)
        yield sample([photo.image], views_from(turn, face - turn * place), SIZE)[0]


def demo_chain(output: str | os.PathLike[str], *, overwrite: bool = False, **backend: Any) -> Chain:
    """The full chain over the demo clip; without Embed if the recogniser cannot be had."""
    recognizer = CATALOGUE["w600k_mbf"]
    try:
        fetch(recognizer, backend.get("weights"))
        stages = face_stages(**backend)
    except MissingModelError:
        logger.warning(
            "the recogniser could not be downloaded from %s, so this demo shows detection, "
            "tracking and landmarks but makes no embeddings",
            recognizer.url,
        )
        stages = face_stages(embed="off", **backend)
    return (
        Frames(demo_frames(), fps=FPS, name="demo") | stages | Render(output, overwrite=overwrite)
    )
