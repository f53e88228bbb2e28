"""What an engine is given, and what it must do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

#: Cuts a batch's outputs down before they leave the device. It is given NumPy arrays or
#: torch tensors, so it may use only what both offer, such as comparison and indexing.
Reduce = Callable[..., Sequence[Any]]


@dataclass(frozen=True)
class Graph:
    """A converted ONNX file whose one input is uint8 RGB, (N, H, W, 3)."""

    path: Path
    digest: str
    size: tuple[int, int]
    #: False if N must be 1.
    batches: bool
    #: The names of its classes, if its file gives them.
    labels: tuple[str, ...] = ()
    #: Whether it computes in int8, with operators that only OpenVINO has.
    quantised: bool = False
    #: Whether a graph of fixed ``size`` also takes smaller multiples of 32.
    shrinks: bool = False


class Engine(Protocol):
    """Runs one graph. Several threads may call it at once."""

    @property
    def description(self) -> str:
        """The library, device and precision really in use."""

    def warm(self, width: int, height: int) -> None:
        """Do now whatever would stall the first calls at this size."""

    def run(self, images: NDArray[np.uint8], reduce: Reduce | None = None) -> list[NDArray[Any]]:
        """The graph's outputs for one or more images, however many."""


def join(parts: Sequence[Sequence[NDArray[Any]]]) -> list[NDArray[Any]]:
    """Join the outputs of several calls into those of one."""
    if len(parts) == 1:
        return list(parts[0])
    return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
