"""The libraries that run a graph, behind one protocol. Each is imported only when chosen."""

from facereel.weights.backend import GPU_EXTRA, Backend
from facereel.weights.engines.protocol import Engine, Graph, Reduce
from facereel.weights.errors import DeviceError

__all__ = ["Engine", "Graph", "Reduce", "open_engine"]


def open_engine(graph: Graph, backend: Backend) -> Engine:
    try:
        if backend.engine == "openvino":
            from facereel.weights.engines.with_openvino import OpenVinoEngine

            return OpenVinoEngine(graph, backend)
        if backend.engine == "torch":
            from facereel.weights.engines.with_torch import TorchEngine

            return TorchEngine(graph, backend)
        from facereel.weights.engines.with_onnxruntime import OnnxRuntimeEngine

        return OnnxRuntimeEngine(graph, backend)
    except ModuleNotFoundError as error:
        fix = "choose another --engine" if backend.engine == "openvino" else GPU_EXTRA
        raise DeviceError(f"the {backend.engine} engine needs {error.name}: {fix}") from error
