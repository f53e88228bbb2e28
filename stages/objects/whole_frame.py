"""The base of the stages whose model looks at the whole picture once."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from facereel.stages.detections import Detections
from facereel.stages.geometry import (
    Floats,
    Pixels,
    Size,
    letterbox,
    letterbox_views,
    stretched_views,
)
from facereel.stages.model_stage import Cut, ModelStage
from facereel.stages.objects.decoding import Outputs, Postprocess, ShapeError
from facereel.weights import BackendOptions, ModelError, ModelSpec

SIDES = range(32, 4097)


def check_side(side: int | None) -> None:
    if side is not None and side not in SIDES:
        raise ValueError(f"an input size must be from {SIDES[0]} to {SIDES[-1]} px, not {side}")


def each_picture(outputs: Outputs) -> list[Outputs]:
    """A batch's outputs as those of its pictures, which keep a batch axis of 1."""
    return [[output[row : row + 1] for output in outputs] for row in range(len(outputs[0]))]


class WholeFrame(ModelStage):
    """``padding`` is the grey level around a picture that keeps its shape. None stretches it."""

    def __init__(
        self,
        spec: ModelSpec,
        postprocess: Postprocess,
        padding: int | None,
        **backend: Unpack[BackendOptions],
    ) -> None:
        super().__init__(spec, **backend)
        self.postprocess, self.padding = postprocess, padding

    def input_size(self, picture: Size) -> Size:
        return self.model.size

    def fit(self, pictures: Sequence[Size], size: Size) -> tuple[Floats, Cut]:
        """Each picture's view, and the function that samples them."""
        plan = stretched_views if self.padding is None else letterbox_views
        return plan(pictures, size), partial(letterbox, size=size, padding=self.padding or 0)

    def try_out(self, size: Size) -> Any:
        """The result for a blank picture, so that a wrong pairing fails before any decoding."""
        outputs = self.model.engine.run(np.zeros((1, size[1], size[0], 3), np.uint8))
        try:
            return self.decode(outputs, size)
        except ShapeError as error:
            raise ModelError(f"{self.spec.file}: {error}") from error

    def decode(self, outputs: Outputs, size: Size) -> Any:
        return self.postprocess(outputs, size)

    def predict(self, images: Sequence[Pixels]) -> list[Any]:
        """The result for each picture. ``Detections`` are in that picture's pixels."""
        pictures = [(image.shape[1], image.shape[0]) for image in images]
        members: defaultdict[Size, list[int]] = defaultdict(list)
        for number, picture in enumerate(pictures):
            members[self.input_size(picture)].append(number)
        results: list[Any] = [None] * len(images)
        for size, numbers in members.items():
            views, cut = self.fit([pictures[number] for number in numbers], size)
            outputs = self.run_on_views([images[number] for number in numbers], views, cut)
            for number, view, own in zip(numbers, views, each_picture(outputs), strict=True):
                results[number] = result = self.decode(own, size)
                if isinstance(result, Detections):
                    result.move(view)
        return results


def name_classes(found: Detections, labels: Sequence[str]) -> None:
    """A class without a name is called by its number."""
    if "classes" in found and "labels" not in found:
        names = [labels[n] if 0 <= n < len(labels) else str(n) for n in found.classes.tolist()]
        found.labels = np.array(names, object)
