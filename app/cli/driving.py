"""Run a chain for the command line: progress, signals, summary and exit status."""

import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

import click
from tqdm import tqdm

from facereel.cli.reporting import FAILED, counted
from facereel.pipeline import Marker, SourceEnded
from facereel.stages.chain import Chain
from facereel.stages.frame import Frame
from facereel.stages.identity.identify import Identify
from facereel.stages.output.destination import Output, open_private
from facereel.stages.output.records import to_json
from facereel.stages.tracks import FinishedTrack
from facereel.stages.video.inputs import display_name


class Progress:
    """Counts results, and estimates the time left by weighing each file by its size."""

    def __init__(self, chain: Chain, quiet: bool) -> None:
        self.counts: Counter[str] = Counter()
        self._source = chain.source
        self._sizes: dict[str, int] = {}
        total = 0
        for path in chain.source.paths or ():
            with suppress(OSError, ValueError):
                self._sizes[display_name(path)] = size = path.stat().st_size
                total += size
        self._done: dict[int, float] = {}
        self.bar = tqdm(
            total=total,
            disable=True if quiet or not total else None,
            leave=False,
            delay=0.5,
            smoothing=0.05,
            bar_format="{percentage:3.0f}% |{bar}| {elapsed}, {remaining} left{postfix}",
        )

    def see(self, entry: Frame | Marker) -> None:
        if isinstance(entry, Frame):
            self.counts["frames"] += 1
            self.counts["faces"] += len(entry.faces)
            if not self.bar.disable:
                self._advance(entry, self._source.share_read(entry))
        elif isinstance(entry, FinishedTrack):
            self.counts["tracks"] += 1
        elif isinstance(entry, SourceEnded):
            self.counts["sources"] += entry.outcome != "failed"
            self._advance(entry, 1.0)
            del self._done[entry.source_id]

    def _advance(self, entry: Frame | Marker, share: float) -> None:
        done = int(self._sizes.get(entry.source, 0) * share)
        self.bar.set_postfix_str(f"{self.counts['frames']} frames", refresh=False)
        self.bar.update(done - self._done.get(entry.source_id, 0))
        self._done[entry.source_id] = done

    def summary(self) -> str:
        nouns = ("source", "frame", "face", "track")
        return ", ".join(counted(self.counts[f"{noun}s"], noun) for noun in nouns)


@contextmanager
def stop_on_signals(chain: Chain) -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM drains the chain, so that tracks end and files are finished.

    A second one, or one that comes while models are still loading, ends it at once.
    """
    received: list[int] = []

    def handle(number: int, _frame: FrameType | None) -> None:
        if received or not chain.running:
            raise KeyboardInterrupt
        received.append(number)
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
    with progress.bar, stop_on_signals(chain) as signals, chain:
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
