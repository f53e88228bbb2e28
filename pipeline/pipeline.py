"""A source and its stages, ready to be iterated."""

import logging
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Generic, Self, TypeVar

from facereel.pipeline.errors import ChainError, SourceError
from facereel.pipeline.markers import Marker, SourceEnded
from facereel.pipeline.run import Run
from facereel.pipeline.source import Source
from facereel.pipeline.stage import Stage, StageLike, as_stages
from facereel.pipeline.stats import Stats

T = TypeVar("T")
logger = logging.getLogger("facereel")


class Pipeline(Generic[T]):
    """Building one starts nothing. Each iteration is a run, and leaving the loop ends it."""

    #: Turn this off to report ``errors`` in a way of your own.
    logs_errors = True

    def __init__(self, source: Source[T], stages: Sequence[Stage[T]] = ()) -> None:
        self.source = source
        self.stages = tuple(stages)
        #: The sources of the latest run that failed or were damaged.
        self.errors: list[SourceError] = []
        self._run: Run[T] | None = None
        self._stop_requested = False
        self._check_stages()

    def _check_stages(self) -> None:
        given = set(self.source.gives)
        for position, stage in enumerate(self.stages):
            for need, advice in stage.needs.items():
                if need not in given:
                    raise ChainError(f"{stage.name} needs {need}: {advice}")
            given |= stage.gives
            for earlier in self.stages[:position]:
                if earlier.follows & stage.gives:
                    raise ChainError(f"{earlier.name} must come after {stage.name}")
            if stage.batch_size < 1 or stage.workers < 1:
                raise ChainError(f"{stage.name} needs a batch size and workers of at least 1")
            if stage.workers > 1 and not stage.stateless:
                raise ChainError(f"{stage.name} has several workers, so it must set stateless")
            if stage in self.stages[:position]:
                raise ChainError(f"the same {stage.name} is in the chain twice: make a second")

    def __or__(self, step: StageLike[T]) -> Self:
        return type(self)(self.source, [*self.stages, *as_stages(step)])

    def __iter__(self) -> Iterator[T]:
        with closing(self.events()) as entries:
            for entry in entries:
                if not isinstance(entry, Marker):
                    yield entry

    def events(self) -> Generator[T | Marker, None, None]:
        """Run, yielding the items and the markers between them."""
        if self.running:
            raise ChainError("this chain is already running: finish or close() that run first")
        self.errors = []
        self._stop_requested = False
        self._run = run = Run(self.source, self.stages)
        with closing(run):
            if self._stop_requested:  # Asked for while the stages were opening.
                run.stop()
            for entry in run.entries():
                if isinstance(entry, SourceEnded) and entry.error:
                    if entry.outcome == "failed" and not self.source.several:
                        raise entry.error
                    self._report(entry.error)
                yield entry

    def _report(self, error: SourceError) -> None:
        self.errors.append(error)
        if self.logs_errors:
            logger.warning("%s", error)

    def run(self) -> Stats:
        """Run to the end for the stages' effects, keeping no items."""
        for _ in self.events():
            pass
        return self.stats

    def stop(self) -> None:
        """Read no further, but deliver what has been read. Any thread may call this."""
        self._stop_requested = True
        if self._run:
            self._run.stop()

    def close(self) -> None:
        """End the run now, discarding what is in flight."""
        if self._run:
            self._run.close()

    @property
    def running(self) -> bool:
        return self._run is not None and not self._run.closed

    @property
    def stats(self) -> Stats:
        """The timing of the current or latest run."""
        return self._run.stats if self._run else Stats()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return " | ".join([self.source.name, *(stage.name for stage in self.stages)])
