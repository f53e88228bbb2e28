"""The second pass: decode a file again, paint its regions and write it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import av

from facereel.jobs.blur.regions import Regions
from facereel.jobs.outcome import JobOutcome
from facereel.pipeline import SourceError
from facereel.stages.chain import Chain
from facereel.stages.output.encode import CONTAINERS, VideoWriter
from facereel.stages.output.render import PICTURE_SUFFIXES, Render, write_picture
from facereel.stages.privacy.paint import Style, painted


@dataclass
class Blurred(JobOutcome):
    """What one call of ``blur`` did."""

    written: list[Path] = field(default_factory=list)
    #: Those in which there was nothing to hide.
    untouched: list[Path] = field(default_factory=list)


class Copier:
    """``names`` are those of all the sources, within their folder."""

    def __init__(
        self, target: Render, names: Sequence[Path], style: Style, result: Blurred
    ) -> None:
        self._target, self._style, self._result = target, style, result
        self._names = {str(name).casefold() for name in names}

    def write(
        self, chain: Chain, regions: Regions, name: Path, advance: Callable[[float], None]
    ) -> None:
        try:
            with chain:
                self._write(chain, regions, name, advance)
        except SourceError as error:
            self._result.report(error)
        except av.FFmpegError as error:
            if isinstance(error, OSError):  # Such as a full disk, which no other file would escape.
                raise
            self._result.report(SourceError(str(name), f"cannot be encoded ({error.strerror})"))
        self._result.errors += chain.errors
        advance(1.0)

    def _write(
        self, chain: Chain, regions: Regions, name: Path, advance: Callable[[float], None]
    ) -> None:
        writer, path, is_touched = None, None, False
        try:
            for frame in chain:
                path = path or self._path_for(name, frame.is_photo)
                boxes = regions.hidden_in(frame)
                image = painted(frame.image, boxes, self._style)
                is_touched |= len(boxes) > 0
                if path.suffix.lower() in CONTAINERS:
                    writer = writer or VideoWriter(path, None if frame.is_photo else frame.path)
                    writer.write(image, frame.time)
                advance(chain.source.share_read(frame))
            regions.check_all_painted(frame.source)
        except BaseException:
            if writer:
                writer.close(complete=False)
            raise
        assert path
        if writer:
            writer.close()
        else:
            write_picture(path, image)
        self._result.written.append(path)
        self._result.untouched += [] if is_touched else [path]

    def _path_for(self, name: Path, is_photo: bool) -> Path:
        if not self._target.is_folder:
            if not is_photo:
                self._target.check_takes_video(str(name))
            return self._target.path
        if name.suffix.lower() not in (PICTURE_SUFFIXES if is_photo else CONTAINERS):
            while str(name).casefold() in self._names:
                name = Path(f"{name}{'.jpg' if is_photo else '.mp4'}")
        return self._target.path / name
