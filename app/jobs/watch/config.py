"""Read ``cameras.toml``."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from facereel.stages.live.camera import Camera
from facereel.stages.text import read_text

SETTINGS: dict[str, type | tuple[type, ...]] = {
    "url": str,
    "user": str,
    "password": str,
    "zones": dict,
    "min_face": (int, float),
    "ca_file": str,
}


def read_cameras(path: str | os.PathLike[str]) -> list[Camera]:
    """One ``[cameras.NAME]`` table each. ``${VARIABLE}`` is taken from the environment."""
    try:
        document = _folded(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        # Its message can quote the file, passwords and all.
        where = re.search(r"line \d+", str(error).rpartition("(")[2])
        raise ValueError(
            f"{path} is not valid TOML: see {where[0] if where else 'its end'}"
        ) from None
    cameras = document.pop("cameras", None)
    if document or not cameras or not isinstance(cameras, dict):
        raise ValueError(f"{path} must hold a [cameras.NAME] table for each camera, and no more")
    result = []
    for name, table in cameras.items():
        try:
            result.append(_camera(name, table, Path(path).expanduser().parent))
        except ValueError as error:
            raise ValueError(f"{path}, camera {name}: {error}") from None
    return result


def _camera(name: str, table: object, folder: Path) -> Camera:
    settings = _folded(table) if isinstance(table, dict) else {}
    if "url" not in settings:
        raise ValueError("it needs a url")
    for key, value in settings.items():
        if key not in SETTINGS:
            raise ValueError(f"{key} is not a setting: choose from {', '.join(SETTINGS)}")
        if not isinstance(value, SETTINGS[key]):
            raise ValueError(f"{key} has the wrong kind of value")
        if isinstance(value, str):
            settings[key] = re.sub(r"\$\{(\w+)\}", _from_environment, value)
    if "ca_file" in settings:
        settings["ca_file"] = folder / Path(settings["ca_file"]).expanduser()
    return Camera(name=name, **settings)


def _from_environment(variable: re.Match[str]) -> str:
    if variable[1] not in os.environ:
        raise ValueError(f"the environment variable {variable[1]} is not set")
    return os.environ[variable[1]]


def _folded(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): value for key, value in table.items()}
