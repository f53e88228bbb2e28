"""Run a user's own model on frames or on faces."""

import os
from collections.abc import Sequence
from typing import Literal, Unpack

import numpy as np

from facereel.stages.detections import PARTS, Detections
from facereel.stages.face.landmarks import upright_views
from facereel.stages.faces import Faces
from facereel.stages.frame import FaceBatch, Frame
from facereel.stages.geometry import Size
from facereel.stages.objects.decoding import Postprocess, classifier
from facereel.stages.objects.whole_frame import WholeFrame, check_side, each_picture, name_classes
from facereel.stages.output.records import FIELDS
from facereel.weights import BackendOptions, ModelError, Scaling, choose_model
from facereel.weights.catalogue import with_scaling

#: The side of a face's crop over that of its box, which is tight around the features.
FACE_GROWTH = 1.3


class Model(WholeFrame):
    """Runs an ONNX or TFLite file that takes one RGB picture.

    On frames, ``Detections`` go to ``frame.objects`` and any other result to
    ``frame.extra[name]``. On faces, the results become the column ``name``.

    Args:
        postprocess: A function of one picture's outputs and the input's (width, height).
            Without one, the result is a classifier's scores.
        on: "frames", or "faces" for an upright square around each.
        name: By default the file's. "poses" or "hands" sends ``Detections`` there instead.
        scaling: "unit" (0 to 1), "imagenet", "insightface" (-1 to 1), "raw" or a ``Scaling``.
            The default is "unit", or "raw" for a graph that takes bytes or scales them itself.
        size: The input's (width, height), if the file leaves it open.
        padding: A grey level with which to letterbox frames, instead of stretching them.
        labels: The names of a detector's classes, if the file does not hold them.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        postprocess: Postprocess | None = None,
        *,
        on: Literal["frames", "faces"] = "frames",
        name: str | None = None,
        scaling: str | Scaling | None = None,
        size: Size | None = None,
        padding: int | None = None,
        labels: Sequence[str] = (),
        **backend: Unpack[BackendOptions],
    ) -> None:
        if on not in ("frames", "faces"):
            raise ValueError(f"a model runs on frames or on faces, not {on!r}")
        if not (postprocess is None or callable(postprocess)):
            raise ValueError(f"postprocess must be a function, not {postprocess!r}")
        if padding is not None and padding not in range(256):
            raise ValueError(f"padding is a grey level from 0 to 255, not {padding}")
        if size is not None and np.shape(size) != (2,):
            raise ValueError(f"size must be (width, height), not {size!r}")
        for side in size or ():
            check_side(side)
        spec = with_scaling(choose_model(path, "custom"), scaling)
        super().__init__(spec, postprocess or classifier, padding, **backend)
        self._on, self._name, self._labels = on, name or spec.name, labels
        self._size = (size[0], size[1]) if size else None
        if self._name in FIELDS | (Faces.built_in if on == "faces" else set()):
            raise ValueError(f"{self._name!r} is already a field of the output: give another name=")
        self._part = self._name if self._name in PARTS else "objects"
        if on == "faces":
            self.needs = {"faces": "add Detect() before it"}
        elif postprocess:
            self.gives = frozenset({self._part})

    def open(self) -> None:
        super().open()
        size = self._size or self.model.size
        if not all(size):
            raise ModelError(f"{self.spec.file} leaves its input size open: give size=(w, h)")
        if all(self.model.size) and size != self.model.size:
            raise ModelError(f"{self.spec.file} takes {self.model.size}, not {size}")
        self._input_size = size
        if isinstance(self.try_out(size), Detections) and self._on == "faces":
            raise ModelError("on faces, postprocess must give a value or an array, not Detections")

    def input_size(self, picture: Size) -> Size:
        return self._input_size

    def process(self, frames: list[Frame]) -> None:
        if self._on == "faces":
            self._describe_faces(FaceBatch(frames))
            return
        for frame, result in zip(frames, self.predict([f.image for f in frames]), strict=True):
            if isinstance(result, Detections):
                name_classes(result, self._labels or self.model.labels)
                setattr(frame, self._part, result)
            else:
                frame.extra[self._name] = result

    def _describe_faces(self, batch: FaceBatch) -> None:
        results = []
        if len(batch):
            size = self._input_size
            views = upright_views(batch, FACE_GROWTH, size[0])
            views[:, :, 1] *= size[0] / size[1]
            outputs = self.run_on_regions(batch.images(), views, size)
            results = [self.decode(own, size) for own in each_picture(outputs)]
        batch.store(**{self._name: np.array(results)})
