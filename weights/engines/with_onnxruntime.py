"""ONNX Runtime: its CUDA, TensorRT or CPU provider, bound to torch's buffers."""

import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch  # Before ONNX Runtime, which then finds the CUDA libraries that torch ships.
from torch import Tensor

from facereel.weights.backend import Backend
from facereel.weights.cache import cache_folder
from facereel.weights.engines.bucketed import BucketedEngine, Launch
from facereel.weights.engines.protocol import Graph
from facereel.weights.errors import DeviceError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()  # Windows builds do not read the variable.

FATAL_ONLY = 4
OUT_OF_MEMORY_PHRASES = ("failed to allocate memory", "out of memory", "alloc_failed")
Provider = tuple[str, dict[str, str]]


def providers_for(graph: Graph, backend: Backend, width: int, height: int) -> list[Provider]:
    """In order of preference. The first is the one that must load."""
    if backend.device == "cpu":
        return [("CPUExecutionProvider", {})]
    device = {"device_id": backend.device.removeprefix("cuda:")}
    # The default arena doubles as it grows, and several sessions share the GPU.
    cuda = ("CUDAExecutionProvider", {**device, "arena_extend_strategy": "kSameAsRequested"})
    if backend.engine != "tensorrt":
        return [cuda]

    # A plan holds for one graph, size range, precision and ONNX Runtime only.
    plan = f"{graph.path.stem}-{width}x{height}x{backend.max_batch}-{backend.precision}"
    plans = cache_folder() / "tensorrt" / onnxruntime.__version__ / plan
    plans.mkdir(parents=True, exist_ok=True)
    smallest, largest = (f"pixels:{n}x{height}x{width}x3" for n in (1, backend.max_batch))
    tensorrt = {
        **device,
        "trt_fp16_enable": str(backend.precision == "f16"),
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(plans),
        "trt_profile_min_shapes": smallest,
        "trt_profile_opt_shapes": largest,
        "trt_profile_max_shapes": largest,
    }
    return [("TensorrtExecutionProvider", tensorrt), cuda]


class OnnxRuntimeEngine(BucketedEngine):
    def __init__(self, graph: Graph, backend: Backend) -> None:
        super().__init__(backend)
        self._graph = graph
        self._sessions: dict[tuple[int, int], Any] = {}
        self._creating = threading.Lock()
        # Now, so that a provider that will not load stops the run before any decoding.
        if all(graph.size):
            self._session(*graph.size)

    def _session(self, width: int, height: int) -> Any:
        key = (width, height) if self._backend.engine == "tensorrt" else (0, 0)
        with self._creating:
            if key not in self._sessions:
                providers = providers_for(self._graph, self._backend, width, height)
                self._sessions[key] = open_session(self._graph, providers)
            return self._sessions[key]

    def _bind(self, pixels: Tensor) -> Launch:
        session = self._session(pixels.shape[2], pixels.shape[1])
        # One ordinary run gives the output shapes, and lets cuDNN choose its algorithms.
        examples = session.run(None, {"pixels": np.zeros(pixels.shape, np.uint8)})
        outputs = [torch.tensor(example, device=self._device) for example in examples]

        binding = session.io_binding()
        place = (self._device.type, self._device.index or 0)
        binding.bind_input("pixels", *place, np.uint8, tuple(pixels.shape), pixels.data_ptr())
        for port, example, output in zip(session.get_outputs(), examples, outputs, strict=True):
            binding.bind_output(port.name, *place, example.dtype, example.shape, output.data_ptr())

        def launch() -> Sequence[Tensor]:
            if self._on_gpu:  # ONNX Runtime computes on its own stream, and waits for that itself.
                torch.cuda.current_stream(self._device).synchronize()
            session.run_with_iobinding(binding)
            return outputs

        return launch

    def _is_out_of_memory(self, error: Exception) -> bool:
        return any(phrase in str(error).lower() for phrase in OUT_OF_MEMORY_PHRASES)


def open_session(graph: Graph, providers: list[Provider]) -> Any:
    """Left to itself, ONNX Runtime logs a provider's failure and runs on the CPU."""
    wanted = providers[0][0]
    if wanted not in onnxruntime.get_available_providers():
        raise DeviceError(
            f"this ONNX Runtime has no {wanted}: pip uninstall onnxruntime onnxruntime-gpu, "
            "then install onnxruntime-gpu alone"
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The stage's workers are the thread budget.
    options.log_severity_level = FATAL_ONLY
    reason = "it did not load"
    try:
        session = onnxruntime.InferenceSession(graph.path, options, providers, enable_fallback=0)
        if session.get_providers()[0] == wanted:
            return session
    except Exception as error:  # Its exceptions have no common base.
        reason = str(error).strip().partition("\n")[0]
    raise DeviceError(
        f"ONNX Runtime cannot use its {wanted} ({reason}): install the CUDA, cuDNN and TensorRT "
        f"versions that ONNX Runtime {onnxruntime.__version__} asks for, or use --engine torch"
    )
