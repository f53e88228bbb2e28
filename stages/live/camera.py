"""One camera: where it is, and how to open it."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import av
import certifi
import numpy as np
from av.container import InputContainer
from numpy.typing import ArrayLike

from facereel.stages.face.detectors import check_min_face
from facereel.stages.geometry import Floats
from facereel.stages.live.address import Address
from facereel.stages.video.picture import MAX_VIDEO_PIXELS

SCHEMES = ("rtsp", "rtsps", "http", "https")
WEBCAM = re.compile(r"webcam:(.+)|(/dev/(?:video\d+|v4l/.+))")
#: FFmpeg's device format, and how it spells a device's number or name.
WEBCAM_DRIVERS = {"darwin": ("avfoundation", "{}:none"), "win32": ("dshow", "video={}")}
NETWORK_SECONDS = 3
NO_VIDEO = "no video came in time"
WRONG_LOGIN = "the user name or password was refused"
#: For each kind of failure. FFmpeg's own messages hold the whole URL.
REASONS: tuple[tuple[type[Exception] | tuple[type[Exception], ...], str], ...] = (
    ((av.HTTPUnauthorizedError, av.HTTPForbiddenError), WRONG_LOGIN),
    (av.HTTPNotFoundError, "the server has no stream at that path"),
    (FileNotFoundError, "there is no such device"),
    (ConnectionRefusedError, "the connection was refused"),
    ((TimeoutError, av.ExitError, av.InvalidDataError), NO_VIDEO),
)


def is_camera(source: object) -> bool:
    if isinstance(source, str):
        return bool(WEBCAM.fullmatch(source)) or (
            source.lower().partition("://")[0] in SCHEMES and "://" in source
        )
    return isinstance(source, Camera)


class Camera:
    """An RTSP, RTSPS or HTTP MJPEG address, or a webcam: ``webcam:0``, ``/dev/video0``.

    Args:
        name: What results call it. The default is its host and port.
        user, password: Instead of those in the address. They need no escaping.
        zones: Polygons by name, with x and y from 0 to 1. Faces outside all of them are ignored.
        min_face: Look for faces this many pixels wide, and ignore smaller ones.
        ca_file: The certificate to trust, for a camera that signs its own.
    """

    def __init__(
        self,
        url: str,
        name: str | None = None,
        *,
        user: str | None = None,
        password: str | None = None,
        zones: Mapping[str, ArrayLike] | None = None,
        min_face: float | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        webcam = WEBCAM.fullmatch(url)
        self._place = (
            (webcam[1] or webcam[2])
            if webcam
            else Address.parse(url, SCHEMES).with_login(user, password)
        )
        self.name = name or (url if webcam else str(self._place))
        self.has_own_name = bool(name)
        self.zones = {zone: _polygon(zone, corners) for zone, corners in (zones or {}).items()}
        check_min_face(min_face)
        self.min_face = min_face
        self._ca_file = Path(ca_file or certifi.where()).expanduser().absolute()
        if not self._ca_file.is_file():
            raise ValueError(f"the certificate {ca_file} does not exist")

    def open(self, interruptible: bool) -> InputContainer:
        """What this raises or returns shows the password: pass errors through ``reason_for``.

        PyAV's own timeout can end any wait, but takes the GIL at every read, so it is optional.
        """
        options = {"max_pixels": str(MAX_VIDEO_PIXELS), "analyzeduration": "1"}
        if isinstance(self._place, str):
            on_linux = "/dev/video{}" if self._place.isdecimal() else "{}"
            driver, spelling = WEBCAM_DRIVERS.get(sys.platform, ("v4l2", on_linux))
            return av.open(spelling.format(self._place), "r", driver, options)
        options |= {
            "timeout": str(NETWORK_SECONDS * 10**6),
            "tls_verify": "1",
            "ca_file": str(self._ca_file),
            "protocol_whitelist": "rtsp,rtsps,rtp,http,https,tcp,tls",
        }
        if is_rtsp := self._place.scheme.startswith("rtsp"):
            # Sound that keeps flowing would hide a stalled picture from the timeout.
            options |= {"rtsp_transport": "tcp", "allowed_media_types": "video"}
        else:
            options["use_wallclock_as_timestamps"] = "1"  # MJPEG has none of its own.
        return av.open(
            self._place.with_secrets(),
            "r",
            "rtsp" if is_rtsp else "mpjpeg",
            options,
            metadata_errors="replace",
            timeout=NETWORK_SECONDS if interruptible else None,
        )

    def reason_for(self, error: Exception) -> str:
        for kinds, reason in REASONS:
            if isinstance(error, kinds):
                return reason
        reason = str(getattr(error, "strerror", None) or type(error).__name__).lower()
        if isinstance(self._place, Address) and self._place.scheme.endswith("s"):
            return f"{reason}: if it signs its own certificate, give that as ca_file"
        return reason

    def __repr__(self) -> str:
        return f"Camera({self.name!r})"


def _polygon(name: str, corners: ArrayLike) -> Floats:
    try:
        polygon = np.array(corners, np.float32)
    except (TypeError, ValueError):
        polygon = np.empty(0, np.float32)
    if polygon.shape[1:] != (2,) or len(polygon) < 3 or not ((polygon >= 0) & (polygon <= 1)).all():
        raise ValueError(f"the zone {name} needs three or more [x, y] corners, each from 0 to 1")
    return polygon
