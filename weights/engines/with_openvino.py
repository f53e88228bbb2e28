"""OpenVINO, the CPU default."""

import sys
import threading
from collections import OrderedDict
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facereel.weights.backend import Backend
from facereel.weights.engines.protocol import Graph, Reduce, join
from facereel.weights.errors import DeviceError, ModelError

# OpenVINO reports usage on import, unless its telemetry package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino  # noqa: E402

#: Each input size is compiled apart. This many cover any folder of photos at default sizes.
MAX_COMPILED_SIZES = 32

_core = openvino.Core()


def cpu_has_bf16() -> bool:
    return "BF16" in _core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoEngine:
    """Runs one image at a time on the caller's thread, so cores fill with whole frames.

    For networks this small, that beats both batching and splitting a call across cores.
    """

    def __init__(self, graph: Graph, backend: Backend) -> None:
        has_bf16 = cpu_has_bf16()
        if backend.precision == "bf16" and not has_bf16:
            raise DeviceError("this CPU has no bf16: leave the precision at auto")
        self._precision = "bf16" if has_bf16 and backend.precision != "f32" else "f32"
        self._workers = backend.workers
        try:
            self._model = _core.read_model(graph.path)
        except RuntimeError as error:
            raise _refusal(error) from error
        self._requests: OrderedDict[tuple[int, int], SimpleQueue[_Request]] = OrderedDict()
        self._compiling = threading.Lock()

    @property
    def description(self) -> str:
        return f"openvino cpu {self._precision}"

    def warm(self, width: int, height: int) -> None:
        self._requests_for(width, height)

    def run(self, images: NDArray[np.uint8], reduce: Reduce | None = None) -> list[NDArray[Any]]:
        idle = self._requests_for(images.shape[2], images.shape[1])
        request = idle.get()
        try:
            outputs = join([request.run(image) for image in images])
        finally:
            idle.put(request)
        return list(reduce(*outputs)) if reduce else outputs

    def _requests_for(self, width: int, height: int) -> "SimpleQueue[_Request]":
        with self._compiling:
            if (width, height) not in self._requests:
                compiled = self._compile(width, height)
                self._requests[width, height] = idle = SimpleQueue()
                for _ in range(self._workers):
                    idle.put(_Request(compiled))
                if len(self._requests) > MAX_COMPILED_SIZES:
                    self._requests.popitem(last=False)
            self._requests.move_to_end((width, height))
            return self._requests[width, height]

    def _compile(self, width: int, height: int) -> Any:
        settings = {
            "NUM_STREAMS": self._workers,
            "INFERENCE_NUM_THREADS": self._workers,
            "INFERENCE_PRECISION_HINT": self._precision,
            "ENABLE_CPU_PINNING": False,
        }
        try:
            model = self._model.clone()
            model.reshape([1, height, width, 3])
            return _core.compile_model(model, "CPU", settings)
        except RuntimeError as error:
            raise _refusal(error) from error


class _Request:
    """Views of a request's own tensors, which spare a call OpenVINO's argument conversion."""

    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()
        self._input = self._request.get_input_tensor().data
        self._outputs = [tensor.data for tensor in self._request.output_tensors]

    def run(self, image: NDArray[np.uint8]) -> list[NDArray[Any]]:
        self._input[0] = image
        self._request.infer(share_outputs=True)
        return [output.astype(np.float32) for output in self._outputs]


def _refusal(error: RuntimeError) -> ModelError:
    return ModelError(f"OpenVINO cannot run this model: {str(error).strip().splitlines()[-1]}")
