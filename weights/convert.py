"""Turn a model file of any supported format into the ONNX graph that every engine runs."""

from pathlib import Path

import onnx

from facereel.weights import rewrites
from facereel.weights.catalogue import (
    CHECKPOINT_SUFFIXES,
    FACE_ROLES,
    IMAGENET,
    OPENPOSE,
    RAW,
    RAW_BGR,
    SIGNED,
    UNIT,
    ModelSpec,
    Role,
    Scaling,
)
from facereel.weights.errors import NEEDS_TORCH, ModelError
from facereel.weights.labels import METADATA_KEY, parse_labels
from facereel.weights.yolo_sizes import free_yolo_size


def convert(
    spec: ModelSpec, path: Path, quantised: bool = False
) -> tuple[bytes, dict[str, object]]:
    """Return the graph, with its native size, whether it takes batches, its scaling and labels.

    The graph's input is uint8 RGB, (batch, height, width, 3). ``quantised`` lets an int8
    OpenVINO file stay so, for that engine alone.
    """
    try:
        model = _read(path, spec.role, quantised)
        size, batches = rewrites.describe_input(model)
        own_scaling = _usual_scaling(model, path, spec.role)
        if rewrites.is_yunet(model):
            rewrites.join_yunet_heads(model)
            own_scaling, batches = RAW_BGR, True
        if spec.outputs:
            rewrites.keep_outputs(model, spec.outputs)
        rewrites.widen_groups(model)
        scaling = spec.scaling or own_scaling
        rewrites.take_pixels(model, scaling, batches)
        shrinks = spec.role == "objects" and all(size) and free_yolo_size(model, size)
    except Exception as error:  # Each format's parser fails in its own ways.
        reason = str(error).partition("\n")[0] or type(error).__name__
        kind = f"as a {spec.role} model" if spec.role in FACE_ROLES else "as a model"
        raise ModelError(f"{path} cannot be used {kind}: {reason}") from error
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    labels = parse_labels(metadata.get(METADATA_KEY, ""))
    facts: dict[str, object] = {
        "size": size,
        "batches": batches,
        "scaling": scaling,
        "labels": labels,
        "shrinks": shrinks,
    }
    facts["quantised"] = any(node.op_type == "FakeQuantize" for node in model.graph.node)
    return model.SerializeToString(), facts


def _usual_scaling(model: onnx.ModelProto, path: Path, role: Role) -> Scaling:
    if role in FACE_ROLES:
        return RAW if rewrites.scales_its_input(model) else SIGNED
    if role == "pose":
        return RAW_BGR if rewrites.takes_raw_pixels(model) else OPENPOSE
    if path.suffix.lower() in CHECKPOINT_SUFFIXES:
        return IMAGENET if role == "objects" else SIGNED
    return RAW if rewrites.takes_raw_pixels(model) else UNIT


def _read(path: Path, role: Role, quantised: bool) -> onnx.ModelProto:
    match path.suffix.lower():
        case ".onnx":
            return onnx.load(path, format="protobuf")
        case ".tflite":
            from facereel.weights.from_tflite import from_tflite

            return from_tflite(path.read_bytes())
        case ".xml":
            from facereel.weights.from_openvino import from_openvino

            return from_openvino(path, quantised)
        case ".pt" if role in ("objects", "pose", "custom"):
            raise ModelError("export it to ONNX first")
        case suffix if suffix in CHECKPOINT_SUFFIXES:
            try:
                from facereel.weights.from_torch import from_torch
            except ImportError as error:
                raise ModelError(NEEDS_TORCH) from error
            return from_torch(path, role)
    raise ModelError("expected .onnx, .tflite, .xml, .pth or .safetensors")
