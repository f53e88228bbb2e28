"""Export a PyTorch checkpoint of one of our networks to ONNX."""

import logging
import warnings
from pathlib import Path

import onnx
import torch

from facereel.weights.networks.blazeface import BlazeFace


def from_torch(path: Path) -> onnx.ModelProto:
    network = BlazeFace.load(path)
    # A batch of two, because the exporter takes a dimension of one to be fixed.
    example = torch.zeros(2, 3, network.size, network.size)
    # The exporter remarks on optional packages and on its own deprecations.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network, (example,), dynamic_shapes=({0: "N"},), opset_version=18, verbose=False
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    return model
