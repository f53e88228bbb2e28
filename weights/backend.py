"""Which engine runs the models, on which device, and how precisely."""

import ctypes
import importlib.util
import re
import sys
from dataclasses import dataclass
from typing import TypedDict

from facereel.pipeline import core_budget
from facereel.weights.errors import DeviceError
from facereel.weights.fetch import Folder

PRECISIONS = {
    "openvino": ("f32", "bf16"),
    "torch": ("f32", "f16"),
    "onnxruntime": ("f32",),
    "tensorrt": ("f32", "f16"),
}
GPU_BATCH = 64
#: Two GPU workers let one upload and post-process while the other computes.
GPU_WORKERS = 2
MAX_CPU_WORKERS = 8
GPU_EXTRA = "install the gpu extra: pip install '.[gpu]'"


class BackendOptions(TypedDict, total=False):
    """The keywords that every model stage takes."""

    #: "auto" (the default), "cpu", "cuda" or "cuda:N".
    device: str
    #: "auto" (OpenVINO on a CPU, torch on a GPU), or a key of ``PRECISIONS``.
    engine: str
    #: "auto" (the fastest known to hold), "f32", "bf16" or "f16".
    precision: str
    #: The most images in one call to the engine.
    max_batch: int | None
    #: A folder to look for model files in first. Defaults to ``FACEREEL_WEIGHTS``.
    weights: Folder


@dataclass(frozen=True)
class Backend:
    engine: str
    device: str
    precision: str
    max_batch: int
    #: Threads that may call the engine at once.
    workers: int
    weights: Folder = None


def choose_backend(
    device: str = "auto",
    engine: str = "auto",
    precision: str = "auto",
    max_batch: int | None = None,
    weights: Folder = None,
) -> Backend:
    """Settle the automatic choices, and refuse a request that this machine cannot meet."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise ValueError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    if engine != "auto" and engine not in PRECISIONS:
        raise ValueError(f"engine must be auto or one of {', '.join(PRECISIONS)}, not {engine!r}")
    if max_batch is not None and max_batch < 1:
        raise ValueError(f"max_batch must be at least 1, not {max_batch}")

    if device == "auto":
        cpu_only = engine == "openvino" or precision == "bf16"
        device = "cuda" if engine == "tensorrt" or not (cpu_only or cuda_problem()) else "cpu"
    if device == "cuda":
        device = "cuda:0"
    on_gpu = device != "cpu"
    if engine == "auto":
        engine = "torch" if on_gpu else "openvino"

    if engine == ("openvino" if on_gpu else "tensorrt"):
        raise ValueError(f"the {engine} engine does not run on {device}")
    if precision not in ("auto", *PRECISIONS[engine]):
        raise ValueError(f"{engine} runs in {' or '.join(PRECISIONS[engine])}, not {precision}")
    if on_gpu and (problem := cuda_problem(int(device.removeprefix("cuda:")))):
        raise DeviceError(f"cannot use {device}: {problem}")

    # One image a call keeps CPU results the same to the bit however frames fall into batches.
    max_batch = max_batch or (GPU_BATCH if on_gpu else 1)
    workers = GPU_WORKERS if on_gpu else min(core_budget(), MAX_CPU_WORKERS)
    return Backend(engine, device, precision, max_batch, workers, weights)


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def cuda_problem(index: int = 0) -> str | None:
    """Why that GPU cannot be used and what to do about it, or None if it works."""
    # The driver is checked first, to spare machines without one the seconds torch takes to load.
    if not has_nvidia_driver():
        return "no NVIDIA driver is installed; install one (docker needs --gpus), or use the cpu"
    if importlib.util.find_spec("torch") is None:
        return f"torch is not installed; {GPU_EXTRA}"
    import torch

    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA; install a CUDA build of torch"
    if index >= (count := torch.cuda.device_count()):
        return f"torch sees {count} GPUs; check nvidia-smi and CUDA_VISIBLE_DEVICES"
    try:
        torch.ones(1, device=f"cuda:{index}").add(1).item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        return f"{reason}; install a torch build that suits this GPU and driver"
    return None
