"""A contact sheet of who was hidden and who was kept."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np

from facereel.jobs.blur.regions import Region, Regions
from facereel.stages.frame import Frame
from facereel.stages.geometry import Pixels, sample, square_views
from facereel.stages.output.draw import FONT

TILE, CAPTION, COLUMNS = 96, 18, 12
MAX_TILES = 20 * COLUMNS
INK = (255, 255, 255)


@dataclass(frozen=True, eq=False)
class _Tile:
    frames: int
    picture: Pixels


class ContactSheet:
    """One tile for each track, from the middle of it. Those seen longest come first."""

    def __init__(self) -> None:
        self._tiles: dict[bool, list[_Tile]] = {False: [], True: []}
        self._counts = {False: 0, True: 0}
        self._wanted: defaultdict[int, list[tuple[Region, int]]] = defaultdict(list)

    def expect(self, regions: Regions) -> None:
        """Call this before each source's frames."""
        tracks = defaultdict(list)
        for frame, own in regions.by_frame.items():
            for region in filter(lambda region: region.seen, own):
                tracks[region.track, region.hidden].append((frame, region))
        self._wanted.clear()
        for sightings in tracks.values():
            frame, region = sightings[len(sightings) // 2]
            self._wanted[frame].append((region, len(sightings)))

    def see(self, frame: Frame) -> None:
        for region, frames in self._wanted.pop(frame.index, ()):
            view = square_views(np.array([region.box], float), np.ones(1), 1, TILE)
            picture = np.pad(
                sample([frame.image], view, (TILE, TILE))[0], ((0, CAPTION), (0, 4), (0, 0))
            )
            caption = f"#{region.track} {frame.time:.1f}s"
            cv2.putText(picture, caption, (2, TILE + 13), FONT, 0.4, INK, 1, cv2.LINE_AA)
            self._counts[region.hidden] += 1
            tiles = self._tiles[region.hidden]
            tiles.append(_Tile(frames, picture))
            tiles.sort(key=lambda tile: -tile.frames)
            del tiles[MAX_TILES:]

    def picture(self) -> Pixels:
        width = COLUMNS * (TILE + 4)
        rows = []
        for hidden, tiles in self._tiles.items():
            rows.append(np.zeros((40, width, 3), np.uint8))
            title = f"{'Hidden' if hidden else 'Kept'}: {self._counts[hidden]}"
            title += f", of which the {MAX_TILES} seen longest" * (self._counts[hidden] > MAX_TILES)
            cv2.putText(rows[-1], title, (2, 28), FONT, 0.8, INK, 1, cv2.LINE_AA)
            for start in range(0, len(tiles), COLUMNS):
                row = np.hstack([tile.picture for tile in tiles[start : start + COLUMNS]])
                rows.append(np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0))))
        return np.vstack(rows)
