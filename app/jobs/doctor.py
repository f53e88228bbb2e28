"""Say what this machine can use."""

import platform
from dataclasses import dataclass
from importlib import metadata

from facereel.pipeline import core_budget
from facereel.weights import CATALOGUE, choose_backend
from facereel.weights.backend import cuda_problem, has_nvidia_driver
from facereel.weights.cache import cache_folder
from facereel.weights.fetch import Folder, find

PACKAGES = ("facereel", "av", "numpy", "openvino", "torch", "onnxruntime-gpu", "onnxruntime")
#: Each family's packages install the same files, and so overwrite one another.
RIVALS = {
    "onnxruntime-gpu": ("onnxruntime",),
    "opencv-python-headless": ("opencv-python", "opencv-contrib-python"),
}


@dataclass(frozen=True)
class Diagnosis:
    facts: dict[str, str]
    #: Each says what is wrong and how to put it right.
    problems: list[str]


def diagnose(weights: Folder = None) -> Diagnosis:
    facts = {
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "cpu": _cpu(),
        "cuda": cuda_problem() or _gpus(),
    }
    facts |= {name: _version(name) or "not installed" for name in (*PACKAGES, *RIVALS)}
    backend = choose_backend()
    facts["default"] = f"{backend.engine} on {backend.device}"
    facts["cache"] = str(cache_folder())
    found = [name for name, spec in CATALOGUE.items() if find(spec, weights)]
    facts["models"] = ", ".join(found) or "none yet; they are downloaded on first use"

    problems = [
        f"{wanted} and {rival} are both installed and overwrite each other: "
        f"pip uninstall {rival} {wanted}, then pip install {wanted}"
        for wanted, rivals in RIVALS.items()
        for rival in rivals
        if _version(wanted) and _version(rival)
    ]
    if has_nvidia_driver() and backend.device == "cpu":
        problems.append(f"there is an NVIDIA driver, but the GPU is not used: {facts['cuda']}")
    return Diagnosis(facts, problems)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _cpu() -> str:
    cores = f"{core_budget()} cores"
    if not _version("openvino"):
        return cores
    from facereel.weights.engines.with_openvino import cpu_has_bf16

    return f"{cores}, {'with' if cpu_has_bf16() else 'without'} bf16"


def _gpus() -> str:
    import torch

    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return "; ".join(f"cuda:{i} {c.name}, {c.total_memory >> 30} GiB" for i, c in enumerate(cards))
