"""Paint regions over."""

from types import MappingProxyType
from typing import Literal, get_args

import cv2
import numpy as np

from facereel.pipeline import Stage
from facereel.stages.faces import Faces
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, Pixels
from facereel.stages.video.picture import read_only

Style = Literal["blur", "mosaic", "solid"]
#: A region keeps this many colours along its longer side, however large it is.
CELLS = 4


def check_style(style: Style) -> Style:
    if style not in get_args(Style):
        raise ValueError(f"the style must be one of {', '.join(get_args(Style))}, not {style!r}")
    return style


def painted(image: Pixels, boxes: Floats, style: Style) -> Pixels:
    """A copy with the boxes hidden. They may reach beyond the picture."""
    canvas = image.copy()
    cell_sides = ((boxes[:, 2:] - boxes[:, :2]).max(axis=1) / CELLS).tolist()
    edges = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).clip(
        0, image.shape[1::-1] * 2
    )
    # Largest last, so that a small region never puts detail back into a large one.
    for cell, (left, top, right, bottom) in sorted(
        zip(cell_sides, edges.astype(int).tolist(), strict=True)
    ):
        region = canvas[top:bottom, left:right]
        if style == "solid":
            region[...] = 0
        elif region.size:
            size = region.shape[1::-1]
            grid = [max(round(side / max(cell, 2)), 1) for side in size]
            step = max(int(cell) // 16, 1)  # Plenty of samples for each cell's mean.
            means = cv2.resize(region[::step, ::step], grid, interpolation=cv2.INTER_AREA)
            cv2.resize(
                means,
                size,
                region,
                interpolation=cv2.INTER_LINEAR if style == "blur" else cv2.INTER_NEAREST,
            )
    return canvas


class Paint(Stage[Frame]):
    """Hides the regions, and leaves only their boxes, in ``frame.extra["hidden"]``."""

    needs = MappingProxyType({"regions": "add Cover() before it"})
    stateless = True

    def __init__(self, style: Style = "blur") -> None:
        self._style = check_style(style)

    def process(self, frames: list[Frame]) -> None:
        for frame in frames:
            boxes = frame.faces.boxes[frame.faces["hidden"]]
            frame.image = read_only(painted(frame.image, boxes, self._style))
            frame.faces, frame.extra["hidden"] = Faces(), boxes.round(1)
