"""The threads that read a source's feeds."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from time import perf_counter
from typing import Generic, TypeVar

from facereel.pipeline.channel import Aborted, Channel
from facereel.pipeline.errors import DamagedSourceError, SourceError, StageError
from facereel.pipeline.markers import Marker, Outcome, SourceEnded, SourceStarted
from facereel.pipeline.source import Feed, Source
from facereel.pipeline.stats import Meter

T = TypeVar("T")


class Readers(Generic[T]):
    """Feeds are opened side by side, start in the order given, and share ``parallel`` lanes."""

    def __init__(
        self, source: Source[T], outbox: Channel[T], fail: Callable[[BaseException], None]
    ) -> None:
        self.meter = Meter(source.name, workers=source.parallel)
        self.threads = [
            threading.Thread(target=self._work, name=f"facereel-{source.name}", daemon=True)
            for _ in range(max(source.readers, source.parallel))
        ]
        self._source, self._outbox, self._fail = source, outbox, fail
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
            self._halt()
        except BaseException as error:
            self._halt(error)
        with self._turn:
            self._running -= 1
            if not self._running:
                self._outbox.end()

    def _halt(self, error: BaseException | None = None) -> None:
        if error is not None:
            self._fail(StageError(self._source.name, error))
        self.stop()

    def _read(self, position: int, feed: Feed[T]) -> None:
        with closing(self._entries(feed)) as entries:
            asked = perf_counter()
            first = next(entries)
            busy = perf_counter() - asked
            with self._lane(position):
                self._outbox.put([SourceStarted(feed.name, feed.id)])
                try:
                    self._send(first, busy)
                finally:
                    self._pass_turn()
                del first  # It may be large, and the feed long.
                asked = perf_counter()
                for entry in entries:
                    self._send(entry, perf_counter() - asked)
                    asked = perf_counter()

    def _entries(self, feed: Feed[T]) -> Generator[T | Marker | BaseException, None, None]:
        """A feed's entries, then how it ended. Never empty, and never raises out of turn."""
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
        except Exception as error:
            yield error
        yield SourceEnded(feed.name, feed.id, outcome, failure)

    def _send(self, entry: T | Marker | BaseException, busy: float) -> None:
        if isinstance(entry, BaseException):
            self._halt(entry)
            raise Aborted
        ready = perf_counter()
        self._outbox.put([entry])
        count = int(not isinstance(entry, Marker))
        self.meter.add(count, count, 0.0, busy, perf_counter() - ready, 0.0)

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
