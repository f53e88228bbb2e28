"""ONNX Runtime: its CUDA, TensorRT or CPU provider, bound to torch's buffers."""

import logging
import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch  # Before ONNX Runtime, which then finds the CUDA libraries that torch ships.
from torch import Tensor

from facereel.weights.backend import Backend
from facereel.weights.cache import cache_folder
from facereel.weights.engines.bucketed import BucketedEngine, Launch, is_out_of_memory
from facereel.weights.engines.protocol import Graph
from facereel.weights.errors import DeviceError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()  # Windows builds do not read the variable.

logger = logging.getLogger("facereel")

FATAL_ONLY = 4
MAX_SESSIONS = 8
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
    if not plans.exists():
        logger.warning("building a TensorRT plan for %dx%d; this is slow, once", width, height)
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
        self._session = lru_cache(MAX_SESSIONS)(self._open)
        # Now, so that a provider that will not load stops the run before any decoding.
        self._session(1, *(side or 112 for side in graph.size))

    def _open(self, _batch: int, width: int, height: int) -> Any:
        return open_session(self._graph, providers_for(self._graph, self._backend, width, height))

    def _bind(self, pixels: Tensor) -> Launch:
        # The CUDA provider plans its convolutions again whenever a session's input shape changes.
        batch = len(pixels) if self._on_gpu and self._backend.engine == "onnxruntime" else 1
        session = self._session(batch, pixels.shape[2], pixels.shape[1])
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
        if is_out_of_memory(error):
            raise
        reason = str(error).strip().partition("\n")[0]
    raise DeviceError(
        f"ONNX Runtime cannot use its {wanted} ({reason}): install the CUDA, cuDNN and TensorRT "
        f"versions that ONNX Runtime {onnxruntime.__version__} asks for, or use --engine torch"
    )
