"""OpenVINO, the CPU default."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facereel.weights.backend import Backend
from facereel.weights.cache import cache_folder, digest, write_atomically
from facereel.weights.engines.protocol import Graph, Reduce, join
from facereel.weights.errors import DeviceError, ModelError

# OpenVINO reports usage on import, unless its telemetry package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino  # noqa: E402

#: Each input size is compiled apart. This many cover any folder of photos at default sizes.
MAX_COMPILED_SIZES = 32
#: Each holds its own weights, so a large network keeps only as many sizes as fit in this.
MAX_COMPILED_BYTES = 400_000_000
#: A larger network is not saved in its compiled form, since each size holds all its weights.
MAX_SAVED_BYTES = 20_000_000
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
        self._compiler = _Compiler(graph, self._precision)
        sizes = min(MAX_COMPILED_BYTES // graph.path.stat().st_size + 1, MAX_COMPILED_SIZES)
        self._idle = lru_cache(sizes)(lambda _size: list[_Request]())

    @property
    def description(self) -> str:
        return f"openvino cpu {'int8' if self._quantised else self._precision}"

    def warm(self, width: int, height: int) -> None:
        if not (idle := self._idle((height, width))):
            idle.append(_Request(self._compiler.compile(height, width)))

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
            request = _Request(self._compiler.compile(*images.shape[1:3]))
        outputs = request.run(images)
        idle.append(request)
        return outputs


class _Compiler:
    """Makes a copy for each thread. With shared streams, every call would hop to another thread.

    A small network is saved once it is compiled, and then loads five times as fast.
    """

    def __init__(self, graph: Graph, precision: str) -> None:
        self._path = graph.path
        self._settings = {
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": 1,
            "INFERENCE_PRECISION_HINT": precision,
            "ENABLE_CPU_PINNING": False,
        }
        self._saved = cache_folder() / "openvino" / _machine() / f"{graph.path.stem}-{precision}"
        self._read = cache(core.read_model)
        if not self._saved.is_dir():  # A graph that cannot be read is refused before any decoding.
            with _explained():
                self._read(self._path)

    def compile(self, height: int, width: int) -> Any:
        saved = self._saved / f"{width}x{height}.blob"
        with suppress(OSError, RuntimeError):  # Not saved yet, or damaged since.
            return core.import_model(saved.read_bytes(), "CPU", self._settings)
        with _explained():
            model = self._read(self._path).clone()
            model.reshape([1, height, width, 3])
            compiled = core.compile_model(model, "CPU", self._settings)
        if self._path.stat().st_size <= MAX_SAVED_BYTES:
            with suppress(OSError):  # The cache may be read-only, or full.
                write_atomically(saved, compiled.export_model().getvalue())
        return compiled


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


@cache
def _machine() -> str:
    """A compiled network suits one OpenVINO on one kind of CPU, and machines can share a cache."""
    facts = [
        core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    ]
    return digest(openvino.get_version(), *facts)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[-1]
        raise ModelError(f"OpenVINO cannot run this model: {reason}") from error
