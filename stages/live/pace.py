"""Which of a camera's frames can be passed over."""

from time import monotonic
from typing import Any

import av
import cv2
import numpy as np

from facereel.pipeline import core_budget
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
DECODING_SHARE = 0.4
MAX_DEBT_SECONDS = 2.0
#: Seconds of debt times seconds since a key frame.
GIVE_WAY = 0.3
#: A camera gives way only if its next key frame is due this soon.
MAX_BLIND_SECONDS = 1.5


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


class DecodingLoad:
    """How far all the cameras together have overrun decoding's share of the cores."""

    def __init__(self) -> None:
        self.debt = 0.0
        self._allowance = DECODING_SHARE * core_budget()
        self._updated = monotonic()

    def add(self, cpu_seconds: float) -> None:
        # Without a lock: an update lost between threads is only noise.
        elapsed, self._updated = (now := monotonic()) - self._updated, now
        self.debt = min(
            max(self.debt + cpu_seconds / self._allowance - elapsed, 0.0), MAX_DEBT_SECONDS
        )


class Backlog:
    """Says when to pass over packets until a key frame, the only way to decode less.

    One reason is that this camera's decoding cannot keep up, so that video piles up unseen in the
    network's buffers. That is judged by time spent, which a drifting clock cannot disturb. The
    other is that decoding takes the cores which analysis needs, only for frames to be dropped.
    """

    def __init__(self, load: DecodingLoad) -> None:
        self._load = load
        self._behind = self._since_keyframe = self._group_seconds = 0.0
        self._dropped_by_keyframe = 0
        self._skipping = False

    def add(self, elapsed: float, decoding: float, played: float) -> None:
        # A thread that waits for a core to decode on also waits for one to read on.
        self._behind = max(self._behind + min(elapsed, 2 * decoding) - played, 0.0)
        self._since_keyframe += played

    def must_skip(self, is_keyframe: bool, dropped: int) -> bool:
        if is_keyframe:
            self._group_seconds = self._since_keyframe
            self._skipping, self._since_keyframe, self._dropped_by_keyframe = False, 0.0, dropped
        elif not self._skipping:
            # Those furthest from their last key frame give way first, so all get their turn.
            crowds_out = self._load.debt * self._since_keyframe > GIVE_WAY
            crowds_out &= dropped > self._dropped_by_keyframe
            crowds_out &= 0 <= self._group_seconds - self._since_keyframe <= MAX_BLIND_SECONDS
            self._skipping = self._behind > MAX_BACKLOG_SECONDS or crowds_out
        return self._skipping
