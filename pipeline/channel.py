"""The bounded queue in front of each stage."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from facereel.pipeline.markers import Marker

T = TypeVar("T")


class Aborted(Exception):  # noqa: N818 - a signal to unwind, not an error
    """Raised in any thread that uses a channel after ``abort``."""


class Batch(NamedTuple, Generic[T]):
    entries: list[T | Marker]
    items: list[T]
    nbytes: int
    #: Position among the batches taken from one channel.
    ticket: int
    #: How full the channel was, from 0 to 1.
    fill: float


class ByteBudget:
    """The bytes and items held by all of a run's channels. Only the source waits for room in it.

    One bound for the whole run lets the memory go to whichever stage has the backlog.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._held = self._items = 0
        self._changed = threading.Condition()

    def add(self, nbytes: int, items: int) -> None:
        if nbytes or items:
            with self._changed:
                self._held += nbytes
                self._items += items
                if items < 0:
                    self._changed.notify_all()

    def wait_for_room(
        self, nbytes: int, max_items: float = math.inf, timeout: float | None = None
    ) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: self._held <= max(self.limit - nbytes, 0) and self._items < max_items,
                timeout,
            )


class Channel(Generic[T]):
    """Bounded in entries and in bytes, but an empty channel always admits one entry.

    Entries count against the bounds until they are released, not only until they are taken,
    so the bounds also cover what a stage's workers have in hand.
    """

    def __init__(self, max_entries: int, budget: ByteBudget, weigh: Callable[[T], int]) -> None:
        self._max_entries = max_entries
        self._budget = budget
        self._weigh = weigh
        self._waiting: deque[tuple[T | Marker, int]] = deque()
        self._entries = 0
        self._items = 0
        self._bytes = 0
        self._tickets = 0
        self._ended = False
        self._aborted = False
        self._lock = threading.Lock()
        self._has_room = threading.Condition(self._lock)
        self._has_entries = threading.Condition(self._lock)

    def put(self, entries: Iterable[T | Marker]) -> None:
        weighed = [
            (entry, 0 if isinstance(entry, Marker) else self._weigh(entry)) for entry in entries
        ]
        with self._lock:
            for entry, nbytes in weighed:
                while not self._aborted and not self._admits(nbytes):
                    self._has_entries.notify()
                    self._has_room.wait()
                if self._aborted:
                    raise Aborted
                self._waiting.append((entry, nbytes))
                self._entries += 1
                self._bytes += nbytes
                is_item = not isinstance(entry, Marker)
                self._items += is_item
                self._budget.add(nbytes, is_item)
            self._has_entries.notify()

    def _admits(self, nbytes: int) -> bool:
        return not self._entries or (
            self._entries < self._max_entries and self._bytes + nbytes <= self._budget.limit
        )

    def take(self, max_items: int) -> Batch[T] | None:
        """Wait for one entry, then take what is there. None means that the input has ended."""
        with self._lock:
            while not self._waiting:
                if self._aborted:
                    raise Aborted
                if self._ended:
                    return None
                self._has_entries.wait()
            fill = min(
                1.0, max(self._entries / self._max_entries, self._bytes / self._budget.limit)
            )
            entries: list[T | Marker] = []
            items: list[T] = []
            total = 0
            while self._waiting and len(items) < max_items:
                entry, nbytes = self._waiting.popleft()
                entries.append(entry)
                total += nbytes
                if not isinstance(entry, Marker):
                    items.append(entry)
            if self._waiting:
                self._has_entries.notify()
            self._tickets += 1
            return Batch(entries, items, total, self._tickets - 1, fill)

    def release(self, batch: Batch[T]) -> None:
        with self._lock:
            self._entries -= len(batch.entries)
            self._bytes -= batch.nbytes
            self._items -= len(batch.items)
            if not self._aborted:
                self._budget.add(-batch.nbytes, -len(batch.items))
            self._has_room.notify_all()

    def end(self) -> None:
        """No more will be put. What is waiting is still handed out."""
        with self._lock:
            self._ended = True
            self._has_entries.notify_all()

    def abort(self) -> None:
        """Discard what is waiting and wake every thread."""
        with self._lock:
            if not self._aborted:
                self._budget.add(-self._bytes, -self._items)
            self._aborted = True
            self._waiting.clear()
            self._has_entries.notify_all()
            self._has_room.notify_all()
