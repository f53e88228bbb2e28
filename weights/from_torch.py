"""Export a PyTorch checkpoint of one of our networks to ONNX."""

import logging
import warnings
from pathlib import Path

import onnx
import torch

from facereel.weights.catalogue import Role
from facereel.weights.labels import METADATA_KEY, detr_labels
from facereel.weights.networks.blazeface import BlazeFace
from facereel.weights.networks.detr import Detr

logger = logging.getLogger("facereel")


def from_torch(path: Path, role: Role) -> onnx.ModelProto:
    if role != "objects":
        blazeface = BlazeFace.load(path)
        return _export(blazeface, blazeface.size, blazeface.size, {0: "N"})
    detr = Detr.load(path)
    logger.warning("converting %s; this is slow, once", path.name)
    model = _export(detr, 192, 256, {0: "N", 2: "H", 3: "W"})
    labels = detr_labels(detr.classifier.out_features - 1)
    model.metadata_props.add(key=METADATA_KEY, value=repr(labels))
    return model


def _export(
    network: torch.nn.Module, height: int, width: int, free: dict[int, str]
) -> onnx.ModelProto:
    # A batch of two, because the exporter takes a dimension of one to be fixed.
    example = torch.zeros(2, 3, height, width)
    # The exporter remarks on optional packages and on its own deprecations.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network, (example,), dynamic_shapes=(free,), opset_version=18, verbose=False
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    return model
