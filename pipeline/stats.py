"""Where the time went."""

import io
import threading
import time
from collections import deque
from dataclasses import asdict, dataclass
from typing import Any

#: Percentiles cover this many of the latest calls, so that a long run's memory stays flat.
RECENT_CALLS = 4096


@dataclass(frozen=True)
class StageStats:
    """One stage's figures. Times are summed over its workers."""

    name: str
    engine: str
    workers: int
    items: int
    #: Items taken in and not passed on, or not yet; for a live source, those it had to let go.
    dropped: int
    mean_batch: float
    busy_seconds: float
    #: Waiting for input: something upstream is slower.
    starved_seconds: float
    #: Waiting to hand results on: something downstream is slower.
    blocked_seconds: float
    #: The duration of one call, whatever its batch size.
    p50_ms: float
    p99_ms: float
    #: How full the stage's input queue was on average, from 0 to 1.
    queue_fill: float


class Meter:
    """Collects one stage's figures while it runs."""

    def __init__(self, name: str, engine: str = "", workers: int = 1) -> None:
        self.name, self._engine, self._workers = name, engine, workers
        self._calls = self._items = self._passed = self._unseen = 0
        self._busy = self._starved = self._blocked = self._fill = 0.0
        self._durations: deque[float] = deque(maxlen=RECENT_CALLS)
        self._lock = threading.Lock()

    def add(
        self, items: int, passed: int, starved: float, busy: float, blocked: float, fill: float
    ) -> None:
        with self._lock:
            self._passed += passed
            self._starved += starved
            self._busy += busy
            self._blocked += blocked
            if items:
                self._calls += 1
                self._items += items
                self._fill += fill
                self._durations.append(busy)

    def add_dropped(self, items: int) -> None:
        with self._lock:
            self._unseen += items

    def read(self) -> StageStats:
        with self._lock:
            durations = sorted(self._durations) or [0.0]
            calls = max(self._calls, 1)
            return StageStats(
                name=self.name,
                engine=self._engine,
                workers=self._workers,
                items=self._items,
                dropped=max(self._items - self._passed, 0) + self._unseen,
                mean_batch=self._items / calls,
                busy_seconds=self._busy,
                starved_seconds=self._starved,
                blocked_seconds=self._blocked,
                p50_ms=1000 * durations[len(durations) // 2],
                p99_ms=1000 * durations[len(durations) * 99 // 100],
                queue_fill=self._fill / calls,
            )


@dataclass(frozen=True, repr=False)
class Stats:
    """A run's figures: the source first, then each stage, then the loop that consumes it."""

    stages: tuple[StageStats, ...] = ()
    seconds: float = 0.0

    @classmethod
    def read(cls, meters: list[Meter], started: float) -> "Stats":
        return cls(tuple(meter.read() for meter in meters), time.perf_counter() - started)

    def __getitem__(self, name: str) -> StageStats:
        return {stage.name: stage for stage in self.stages}[name]

    @property
    def items(self) -> int:
        return self.stages[-1].items if self.stages else 0

    @property
    def items_per_second(self) -> float:
        return self.items / self.seconds if self.seconds else 0.0

    @property
    def bottleneck(self) -> str | None:
        """The stage whose workers were busy for the largest share of the run."""
        if not self.items:
            return None
        return max(self.stages, key=lambda stage: stage.busy_seconds / stage.workers).name

    def to_dict(self) -> dict[str, Any]:
        return {
            "items": self.items,
            "seconds": self.seconds,
            "items_per_second": self.items_per_second,
            "bottleneck": self.bottleneck,
            "stages": [asdict(stage) for stage in self.stages],
        }

    def __repr__(self) -> str:
        """The table, so that a notebook shows it too."""
        from rich.console import Console
        from rich.table import Table

        table = Table("stage", "engine", box=None, pad_edge=False, collapse_padding=True)
        for heading in "items dropped batch busy starved blocked p50 p99 queue".split():
            table.add_column(heading, justify="right")
        for stage in self.stages:
            times = (stage.busy_seconds, stage.starved_seconds, stage.blocked_seconds)
            table.add_row(
                stage.name if stage.workers == 1 else f"{stage.name} x{stage.workers}",
                stage.engine,
                str(stage.items),
                str(stage.dropped),
                f"{stage.mean_batch:.1f}",
                *(f"{seconds / stage.workers / self.seconds:.0%}" for seconds in times),
                f"{stage.p50_ms:.1f}ms",
                f"{stage.p99_ms:.1f}ms",
                f"{stage.queue_fill:.0%}",
            )
        text = io.StringIO()
        Console(file=text, width=160, markup=False, emoji=False, force_jupyter=False).print(table)
        return (
            f"{text.getvalue()}{self.items} items in {self.seconds:.2f} s, "
            f"{self.items_per_second:.1f} a second; bottleneck: {self.bottleneck or 'none'}"
        )
