"""Choose which faces are worth the cost of an embedding."""

from dataclasses import dataclass

import numpy as np

from facereel.stages.face.quality import QUALITY_FLOOR, face_patches, face_quality
from facereel.stages.frame import FaceBatch, Frame
from facereel.stages.geometry import Floats
from facereel.stages.per_source import PerTrack

#: A view is clearly better when its quality beats the best embedded so far by this much.
CLEARLY_BETTER = 0.2
#: A face whose patch correlates less than this with those before it may be someone else.
SAME_LOOK = 0.7


@dataclass(slots=True)
class _History:
    chosen_at: float
    best_quality: float
    #: How it looked when last embedded, and when last seen well.
    embedded_patch: Floats
    latest_patch: Floats


class Select(PerTrack[_History]):
    """Gives ``quality`` and ``selected``. Align and Embed then pass over the other faces.

    A face is selected when its track starts. After that, if it is above the quality floor:
    when a clearly better view comes, when its look changes abruptly, and every ``interval``
    seconds. An interval of 0 selects every face.
    """

    follows = frozenset({"landmarks"})
    gives = frozenset({"quality"})

    def __init__(self, interval: float = 1.0) -> None:
        if not interval >= 0:
            raise ValueError(f"interval must be 0 seconds or more, not {interval}")
        self._interval = interval

    def process(self, frames: list[Frame]) -> None:
        batch = FaceBatch(frames)
        if not len(batch):
            batch.store(quality=np.empty(0, np.float32), selected=np.empty(0, bool))
            return
        patches = face_patches(batch)
        quality = face_quality(batch, patches)
        owners = [(frame, track) for frame in frames for track in frame.faces.tracks.tolist()]
        views = zip(owners, quality.tolist(), patches.reshape(len(patches), -1), strict=True)
        selected = [self._choose(*owner, value, patch) for owner, value, patch in views]
        batch.store(quality=quality, selected=np.array(selected))

    def _choose(self, frame: Frame, track: int, quality: float, patch: Floats) -> bool:
        histories = self.states[frame.source_id]
        if track not in histories:
            histories[track] = _History(frame.time, quality, patch, patch)
            return True
        history = histories[track]
        if quality < QUALITY_FLOOR:
            return not self._interval
        chosen = bool(
            frame.time - history.chosen_at >= self._interval - 1e-6
            or history.best_quality < QUALITY_FLOOR
            or quality >= history.best_quality + CLEARLY_BETTER
            or max(patch @ history.latest_patch, patch @ history.embedded_patch) < SAME_LOOK
        )
        history.latest_patch = patch
        if chosen:
            history.chosen_at, history.embedded_patch = frame.time, patch
            history.best_quality = max(history.best_quality, quality)
        return chosen
