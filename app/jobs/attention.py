"""Show where DETR looks: its encoder from one point, and its decoder for each object."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from facereel.stages.detections import Detections
from facereel.stages.faces import Faces
from facereel.stages.geometry import Floats, Pixels, letterbox, rounded_size, stretched_views
from facereel.stages.model_stage import check_score
from facereel.stages.objects.detr import MIN_SCORE, answers, detr_size
from facereel.stages.objects.whole_frame import name_classes
from facereel.stages.output.destination import Output, OutputError, check_destinations
from facereel.stages.output.draw import (
    COLOURS,
    KEYPOINT_COLOUR,
    annotate,
    caption,
    encode_image,
    overlay,
)
from facereel.stages.output.render import PICTURE_SUFFIXES, write_picture
from facereel.stages.video.video import Video
from facereel.weights import ModelError, choose_model
from facereel.weights.catalogue import CHECKPOINT_SUFFIXES, IMAGENET
from facereel.weights.errors import NEEDS_TORCH
from facereel.weights.fetch import Folder, fetch
from facereel.weights.labels import detr_labels

PANEL_SIDE = 560
MAX_PANELS = 24


@dataclass(frozen=True, eq=False)
class Attention:
    """Each map covers the picture in cells, and sums to 1."""

    image: Pixels = field(repr=False)
    point: tuple[float, float]
    #: (rows, columns): what the cell at ``point`` attends to.
    encoder: Floats = field(repr=False)
    objects: Detections
    #: (objects, rows, columns).
    decoder: Floats = field(repr=False)

    def sheet(self) -> Pixels:
        """One panel for the point, then one for each of the best objects."""
        picture = self.image.shape[1], self.image.shape[0]
        size = rounded_size(picture, PANEL_SIDE / max(picture), step=1)
        small = cv2.resize(self.image, size, interpolation=cv2.INTER_AREA).astype(np.uint8)
        shrink = stretched_views([size], picture)[0]
        objects = self.objects[: MAX_PANELS - 1]
        objects.move(shrink)

        panels = [_lit(small, self.encoder)]
        x, y = (round(value) for value in (shrink @ (*self.point, 1)).tolist())
        cv2.drawMarker(panels[0], (x, y), KEYPOINT_COLOUR, cv2.MARKER_CROSS, 14, 2)
        caption(panels[0], "encoder, from the cross", 0, 0, COLOURS[0], 1)
        for row in range(len(objects)):
            panels.append(annotate(_lit(small, self.decoder[row]), Faces(), objects[row : row + 1]))
        across = math.ceil(math.sqrt(len(panels)))
        panels += [np.zeros_like(small)] * (-len(panels) % across)
        return np.vstack([np.hstack(panels[i : i + across]) for i in range(0, len(panels), across)])

    def _repr_jpeg_(self) -> bytes:
        return encode_image(self.sheet(), ".jpg")


def _lit(image: Pixels, weights: Floats) -> Pixels:
    levels = (255 * (weights - weights.min()) / (np.ptp(weights) or 1)).astype(np.uint8)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1].astype(np.uint8)
    canvas, cells = image.copy(), (weights.shape[1], weights.shape[0])
    overlay(canvas, colours, stretched_views([(image.shape[1], image.shape[0])], cells)[0])
    return canvas


def attention(
    picture: str | os.PathLike[str] | NDArray[Any],
    output: str | os.PathLike[str] | None = None,
    *,
    point: tuple[float, float] | None = None,
    min_score: float = MIN_SCORE,
    model: str | os.PathLike[str] = "detr",
    weights: Folder = None,
    overwrite: bool = False,
) -> Attention:
    """Run DETR in torch on the CPU, and draw the result to ``output`` if that is given.

    ``point`` is (x, y) in pixels: by default, the middle of the best object.
    """
    check_score(min_score)
    video, destination = Video(picture), Output(output, overwrite)
    if destination.path and destination.path.suffix.lower() not in PICTURE_SUFFIXES:
        raise OutputError(f"cannot draw to {output}: use one of {', '.join(PICTURE_SUFFIXES)}")
    check_destinations([destination], video.paths, video.several)
    frame = None if video.several else next(iter(video), None)
    if frame is None or not frame.is_photo:
        raise ValueError("attention takes one picture, not a video or a folder")
    extent = (frame.width, frame.height)
    if point is not None and not (0 <= point[0] < frame.width and 0 <= point[1] < frame.height):
        raise ValueError(f"the point {point} is outside the {frame.width}x{frame.height} picture")

    size = detr_size(extent)
    views = stretched_views([extent], size)
    logits, boxes, encoder, decoder = _run(model, weights, letterbox([frame.image], views, size))
    found = answers([logits, boxes], size)
    found.move(views[0])
    name_classes(found, detr_labels(logits.shape[2] - 1))
    queries = np.argsort(-found.scores, kind="stable")[: (found.scores >= min_score).sum()]
    found = found[queries]
    if point is None:
        middle = found.boxes[0].reshape(2, 2).mean(axis=0) if found else np.divide(extent, 2)
        point = tuple(middle.tolist())

    rows, columns = encoder.shape[1:3]
    own = encoder[0, int(point[1] / frame.height * rows), int(point[0] / frame.width * columns)]
    result = Attention(frame.image, point, own, found, decoder[0, queries])
    if destination.path:
        write_picture(destination.path, result.sheet())
    return result


def _run(model: str | os.PathLike[str], weights: Folder, pixels: Pixels) -> list[Floats]:
    spec = choose_model(model, "objects")
    if Path(spec.file).suffix.lower() not in CHECKPOINT_SUFFIXES:
        raise ValueError(f"attention needs a DETR checkpoint, not {spec.file}")
    try:
        import torch

        from facereel.weights.networks.detr import Detr
    except ImportError as error:
        raise ModelError(f"attention cannot run: {NEEDS_TORCH}") from error
    path = fetch(spec, weights)
    try:
        network = Detr.load(path)
    except Exception as error:  # Each format's parser fails in its own ways.
        raise ModelError(f"{path} is not a checkpoint of DETR with a ResNet-50") from error
    scaled = ((pixels - np.array(IMAGENET.mean)) / IMAGENET.std).astype(np.float32)
    with torch.inference_mode():
        return [
            part.numpy() for part in network.attention(torch.from_numpy(scaled).permute(0, 3, 1, 2))
        ]
