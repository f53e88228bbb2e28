"""Write the frames back out with their faces drawn on."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from facereel.pipeline import Marker, SourceEnded
from facereel.stages.frame import Frame
from facereel.stages.geometry import Pixels
from facereel.stages.output.destination import Output, OutputError, SourceNames, open_private
from facereel.stages.output.draw import encode_image
from facereel.stages.output.encode import CONTAINERS, VideoWriter, unfinished_path
from facereel.stages.video.inputs import VIDEO_SUFFIXES

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")


def write_picture(path: Path, image: Pixels) -> None:
    content = encode_image(image, path.suffix)
    with open_private(path) as file:
        file.write(content)


class Render(Output):
    """Draws boxes, keypoints and meshes into a video or a picture.

    A path without a suffix is a folder, which gets a file for each source.
    """

    follows = frozenset({"regions"})
    batch_size = 1
    path: Path

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        super().__init__(path, overwrite)
        self.is_folder = (
            self.path.is_dir() or not self.path.suffix or os.fspath(path).endswith(os.sep)
        )
        self._suffix = "" if self.is_folder else self.path.suffix.lower()
        if self._suffix not in ("", *CONTAINERS, *PICTURE_SUFFIXES):
            known = ", ".join([*CONTAINERS, *PICTURE_SUFFIXES])
            raise OutputError(f"cannot render to {self._suffix}: name a folder or one of {known}")

    def check_sources(self, inputs: list[Path] | None, several: bool) -> None:
        if several and not self.is_folder:
            raise OutputError(f"several sources cannot share {self.path}: render to a folder")
        for source in inputs or ():
            if source.resolve() == unfinished_path(self.path).resolve():
                raise OutputError(f"writing {self.path} would overwrite the input {source}")
            if source.suffix.lower() in VIDEO_SUFFIXES:
                self.check_takes_video(str(source))

    def check_takes_video(self, source: str) -> None:
        if self._suffix in PICTURE_SUFFIXES:
            raise OutputError(f"{source} is a video: render it to .mp4, not {self._suffix}")

    def open(self) -> None:
        self._names = SourceNames()
        self._writers: dict[int, VideoWriter] = {}

    def process(self, frames: list[Frame]) -> None:
        for frame in frames:
            if frame.source_id not in self._writers:
                path = self._path_for(frame)
                if path.suffix.lower() in PICTURE_SUFFIXES:
                    write_picture(path, frame.annotated())
                    continue
                self._writers[frame.source_id] = VideoWriter(
                    path, None if frame.is_photo else frame.path
                )
            self._writers[frame.source_id].write(frame.annotated(), frame.time)

    def _path_for(self, frame: Frame) -> Path:
        if self.is_folder:
            suffix = ".jpg" if frame.is_photo else ".mp4"
            return self.path / f"{self._names.claim(frame.source)}{suffix}"
        if not frame.is_photo:
            self.check_takes_video(frame.source)
        return self.path

    def on_marker(self, marker: Marker) -> Iterable[Marker]:
        if isinstance(marker, SourceEnded) and marker.source_id in self._writers:
            self._writers.pop(marker.source_id).close()
        return (marker,)

    def close(self) -> None:
        with ExitStack() as closing:
            for writer in self._writers.values():
                closing.callback(writer.close)
