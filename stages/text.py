"""Text as people save and type it."""

import os
import re
from pathlib import Path

import charset_normalizer


def read_text(path: str | os.PathLike[str]) -> str:
    """Whatever the encoding, without a byte-order mark."""
    text = charset_normalizer.from_bytes(Path(path).expanduser().read_bytes()).best()
    if text is None:
        raise ValueError(f"{path} is not a text file")
    return str(text)


def parse_seconds(text: str) -> float:
    """Reads 90, 90.5s, 1:30 or 0:01:30,5."""
    match = re.fullmatch(r"(?:(?:(\d+):)?(\d+):)?(\d*[.,]?\d+)s?", str(text).strip().lower())
    if not match:
        raise ValueError(f"a time looks like 90, 1:30 or 0:01:30.5, not {text!r}")
    hours, minutes, rest = (float((part or "0").replace(",", ".")) for part in match.groups())
    return 3600 * hours + 60 * minutes + rest
