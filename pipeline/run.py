"""One run of a pipeline: its queues and threads, from start to shutdown."""

import atexit
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import Generic, TypeVar

from facereel.pipeline.channel import Aborted, ByteBudget, Channel
from facereel.pipeline.errors import ChainError, StageError
from facereel.pipeline.live import Dispatcher
from facereel.pipeline.markers import Marker
from facereel.pipeline.readers import Readers
from facereel.pipeline.source import Source
from facereel.pipeline.stage import Stage
from facereel.pipeline.stats import Meter, Stats
from facereel.pipeline.workers import Workers

T = TypeVar("T")

#: A queue has room for each item its stage can hold at once, so many times over: a feed of
#: one item brings two markers with it.
ENTRIES_PER_SLOT = 4
MIN_SLOTS = 2
#: A reader stuck in a blocking call cannot be interrupted, and is left to end by itself.
READER_PATIENCE_SECONDS = 1.0

_in_use: set[int] = set()


class Run(Generic[T]):
    def __init__(self, source: Source[T], stages: Sequence[Stage[T]]) -> None:
        """Open the stages in order, then start every thread."""
        with ExitStack() as opened:
            for stage in stages:
                if not stage.stateless:
                    if id(stage) in _in_use:
                        raise ChainError(
                            f"this {stage.name} is in use by another run: make a second"
                        )
                    _in_use.add(id(stage))
                    opened.callback(_in_use.remove, id(stage))
                try:
                    stage.open()
                except Exception as error:
                    error.add_note(f"raised while opening {stage.name}")
                    raise
                opened.callback(_close, stage)

            budget = ByteBudget(source.max_bytes)
            slots = [max(stage.batch_size * stage.workers, MIN_SLOTS) for stage in stages]
            self._channels = [
                Channel(count * ENTRIES_PER_SLOT, budget, source.weigh)
                for count in [*slots, MIN_SLOTS]
            ]
            ends = (self._channels[0], budget, partial(self._fail, 0))
            self._readers = (
                Dispatcher(source.name, source.live, *ends)
                if source.live
                else Readers(source, *ends)
            )
            self._workers = [
                Workers(stage, self._channels[i], self._channels[i + 1], partial(self._fail, i + 1))
                for i, stage in enumerate(stages)
            ]
            self._opened = opened.pop_all()

        self._errors: dict[int, BaseException] = {}
        self._consumer = Meter("loop")
        self._started = perf_counter()
        self._final_stats: Stats | None = None
        self._closing = threading.RLock()
        # Daemon threads caught inside native code when the interpreter ends can crash it.
        atexit.register(self.close)
        self._worker_threads = [thread for group in self._workers for thread in group.threads]
        for thread in (*self._worker_threads, *self._readers.threads):
            thread.start()

    def entries(self) -> Iterator[T | Marker]:
        """Everything that leaves the last stage; then the error that ended the run, if any."""
        outbox = self._channels[-1]
        while True:
            idle = perf_counter()
            try:
                batch = outbox.take(1)
            except Aborted:
                return
            if batch is None:
                break
            outbox.release(batch)
            taken = perf_counter()
            try:
                yield from batch.entries
            finally:
                count = len(batch.items)
                busy = perf_counter() - taken
                self._consumer.add(count, count, taken - idle, busy, 0.0, batch.fill)
        if self._errors:
            # The one furthest downstream concerns the earliest item.
            raise self._errors[max(self._errors)]

    def _fail(self, position: int, error: BaseException) -> None:
        """Halt everything upstream of a failure. What is already past it drains."""
        self._errors.setdefault(position, error)
        for channel in self._channels[:position]:
            channel.abort()
        self.stop()

    def stop(self) -> None:
        self._readers.stop()

    def close(self) -> None:
        """Discard what is in flight, wait for the threads, and close the stages."""
        for channel in self._channels:
            channel.abort()
        self.stop()
        if threading.current_thread() in (*self._worker_threads, *self._readers.threads):
            return  # It cannot wait for itself. The loop wakes, and does the rest.
        with self._closing:
            if self._final_stats is not None:
                return
            for thread in self._worker_threads:
                thread.join()
            deadline = perf_counter() + READER_PATIENCE_SECONDS
            for thread in self._readers.threads:
                thread.join(max(deadline - perf_counter(), 0))
            self._final_stats = self.stats
            atexit.unregister(self.close)
            self._opened.close()

    @property
    def closed(self) -> bool:
        return self._final_stats is not None

    @property
    def stats(self) -> Stats:
        meters = [self._readers.meter, *(group.meter for group in self._workers), self._consumer]
        return self._final_stats or Stats.read(meters, self._started)


def _close(stage: Stage[T]) -> None:
    try:
        stage.close()
    except Exception as error:
        raise StageError(stage.name, error) from error
