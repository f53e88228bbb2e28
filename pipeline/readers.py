"""The threads that read a source's feeds."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Generic, TypeVar

from facereel.pipeline.channel import Aborted, ByteBudget, Channel
from facereel.pipeline.errors import DamagedSourceError, SourceError, StageError
from facereel.pipeline.markers import Marker, Outcome, SourceEnded, SourceStarted
from facereel.pipeline.source import Feed, Source
from facereel.pipeline.stats import Meter

T = TypeVar("T")

#: A burst is kept small enough for this many to share the byte budget, one to a worker.
BURSTS_IN_FLIGHT = 3
MAX_BURST_SECONDS = 0.1


@dataclass
class _Burst(Generic[T]):
    entries: list[T | Marker]
    items: int = 0
    nbytes: int = 0
    seconds: float = 0.0
    #: Reported once the entries before it have been sent.
    error: Exception | None = None


class Readers(Generic[T]):
    """Feeds are opened side by side, start in the order given, and share ``parallel`` lanes."""

    def __init__(
        self,
        source: Source[T],
        outbox: Channel[T],
        budget: ByteBudget,
        fail: Callable[[BaseException], None],
    ) -> None:
        self.meter = Meter(source.name, workers=source.parallel)
        self.threads = [
            threading.Thread(target=self._work, name=f"facereel-{source.name}", daemon=True)
            for _ in range(max(source.readers, source.parallel))
        ]
        self._source, self._outbox, self._budget, self._fail = source, outbox, budget, fail
        self._feeds = enumerate(source.feeds())
        self._feeds_lock = threading.Lock()
        self._turn = threading.Condition()
        self._next_position = 0
        self._free_lanes = source.parallel
        self._running = len(self.threads)
        self._stopping = False

    def stop(self) -> None:
        """Start no more feeds, and end those under way after their current item."""
        with self._turn:
            self._stopping = True
            self._turn.notify_all()
            if self._free_lanes == self._source.parallel:
                self._outbox.end()

    def _work(self) -> None:
        try:
            while not self._stopping:
                with self._feeds_lock:
                    position, feed = next(self._feeds, (0, None))
                if feed is None:
                    break
                self._read(position, feed)
        except Aborted:
            self.stop()
        except BaseException as error:
            self._halt(error)
        with self._turn:
            self._running -= 1
            if not self._running:
                self._feeds = enumerate(())  # Lets go of the last feed and all that it holds.
                self._outbox.end()

    def _halt(self, error: BaseException) -> None:
        self._fail(StageError(self._source.name, error))
        self.stop()

    def _read(self, position: int, feed: Feed[T]) -> None:
        with closing(self._entries(feed)) as entries:
            # The first entry goes alone: it is all that a feed waiting for its turn may hold.
            burst = self._gather(entries, 1)
            with self._lane(position):
                burst.entries.insert(0, SourceStarted(feed.name, feed.id))
                self._send(burst)
                self._pass_turn()
                while (burst := self._gather(entries, self._source.burst)).entries or burst.error:
                    self._send(burst)

    def _entries(self, feed: Feed[T]) -> Generator[T | Marker, None, None]:
        """A feed's entries, then how it ended."""
        outcome: Outcome = "finished"
        failure = None
        try:
            with closing(feed.read()) as entries:
                for entry in entries:
                    yield entry
                    if self._stopping:
                        outcome = "stopped"
                        break
        except SourceError as error:
            # A fresh exception: the traceback of this one would keep a decoder alive.
            failure = type(error)(error.source, error.reason)
            outcome = "damaged" if isinstance(error, DamagedSourceError) else "failed"
        yield SourceEnded(feed.name, feed.id, outcome, failure)

    def _gather(self, entries: Iterator[T | Marker], max_items: int) -> _Burst[T]:
        burst: _Burst[T] = _Burst([])
        asked = perf_counter()
        max_bytes = self._budget.limit / (BURSTS_IN_FLIGHT * self._source.parallel)
        try:
            for entry in entries:
                burst.entries.append(entry)
                if isinstance(entry, Marker):
                    break
                burst.items += 1
                burst.nbytes += (nbytes := self._source.weigh(entry))
                is_full = burst.items == max_items or burst.nbytes + nbytes > max_bytes
                if is_full or perf_counter() - asked > MAX_BURST_SECONDS:
                    break
        except Exception as error:
            burst.error = error
        burst.seconds = perf_counter() - asked
        return burst

    def _send(self, burst: _Burst[T]) -> None:
        ready = perf_counter()
        self._budget.wait_for_room(burst.nbytes)
        self._outbox.put(burst.entries)
        burst.entries.clear()
        self.meter.add(burst.items, burst.items, 0.0, burst.seconds, perf_counter() - ready, 0.0)
        if burst.error:
            self._halt(burst.error)
            raise Aborted

    @contextmanager
    def _lane(self, position: int) -> Iterator[None]:
        with self._turn:
            self._turn.wait_for(
                lambda: self._stopping or (self._next_position == position and self._free_lanes)
            )
            if self._stopping:
                raise Aborted
            self._free_lanes -= 1
        try:
            yield
        finally:
            with self._turn:
                self._free_lanes += 1
                self._turn.notify_all()
                if self._stopping:
                    self.stop()

    def _pass_turn(self) -> None:
        with self._turn:
            self._next_position += 1
            self._turn.notify_all()
