"""Keep one camera connected, and its frames on one rising timeline."""

import logging
import math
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
from facereel.stages.live.camera import NO_VIDEO, WRONG_LOGIN, Camera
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
#: A reader is stuck after this long without a packet, as FFmpeg gives up in six seconds; and after
#: this long without a first picture.
STALL_SECONDS, FIRST_PICTURE_SECONDS = 7, 20
TICK_SECONDS = 0.2
#: A camera's own timestamps are followed while they stay this near to the wall clock.
MAX_DRIFT_SECONDS = 1.0


@dataclass(frozen=True)
class ConnectionSettings:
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


@dataclass
class _Reader:
    """Only its own thread touches a container: closing one from outside hangs or crashes."""

    interruptible: bool
    abandoned: threading.Event = field(default_factory=threading.Event)
    deadline: float = math.inf
    #: Whether the present connection has.
    gave_picture: bool = False


class Connection:
    """One thread connects again and again. ``run`` watches it, and replaces it if it is stuck."""

    def __init__(
        self, camera: Camera, name: str, source_id: int, settings: ConnectionSettings
    ) -> None:
        self.camera, self.status = camera, CameraStatus()
        self._origin, self._settings = (name, source_id), settings

    def run(self, inlet: Inlet[Frame]) -> None:
        self._inlet, self._lock = inlet, threading.Lock()
        self._began, self._time, self._index = monotonic(), -NUDGE_SECONDS, -1
        self._has_timeline = False
        self._buffers = PictureBuffers()
        self.status = CameraStatus()
        stuck = None
        while self._tick():
            # While one thread is stuck, others must be interruptible, or they would pile up.
            reader = _Reader(interruptible=bool(stuck and stuck.is_alive()))
            thread = threading.Thread(
                target=self._keep_reading, args=(reader,), name="facereel-camera", daemon=True
            )
            thread.start()
            while self._tick() and monotonic() < reader.deadline:
                inlet.stopped.wait(TICK_SECONDS)
            if monotonic() >= reader.deadline:
                self._went_down(reader, NO_VIDEO)
            with self._lock:
                reader.abandoned.set()
            thread.join(TICK_SECONDS)
            stuck = stuck if reader.interruptible else thread
        self.status.up = False
        if self._has_failed():
            raise SourceError(self._origin[0], self.status.reason)

    def _tick(self) -> bool:
        """Let the stages know the time, if no frame does. Returns whether to carry on."""
        with self._lock:
            if not self.status.up and self._has_timeline and self._inlet.is_idle:
                self._inlet.mark(Tick(*self._origin, self._advance(), now()))
            self.status.dropped = self._inlet.dropped
        is_over = self._settings.sampling.is_over(self._time)
        return not (self._inlet.stopped.is_set() or is_over or self._has_failed())

    def _has_failed(self) -> bool:
        return bool(self.status.reason) and not (self._settings.patient or self.status.connections)

    def _advance(self, time: float | None = None) -> float:
        if self._has_timeline:
            self._time = max(
                monotonic() - self._began if time is None else time, self._time + NUDGE_SECONDS
            )
        return max(self._time, 0.0)

    def _went_down(self, reader: _Reader, reason: str) -> None:
        with self._lock:
            if reader.abandoned.is_set():
                return
            earlier, self.status.reason, self.status.up = self.status.reason, reason, False
            if not earlier:
                self._inlet.mark(CameraDown(*self._origin, self._advance(), now(), reason))
        if not self._has_failed():
            level = logging.DEBUG if reason == earlier else logging.WARNING
            logger.log(level, "%s: %s; trying again", self._origin[0], reason)

    def _keep_reading(self, reader: _Reader) -> None:
        pause = 0.0
        while not reader.abandoned.wait(pause):
            reader.deadline, reader.gave_picture = monotonic() + FIRST_PICTURE_SECONDS, False
            reason = self._read(reader)
            reader.deadline = math.inf
            self._went_down(reader, reason)
            pause = 0 if reader.gave_picture else 2 * pause
            pause = min(max(pause, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS)
            pause = LOGIN_RETRY_SECONDS if reason == WRONG_LOGIN else pause

    def _read(self, reader: _Reader) -> str:
        """One connection. Returns why it ended."""
        try:
            with self.camera.open(reader.interruptible) as container:
                self._deliver(reader, container)
        except SourceError as error:
            return error.reason
        except Exception as error:
            return self.camera.reason_for(error)
        return "the stream ended" if reader.gave_picture else NO_VIDEO

    def _deliver(self, reader: _Reader, container: InputContainer) -> None:
        stream = video_stream(container, self._origin[0])
        stream.codec_context.thread_count = 1  # Each further thread holds a frame back.
        clock, stillness = Clock(stream), Stillness()
        aspect = self._settings.pixel_aspect or float(stream.sample_aspect_ratio or 1)
        maker, offset = None, 0.0
        slot: float | None = None
        for raw in self._decoded(reader, container, stream):
            maker = maker or PictureMaker(raw, aspect, self._buffers)
            own_time = clock.time_of(raw)
            with self._lock:
                if reader.abandoned.is_set():
                    return
                if not self._has_timeline:
                    self._began, self._has_timeline = monotonic(), True
                drift = monotonic() - self._began - own_time - offset
                is_reconnected = self.status.connections and not reader.gave_picture
                if is_reconnected or abs(drift) > MAX_DRIFT_SECONDS:
                    offset += drift
                time = self._advance(own_time + offset)
                if not reader.gave_picture:
                    self._came_up(reader, time)
                self._index += 1
                self.status.frames += 1
                earlier, slot = slot, self._settings.sampling.slot(time)
                if slot in (None, earlier):
                    continue
                if self._settings.skip_quiet and stillness.can_skip(raw, time):
                    self.status.quiet += 1
                else:
                    self._inlet.offer(partial(self._frame, maker, raw, self._index, time, now()))

    def _came_up(self, reader: _Reader, time: float) -> None:
        if self.status.connections:
            self._inlet.mark(SourceGap(*self._origin))
        self._inlet.mark(CameraUp(*self._origin, time, now(), self.camera))
        reader.gave_picture = self.status.up = True
        self.status.connections += 1
        self.status.reason = ""

    def _decoded(
        self, reader: _Reader, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        load = self._settings.load
        backlog, stamp, asked, used = Backlog(load), None, monotonic(), thread_time()
        for packet in container.demux(stream):
            arrived = monotonic()
            if reader.abandoned.is_set():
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
            if frames or reader.gave_picture:
                reader.deadline = done + STALL_SECONDS
            yield from frames

    def _frame(
        self, maker: PictureMaker, raw: av.VideoFrame, index: int, time: float, received: float
    ) -> Frame:
        image = maker.make(raw)
        return Frame(
            *self._origin, index, time, image, received=received, min_face=self.camera.min_face
        )
