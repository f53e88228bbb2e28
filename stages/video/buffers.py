"""Reusable memory for pictures."""

import math
import mmap
import sys
import weakref
from contextlib import suppress

import numpy as np

from facereel.stages.geometry import Pixels

_PRIVATE = {} if sys.platform == "win32" else {"flags": mmap.MAP_PRIVATE}


class PictureBuffers:
    """Hands out arrays whose memory is used again once nothing refers to them.

    Through malloc, a queue of pictures fragments the heap to twice its size, keeps that after
    the run, and still faults fresh pages in at a cost above that of the colour conversion.
    """

    def __init__(self) -> None:
        self._idle: list[mmap.mmap] = []

    def take(self, shape: tuple[int, ...]) -> Pixels:
        """Any thread may call this."""
        size = math.prod(shape)
        try:
            while len(memory := self._idle.pop()) != size:
                pass  # Left over from a source of another size.
        except IndexError:
            memory = mmap.mmap(-1, size, **_PRIVATE)
            if sys.platform == "linux":
                with suppress(OSError):  # A hint, which a kernel may not take.
                    memory.madvise(mmap.MADV_HUGEPAGE)
        flat = np.frombuffer(memory, np.uint8)  # Every view of the picture keeps this alive.
        weakref.finalize(flat, _give_back, weakref.ref(self), memory)
        return flat.reshape(shape)


def _give_back(owner: "weakref.ref[PictureBuffers]", memory: mmap.mmap) -> None:
    if buffers := owner():
        buffers._idle.append(memory)
