"""How well an object detector agrees with COCO-format labels, and where it agrees least."""

import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from facereel.jobs.evaluate.labels import media_by_name
from facereel.jobs.evaluate.precision import Picture, average_precision
from facereel.stages.detections import Detections
from facereel.stages.faces import Flags
from facereel.stages.geometry import Floats, Size, area, intersection, iou
from facereel.stages.objects.decoding import Outputs
from facereel.stages.objects.detect import Objects
from facereel.stages.objects.detr import SetLoss, answers, set_loss
from facereel.stages.text import name_key, read_text
from facereel.stages.video.inputs import Place
from facereel.stages.video.video import Video
from facereel.weights import BackendOptions

logger = logging.getLogger("facereel")

LOWEST_SCORE = 0.001
MAX_DETECTIONS = 100
IOUS = [percent / 100 for percent in range(50, 100, 5)]


class Labels(NamedTuple):
    """Those of one picture."""

    #: x1, y1, x2, y2.
    boxes: Floats
    names: NDArray[np.str_]
    #: Regions full of objects that were not labelled one by one.
    crowds: Flags


@dataclass(frozen=True)
class ObjectEvaluation:
    #: ``ap`` over IoUs of 0.5 to 0.95, ``ap50`` and ``ap75``, from 0 to 1; DETR's mean ``loss``.
    figures: dict[str, float]
    #: Each picture's set loss, worst first. Empty unless the model is a DETR.
    losses: dict[Path, SetLoss]


def read_coco(path: Place, images: Place) -> dict[Path, Labels]:
    """Pictures of one shape come together, so that each input size is compiled once."""
    files = media_by_name(images)
    text = read_text(path)
    try:
        coco = json.loads(text)
        names = {entry["id"]: name_key(entry["name"]) for entry in coco["categories"]}
        entries = sorted(coco["images"], key=lambda e: e.get("width", 1) / (e.get("height") or 1))
        members: dict[Any, list[Any]] = {entry["id"]: [] for entry in entries}
        for annotation in coco["annotations"]:
            members[annotation["image_id"]].append(annotation)
        pictures = {
            e["file_name"].replace("\\", "/"): _labels(members[e["id"]], names) for e in entries
        }
    except KeyError as error:
        raise ValueError(f"{path} is not in COCO's format: it has no entry for {error}") from None
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"{path} is not in COCO's format: {error}") from None
    if missing := [name for name in pictures if name_key(name) not in files]:
        raise ValueError(f"{path}: {images} has no picture {missing[0]}")
    if not any(len(labels.boxes) for labels in pictures.values()):
        raise ValueError(f"{path} has no labelled objects")
    return {files[name_key(name)]: labels for name, labels in pictures.items()}


def _labels(annotations: list[Any], names: dict[Any, str]) -> Labels:
    boxes = np.array([a["bbox"] for a in annotations], float).reshape(len(annotations), 4)
    if not (np.isfinite(boxes).all() and (boxes[:, 2:] >= 0).all()):
        raise ValueError("a bbox is not x, y, width and height")
    boxes[:, 2:] += boxes[:, :2]
    classes = np.array([names[a["category_id"]] for a in annotations], str)
    crowds = np.array([int(a.get("iscrowd") or 0) for a in annotations], bool)
    return Labels(boxes, classes, crowds)


class _KeepingRaw(Objects):
    """Gives every one of DETR's queries a row, with its raw outputs as columns."""

    def decode(self, outputs: Outputs, size: Size) -> Detections:
        found: Detections = super().decode(outputs, size)
        if self.is_detr:
            found = answers(outputs, size)
            found["logits"], found["shares"] = outputs[0][0], outputs[1][0]
        return found


def evaluate_objects(
    labels: Place,
    images: Place,
    *,
    model: str | os.PathLike[str] = "detr",
    **backend: Unpack[BackendOptions],
) -> ObjectEvaluation:
    """AP, averaged over the labelled classes. They are matched to the model's by name."""
    truth = read_coco(labels, images)
    stage = _KeepingRaw(model, min_score=LOWEST_SCORE, **backend)
    stage.open()
    numbers = {name_key(name): number for number, name in enumerate(stage.labels)}
    labelled = {str(name) for each in truth.values() for name in each.names[~each.crowds]}
    if not (shared := labelled & numbers.keys()):
        known = ", ".join(stage.labels[:5]) or "unnamed"
        raise ValueError(f"the model has none of the classes in {labels}: its first are {known}")
    if unknown := labelled - shared:
        logger.warning("left out, as the model has no such class: %s", ", ".join(sorted(unknown)))

    found, losses = {}, {}
    chain = Video(list(truth), parallel=1) | stage
    for frame in chain:
        assert frame.path is not None and frame.objects is not None
        objects = frame.objects
        best = objects[np.argsort(-objects.scores, kind="stable")[:MAX_DETECTIONS]]
        found[frame.path] = Detections(best.boxes, best.scores, classes=best.classes)
        if stage.is_detr:
            losses[frame.path] = _loss(
                objects, truth[frame.path], numbers, (frame.width, frame.height)
            )
    if chain.errors:
        raise chain.errors[0]

    def precision(name: str, overlap: float) -> float:
        pictures = (
            _picture(found[path], numbers[name], each, name, overlap)
            for path, each in truth.items()
        )
        return average_precision(pictures, overlap)

    by_iou = {at: float(np.mean([precision(name, at) for name in sorted(shared)])) for at in IOUS}
    figures = {"ap": sum(by_iou.values()) / len(IOUS), "ap50": by_iou[0.5], "ap75": by_iou[0.75]}
    if losses:
        figures["loss"] = sum(loss.total for loss in losses.values()) / len(losses)
    return ObjectEvaluation(figures, dict(sorted(losses.items(), key=lambda item: -item[1].total)))


def _loss(objects: Detections, labels: Labels, numbers: dict[str, int], size: Size) -> SetLoss:
    shares = (labels.boxes / np.tile(size, 2)).clip(0, 1)
    counted = ~labels.crowds & np.isin(labels.names, list(numbers)) & (area(shares) > 0)
    starts, ends = shares[counted, :2], shares[counted, 2:]
    classes = np.array([numbers[name] for name in labels.names[counted]], np.intp)
    centred = np.hstack([(starts + ends) / 2, ends - starts])
    return set_loss(objects["logits"], objects["shares"], classes, centred)


def _picture(found: Detections, number: int, labels: Labels, name: str, overlap: float) -> Picture:
    """A detection inside a crowd counts neither way, unless it fits a label of its own."""
    rows, own = found.classes == number, labels.names == name
    boxes, scores = found.boxes[rows], found.scores[rows]
    singles, crowds = labels.boxes[own & ~labels.crowds], labels.boxes[own & labels.crowds]
    if len(crowds):
        in_crowd = intersection(boxes[:, None], crowds).max(axis=1) >= overlap * area(boxes)
        kept = ~in_crowd | (iou(boxes[:, None], singles).max(axis=1, initial=0) >= overlap)
        boxes, scores = boxes[kept], scores[kept]
    return Picture(boxes, scores, singles, np.zeros(len(singles), bool))
