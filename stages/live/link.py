"""Keep one camera connected, and its frames on one rising timeline."""

import logging
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic, thread_time
from time import time as now

import av
from av.container import InputContainer

from facereel.pipeline import Inlet, SourceError, SourceGap
from facereel.stages.frame import Frame
from facereel.stages.live.camera import WRONG_LOGIN, Camera
from facereel.stages.live.markers import CameraDown, CameraUp, Tick
from facereel.stages.live.pace import Backlog, DecodingLoad, Stillness
from facereel.stages.video.buffers import PictureBuffers
from facereel.stages.video.clock import NUDGE_SECONDS, Clock
from facereel.stages.video.container import video_stream
from facereel.stages.video.picture import PictureMaker
from facereel.stages.video.sampling import Sampling

logger = logging.getLogger("facereel")

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 2.5
#: Cameras lock an account after a few quick failures.
LOGIN_RETRY_SECONDS = 60
#: A connection is given up after this long without a packet; and without a first picture.
STALL_SECONDS, FIRST_PICTURE_SECONDS = 4, 20
TICK_SECONDS = 0.25
#: A camera's own timestamps are followed while they stay this near to the wall clock.
MAX_DRIFT_SECONDS = 1.0


@dataclass(frozen=True)
class LinkSettings:
    sampling: Sampling
    pixel_aspect: float | None
    skip_quiet: bool
    #: Whether to keep trying a camera that has never worked, instead of failing.
    patient: bool
    load: DecodingLoad = field(default_factory=DecodingLoad)


@dataclass
class CameraStatus:
    """Totals since the camera was added."""

    up: bool = False
    #: Why it is down.
    reason: str = ""
    connections: int = 0
    frames: int = 0
    #: Passed over because the scene was still, and because the machine was behind.
    quiet: int = 0
    dropped: int = 0


class _Connection:
    """Only its own thread touches a container: closing one from outside hangs or crashes."""

    def __init__(self) -> None:
        self.deadline = monotonic() + FIRST_PICTURE_SECONDS
        self.abandoned = self.gave_picture = False
        self.reason = "no video came in time"


class Link:
    """``run`` supervises; each connection reads on a thread of its own, which may get stuck."""

    def __init__(self, camera: Camera, name: str, source_id: int, settings: LinkSettings) -> None:
        self.camera, self.status = camera, CameraStatus()
        self._origin, self._settings = (name, source_id), settings

    def run(self, inlet: Inlet[Frame]) -> None:
        self._inlet, self._lock = inlet, threading.Lock()
        self._began, self._time, self._index = monotonic(), -NUDGE_SECONDS, -1
        self._has_timeline = False
        self._buffers = PictureBuffers()
        self.status = CameraStatus()
        pause, stuck = FIRST_RETRY_SECONDS, None
        while not inlet.stopped.is_set():
            connection = _Connection()
            # While one thread is stuck, others must be interruptible, or they would pile up.
            careful = bool(stuck and stuck.is_alive())
            reader = threading.Thread(
                target=self._read, args=(connection, careful), name="facereel-camera", daemon=True
            )
            reader.start()
            self._supervise(connection, reader)
            stuck = stuck if careful else reader
            if inlet.stopped.is_set() or self._is_over():
                reader.join(TICK_SECONDS)
                break
            if not (self._settings.patient or self.status.connections):
                raise SourceError(self._origin[0], connection.reason)
            self._went_down(connection.reason)
            pause = (
                FIRST_RETRY_SECONDS
                if connection.gave_picture
                else min(2 * pause, LONGEST_RETRY_SECONDS)
            )
            self._idle(LOGIN_RETRY_SECONDS if connection.reason == WRONG_LOGIN else pause)
        self.status.up = False

    def _supervise(self, connection: _Connection, reader: threading.Thread) -> None:
        while reader.is_alive() and monotonic() < connection.deadline and self._tick():
            reader.join(TICK_SECONDS)
        with self._lock:
            connection.abandoned = True

    def _idle(self, seconds: float) -> None:
        until = monotonic() + seconds
        while monotonic() < until and self._tick():
            self._inlet.stopped.wait(TICK_SECONDS)

    def _tick(self) -> bool:
        """Let the stages know the time, if no frame does. Returns whether to carry on."""
        with self._lock:
            if not self.status.up and self._has_timeline and self._inlet.is_idle:
                self._inlet.mark(Tick(*self._origin, self._advance(), now()))
            self.status.dropped = self._inlet.dropped
        return not (self._inlet.stopped.is_set() or self._is_over())

    def _is_over(self) -> bool:
        return self._settings.sampling.is_over(self._time)

    def _advance(self, time: float | None = None) -> float:
        if self._has_timeline:
            self._time = max(
                monotonic() - self._began if time is None else time, self._time + NUDGE_SECONDS
            )
        return max(self._time, 0.0)

    def _went_down(self, reason: str) -> None:
        earlier, self.status.reason, self.status.up = self.status.reason, reason, False
        level = logging.DEBUG if reason == earlier else logging.WARNING
        logger.log(level, "%s: %s; trying again", self._origin[0], reason)
        if not earlier:
            self._inlet.mark(CameraDown(*self._origin, self._advance(), now(), reason))

    def _read(self, connection: _Connection, interruptible: bool) -> None:
        try:
            with self.camera.open(interruptible) as container:
                self._deliver(connection, container)
            if connection.gave_picture:
                connection.reason = "the stream ended"
        except SourceError as error:
            connection.reason = error.reason
        except Exception as error:
            connection.reason = self.camera.reason_for(error)

    def _deliver(self, connection: _Connection, container: InputContainer) -> None:
        stream = video_stream(container, self._origin[0])
        stream.codec_context.thread_count = 1  # Each further thread holds a frame back.
        clock, stillness = Clock(stream), Stillness()
        aspect = self._settings.pixel_aspect or float(stream.sample_aspect_ratio or 1)
        maker, offset = None, 0.0
        slot: float | None = None
        for raw in self._decoded(connection, container, stream):
            maker = maker or PictureMaker(raw, aspect, self._buffers)
            own_time = clock.time_of(raw)
            with self._lock:
                if connection.abandoned:
                    return
                if not self._has_timeline:
                    self._began, self._has_timeline = monotonic(), True
                drift = monotonic() - self._began - own_time - offset
                if (self.status.connections and not connection.gave_picture) or abs(
                    drift
                ) > MAX_DRIFT_SECONDS:
                    offset += drift
                time = self._advance(own_time + offset)
                if not connection.gave_picture:
                    self._came_up(connection, time)
                self._index += 1
                self.status.frames += 1
                earlier, slot = slot, self._settings.sampling.slot(time)
                if slot in (None, earlier):
                    continue
                if self._settings.skip_quiet and stillness.can_skip(raw, time):
                    self.status.quiet += 1
                else:
                    self._inlet.offer(partial(self._frame, maker, raw, self._index, time, now()))

    def _came_up(self, connection: _Connection, time: float) -> None:
        if self.status.connections:
            self._inlet.mark(SourceGap(*self._origin))
        self._inlet.mark(CameraUp(*self._origin, time, now(), self.camera))
        connection.gave_picture = self.status.up = True
        self.status.connections += 1
        self.status.reason = ""

    def _decoded(
        self, connection: _Connection, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        load = self._settings.load
        backlog, stamp, asked, used = Backlog(load), None, monotonic(), thread_time()
        for packet in container.demux(stream):
            arrived = monotonic()
            if connection.abandoned:
                return
            frames: list[av.VideoFrame] = []
            if backlog.must_skip(packet.is_keyframe, self._inlet.dropped):
                self._inlet.count_dropped()
                self.status.frames += 1
                self._index += 1
            else:
                with suppress(av.FFmpegError):  # A lost packet spoils one frame, not the stream.
                    frames = stream.codec_context.decode(packet)
            done, earlier, used = monotonic(), used, thread_time()
            load.add(used - earlier)
            if packet.dts is not None:
                played = float((packet.dts - (stamp or packet.dts)) * packet.time_base)
                backlog.add(done - asked, done - arrived, max(played, 0))
                stamp = packet.dts
            asked = done
            if frames or connection.gave_picture:
                connection.deadline = done + STALL_SECONDS
            yield from frames

    def _frame(
        self, maker: PictureMaker, raw: av.VideoFrame, index: int, time: float, received: float
    ) -> Frame:
        image = maker.make(raw)
        return Frame(
            *self._origin, index, time, image, received=received, min_face=self.camera.min_face
        )
