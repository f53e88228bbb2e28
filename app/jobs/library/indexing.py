"""Bring a library up to date with some files."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from tqdm import tqdm

from facereel.jobs.library.scanning import Scan, scan_files, scan_on_ray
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
#: Finished files share a commit at most this often. With Ray they wait for the next to finish.
COMMIT_SECONDS = 0.25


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
    bar, commits = FileProgress(paths, progress), _Commits(store)

    def advance(position: int, share: float) -> None:
        bar.advance(position, share)
        commits.commit_if_due()

    if ray:
        scans = scan_on_ray(ray, paths, fps, options, recognizer.model.id)
    else:
        scans = scan_files(paths, fps, options, advance)
    with closing(bar), closing(commits), closing(scans):
        for position, scan in scans:
            if scan.error:
                result.report(scan.error)
            if not scan.error or scan.sightings or isinstance(scan.error, DamagedSourceError):
                commits.waiting.append((files[position], scan))
                result.files += 1
                result.tracks += len(scan.sightings)
                result.faceless += not scan.sightings
            advance(position, 1.0)
    return result


class _Commits:
    """Files that finish close together share a commit, which can take longer than a photo does."""

    def __init__(self, store: Store) -> None:
        self.waiting: list[tuple[FileVersion, Scan]] = []
        self._store, self._due = store, 0.0

    def commit_if_due(self) -> None:
        if self.waiting and monotonic() >= self._due:
            self._commit()

    def _commit(self) -> None:
        finished, self.waiting = self.waiting, []
        with self._store.writing():
            for file, scan in finished:
                problem = scan.error.reason if scan.error else ""
                store_file(self._store, file, scan.sightings, scan.duration, problem)
        self._due = monotonic() + COMMIT_SECONDS

    def close(self) -> None:
        if self.waiting:
            self._commit()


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
