"""OpenVINO, the CPU default."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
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
#: Each holds its own weights, so a large network keeps only as many sizes as fit in this.
MAX_COMPILED_BYTES = 400_000_000
#: A crowd is split among the cores in shares of at least this many, or one core would do it all.
SHARE_IMAGES = 24

core = openvino.Core()


def cpu_has_bf16() -> bool:
    return "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoEngine:
    """Runs one image at a time on the caller's thread, so cores fill with whole frames.

    For networks this small, that beats both batching and splitting a call across cores.
    """

    def __init__(self, graph: Graph, backend: Backend) -> None:
        has_bf16 = cpu_has_bf16()
        if backend.precision == "bf16" and not has_bf16:
            raise DeviceError("this CPU has no bf16: leave the precision at auto")
        self._precision = "bf16" if has_bf16 and backend.precision != "f32" else "f32"
        self._quantised, self._workers = graph.quantised, backend.workers
        try:
            self._model = core.read_model(graph.path)
        except RuntimeError as error:
            raise _refusal(error) from error
        sizes = min(MAX_COMPILED_BYTES // graph.path.stat().st_size + 1, MAX_COMPILED_SIZES)
        self._idle = lru_cache(sizes)(lambda _size: list[_Request]())

    @property
    def description(self) -> str:
        return f"openvino cpu {'int8' if self._quantised else self._precision}"

    def warm(self, width: int, height: int) -> None:
        if not (idle := self._idle((height, width))):
            idle.append(self._compile(height, width))

    def run(self, images: NDArray[np.uint8], reduce: Reduce | None = None) -> list[NDArray[Any]]:
        if (shares := min(len(images) // SHARE_IMAGES, self._workers)) > 1:
            with ThreadPoolExecutor(shares) as pool:
                outputs = join(list(pool.map(self._run_here, np.array_split(images, shares))))
        else:
            outputs = self._run_here(images)
        return list(reduce(*outputs)) if reduce else outputs

    def _run_here(self, images: NDArray[np.uint8]) -> list[NDArray[Any]]:
        idle = self._idle(images.shape[1:3])
        try:
            request = idle.pop()
        except IndexError:
            request = self._compile(*images.shape[1:3])
        outputs = request.run(images)
        idle.append(request)
        return outputs

    def _compile(self, height: int, width: int) -> "_Request":
        """A copy for each thread. With shared streams, every call would hop to another thread."""
        settings = {
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": 1,
            "INFERENCE_PRECISION_HINT": self._precision,
            "ENABLE_CPU_PINNING": False,
        }
        try:
            model = self._model.clone()
            model.reshape([1, height, width, 3])
            return _Request(core.compile_model(model, "CPU", settings))
        except RuntimeError as error:
            raise _refusal(error) from error


class _Request:
    """Views of a request's own tensors, which spare a call OpenVINO's argument conversion."""

    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()
        self._input = self._request.get_input_tensor().data
        self._outputs = [tensor.data for tensor in self._request.output_tensors]

    def run(self, images: NDArray[np.uint8]) -> list[NDArray[Any]]:
        results = [np.empty((len(images), *own.shape[1:]), np.float32) for own in self._outputs]
        for row, image in enumerate(images):
            self._input[0] = image
            self._request.infer(share_outputs=True)
            for result, output in zip(results, self._outputs, strict=True):
                result[row] = output[0]
        return results


def _refusal(error: RuntimeError) -> ModelError:
    return ModelError(f"OpenVINO cannot run this model: {str(error).strip().splitlines()[-1]}")
