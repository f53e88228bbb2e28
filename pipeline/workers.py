"""The threads that run one stage."""

import threading
from collections.abc import Callable
from itertools import groupby
from time import perf_counter
from typing import Generic, NamedTuple, TypeVar

from facereel.pipeline.channel import Aborted, Batch, Channel
from facereel.pipeline.errors import StageError
from facereel.pipeline.markers import Marker
from facereel.pipeline.stage import Stage
from facereel.pipeline.stats import Meter

T = TypeVar("T")

#: Slow items get smaller batches, so that workers share the load and a run ends promptly.
LONGEST_CALL_SECONDS = 0.25


class _Done(NamedTuple, Generic[T]):
    batch: Batch[T]
    results: list[T | Marker]
    #: Raised in turn, so that everything before it is delivered.
    failure: BaseException | None


class Workers(Generic[T]):
    """Workers take batches side by side, and they are handed on in the order they were taken.

    One that finishes early leaves its batch for the slower one to send, and takes the next.
    """

    def __init__(
        self,
        stage: Stage[T],
        inbox: Channel[T],
        outbox: Channel[T],
        fail: Callable[[BaseException], None],
    ) -> None:
        self.meter = Meter(stage.name, stage.engine, stage.workers)
        self.threads = [
            threading.Thread(target=self._work, name=f"facereel-{stage.name}", daemon=True)
            for _ in range(stage.workers)
        ]
        self._stage, self._inbox, self._outbox, self._fail = stage, inbox, outbox, fail
        self._lock = threading.Lock()
        # Until the pace is known, a slow item must not keep others from an idle worker.
        self._batch_limit = stage.batch_size if stage.workers == 1 else 1
        self._unsent: dict[int, _Done[T]] = {}
        self._next_ticket = 0
        self._running = stage.workers

    def _work(self) -> None:
        try:
            while self._step():
                pass
            with self._lock:
                self._running -= 1
                if self._running:
                    return
            self._outbox.put(self._stage.flush())
        except Aborted:
            return
        except BaseException as error:
            self._fail(StageError(self._stage.name, error))
        self._outbox.end()

    def _step(self) -> bool:
        idle = perf_counter()
        batch = self._inbox.take(self._batch_limit)
        if batch is None:
            return False
        taken = perf_counter()
        results: list[T | Marker] = []
        failure = None
        try:
            self._process(batch, results)
        except BaseException as error:
            failure = error
        done = perf_counter()
        if batch.items:
            affordable = int(LONGEST_CALL_SECONDS * len(batch.items) / max(done - taken, 1e-9))
            self._batch_limit = min(max(affordable, 1), self._stage.batch_size)
        self._send_in_order(_Done(batch, results, failure))

        passed = sum(not isinstance(entry, Marker) for entry in results)
        blocked = perf_counter() - done
        self.meter.add(len(batch.items), passed, taken - idle, done - taken, blocked, batch.fill)
        return True

    def _send_in_order(self, finished: _Done[T]) -> None:
        with self._lock:
            self._unsent[finished.batch.ticket] = finished
            due = self._unsent.pop(self._next_ticket, None)
        while due:
            self._outbox.put(due.results)
            if due.failure is not None:
                raise due.failure
            self._inbox.release(due.batch)
            with self._lock:
                self._next_ticket += 1
                due = self._unsent.pop(self._next_ticket, None)

    def _process(self, batch: Batch[T], results: list[T | Marker]) -> None:
        stage = self._stage
        if stage.stateless:
            if batch.items and stage.process(batch.items) is not None:
                raise TypeError("a stateless stage changes its items in place and returns None")
            results += batch.entries
            return
        for _, run in groupby(batch.entries, lambda entry: isinstance(entry, Marker)):
            items = []
            for entry in run:
                if isinstance(entry, Marker):
                    results += stage.on_marker(entry)
                else:
                    items.append(entry)
            if items:
                output = stage.process(items)
                results += items if output is None else output
