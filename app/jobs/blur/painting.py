"""The second pass: decode a file again, paint its regions and write it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from facereel.jobs.blur.regions import Regions
from facereel.pipeline import SourceError
from facereel.stages.chain import Chain
from facereel.stages.frame import Frame
from facereel.stages.output.encode import CONTAINERS, VideoWriter
from facereel.stages.output.render import PICTURE_SUFFIXES, Render, write_picture
from facereel.stages.privacy.paint import Style, painted

logger = logging.getLogger("facereel")


@dataclass
class Blurred:
    """What one call of ``blur`` did."""

    written: list[Path] = field(default_factory=list)
    errors: list[SourceError] = field(default_factory=list)

    def report(self, error: SourceError) -> None:
        self.errors.append(error)
        logger.warning("%s", error)


def painter(regions: Regions, style: Style) -> Callable[[Frame], None]:
    def paint(frame: Frame) -> None:
        boxes = [region.box for region in regions.at(frame.index, frame.time) if region.hidden]
        if regions.times and frame.index not in regions.times:  # The file has grown.
            boxes = [(0, 0, frame.width, frame.height)]
        frame.image = painted(frame.image, np.reshape(boxes, (-1, 4)), style)

    return paint


def write_copy(
    chain: Chain, target: Render, name: Path, result: Blurred, advance: Callable[[float], None]
) -> None:
    writer, path, complete = None, None, False
    try:
        with chain:
            for frame in chain:
                path = path or _path_for(target, name, is_photo=frame.duration == 0)
                if path.suffix.lower() in PICTURE_SUFFIXES:
                    write_picture(path, frame.image)
                else:
                    writer = writer or VideoWriter(
                        path, frame.path if frame.duration != 0 else None
                    )
                    writer.write(frame.image, frame.time)
                advance(chain.source.share_read(frame))
        complete = True
    except SourceError as error:
        result.report(error)
    finally:
        if writer:
            writer.close(complete)
    advance(1.0)
    result.errors += chain.errors
    result.written += [path] if path and complete else []


def _path_for(target: Render, name: Path, is_photo: bool) -> Path:
    if not target.is_folder:
        if not is_photo:
            target.check_takes_video(str(name))
        return target.path
    if name.suffix.lower() in (PICTURE_SUFFIXES if is_photo else CONTAINERS):
        return target.path / name
    return target.path / f"{name}{'.jpg' if is_photo else '.mp4'}"
