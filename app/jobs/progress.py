"""A progress bar over files."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm


class FileProgress:
    """Estimates the time left by weighing each file by its size. Shown only on a terminal."""

    def __init__(self, paths: Sequence[Path], shown: bool) -> None:
        self._sizes = dict.fromkeys(range(len(paths)), 0)
        for position, path in enumerate(paths):
            with suppress(OSError, ValueError):
                self._sizes[position] = path.stat().st_size
        self._counted = dict.fromkeys(self._sizes, 0)
        total = sum(self._sizes.values())
        self.bar = tqdm(
            total=total,
            disable=None if shown and total else True,
            leave=False,
            delay=0.5,
            smoothing=0.05,
            bar_format="{percentage:3.0f}% |{bar}| {elapsed}, {remaining} left{postfix}",
        )

    def advance(self, position: int, share: float, done: float = 0.0) -> None:
        """A file is ``share`` of the way through what was left of it after ``done``."""
        if not self.bar.disable:
            counted = int(self._sizes[position] * (done + share * (1 - done)))
            self.bar.update(counted - self._counted[position])
            self._counted[position] = counted

    def close(self) -> None:
        self.bar.close()
