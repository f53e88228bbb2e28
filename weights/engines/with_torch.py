"""PyTorch, the GPU default. It needs neither OpenVINO nor ONNX Runtime."""

import threading
from collections.abc import Sequence
from weakref import WeakValueDictionary

import onnx
import torch
from torch import Tensor

from facereel.weights.backend import Backend
from facereel.weights.engines.bucketed import BucketedEngine, Launch
from facereel.weights.engines.protocol import Graph
from facereel.weights.engines.torch_graph import TorchGraph

WARM_UP_RUNS = 2
#: torch allows one capture at a time in a process.
_capturing = threading.Lock()


class TorchEngine(BucketedEngine):
    def __init__(self, graph: Graph, backend: Backend) -> None:
        super().__init__(backend)
        dtype = torch.float16 if backend.precision == "f16" else torch.float32
        self._graph = TorchGraph(onnx.load(graph.path), self._device, dtype)
        self._latest: WeakValueDictionary[int, torch.cuda.CUDAGraph] = WeakValueDictionary()
        if self._on_gpu:
            # The weights were uploaded on the default stream, and the lanes do not wait for it.
            torch.cuda.current_stream(self._device).synchronize()
        else:
            torch.set_num_threads(1)  # The stage's workers are the thread budget.

    def _bind(self, pixels: Tensor) -> Launch:
        if not self._on_gpu:
            return lambda: self._graph(pixels)

        # Replaying a CUDA graph is one Python call instead of one for every layer.
        stream = torch.cuda.current_stream(self._device)
        recording = torch.cuda.CUDAGraph()
        # A lane runs one graph at a time and reads its outputs at once, so they can share memory.
        sibling = self._latest.get(stream.cuda_stream)
        pool = sibling.pool() if sibling else None
        with _capturing:
            for _ in range(WARM_UP_RUNS):  # cuDNN and cuBLAS set up on first use, uncapturably.
                self._graph(pixels)
            # "thread_local" lets the other stages go on using the GPU meanwhile.
            with torch.cuda.graph(recording, pool, stream, capture_error_mode="thread_local"):
                outputs = self._graph(pixels)
        self._latest[stream.cuda_stream] = recording

        def replay() -> Sequence[Tensor]:
            recording.replay()
            return outputs

        return replay
