"""Run a chain for the command line: progress, signals, summary and exit status."""

import math
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

import click

from facereel.cli.reporting import FAILED, counted
from facereel.jobs.progress import FileProgress
from facereel.pipeline import Marker, SourceEnded
from facereel.stages.chain import Chain
from facereel.stages.frame import Frame
from facereel.stages.identity.identify import Identify
from facereel.stages.output.destination import Output, open_private
from facereel.stages.output.records import to_json
from facereel.stages.tracks import FinishedTrack
from facereel.stages.video.inputs import display_name

SAME_SIGNAL_SECONDS = 0.2


class Progress:
    """Counts results, and shows how far the run has come."""

    def __init__(self, chain: Chain, quiet: bool) -> None:
        self.counts = Counter(sources=0, frames=0, faces=0, tracks=0)
        self._source = chain.source
        paths = chain.source.paths or []
        self._positions = {display_name(path): position for position, path in enumerate(paths)}
        self.files = FileProgress(paths, shown=not quiet)

    def see(self, entry: Frame | Marker) -> None:
        if isinstance(entry, Frame):
            self.counts["frames"] += 1
            self.counts["faces"] += len(entry.faces)
            for part, found in entry.parts.items():
                self.counts[part] += len(found)
            if not self.files.bar.disable:
                self._advance(entry, self._source.share_read(entry))
        elif isinstance(entry, FinishedTrack):
            self.counts["tracks"] += 1
        elif isinstance(entry, SourceEnded):
            self.counts["sources"] += entry.outcome != "failed"
            self._advance(entry, 1.0)

    def _advance(self, entry: Frame | Marker, share: float) -> None:
        if entry.source in self._positions:
            self.files.bar.set_postfix_str(f"{self.counts['frames']} frames", refresh=False)
            self.files.advance(self._positions[entry.source], share)

    def summary(self) -> str:
        return ", ".join(counted(n, nouns.removesuffix("s")) for nouns, n in self.counts.items())


@contextmanager
def stop_on_signals(chain: Chain) -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM drains the chain, so that tracks end and files are finished.

    A second one, or one that comes while models are still loading, ends it at once.
    """
    received: list[int] = []

    first_at = -math.inf

    def handle(number: int, _frame: FrameType | None) -> None:
        nonlocal first_at
        # Tools such as timeout signal both a process and its group.
        if time.monotonic() - first_at < SAME_SIGNAL_SECONDS:
            return
        if received or not chain.running:
            raise KeyboardInterrupt
        received.append(number)
        first_at = time.monotonic()
        threading.Thread(target=chain.stop).start()  # This thread may be holding a queue's lock.

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def drive(
    chain: Chain, *, quiet: bool = False, stats: Path | None = None, overwrite: bool = False
) -> None:
    if stats:
        chain.check_outputs(Output(stats, overwrite))
    progress = Progress(chain, quiet)
    with progress.files.bar, stop_on_signals(chain) as signals, chain:
        for entry in chain.events():
            progress.see(entry)

    if stats:
        with open_private(stats) as file:
            file.write(to_json(chain.stats.to_dict()))
    if not quiet and progress.counts["frames"]:
        print(f"{chain.stats}\n{progress.summary()}", file=sys.stderr)
    if signals:
        raise click.exceptions.Exit(128 + signals[0])
    galleries = [stage.gallery for stage in chain.stages if isinstance(stage, Identify)]
    if chain.errors or any(gallery.problems for gallery in galleries):
        raise click.exceptions.Exit(FAILED)
