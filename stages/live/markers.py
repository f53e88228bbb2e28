"""What a camera says among its frames."""

from dataclasses import dataclass

from facereel.pipeline import Marker
from facereel.stages.live.camera import Camera


@dataclass(frozen=True, eq=False)
class Tick(Marker):
    """Time has passed on a camera that sends no frames."""

    #: On the same scale as the camera's frames.
    time: float
    #: Seconds since 1970.
    received: float


@dataclass(frozen=True, eq=False)
class CameraUp(Tick):
    """Comes before the first frame of each connection."""

    camera: Camera


@dataclass(frozen=True, eq=False)
class CameraDown(Tick):
    """Comes once for each outage, however many attempts it takes to end it."""

    reason: str
