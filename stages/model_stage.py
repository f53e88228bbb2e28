"""What the stages that run a model have in common."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Unpack

import cv2
from numpy.typing import NDArray

from facereel.pipeline import Stage
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, Pixels, Size, sample
from facereel.weights import BackendOptions, Model, ModelSpec, choose_backend, load_model
from facereel.weights.engines import Reduce
from facereel.weights.engines.protocol import join

#: Frames to a call. Even where the engine takes one image at a time, a batch shares the
#: Python work around it and finds the network still in the CPU's cache.
MIN_BATCH = 16
#: Views sampled at once, which bounds the memory a crowd takes.
MAX_VIEWS = 256
#: Gives what each view sees of its picture.
Cut = Callable[[Sequence[Pixels], Floats], Pixels]


def check_score(score: float | None, lowest: float = 0.0) -> None:
    if score is not None and not lowest <= score <= 1:
        raise ValueError(f"the lowest score must be from {lowest:g} to 1, not {score}")


class ModelStage(Stage[Frame]):
    stateless = True
    model: Model

    def __init__(self, spec: ModelSpec, **backend: Unpack[BackendOptions]) -> None:
        self.spec = spec
        self.backend = choose_backend(**backend)
        self.workers = self.backend.workers
        self.batch_size = max(self.backend.max_batch, MIN_BATCH)

    def open(self) -> None:
        cv2.setNumThreads(0)  # The stages' workers are the thread budget.
        if not hasattr(self, "model"):
            self.model = load_model(self.spec, self.backend)
        self.engine = self.model.engine.description

    def run_on_views(
        self,
        images: Sequence[Pixels],
        views: Floats,
        cut: Cut,
        reduce: Reduce | None = None,
    ) -> list[NDArray[Any]]:
        chunks = (slice(start, start + MAX_VIEWS) for start in range(0, len(views), MAX_VIEWS))
        crops = (cut(images[chunk], views[chunk]) for chunk in chunks)
        return join([self.model.engine.run(batch, reduce) for batch in crops])

    def run_on_regions(
        self, images: Sequence[Pixels], views: Floats, size: Size | None = None
    ) -> list[NDArray[Any]]:
        """For rotated views of a face, hand or body. Past the picture, its edge is repeated."""
        cut = partial(sample, size=size or self.model.size, border=cv2.BORDER_REPLICATE)
        return self.run_on_views(images, views, cut)
