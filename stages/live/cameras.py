"""The head of a live chain."""

import threading
from itertools import count
from typing import NamedTuple

from facereel.pipeline import LiveFeed
from facereel.stages.chain import FrameSource
from facereel.stages.frame import Frame
from facereel.stages.live.camera import Camera
from facereel.stages.live.connection import CameraStatus, Connection, ConnectionSettings
from facereel.stages.video.sampling import Sampling

MAX_CAMERAS = 512


class _Member(NamedTuple):
    connection: Connection
    feed: LiveFeed[Frame]


class CameraSet:
    """Cameras by name, which any thread may change while a chain reads them."""

    def __init__(self, settings: ConnectionSettings) -> None:
        self.open_ended = settings.patient
        self._settings = settings
        #: Replaced and never changed, so that reading it takes no lock.
        self._members: dict[str, _Member] = {}
        self._ids = count()
        self._lock = threading.Lock()

    def add(self, camera: Camera | str) -> str:
        camera = Camera(camera) if isinstance(camera, str) else camera
        with self._lock:
            if len(self._members) == MAX_CAMERAS:
                raise ValueError(f"there are more than {MAX_CAMERAS} cameras, the limit")
            if camera.has_own_name and camera.name in self._members:
                raise ValueError(f"two cameras are called {camera.name}")
            names = (camera.name if n == 1 else f"{camera.name}#{n}" for n in count(1))
            name = next(name for name in names if name not in self._members)
            number = next(self._ids)
            connection = Connection(camera, name, number, self._settings)
            member = _Member(connection, LiveFeed(name, number, connection.run))
            self._members = self._members | {name: member}
        return name

    def remove(self, name: str) -> None:
        with self._lock:
            if name not in self._members:
                raise ValueError(f"no camera has that name: choose from {', '.join(self._members)}")
            self._members = {other: own for other, own in self._members.items() if other != name}

    def current(self) -> list[LiveFeed[Frame]]:
        return [member.feed for member in self._members.values()]

    def status(self) -> dict[str, CameraStatus]:
        return {name: member.connection.status for name, member in self._members.items()}


class Cameras(FrameSource):
    """Live cameras, each of which reconnects for as long as the chain runs.

    Args:
        cameras: Addresses, or ``Camera`` objects.
        fps: Analyse at most this many frames a second of each.
        skip_quiet: Analyse a still scene only two or three times a second.
    """

    several = True
    live: CameraSet

    def __init__(
        self, *cameras: Camera | str, fps: float | None = None, skip_quiet: bool = True
    ) -> None:
        self.live = CameraSet(ConnectionSettings(Sampling(fps), None, skip_quiet, patient=True))
        for camera in cameras:
            self.add(camera)

    def add(self, camera: Camera | str) -> str:
        """Also while running. Returns the name that its results carry."""
        return self.live.add(camera)

    def remove(self, name: str) -> None:
        self.live.remove(name)

    def status(self) -> dict[str, CameraStatus]:
        return self.live.status()
