"""Read a PyTorch checkpoint without running any code from it."""

import os
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor


def read_checkpoint(path: str | os.PathLike[str]) -> dict[str, Tensor]:
    if Path(path).suffix.lower() == ".safetensors":
        return safetensors.torch.load_file(path)
    state: dict[str, Tensor] = torch.load(path, map_location="cpu", weights_only=True)
    return state
