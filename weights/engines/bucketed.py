"""What the torch and ONNX Runtime engines share: fixed batch sizes over reused buffers.

A GPU stalls on every batch shape it has not seen, so batches are padded up to a few sizes.
"""

import logging
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from facereel.weights.backend import Backend
from facereel.weights.engines.protocol import Reduce, join
from facereel.weights.errors import DeviceError

logger = logging.getLogger("facereel")

BUCKET_RATIO = 4
MAX_SLOTS_PER_LANE = 64
OUT_OF_MEMORY_PHRASES = ("out of memory", "failed to allocate memory", "alloc_failed")
#: Computes the outputs for whatever is now in the input buffer it was bound to.
Launch = Callable[[], Sequence[Tensor]]


@dataclass
class Slot:
    """The buffers for one batch shape. On a CPU, ``staged`` and ``pixels`` are one tensor."""

    staged: Tensor
    pixels: Tensor
    launch: Launch


@dataclass
class Lane:
    """One caller's stream and buffers. Lanes overlap one's upload with another's compute."""

    stream: torch.cuda.Stream | None
    slots: OrderedDict[tuple[int, ...], Slot] = field(default_factory=OrderedDict)


def bucket_sizes(max_batch: int) -> list[int]:
    """1, 4, 16 and so on, ending at the maximum."""
    powers = (BUCKET_RATIO**exponent for exponent in range(max_batch.bit_length()))
    return [size for size in powers if size < max_batch] + [max_batch]


class BucketedEngine(ABC):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._device = torch.device(backend.device)
        self._on_gpu = self._device.type == "cuda"
        self._buckets = bucket_sizes(backend.max_batch)
        self._lanes: SimpleQueue[Lane] = SimpleQueue()
        self._all_lanes: list[Lane] = []
        for _ in range(backend.workers):
            stream = torch.cuda.Stream(self._device) if self._on_gpu else None  # type: ignore[no-untyped-call]
            self._all_lanes.append(Lane(stream))
            self._lanes.put(self._all_lanes[-1])

    @property
    def description(self) -> str:
        return f"{self._backend.engine} {self._backend.device} {self._backend.precision}"

    @abstractmethod
    def _bind(self, pixels: Tensor) -> Launch:
        """Prepare to run on this buffer again and again. Called on the lane's stream."""

    def warm(self, width: int, height: int) -> None:
        # Lanes are handed out in rotation, so this reaches every bucket of every lane.
        for size in self._buckets:
            for _ in range(self._backend.workers if self._on_gpu else 1):
                self.run(np.zeros((size, height, width, 3), np.uint8))

    def run(self, images: NDArray[np.uint8], reduce: Reduce | None = None) -> list[NDArray[Any]]:
        parts = []
        with self._lane() as lane:
            while len(images):
                size = self._bucket_for(len(images))
                try:
                    parts.append(self._run_bucket(lane, images[:size], size, reduce))
                except Exception as error:
                    if not is_out_of_memory(error):
                        raise
                else:
                    images = images[size:]
                    continue
                self._make_room(size)  # Out here, the traceback no longer holds the memory.
        return join(parts)

    def _bucket_for(self, count: int) -> int:
        """The smallest that holds them all, unless that would be mostly padding."""
        buckets = self._buckets
        larger = next((size for size in buckets if size >= count), buckets[-1])
        if larger <= max(2 * count, BUCKET_RATIO):
            return larger
        return max(size for size in buckets if size <= count)

    @contextmanager
    def _lane(self) -> Iterator[Lane]:
        lane = self._lanes.get()
        try:
            with (
                torch.inference_mode(),
                torch.cuda.stream(lane.stream) if lane.stream else nullcontext(),
            ):
                yield lane
        finally:
            self._lanes.put(lane)

    def _run_bucket(
        self, lane: Lane, images: NDArray[np.uint8], size: int, reduce: Reduce | None
    ) -> list[NDArray[Any]]:
        slot = self._slot(lane, (size, *images.shape[1:]))
        count = len(images)
        # The rows beyond ``count`` keep old pictures, and their results are cut off.
        slot.staged.numpy()[:count] = images
        if self._on_gpu:
            slot.pixels[:count].copy_(slot.staged[:count], non_blocking=True)
        outputs = [output[:count].float() for output in slot.launch()]
        # Copying to the host waits for the stream, so the buffers are free to reuse after it.
        return [
            kept.to("cpu", copy=True).numpy() for kept in (reduce(*outputs) if reduce else outputs)
        ]

    def _slot(self, lane: Lane, shape: tuple[int, ...]) -> Slot:
        slots = lane.slots  # Another lane that runs out of memory may replace them.
        if shape not in slots:
            staged = torch.zeros(shape, dtype=torch.uint8, pin_memory=self._on_gpu)
            pixels = staged.to(self._device)
            slots[shape] = Slot(staged, pixels, self._bind(pixels))
            if len(slots) > MAX_SLOTS_PER_LANE:
                slots.popitem(last=False)
        slots.move_to_end(shape)
        return slots[shape]

    def _make_room(self, failed_size: int) -> None:
        """Let go of every lane's buffers, and use only smaller batches from now on."""
        if failed_size == 1 and not any(lane.slots for lane in self._all_lanes):
            raise DeviceError(
                f"{self._backend.device} is out of memory even for one image: "
                "free some, or use a smaller detection size or another device"
            )
        self._buckets = [size for size in self._buckets if size < failed_size] or [1]
        for lane in self._all_lanes:
            lane.slots = OrderedDict()
        logger.warning("%s ran out of memory: batches now hold %d", self._device, self._buckets[-1])


def is_out_of_memory(error: Exception) -> bool:
    """torch, CUDA, cuBLAS, cuDNN and ONNX Runtime each say it in their own way."""
    return any(phrase in str(error).lower() for phrase in OUT_OF_MEMORY_PHRASES)
