"""Take the jitter out of tracked faces with the one-euro filter (Casiez et al., 2012)."""

import math
from dataclasses import dataclass

import numpy as np

from facereel.stages.face.mesh import head_pose, openness
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, area
from facereel.stages.per_source import PerTrack

SMOOTHED = ("boxes", "keypoints", "landmarks")
SPEED_CUTOFF_HZ = 1.0


@dataclass(slots=True)
class _Signal:
    time: float
    raw: Floats
    smooth: Floats
    speed: Floats


class Smooth(PerTrack[dict[str, _Signal]]):
    """Smooths boxes, keypoints and meshes, and with them pose and openness.

    Args:
        min_cutoff: The cutoff in Hz for a face at rest. Lower is steadier.
        beta: How fast the cutoff rises with speed, in face sizes a second. Higher lags less.
    """

    def __init__(self, *, min_cutoff: float = 0.05, beta: float = 80.0) -> None:
        self._min_cutoff, self._beta = min_cutoff, beta

    def process(self, frames: list[Frame]) -> None:
        for frame in frames:
            faces, state = frame.faces, self.states[frame.source_id]
            sizes = np.sqrt(area(faces.boxes)).tolist()
            for name in filter(faces.__contains__, SMOOTHED):
                faces[name] = column = faces[name].copy()
                for values, track, size in zip(column, faces.tracks.tolist(), sizes, strict=True):
                    if not math.isnan(values.flat[0]):
                        signals = state.setdefault(track, {})
                        signals[name] = self._step(
                            signals.get(name), values.copy(), frame.time, size
                        )
                        values[...] = signals[name].smooth
            if "landmarks" in faces:
                faces.pose, faces.openness = head_pose(faces.landmarks), openness(faces.landmarks)

    def _step(self, last: _Signal | None, raw: Floats, time: float, size: float) -> _Signal:
        if last is None or time <= last.time:
            return _Signal(time, raw, raw, np.zeros_like(raw))
        elapsed = time - last.time
        moving = (raw - last.raw) / (elapsed * size)
        speed = last.speed + (moving - last.speed) * _share(SPEED_CUTOFF_HZ, elapsed)
        share = _share(self._min_cutoff + self._beta * np.abs(speed), elapsed)
        return _Signal(time, raw, last.smooth + (raw - last.smooth) * share, speed)


def _share(cutoff_hz: float | Floats, elapsed: float) -> float | Floats:
    """The weight of a new sample in a first-order low-pass filter."""
    return 1 / (1 + 1 / (2 * math.pi * cutoff_hz * elapsed))
