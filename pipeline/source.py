"""Where items come from."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from facereel.pipeline.cores import core_budget
from facereel.pipeline.live import LiveFeeds
from facereel.pipeline.markers import Marker

T = TypeVar("T")

BYTES_PER_CORE = 56_000_000
MAX_BYTES = 2_000_000_000


@dataclass(frozen=True)
class Feed(Generic[T]):
    """One ordered run of items, such as a file.

    One thread calls ``read``, iterates the result and closes it. Raising ``SourceError``
    ends this feed alone; any other exception ends the run.
    """

    name: str
    id: int
    read: Callable[[], Generator[T | Marker, None, None]]


class Source(Generic[T]):
    """The head of a pipeline: some feeds, and how many to read at once."""

    gives: frozenset[str] = frozenset()
    #: Feeds whose items may interleave. Feeds always start in the order given.
    parallel: int = 1
    #: Threads. Those beyond ``parallel`` fetch the first item of the feeds next in line.
    readers: int = 1
    #: Whether a failed feed is listed in ``Pipeline.errors`` instead of being raised.
    several: bool = False
    #: Items to read ahead and send together, so that stages get full batches even when
    #: reading is the slowest step. Leave it at 1 if items arrive in real time.
    burst: int = 1
    #: Set this to run on feeds that cannot wait, in place of ``feeds``.
    live: LiveFeeds[T] | None = None

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def max_bytes(self) -> int:
        """The most that a run's queues and batches hold between them, unless one item is more."""
        return min(core_budget() * BYTES_PER_CORE, MAX_BYTES)

    def feeds(self) -> Iterable[Feed[T]]:
        """Called once for each run."""
        return ()

    def weigh(self, item: T) -> int:
        """The bytes an item counts for against ``max_bytes``."""
        return 0
