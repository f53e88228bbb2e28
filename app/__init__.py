"""facereel: video in; faces, tracks, landmarks and ArcFace embeddings out.

Names are imported on first use, so that ``import facereel`` and ``--help`` stay quick.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from facereel.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # Submodules and tools' probes for special names must not load everything.
        is_public = name == "__all__" or not name.startswith("_")
        if is_public and name not in ("api", "cli", "jobs", "pipeline", "stages", "weights"):
            api = importlib.import_module("facereel.api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'facereel' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return importlib.import_module("facereel.api").__all__
