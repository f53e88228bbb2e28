"""Ignore the faces that a camera's settings leave out."""

from collections.abc import Iterable
from dataclasses import dataclass
from types import MappingProxyType

import cv2
import numpy as np

from facereel.pipeline import Marker, SourceStarted
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats
from facereel.stages.live.camera import Camera
from facereel.stages.live.markers import CameraUp
from facereel.stages.per_source import PerSource


@dataclass
class _Setting:
    camera: Camera | None = None


class Zones(PerSource[_Setting]):
    """Drops faces under a camera's ``min_face`` or centred outside its zones; gives ``zone``."""

    needs = MappingProxyType({"faces": "add Detect() before it"})

    def start(self, source: SourceStarted) -> _Setting:
        return _Setting()

    def notice(self, state: _Setting, marker: Marker) -> Iterable[Marker]:
        if isinstance(marker, CameraUp):
            state.camera = marker.camera
        return (marker,)

    def process(self, frames: list[Frame]) -> None:
        for frame in frames:
            camera, faces = self.states[frame.source_id].camera, frame.faces
            if camera and camera.min_face and faces:
                faces = faces[
                    (faces.boxes[:, 2:] - faces.boxes[:, :2]).max(axis=1) >= camera.min_face
                ]
            if camera and camera.zones:
                centres = (
                    (faces.boxes[:, :2] + faces.boxes[:, 2:]) / 2 / (frame.width, frame.height)
                )
                zones = [_zone_at(centre, camera.zones) for centre in centres.clip(0, 1).tolist()]
                faces["zone"] = np.array(zones, object)
                faces = faces[np.array([zone is not None for zone in zones], bool)]
            frame.faces = faces


def _zone_at(point: list[float], zones: dict[str, Floats]) -> str | None:
    inside = (name for name, zone in zones.items() if cv2.pointPolygonTest(zone, point, False) >= 0)
    return next(inside, None)
