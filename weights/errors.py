"""What can go wrong with a model or the device it runs on."""

NEEDS_TORCH = "it needs the torch extra: pip install '.[torch]'"


class ModelError(RuntimeError):
    """A model cannot be read or run."""


class MissingModelError(ModelError):
    """A model is in neither the user's folder nor the cache, and could not be downloaded."""


class DeviceError(RuntimeError):
    """The engine or device that was asked for is not usable on this machine."""
