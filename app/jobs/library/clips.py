"""Cut moments out of their files."""

import logging
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from facereel.jobs.library.moments import Moment
from facereel.jobs.library.sources import is_still_there
from facereel.pipeline import SourceError
from facereel.stages.output.destination import Output, SourceNames, check_destinations
from facereel.stages.output.encode import VideoWriter
from facereel.stages.output.render import write_picture
from facereel.stages.video.video import Video
from facereel.weights.catalogue import file_sha256

logger = logging.getLogger("facereel")

MARGIN_SECONDS = 0.5


def cut_clips(
    moments: Iterable[Moment], folder: str | os.PathLike[str], *, overwrite: bool = False
) -> list[Path | SourceError]:
    """Write ``FOLDER/<source>-<seconds>.mp4`` for each moment of a file, or say why not."""
    in_files = [(moment.path, moment) for moment in moments if moment.path]
    output = Output(folder, overwrite, is_folder=True)
    check_destinations([output], [path for path, _ in in_files], several=True)
    names, stems = SourceNames(), dict[Path, str]()
    hash_of = cache(file_sha256)
    results: list[Path | SourceError] = []
    for path, moment in in_files:
        stems[path] = stems.get(path) or names.claim(moment.source)
        try:
            clip = Path(folder, f"{stems[path]}-{moment.start:07.1f}s.mp4").expanduser()
            results.append(_cut(path, moment, clip, hash_of))
        except SourceError as error:
            logger.warning("%s", error)
            results.append(error)
    return results


def _cut(path: Path, moment: Moment, clip: Path, hash_of: Callable[[Path], str]) -> Path:
    stamp, fingerprint = moment.version
    if path.is_file() and not is_still_there(path, stamp) and hash_of(path) != fingerprint:
        raise SourceError(moment.source, "has changed since it was indexed: index it again")
    if not moment.source_duration:
        photo = next(iter(Video(path)))
        write_picture(clip := clip.with_suffix(".jpg"), photo.image)
        return clip
    part = Video(path, start=max(moment.start - MARGIN_SECONDS, 0), end=moment.end + MARGIN_SECONDS)
    writer = VideoWriter(clip, path)
    for frame in part:
        writer.write(frame.image, frame.time)
    writer.close()
    return clip
