"""Hand events to a receiver that may be slow or absent, without ever waiting for it."""

import logging
import ssl
import threading
from collections import deque
from time import monotonic
from typing import Protocol

from facereel.stages.live.events import Event

logger = logging.getLogger("facereel")

MAX_WAITING = 1000
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 10.0


class DeliveryError(Exception):
    """Its text is safe to show. ``final`` means that trying this event again is no use."""

    def __init__(self, reason: str, final: bool = False) -> None:
        super().__init__(reason)
        self.final = final


class Receiver(Protocol):
    name: str

    def send(self, event: Event) -> None:
        """Return once the event has arrived, or raise."""


class Delivery:
    """Events go in order, and each is tried until it arrives or a full buffer pushes it out."""

    def __init__(self, receiver: Receiver) -> None:
        self.name, self.lost = receiver.name, 0
        self._receiver = receiver
        self._waiting: deque[Event] = deque()
        self._changed = threading.Condition()
        self._closing = self._closed = False
        threading.Thread(target=self._work, name="facereel-delivery", daemon=True).start()

    def put(self, event: Event) -> None:
        with self._changed:
            if len(self._waiting) == MAX_WAITING:
                del self._waiting[1]  # The first is being tried.
                self._count_loss()
            self._waiting.append(event)
            self._changed.notify_all()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def hurry(self) -> None:
        """Cut any pause between attempts short, since the end is near."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()

    def close(self, deadline: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, deadline - monotonic())
            self._closed = True
            self.lost += len(self._waiting)
            self._waiting.clear()
            self._changed.notify_all()
        if self.lost:
            logger.warning("%s: events lost in all: %d", self.name, self.lost)

    def _count_loss(self) -> None:
        self.lost += 1
        if self.lost.bit_count() == 1:  # Ever more rarely.
            logger.warning("%s: events lost so far: %d", self.name, self.lost)

    def _work(self) -> None:
        pause = 0.0
        while event := self._next(pause):
            failure = self._attempt(event)
            if failure and not pause:
                logger.warning("%s: %s", self.name, failure)
            is_done = failure is None or failure.final
            pause = 0.0 if is_done else min(2 * pause or FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
            with self._changed:
                if is_done and not self._closed:
                    self._waiting.popleft()
                    if failure:
                        self._count_loss()
                    self._changed.notify_all()

    def _next(self, pause: float) -> Event | None:
        with self._changed:
            if self._closing:
                self._changed.wait_for(lambda: self._closed, min(pause, FIRST_RETRY_SECONDS))
            else:
                self._changed.wait_for(lambda: self._closing, pause)
            self._changed.wait_for(lambda: self._waiting or self._closed)
            return None if self._closed else self._waiting[0]

    def _attempt(self, event: Event) -> DeliveryError | None:
        try:
            self._receiver.send(event)
        except DeliveryError as error:
            return error
        except ssl.SSLCertVerificationError:
            return DeliveryError("its certificate is not trusted: name its own in SSL_CERT_FILE")
        except Exception as error:  # Only its kind: the text can hold an address's secrets.
            return DeliveryError(f"cannot deliver ({type(error).__name__})")
        return None
