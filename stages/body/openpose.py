"""Find everyone's pose at once with OpenPose."""

import os
from functools import partial
from typing import Unpack

from facereel.stages.body.assembly import openpose
from facereel.stages.frame import Frame
from facereel.stages.geometry import Size, rounded_size
from facereel.stages.objects.whole_frame import WholeFrame, check_side
from facereel.weights import BackendOptions, Scaling, choose_model
from facereel.weights.catalogue import with_scaling

HEIGHT = 256
#: A panorama is shrunk further, to at most this many heights across.
MAX_ASPECT = 4
GREY = 128
TRIAL_SIZE = (64, 64)


class OpenPose(WholeFrame):
    """Gives ``frame.poses``: 18 ``keypoints`` with ``keypoint_scores``.

    Args:
        model: "openpose" for Intel's Lightweight OpenPose, or an ``.onnx`` or ``.xml`` file
            that gives 19 heatmaps and 38 field channels.
        height: Of the input, if the file leaves it open. More finds smaller people.
        keep_maps: Keep the heatmaps and fields as ``frame.poses.maps``, where they are drawn.
        scaling: By default BGR and ``(pixel - 128) / 256``, unless the graph scales itself.
    """

    gives = frozenset({"poses"})

    def __init__(
        self,
        model: str | os.PathLike[str] = "openpose",
        *,
        height: int = HEIGHT,
        keep_maps: bool = False,
        scaling: str | Scaling | None = None,
        **backend: Unpack[BackendOptions],
    ) -> None:
        check_side(height)
        spec = with_scaling(choose_model(model, "pose"), scaling)
        super().__init__(spec, partial(openpose, keep_maps=keep_maps), GREY, **backend)
        self.batch_size = self.backend.max_batch  # One picture is work enough for a CPU's call.
        self._height = height

    def open(self) -> None:
        super().open()
        self.try_out(self.model.size if all(self.model.size) else TRIAL_SIZE)

    def input_size(self, picture: Size) -> Size:
        if all(self.model.size):
            return self.model.size
        return rounded_size(picture, self._height / max(picture[1], picture[0] / MAX_ASPECT))

    def process(self, frames: list[Frame]) -> None:
        for frame, people in zip(frames, self.predict([f.image for f in frames]), strict=True):
            frame.poses = people
