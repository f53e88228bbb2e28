"""Save the best few distinct pictures of each track."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import BinaryIO

import numpy as np

from facereel.pipeline import Marker, SourceEnded
from facereel.stages.face.align import CROP_SIDE, alignment_views, part_of_crop
from facereel.stages.face.quality import QUALITY_FLOOR, face_patches
from facereel.stages.frame import FaceBatch, Frame
from facereel.stages.geometry import Floats, Pixels, sample, square_views
from facereel.stages.output.destination import Output, SourceNames, open_private
from facereel.stages.output.draw import encode_image
from facereel.stages.output.records import SPREAD, Record
from facereel.stages.output.tables import CsvTable
from facereel.stages.tracks import FinishedTrack

MANIFEST = "manifest.csv"
COLUMNS = ("file", "source", "track", "frame", "time", "quality", *SPREAD["box"])
#: Views whose patches correlate above this are the same picture, and only the better is kept.
DUPLICATE = 0.95


@dataclass(eq=False)
class _Kept:
    quality: float
    patch: Floats
    crop: Pixels
    row: Record


class SaveCrops(Output):
    """Writes ``FOLDER/<source>/<track>-<rank>.jpg`` as each track ends, and a manifest.

    Args:
        count: The most crops of one track.
        size: The side of a crop in pixels.
        margin: Extra picture on every side, as a share of the crop's width without it.
        min_quality: Faces below this are never saved.
        aligned: False cuts an upright square around the box instead.
    """

    needs = MappingProxyType({"quality": "add Track() and Select() before it"})
    follows = frozenset({"templates"})
    path: Path

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        count: int = 3,
        size: int = CROP_SIDE,
        margin: float = 0.0,
        min_quality: float = QUALITY_FLOOR,
        aligned: bool = True,
        overwrite: bool = False,
    ) -> None:
        limits = {
            "count": (count, 1, 1000),
            "size": (size, 16, 2048),
            "margin": (margin, 0, 2),
            "min_quality": (min_quality, 0, 1),
        }
        for name, (value, low, high) in limits.items():
            if not low <= value <= high:
                raise ValueError(f"the crop {name} must be from {low} to {high}, not {value}")
        super().__init__(folder, overwrite, is_folder=True)
        self._count, self._size, self._margin = count, size, margin
        self._min_quality, self._aligned = min_quality, aligned

    def targets(self) -> list[Path]:
        return [self.path, self.path / MANIFEST]

    def open(self) -> None:
        self._kept: defaultdict[tuple[int, int], list[_Kept]] = defaultdict(list)
        self._names = SourceNames()
        self._folders: dict[int, str] = {}
        self._manifest: tuple[BinaryIO, CsvTable] | None = None

    def process(self, frames: list[Frame]) -> None:
        if self._manifest is None:
            self._remove_earlier_crops()
            file = open_private(self.path / MANIFEST)
            self._manifest = file, CsvTable(file)
            self._manifest[1].expect(COLUMNS)
        batch = FaceBatch(frames)
        if not len(batch):
            return
        places = [(frame, row) for frame in frames for row in range(len(frame.faces))]
        patches = face_patches(batch).reshape(len(batch), -1)
        for (frame, row), patch, view in zip(places, patches, self._views(batch), strict=True):
            self._consider(frame, row, patch, view)

    def _remove_earlier_crops(self) -> None:
        """Those of a run being overwritten, which the new manifest would not account for."""
        if (manifest := self.path / MANIFEST).exists():
            for line in manifest.read_text("utf-8", "replace").splitlines():
                if listed := re.match(r"(\w[^/\\,]*/\d+-\d+\.jpg),", line):
                    (self.path / listed[1]).unlink(missing_ok=True)

    def _views(self, batch: FaceBatch) -> Floats:
        growth = 1 + 2 * self._margin
        if not self._aligned:
            return square_views(batch["boxes"], np.ones(len(batch)), growth, self._size)
        corner = -self._margin * CROP_SIDE
        return part_of_crop(alignment_views(batch), corner, corner, growth * CROP_SIDE, self._size)

    def _consider(self, frame: Frame, row: int, patch: Floats, view: Floats) -> None:
        quality, track = float(frame.faces.quality[row]), int(frame.faces.tracks[row])
        if quality < self._min_quality:
            return
        kept = self._kept[frame.source_id, track]
        twins = [other for other in kept if float(other.patch @ patch) > DUPLICATE]
        rivals = twins or kept[self._count - 1 :]
        if any(other.quality >= quality for other in rivals):
            return
        crop = sample([frame.image], view[None], (self._size, self._size))[0]
        box = [round(edge, 2) for edge in frame.faces.boxes[row].tolist()]
        when = frame.index, round(frame.time, 6)
        values = ("", frame.source, track, *when, round(quality, 4), *box)
        kept[:] = [other for other in kept if other not in rivals]
        kept.append(_Kept(quality, patch.copy(), crop, dict(zip(COLUMNS, values, strict=True))))
        kept.sort(key=lambda other: -other.quality)

    def on_marker(self, marker: Marker) -> Iterable[Marker]:
        if isinstance(marker, FinishedTrack):
            self._save(marker.source_id, marker.id)
        elif isinstance(marker, SourceEnded):
            self._folders.pop(marker.source_id, None)
        return (marker,)

    def _save(self, source_id: int, track: int) -> None:
        for rank, kept in enumerate(self._kept.pop((source_id, track), []), start=1):
            if source_id not in self._folders:
                self._folders[source_id] = self._names.claim(kept.row["source"])
            name = f"{self._folders[source_id]}/{track:04d}-{rank}.jpg"
            with open_private(self.path / name) as file:
                file.write(encode_image(kept.crop, ".jpg"))
            assert self._manifest
            self._manifest[1].write([kept.row | {"file": name}])

    def close(self) -> None:
        if self._manifest:
            file, table = self._manifest
            with file:
                for unfinished in list(self._kept):
                    self._save(*unfinished)
                table.finish()
