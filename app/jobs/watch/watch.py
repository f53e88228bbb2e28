"""Cameras in, events out."""

import logging
import os
import threading
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from pathlib import Path
from time import monotonic
from typing import BinaryIO, Unpack

from facereel.jobs.library.sources import claim_recognizer
from facereel.jobs.library.store import Store
from facereel.jobs.watch.delivery import Delivery, Receiver
from facereel.jobs.watch.monitor import Monitor
from facereel.jobs.watch.receivers import JsonLines, Mqtt, VisitArchive, Webhook
from facereel.jobs.watch.server import Server, parse_listener
from facereel.stages.face.standard import FaceOptions, open_recognizer, standard_stages
from facereel.stages.identity.gallery import Gallery
from facereel.stages.identity.identify import Identify
from facereel.stages.live.camera import Camera
from facereel.stages.live.cameras import Cameras
from facereel.stages.live.events import Event
from facereel.stages.live.visits import Visits
from facereel.stages.live.zones import Zones

logger = logging.getLogger("facereel")

#: Seconds between a track's embeddings: a passer-by must give several views.
VIEW_INTERVAL = 0.4
GALLERY_CHECK_SECONDS = 2
EXPIRY_CHECK_SECONDS = 3600
#: How long receivers get, at the end, to take what is waiting.
LAST_DELIVERY_SECONDS = 0.7


class Watch:
    """Iterate it for each ``Event``, until ``stop`` is called or the loop is left.

    Args:
        cameras: Addresses or ``Camera`` objects. ``watch.cameras`` adds and removes them later.
        gallery: A folder of people to name. Changes to it apply while running.
        linger: Seconds for which someone out of sight has not yet left.
        output, webhook, mqtt: A binary file, and addresses, to send events to as well.
        library: A library to keep visits in; those of strangers for ``retain`` days.
        serve: A port, or ``host:port``, for the page. Beyond loopback it needs a ``token``.
        options: Those of ``face_stages``.
    """

    def __init__(
        self,
        *cameras: Camera | str,
        gallery: str | os.PathLike[str] | None = None,
        threshold: float | None = None,
        linger: float = 10.0,
        snapshots: bool = False,
        fps: float | None = None,
        skip_quiet: bool = True,
        output: BinaryIO | None = None,
        webhook: str | None = None,
        mqtt: str | None = None,
        library: str | os.PathLike[str] | None = None,
        retain: float = 30.0,
        serve: int | str | None = None,
        token: str | None = None,
        **options: Unpack[FaceOptions],
    ) -> None:
        if not retain > 0:
            raise ValueError(f"strangers must be kept for more than 0 days, not {retain}")
        if threshold is not None and gallery is None:
            raise ValueError("a threshold goes with a gallery folder")
        self.cameras = Cameras(*cameras, fps=fps, skip_quiet=skip_quiet)
        self._token = token or os.environ.get("FACEREEL_TOKEN")
        self._listener = None if serve is None else parse_listener(serve, self._token)
        #: Whether the run ended because the reader of ``output`` went away.
        self.output_closed = False
        self._receivers: list[Receiver] = [JsonLines(output, self._on_closed)] if output else []
        self._receivers += [kind(url) for kind, url in ((Webhook, webhook), (Mqtt, mqtt)) if url]
        self._chores: list[tuple[float, Callable[[], object]]] = []

        detect, track, *describe = standard_stages("track", VIEW_INTERVAL, **options)
        stages = [detect, track, Zones(), *describe]
        if gallery is not None:
            people = Gallery(gallery, threshold=threshold, **options)
            if not people.names:
                logger.warning("%s holds nobody yet, so everyone is unknown", gallery)
            stages.append(Identify(people))
            self._chores.append((GALLERY_CHECK_SECONDS, people.refresh))
        if library is not None:
            with closing(Store(Path(library).expanduser(), create=True)) as store:
                claim_recognizer(store, open_recognizer(options), write=True)
            self._receivers.append(archive := VisitArchive(store, retain))
            self._chores.append((EXPIRY_CHECK_SECONDS, archive.erase_expired))
        self.chain = self.cameras | stages | Visits(linger, snapshots=snapshots)
        self.monitor = Monitor(self.chain, self.cameras)

    def __iter__(self) -> Generator[Event, None, None]:
        with ExitStack() as running:
            if self._listener:
                running.enter_context(closing(Server(self._listener, self.monitor, self._token)))
            self.monitor.deliveries = deliveries = [Delivery(each) for each in self._receivers]
            running.callback(_finish, deliveries)
            ended = threading.Event()
            running.callback(ended.set)
            for chore in self._chores:
                threading.Thread(target=_repeat, args=(*chore, ended), daemon=True).start()
            for entry in running.enter_context(closing(self.chain.events())):
                self.monitor.see(entry)
                if isinstance(entry, Event):
                    for delivery in deliveries:
                        delivery.put(entry)
                    yield entry

    def stop(self) -> None:
        """From any thread: end the open visits, deliver their events, and finish the loop."""
        self.chain.stop()

    def _on_closed(self) -> None:
        self.output_closed = True
        self.stop()

    def __repr__(self) -> str:
        return f"Watch({', '.join(self.cameras.status())})"


def _repeat(seconds: float, chore: Callable[[], object], ended: threading.Event) -> None:
    while not ended.wait(seconds):
        try:
            chore()
        except (OSError, RuntimeError) as error:
            logger.warning("%s", error)


def _finish(deliveries: list[Delivery]) -> None:
    deadline = monotonic() + LAST_DELIVERY_SECONDS
    for delivery in deliveries:
        delivery.hurry()
    for delivery in deliveries:
        delivery.close(deadline)
