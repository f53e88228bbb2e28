"""The folder that holds downloads and conversions."""

import hashlib
import os
import uuid
from pathlib import Path

import orjson
import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("FACEREEL_CACHE") or platformdirs.user_cache_dir("facereel"))


def digest(*parts: object) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:12]


def write_atomically(path: Path, content: bytes) -> None:
    """Other processes, and the next run after a crash, see all of the file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
