"""Text as people save and type it."""

import os
import re
import unicodedata
from pathlib import Path

import charset_normalizer


def read_text(path: str | os.PathLike[str]) -> str:
    """Whatever the encoding, without a byte-order mark."""
    text = charset_normalizer.from_bytes(Path(path).expanduser().read_bytes()).best()
    if text is None:
        raise ValueError(f"{path} is not a text file")
    return str(text)


def tidy(name: str) -> str:
    """One spelling of accents, which macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", name.strip())


def name_key(name: str) -> str:
    """The same for every way of typing one name."""
    return tidy(name).casefold()


def parse_seconds(text: str) -> float:
    """Reads 90, 90.5s, 1:30 or 0:01:30,5."""
    match = re.fullmatch(r"(?:(?:(\d+):)?(\d+):)?(\d*[.,]?\d+)s?", str(text).strip().lower())
    if not match:
        raise ValueError(f"a time looks like 90, 1:30 or 0:01:30.5, not {text!r}")
    hours, minutes, rest = (float((part or "0").replace(",", ".")) for part in match.groups())
    return 3600 * hours + 60 * minutes + rest
