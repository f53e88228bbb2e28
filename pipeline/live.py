"""Feeds that cannot be made to wait: take from each in turn, and drop what grows old."""

import threading
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from time import perf_counter
from typing import Generic, Protocol, TypeVar

from facereel.pipeline.channel import Aborted, ByteBudget, Channel
from facereel.pipeline.errors import SourceError, StageError
from facereel.pipeline.markers import Marker, SourceEnded, SourceStarted
from facereel.pipeline.stats import Meter

T = TypeVar("T")

#: An item that has waited this long is dropped, if its feed has a newer one.
MAX_WAIT_SECONDS = 0.15
#: As many items are let into the stages as they get through in this long.
IN_FLIGHT_SECONDS = 0.12
MIN_IN_FLIGHT = 2
POLL_SECONDS = 0.05
STOP_PATIENCE_SECONDS = 0.6


class Inlet(Generic[T]):
    """Where one feed leaves its entries. Nothing here ever blocks, and any thread may call it."""

    def __init__(self, arrived: threading.Condition) -> None:
        #: Set when the feed must return.
        self.stopped = threading.Event()
        self.dropped = self._dropped_by_take = 0
        self._arrived = arrived
        self._waiting: deque[tuple[float, Callable[[], T] | Marker]] = deque()
        self._ended = self._is_behind = False

    def offer(self, make: Callable[[], T]) -> None:
        """``make`` is called only if the item is not dropped, so costly work belongs in it."""
        with self._arrived:
            self._append(make)
            self._drop_if_behind()

    def _drop_if_behind(self) -> None:
        """Once one item has waited too long, only the newest is worth having."""
        items = [entry for entry in self._waiting if not isinstance(entry[1], Marker)]
        if items and (self._is_behind or items[0][0] < perf_counter() - MAX_WAIT_SECONDS):
            self._is_behind = True
            for stale in items[:-1]:
                self._waiting.remove(stale)
                self.dropped += 1

    def count_dropped(self) -> None:
        """For an item that the feed itself had to let go."""
        with self._arrived:
            self.dropped += 1

    def mark(self, marker: Marker) -> None:
        with self._arrived:
            self._append(marker)
            self._ended |= isinstance(marker, SourceEnded)

    def _append(self, entry: Callable[[], T] | Marker) -> None:
        if not self._ended:
            self._waiting.append((perf_counter(), entry))
            self._arrived.notify()

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    def take(self) -> Callable[[], T] | Marker:
        self._drop_if_behind()
        # Behind until an item is taken without another having been dropped for it.
        self._is_behind, self._dropped_by_take = self.dropped > self._dropped_by_take, self.dropped
        return self._waiting.popleft()[1]


@dataclass(frozen=True)
class LiveFeed(Generic[T]):
    """``run`` gets a thread of its own. Raising ``SourceError`` ends this feed alone."""

    name: str
    id: int
    run: Callable[[Inlet[T]], None]


class LiveFeeds(Protocol[T]):
    #: Whether a run goes on with no feed left, since more may come.
    open_ended: bool

    def current(self) -> Collection[LiveFeed[T]]:
        """Asked many times a second. New feeds are started, and missing ones stopped."""


class Dispatcher(Generic[T]):
    """Does for live feeds what ``Readers`` does for files."""

    def __init__(
        self,
        name: str,
        feeds: LiveFeeds[T],
        outbox: Channel[T],
        budget: ByteBudget,
        fail: Callable[[BaseException], None],
    ) -> None:
        self.meter = Meter(name)
        self.threads = [threading.Thread(target=self._work, name=f"facereel-{name}", daemon=True)]
        self._feeds, self._outbox, self._budget, self._fail = feeds, outbox, budget, fail
        self._arrived = threading.Condition()
        #: In the order of their turns.
        self._inlets: dict[LiveFeed[T], Inlet[T]] = {}
        self._started: set[LiveFeed[T]] = set()
        self._dropped: dict[LiveFeed[T], int] = {}
        self._sent_at: deque[float] = deque()
        self._stop_by: float | None = None

    def stop(self) -> None:
        self._stop_by = self._stop_by or perf_counter() + STOP_PATIENCE_SECONDS

    def _work(self) -> None:
        try:
            while self._follow_feeds():
                until = perf_counter() + POLL_SECONDS
                while (left := until - perf_counter()) > 0:
                    self._send_one(left)
        except Aborted:
            pass
        except BaseException as error:
            self._fail(StageError(self.meter.name, error))
        for inlet in self._inlets.values():
            inlet.stopped.set()
        self._outbox.end()

    def _follow_feeds(self) -> bool:
        """Returns whether the run goes on."""
        wanted = set() if self._stop_by else set(self._feeds.current())
        for feed in sorted(wanted - self._started, key=lambda feed: feed.id):
            self._inlets[feed] = inlet = Inlet[T](self._arrived)
            inlet.mark(SourceStarted(feed.name, feed.id))
            threading.Thread(
                target=self._run, args=(feed, inlet), name="facereel-feed", daemon=True
            ).start()
        self._started = wanted
        for feed in self._inlets.keys() - wanted:
            self._inlets[feed].stopped.set()
            if self._stop_by and perf_counter() > self._stop_by:
                self._inlets[feed].mark(SourceEnded(feed.name, feed.id, "stopped"))
        return bool(self._inlets) or (self._feeds.open_ended and not self._stop_by)

    def _run(self, feed: LiveFeed[T], inlet: Inlet[T]) -> None:
        try:
            feed.run(inlet)
        except SourceError as error:
            inlet.mark(SourceEnded(feed.name, feed.id, "failed", error.with_traceback(None)))
        except BaseException as error:
            self._fail(StageError(self.meter.name, error))
        inlet.mark(
            SourceEnded(feed.name, feed.id, "stopped" if inlet.stopped.is_set() else "finished")
        )

    def _send_one(self, timeout: float) -> None:
        asked = perf_counter()
        has_room = self._budget.wait_for_room(0, self._allowed_in_flight(), timeout)
        roomy = perf_counter()
        turn = self._next_turn(timeout) if has_room else None
        taken = perf_counter()
        sent = 0
        if turn:
            feed, entry = turn
            self._count_drops(feed)
            if isinstance(entry, SourceEnded):
                del self._inlets[feed], self._dropped[feed]
            sent = not isinstance(entry, Marker)
            self._outbox.put([entry if isinstance(entry, Marker) else entry()])
            self._sent_at += [taken] * sent
        self.meter.add(sent, sent, taken - roomy, perf_counter() - taken, roomy - asked, 0.0)

    def _next_turn(self, timeout: float) -> tuple[LiveFeed[T], Callable[[], T] | Marker] | None:
        with self._arrived:
            feed = self._arrived.wait_for(
                lambda: next((f for f, inlet in self._inlets.items() if not inlet.is_idle), None),
                timeout,
            )
            if feed is None:
                return None
            self._inlets[feed] = inlet = self._inlets.pop(feed)
            return feed, inlet.take()

    def _allowed_in_flight(self) -> float:
        """By Little's law this holds the time through the stages steady, however slow they are."""
        while self._sent_at and self._sent_at[0] < perf_counter() - 1:
            self._sent_at.popleft()
        # With too few for the feeds, the time would all go on waking threads for tiny batches.
        return max(len(self._sent_at) * IN_FLIGHT_SECONDS, len(self._inlets) / 2, MIN_IN_FLIGHT)

    def _count_drops(self, feed: LiveFeed[T]) -> None:
        dropped = self._inlets[feed].dropped
        self.meter.add_dropped(dropped - self._dropped.get(feed, 0))
        self._dropped[feed] = dropped
