"""Which of a camera's frames can be passed over."""

from typing import Any

import av
import cv2
import numpy as np

from facereel.stages.geometry import Pixels

#: A still scene is looked at this often.
QUIET_SECONDS = 0.4
#: After a movement, every frame is analysed for this long.
ALERT_SECONDS = 0.5
#: A change in the mean brightness of any one cell, out of 255, that is not noise.
MOVEMENT = 8
CELLS = (80, 45)
SAMPLES_PER_CELL = 4
MAX_BACKLOG_SECONDS = 0.3


class Stillness:
    """Compares each frame with the last one analysed, before any colour conversion."""

    def __init__(self) -> None:
        self._reference: Pixels | None = None
        self._looked_at = self._moved_at = 0.0

    def can_skip(self, frame: av.VideoFrame, time: float) -> bool:
        plane: Any = frame.planes[0]
        rows = np.frombuffer(plane, np.uint8)[: plane.height * plane.line_size].reshape(
            plane.height, -1
        )
        stored = rows[:, : frame.width] if frame.format.is_planar else rows
        fine = (CELLS[0] * SAMPLES_PER_CELL, CELLS[1] * SAMPLES_PER_CELL)
        samples = cv2.resize(stored, fine, interpolation=cv2.INTER_NEAREST)
        cells = np.asarray(cv2.resize(samples, CELLS, interpolation=cv2.INTER_AREA), np.uint8)
        if self._reference is None or cv2.norm(cells, self._reference, cv2.NORM_INF) > MOVEMENT:
            self._moved_at = time
        if time - self._moved_at > ALERT_SECONDS and time - self._looked_at < QUIET_SECONDS:
            return True
        self._reference, self._looked_at = cells, time
        return False


class Backlog:
    """When decoding alone cannot keep up, video piles up unseen in the network's buffers.

    This estimates by how much from the time spent decoding, so a camera's drifting clock cannot
    trigger it. The only way to catch up is to pass over packets until a key frame.
    """

    def __init__(self) -> None:
        self._seconds = 0.0
        self._skipping = False

    def add(self, elapsed: float, decoding: float, played: float) -> None:
        # A thread that waits for a core to decode on also waits for one to read on.
        self._seconds = max(self._seconds + min(elapsed, 2 * decoding) - played, 0.0)

    def must_skip(self, is_keyframe: bool) -> bool:
        self._skipping = not is_keyframe and (self._skipping or self._seconds > MAX_BACKLOG_SECONDS)
        return self._skipping
