"""Stages that write a record for each frame, or for each track."""

import os
from collections.abc import Iterable
from types import MappingProxyType
from typing import BinaryIO, cast

from facereel.pipeline import Marker
from facereel.stages.faces import Faces
from facereel.stages.frame import Frame
from facereel.stages.output.destination import Output, OutputError, open_private
from facereel.stages.output.records import (
    DETECTION_FIELDS,
    FRAME_COLUMNS,
    KIND,
    NAME_FIELDS,
    SPREAD,
    frame_record,
    frame_rows,
    to_json,
    track_record,
)
from facereel.stages.output.tables import CsvTable, ParquetTable, Table
from facereel.stages.tracks import FinishedTrack
from facereel.stages.video.inputs import IMAGE_SUFFIXES, VIDEO_SUFFIXES

Destination = str | os.PathLike[str] | BinaryIO
TABLES: dict[str, type[CsvTable | ParquetTable]] = {".csv": CsvTable, ".parquet": ParquetTable}
MISLEADING_SUFFIXES = (
    IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".xls", ".xlsx", ".tsv", ".gz", ".npy", ".npz"}
)


class _FileOutput(Output):
    """Writes to a path, or to a binary file that the caller opened and will close."""

    def __init__(self, destination: Destination, overwrite: bool, tables: bool) -> None:
        if isinstance(destination, str | os.PathLike):
            super().__init__(destination, overwrite)
        else:
            super().__init__(None, overwrite)
            destination = getattr(destination, "buffer", destination)  # Such as sys.stdout.
        self._destination = destination
        self.suffix = self.path.suffix.lower() if self.path else ""
        if self.suffix in MISLEADING_SUFFIXES or (self.suffix in TABLES and not tables):
            formats = ".jsonl, .csv or .parquet" if tables else ".jsonl"
            raise OutputError(f"cannot write records as {self.suffix}: use {formats}")

    def open(self) -> None:
        self._file: BinaryIO | None = None

    def file(self) -> BinaryIO:
        if self._file is None:
            self._file = open_private(self.path) if self.path else cast(BinaryIO, self._destination)
        return self._file

    def write(self, lines: Iterable[bytes]) -> None:
        file = self.file()
        try:
            file.writelines(lines)
        finally:
            file.flush()

    def close(self) -> None:
        if self.path and self._file:
            self._file.close()


class Write(_FileOutput):
    """Writes JSON Lines, one record a frame; or, to a .csv or .parquet path, one row a result.

    Args:
        mesh: Include all 468 points of each mesh, about 10 kB a face.
    """

    def __init__(
        self, destination: Destination, *, mesh: bool = False, overwrite: bool = False
    ) -> None:
        super().__init__(destination, overwrite, tables=True)
        self._mesh = mesh

    def open(self) -> None:
        super().open()
        self._table: Table | None = None

    def process(self, frames: list[Frame]) -> None:
        if self.suffix not in TABLES:
            self.write(to_json(frame_record(frame, self._mesh)) for frame in frames)
            return
        self._table = self._table or TABLES[self.suffix](self.file())
        self._table.expect(self._columns(max((frame.faces for frame in frames), key=len)))
        if any(frame.parts for frame in frames):
            self._table.expect([KIND, *DETECTION_FIELDS])
        self._table.write([row for frame in frames for row in frame_rows(frame, self._mesh)])

    def _columns(self, faces: Faces) -> list[str]:
        """Every column that the chain can fill, whether or not its first faces do."""
        mesh = ["mesh"] if self._mesh else []
        optional = {
            "tracks": ["track"],
            "landmarks": ["presence", "landmarks", *SPREAD["pose"], *SPREAD["openness"], *mesh],
            "quality": ["quality"],
            "embeddings": ["embedding", "model"],
            "identities": list(NAME_FIELDS),
        }
        present = [name for column, names in optional.items() if column in faces for name in names]
        return [*FRAME_COLUMNS, *SPREAD["box"], "score", "keypoints", *present]

    def close(self) -> None:
        try:
            if self._table:
                self._table.finish()
        finally:
            super().close()


class WriteTracks(_FileOutput):
    """Writes JSON Lines, one record for each track as it ends."""

    needs = MappingProxyType({"tracks": "add Track() before it"})
    follows = frozenset({"templates"})

    def __init__(self, destination: Destination, *, overwrite: bool = False) -> None:
        super().__init__(destination, overwrite, tables=False)

    def process(self, frames: list[Frame]) -> None:
        self.file()  # Footage without faces still gives a file, an empty one.

    def on_marker(self, marker: Marker) -> Iterable[Marker]:
        if isinstance(marker, FinishedTrack):
            self.write([to_json(track_record(marker))])
        return (marker,)
