"""Turn a model file of any supported format into the ONNX graph that every engine runs."""

from pathlib import Path

import onnx

from facereel.weights import rewrites
from facereel.weights.catalogue import RAW, RAW_BGR, SIGNED, ModelSpec
from facereel.weights.errors import ModelError


def convert(spec: ModelSpec, path: Path) -> tuple[bytes, dict[str, object]]:
    """Return the graph, with its native size, whether it takes batches, and its scaling.

    The graph's input is uint8 RGB, (batch, height, width, 3).
    """
    try:
        model = _read(path)
        size, batches = rewrites.describe_input(model)
        own_scaling = RAW if rewrites.scales_its_input(model) else SIGNED
        if rewrites.is_yunet(model):
            rewrites.join_yunet_heads(model)
            own_scaling, batches = RAW_BGR, True
        rewrites.widen_groups(model)
        scaling = spec.scaling or own_scaling
        rewrites.take_pixels(model, scaling, batches)
    except Exception as error:  # Each format's parser fails in its own ways.
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise ModelError(f"{path} cannot be used as a {spec.role} model: {reason}") from error
    return model.SerializeToString(), {"size": size, "batches": batches, "scaling": scaling}


def _read(path: Path) -> onnx.ModelProto:
    match path.suffix.lower():
        case ".onnx":
            return onnx.load(path, format="protobuf")
        case ".tflite":
            from facereel.weights.from_tflite import from_tflite

            return from_tflite(path.read_bytes())
        case ".pth" | ".pt" | ".safetensors":
            try:
                from facereel.weights.from_torch import from_torch
            except ImportError as error:
                raise ModelError("it needs the torch extra: pip install '.[torch]'") from error
            return from_torch(path)
    raise ModelError("expected .onnx, .tflite, .pth or .safetensors")
