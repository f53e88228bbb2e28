"""Bring a library up to date with some files."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from facereel.jobs.library.scanning import scan_files, scan_on_ray
from facereel.jobs.library.sources import (
    FileVersion,
    claim_recognizer,
    still_to_index,
    store_file,
    version_of,
)
from facereel.jobs.library.store import Store
from facereel.jobs.outcome import JobOutcome
from facereel.jobs.progress import FileProgress
from facereel.pipeline import DamagedSourceError, SourceError
from facereel.stages.face.standard import FaceOptions, open_recognizer
from facereel.stages.video.container import check_file
from facereel.stages.video.inputs import Sources, display_name, expand

#: Enough to follow a face, and to time an appearance to an eighth of a second.
INDEX_FPS = 4.0


@dataclass
class Indexed(JobOutcome):
    """What one call of ``Library.index`` did."""

    files: int = 0
    tracks: int = 0
    #: Files with no face good enough to recognise.
    faceless: int = 0
    #: Files whose content the library already held, wherever they now are.
    known: int = 0


def index_files(
    store: Store,
    sources: Sequence[Sources],
    fps: float,
    redo: bool,
    ray: str | None,
    progress: bool,
    options: FaceOptions,
) -> Indexed:
    recognizer = open_recognizer(options)
    claim_recognizer(store, recognizer, write=True)
    result = Indexed()
    versions = _versions(store, sources, result, progress)
    files = still_to_index(store, versions, redo)
    result.known = len(versions) - len(files)
    if not files:
        return result

    paths = [file.path for file in files]
    bar = FileProgress(paths, progress)
    if ray:
        scans = scan_on_ray(ray, paths, fps, options, recognizer.model.id)
    else:
        scans = scan_files(paths, fps, options, bar.advance)
    with closing(bar), closing(scans):
        for position, scan in scans:
            bar.advance(position, 1.0)
            if scan.error:
                result.report(scan.error)
            if not scan.error or scan.sightings or isinstance(scan.error, DamagedSourceError):
                problem = scan.error.reason if scan.error else ""
                store_file(store, files[position], scan.sightings, scan.duration, problem)
                result.files += 1
                result.tracks += len(scan.sightings)
                result.faceless += not scan.sightings
    return result


def _versions(
    store: Store, sources: Sequence[Sources], result: Indexed, progress: bool
) -> list[FileVersion]:
    versions = []
    listed = list(expand(sources))
    for item in tqdm(
        listed, "checking", leave=False, delay=0.5, disable=None if progress else True
    ):
        if isinstance(item, SourceError):
            result.report(item)
            continue
        if not isinstance(item, Path):
            raise TypeError("a library indexes files and folders, not arrays")
        try:
            check_file(item, display_name(item))
            versions.append(version_of(store, item))
        except SourceError as error:
            result.report(error)
        except OSError as error:
            result.report(SourceError(display_name(item), str(error.strerror).lower()))
    return versions
