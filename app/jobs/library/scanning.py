"""From files to the sightings in each, on this machine or on a Ray cluster."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from facereel.jobs.library.moments import Sighting
from facereel.jobs.library.store import LibraryError
from facereel.pipeline import Marker, SourceEnded, SourceError
from facereel.stages.face.standard import FaceOptions, open_recognizer, standard_stages
from facereel.stages.frame import Frame
from facereel.stages.tracks import FinishedTrack
from facereel.stages.video.inputs import display_name
from facereel.stages.video.video import Video

#: The cores that each file gets on a cluster.
CORES_PER_FILE = 2
TASKS_PER_SLOT = 2


@dataclass
class Scan:
    """What one file held."""

    sightings: list[Sighting] = field(default_factory=list)
    duration: float = 0.0
    error: SourceError | None = None


#: Each file's position in the list given, with its result, as files finish.
Scans = Generator[tuple[int, Scan], None, None]


def scan_files(
    paths: Sequence[Path],
    fps: float,
    options: FaceOptions,
    progress: Callable[[int, float], None] = lambda position, share: None,
) -> Scans:
    chain = Video(list(paths), fps=fps) | standard_stages(**options)
    chain.logs_errors = False
    scans: defaultdict[int, Scan] = defaultdict(Scan)
    with closing(chain.events()) as entries:
        for entry in entries:
            scan = scans[entry.source_id]
            if isinstance(entry, Frame):
                scan.duration = max(entry.duration or 0, entry.time)
                scan.error = SourceError(entry.source, entry.error) if entry.error else scan.error
                progress(entry.source_id, chain.source.share_read(entry))
            elif isinstance(entry, SourceEnded):
                scan.error = entry.error or scan.error
                yield entry.source_id, scans.pop(entry.source_id)
            elif sighting := _sighting(entry, 0.5 / fps, scan.duration):
                scan.sightings.append(sighting)


def _sighting(track: Marker, half_step: float, duration: float) -> Sighting | None:
    """A face came and went somewhere between two sampled frames: halfway is the best guess."""
    if not isinstance(track, FinishedTrack) or track.template is None or track.best is None:
        return None
    start, end = max(track.start - half_step, 0), min(track.end + half_step, duration)
    return Sighting.of(start, end, track.template, track.best)


def scan_on_ray(
    address: str, paths: Sequence[Path], fps: float, options: FaceOptions, model_id: str
) -> Scans:
    """One task a file. Ray runs a task again if its worker dies."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise LibraryError("--ray needs the ray extra: pip install '.[ray]'") from None
    connected_here = not ray.is_initialized()
    if connected_here:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    pending: dict[object, int] = {}
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = 0 if options.get("device") == "cpu" else sum(node.get("GPU", 0) for node in nodes)
        cores = int(max(min(max(node.get("CPU", 0) for node in nodes), CORES_PER_FILE), 1))
        # Ray ends a GPU worker after each task unless told not to, and its models with it.
        task = ray.remote(num_cpus=cores, num_gpus=int(gpus > 0), max_calls=0)(_scan_one)
        slots = int(gpus or sum(node.get("CPU", 0) for node in nodes) // cores or 1)
        waiting = enumerate(paths)
        while True:
            for position, path in islice(waiting, TASKS_PER_SLOT * slots - len(pending)):
                pending[task.remote(path.resolve(), fps, options, model_id, cores)] = position
            if not pending:
                return
            (done,), _ = ray.wait(list(pending))
            position = pending.pop(done)
            try:
                scan = ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise LibraryError(f"a Ray worker failed: {error.cause}") from None
            except ray.exceptions.RayError as error:
                reason = f"could not be read on the cluster ({type(error).__name__})"
                scan = Scan(error=SourceError(display_name(paths[position]), reason))
            yield position, scan
    finally:
        for unfinished in pending:
            ray.cancel(unfinished)
        if connected_here:
            ray.shutdown()


def _scan_one(path: Path, fps: float, options: FaceOptions, model_id: str, cores: int) -> Scan:
    os.environ["FACEREEL_THREADS"] = str(cores)
    if (own := open_recognizer(options).model.id) != model_id:
        raise LibraryError(f"its recogniser is {own}, not the library's {model_id}")
    ((_, scan),) = scan_files([path], fps, options)
    return scan
