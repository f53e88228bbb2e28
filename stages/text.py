"""Text files as people save them."""

import os
from pathlib import Path

import charset_normalizer


def read_text(path: str | os.PathLike[str]) -> str:
    """Whatever the encoding, without a byte-order mark."""
    text = charset_normalizer.from_bytes(Path(path).expanduser().read_bytes()).best()
    if text is None:
        raise ValueError(f"{path} is not a text file")
    return str(text)
