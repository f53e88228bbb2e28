"""Finding, converting and running models. Knows tensors, not frames."""

from facereel.weights.backend import Backend, BackendOptions, choose_backend
from facereel.weights.catalogue import CATALOGUE, ModelSpec, Scaling, choose_model
from facereel.weights.errors import DeviceError, MissingModelError, ModelError
from facereel.weights.model import Model, load_model

__all__ = [
    "CATALOGUE",
    "Backend",
    "BackendOptions",
    "DeviceError",
    "MissingModelError",
    "Model",
    "ModelError",
    "ModelSpec",
    "Scaling",
    "choose_backend",
    "choose_model",
    "load_model",
]
