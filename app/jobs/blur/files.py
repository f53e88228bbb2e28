"""Anonymise files in two passes: find the regions, then decode again and paint."""

import logging
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from facereel.jobs.blur.painting import Blurred, Copier
from facereel.jobs.blur.regions import Region, Regions
from facereel.jobs.blur.regions_csv import COLUMNS, read_regions, region_rows
from facereel.jobs.blur.sheet import ContactSheet
from facereel.jobs.progress import FileProgress
from facereel.pipeline import SourceEnded, SourceError
from facereel.stages.chain import Chain
from facereel.stages.face.standard import RecognizerOptions
from facereel.stages.frame import Frame
from facereel.stages.output.destination import Output, OutputError, check_destinations, open_private
from facereel.stages.output.render import PICTURE_SUFFIXES, Render, write_picture
from facereel.stages.output.tables import CsvTable
from facereel.stages.privacy.blur import covering_stages
from facereel.stages.privacy.paint import Style, check_style
from facereel.stages.video.inputs import Place, display_name, expand
from facereel.stages.video.video import Video

logger = logging.getLogger("facereel")

#: The share of the time that the first pass takes, for the progress bar.
FINDING_SHARE = 0.85
Found = Generator[tuple[int, Regions | SourceError], None, None]


def blur(
    source: Place,
    output: Place,
    *,
    keep: Place | Sequence[Place] = (),
    style: Style = "blur",
    fast: bool = False,
    threshold: float | None = None,
    save_regions: Place | None = None,
    regions: Place | None = None,
    sheet: Place | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **options: Unpack[RecognizerOptions],
) -> Blurred:
    """Copy a video, a photo or a folder of them with the faces hidden. See also ``Blur``.

    Args:
        save_regions: A CSV file to list the regions in.
        regions: Such a file, perhaps edited, to apply instead of looking for faces.
        sheet: A picture of who was hidden and who was kept. It shows them all clear.
    """
    if regions and (keep or fast or save_regions):
        raise ValueError("saved regions are applied as they are: without keep, fast or saving")
    if sheet and Path(sheet).suffix.lower() not in PICTURE_SUFFIXES:
        raise OutputError(f"the contact sheet must be one of {', '.join(PICTURE_SUFFIXES)}")
    check_style(style)
    result = Blurred()
    root, target = Path(source).expanduser(), Render(output, overwrite=overwrite)
    paths = []
    for item in expand(source):
        if isinstance(item, SourceError):
            result.report(item)
        elif isinstance(item, Path):
            paths.append(item)
    kept = [p for p in expand(keep) if isinstance(p, Path)] + ([Path(regions)] if regions else [])
    extras = [Output(path, overwrite) for path in (save_regions, sheet)]
    target.check_sources(paths, root.is_dir())
    check_destinations([Output(output, overwrite, target.is_folder), *extras], paths + kept, True)
    names = [path.relative_to(root) if root.is_dir() else Path(path.name) for path in paths]
    keys = [display_name(name.as_posix()) for name in names]

    with ExitStack() as stack:
        bar = stack.enter_context(closing(FileProgress(paths, progress)))
        if regions:
            found = _saved(regions, keys)
        else:
            finding, cover = covering_stages(keep, fast, threshold, options)
            result.errors += cover.keep.problems if cover.keep else []
            found = _find(Video(paths, parallel=1) | finding | drop_pixels | cover, bar)
        contacts, table = ContactSheet(), None
        copier = Copier(target, names, style, result)
        for position, own in stack.enter_context(closing(found)):
            if isinstance(own, SourceError):
                result.report(own)
                continue
            if save_regions:
                table = table or CsvTable(
                    stack.enter_context(open_private(Path(save_regions).expanduser()))
                )
                table.expect(COLUMNS)
                table.write(list(region_rows(keys[position], own)))
            if sheet:
                contacts.expect(own)
            advance = partial(bar.advance, position, done=FINDING_SHARE)
            copier.write(Video(paths[position]) | contacts.see, own, names[position], advance)
    if sheet and result.written:
        write_picture(Path(sheet).expanduser(), contacts.picture())
    return result


def drop_pixels(frame: Frame) -> None:
    """The first pass needs no more of them, and holds a second of frames."""
    frame.image = np.broadcast_to(np.uint8(0), frame.image.shape)


def _find(chain: Chain, bar: FileProgress) -> Found:
    chain.logs_errors = False  # The second pass meets the same damage.
    regions = Regions()
    with closing(chain.events()) as entries:
        for entry in entries:
            if isinstance(entry, Frame):
                _note(entry, regions)
                if entry.error:
                    logger.warning("%s: %s, so all of it is hidden", entry.source, entry.error)
                bar.advance(entry.source_id, FINDING_SHARE * chain.source.share_read(entry))
            elif isinstance(entry, SourceEnded):
                failure = entry.error if entry.outcome == "failed" else None
                yield entry.source_id, failure or regions
                regions = Regions()


def _note(frame: Frame, regions: Regions) -> None:
    regions.size, regions.last_frame = regions.size or (frame.width, frame.height), frame.index
    faces = frame.faces
    boxes = np.hstack([np.floor(faces.boxes[:, :2]), np.ceil(faces.boxes[:, 2:])]).astype(int)
    columns = (boxes, faces["hidden"], faces.tracks, faces["seen"])
    for box, hidden, track, seen in zip(*(column.tolist() for column in columns), strict=True):
        if (region := Region(tuple(box), hidden, track, seen, time=frame.time)).is_in(frame):
            regions.by_frame[frame.index].append(region)


def _saved(path: Place, keys: list[str]) -> Found:
    saved = read_regions(path)
    unnamed = saved.pop("", None)
    if unnamed and len(keys) > 1:
        raise ValueError(f"every row of {path} needs its source, since there are several")
    if strays := saved.keys() - set(keys):
        raise ValueError(f"{path} has rows for {min(strays)}, which is not among the inputs")
    for position, key in enumerate(keys):
        if (own := saved.get(key)) and unnamed:
            own.spans += unnamed.spans
            for frame, extra in unnamed.by_frame.items():
                own.by_frame[frame] += extra
        yield position, own or unnamed or SourceError(key, f"has no rows in {path}, so is left out")
