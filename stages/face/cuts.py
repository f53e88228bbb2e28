"""Notice hard cuts between scenes."""

import cv2
import numpy as np

from facereel.stages.geometry import Floats, Pixels

THUMBNAIL = (32, 18)
#: A cut changes the picture by this much more than recent frames did, as 1 - correlation.
CUT_JUMP = 0.3
MEMORY = 0.7


class CutDetector:
    """Compares normalised thumbnails, so that a change of light alone is no cut."""

    def __init__(self) -> None:
        self._previous: Floats | None = None
        self._usual_change = 0.0

    def is_cut(self, image: Pixels) -> bool:
        thumbnail = cv2.resize(image, THUMBNAIL, interpolation=cv2.INTER_NEAREST)
        current = thumbnail.ravel().astype(np.float32)
        current -= current.sum() / len(current)
        # The constant keeps the noise of a blank picture from counting as content.
        current /= np.sqrt(current @ current + 25 * len(current))
        previous, self._previous = self._previous, current
        if previous is None:
            return False
        difference = current - previous
        change = float(difference @ difference) / 2
        if change > self._usual_change * 2 + CUT_JUMP:
            self._usual_change = (self._usual_change + change) / 4
            return True
        self._usual_change = MEMORY * self._usual_change + (1 - MEMORY) * change
        return False
