"""The threads that run one stage."""

import threading
from collections.abc import Callable
from itertools import groupby
from time import perf_counter
from typing import Generic, TypeVar

from facereel.pipeline.channel import Aborted, Batch, Channel
from facereel.pipeline.errors import StageError
from facereel.pipeline.markers import Marker
from facereel.pipeline.stage import Stage
from facereel.pipeline.stats import Meter

T = TypeVar("T")

#: Slow items get smaller batches, so that workers share the load and a run ends promptly.
LONGEST_CALL_SECONDS = 0.25


class Workers(Generic[T]):
    """Workers take batches side by side and hand them on in the order they were taken."""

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
        self._turn = threading.Condition()
        self._batch_limit = stage.batch_size
        self._next_ticket = 0
        self._running = stage.workers
        self._halted = False

    def _work(self) -> None:
        try:
            while self._step():
                pass
            with self._turn:
                self._running -= 1
                if self._running or self._halted:
                    return
            self._outbox.put(self._stage.flush())
        except BaseException as error:
            with self._turn:
                first, self._halted = not self._halted, True
                self._turn.notify_all()
            if isinstance(error, Aborted) or not first:
                return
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
            failure = error  # Raised in turn, so that everything before it is delivered.
        done = perf_counter()
        if batch.items:
            affordable = int(LONGEST_CALL_SECONDS * len(batch.items) / max(done - taken, 1e-9))
            self._batch_limit = min(max(affordable, 1), self._stage.batch_size)

        with self._turn:
            while self._next_ticket != batch.ticket:
                if self._halted:
                    raise Aborted
                self._turn.wait()
            self._outbox.put(results)
            if failure is not None:
                raise failure
            self._next_ticket += 1
            self._turn.notify_all()
        self._inbox.release(batch)

        passed = sum(not isinstance(entry, Marker) for entry in results)
        blocked = perf_counter() - done
        self.meter.add(len(batch.items), passed, taken - idle, done - taken, blocked, batch.fill)
        return True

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
