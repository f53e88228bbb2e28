"""Find objects with DETR or a YOLO."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from facereel.stages.detections import Detections
from facereel.stages.frame import Frame
from facereel.stages.geometry import Size, rounded_size
from facereel.stages.model_stage import check_score
from facereel.stages.objects.darknet import yolov2
from facereel.stages.objects.decoding import Outputs, Postprocess, ShapeError
from facereel.stages.objects.detr import SHORT_SIDE, detr, detr_size
from facereel.stages.objects.ultralytics import yolov5, yolov8
from facereel.stages.objects.whole_frame import WholeFrame, check_side, name_classes
from facereel.weights import BackendOptions, Scaling, choose_model
from facereel.weights.catalogue import with_scaling

YOLO_SIDE = 640
YOLO_GREY = 114
#: Small, to be quick, and yet with more cells than a YOLO has classes.
TRIAL_SIZE = (256, 256)


class Objects(WholeFrame):
    """Gives ``frame.objects``: ``boxes``, ``scores``, ``classes`` and ``labels``.

    Args:
        model: "detr", or a file of DETR, YOLOv8, YOLOv5 or YOLOv2. Its outputs say which.
        min_score: The lowest score to report: by default 0.7 for DETR and 0.25 for a YOLO.
        size: If the file leaves it open, DETR's short side (800) or a YOLO's long side (640).
        anchors: YOLOv2's (width, height) pairs, in grid cells.
        labels: The names of the classes, if the file does not hold them.
        scaling: How the file wants its pixels, as for ``Model``.
    """

    gives = frozenset({"objects"})

    def __init__(
        self,
        model: str | os.PathLike[str] = "detr",
        *,
        min_score: float | None = None,
        size: int | None = None,
        anchors: ArrayLike | None = None,
        labels: Sequence[str] = (),
        scaling: str | Scaling | None = None,
        **backend: Unpack[BackendOptions],
    ) -> None:
        check_score(min_score)
        check_side(size)
        spec = with_scaling(choose_model(model, "objects"), scaling)
        super().__init__(spec, self._recognise, None, **backend)
        self.batch_size = self.backend.max_batch  # One picture is work enough for a CPU's call.
        self.labels = (labels,) if isinstance(labels, str) else tuple(labels)
        self.is_detr = False
        self._min_score, self._side, self._anchors = min_score, size, anchors

    def open(self) -> None:
        super().open()
        self.labels = self.labels or self.model.labels
        if all(self.model.size) and self._side:
            width, height = self.model.size
            raise ValueError(
                f"{self.spec.file} was exported for {width}x{height}: leave out the size"
            )
        if self.postprocess == self._recognise:
            self.try_out(self.model.size if all(self.model.size) else TRIAL_SIZE)

    def _recognise(self, outputs: Outputs, size: Size) -> Any:
        """The first post-processor, which puts the right one in its own place."""
        settings: dict[str, Any] = {"classes": len(self.labels) or None}
        if self._min_score is not None:
            settings["min_score"] = self._min_score
        chosen: Postprocess
        match [output.shape for output in outputs]:
            case _ if self._anchors is not None:
                chosen = partial(yolov2, anchors=self._anchors, **settings)
            case [(_, _, _), (_, _, 4), *_]:
                chosen, self.is_detr = partial(detr, **settings), True
            case [(_, rows, columns), *_]:
                chosen = partial(yolov5 if rows > columns else yolov8, **settings)
                self.padding = YOLO_GREY
            case _:
                expected = (
                    "DETR's (1, queries, classes + 1) and (1, queries, 4), YOLOv8's "
                    "(1, 4 + classes, cells), YOLOv5's (1, anchors, 5 + classes) or, given "
                    "anchors= in Python, YOLOv2's grid"
                )
                raise ShapeError("Objects", expected, outputs)
        result = chosen(outputs, size)
        self.postprocess = chosen
        return result

    def input_size(self, picture: Size) -> Size:
        if self.model.shrinks:
            return rounded_size(picture, min(np.divide(self.model.size, picture)))
        if all(self.model.size):
            return self.model.size
        if self.is_detr:
            return detr_size(picture, self._side or SHORT_SIDE)
        return rounded_size(picture, (self._side or YOLO_SIDE) / max(picture))

    def process(self, frames: list[Frame]) -> None:
        results: list[Detections] = self.predict([frame.image for frame in frames])
        for frame, found in zip(frames, results, strict=True):
            name_classes(found, self.labels)
            frame.objects = found
