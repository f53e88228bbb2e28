"""Where outputs may be written. Nothing is opened, or emptied, before there is a result."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from facereel.pipeline import Stage
from facereel.stages.frame import Frame

OWNER_ONLY = 0o600


class OutputError(ValueError):
    """An output cannot, or must not, be written where it was asked for."""


class Output(Stage[Frame]):
    """A stage that writes to ``path``. A chain checks every one before it starts."""

    batch_size = 16

    def __init__(
        self, path: str | os.PathLike[str] | None, overwrite: bool, is_folder: bool = False
    ) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self.overwrite, self.is_folder = overwrite, is_folder
        if self.path == Path("-"):
            raise OutputError("only the frame records can go to stdout: name a file")

    def targets(self) -> list[Path]:
        """The paths that no other output may use."""
        return [self.path] if self.path else []

    def check_sources(self, inputs: list[Path] | None, several: bool) -> None:
        """Raise ``OutputError`` if this output cannot serve these sources."""


def check_destinations(outputs: Sequence[Output], inputs: list[Path] | None, several: bool) -> None:
    claimed = set()
    for output in outputs:
        output.check_sources(inputs, several)
        for target in output.targets():
            if target.resolve() in claimed:
                raise OutputError(f"{target} is named for two outputs")
            claimed.add(target.resolve())
        if output.path:
            _check_destination(output.path, inputs, output.overwrite, output.is_folder)


def _check_destination(
    path: Path, inputs: list[Path] | None, overwrite: bool, folder: bool
) -> None:
    if not path.exists():
        if any(path.resolve() == source.resolve() for source in inputs or ()):
            raise OutputError(f"{path} is also an input")
        parent = next(parent for parent in path.absolute().parents if parent.exists())
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise OutputError(f"cannot write {path}: {parent} is not a folder open to writing")
        return
    if path.is_dir() != folder:
        raise OutputError(f"{path} must be a {'folder' if folder else 'file, not a folder'}")
    # Pipes and /dev/null hold nothing to lose, and nor does an empty folder.
    at_risk = [file for file in (path.rglob("*") if folder else [path]) if file.is_file()]
    if not at_risk:
        return
    identities = set(map(_identity, at_risk))
    for source in inputs or ():
        if source.is_file() and _identity(source) in identities:
            raise OutputError(f"writing to {path} could overwrite the input {source}")
    if not overwrite:
        raise OutputError(f"{path} already exists: give --overwrite (overwrite=True) to replace it")
    if inputs is None:
        raise OutputError(f"{path} might be one of the inputs: give them as a list, to be checked")


def _identity(path: Path) -> tuple[int, int]:
    """The same for every spelling of a path and every link to it."""
    status = path.stat()
    return status.st_dev, status.st_ino


def open_private(path: Path) -> BinaryIO:
    """Open for writing, readable by its owner only: outputs hold faces and embeddings."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file():
        path.chmod(OWNER_ONLY)
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags, OWNER_ONLY))


class SourceNames:
    """A distinct, harmless file name for each source that shares an output folder."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, source: str) -> str:
        stem = "".join(c if c.isalnum() or c in "-_ ." else "_" for c in Path(source).stem)
        name = stem = stem.encode()[:150].decode(errors="ignore").strip(". -") or "source"
        copies = 1
        while name.casefold() in self._taken:
            copies += 1
            name = f"{stem}-{copies}"
        self._taken.add(name.casefold())
        return name
