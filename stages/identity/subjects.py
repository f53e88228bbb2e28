"""The one person that a photo or a short clip is of."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np

from facereel.pipeline import SourceEnded, SourceError
from facereel.stages.face.standard import FaceOptions, standard_stages
from facereel.stages.face.templates import mean_template
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, intersection
from facereel.stages.identity.grouping import Span, group_tracks
from facereel.stages.tracks import FinishedTrack
from facereel.stages.video.inputs import Sources
from facereel.stages.video.video import Video

#: From the faces of a large group photo to one that fills the picture.
PHOTO_SIZES = (640, 320, 128)
CLIP_FPS = 4
#: Tracks of one clip that agree this well are one person.
SAME_PERSON = 0.3
#: How many times more prominent than anyone else a person must be to be the subject.
DOMINANCE = 2.5
#: A number from the left; "central", as data sets label; or None for the one who stands out.
Choice = int | Literal["central"] | None


@dataclass(frozen=True, eq=False)
class _Candidate:
    template: Floats | None
    #: Of the best view: its centre, from -1 to 1 across and down the picture.
    place: complex
    prominence: float


def read_subjects(
    sources: Sequence[Sources], face: Choice = None, **options: Unpack[FaceOptions]
) -> Iterator[Floats | SourceError]:
    """For each file or array in turn, its subject's template or why there is none."""
    if not sources:
        return
    if options.get("detector", "full") == "full" and not options.get("min_face"):
        options["detect_size"] = options.get("detect_size") or PHOTO_SIZES
    chain = Video(list(sources), fps=CLIP_FPS, parallel=1) | standard_stages("every", **options)
    if chain.source.live:
        raise ValueError("give a photo or a clip of the person, not a camera")
    chain.logs_errors = False
    tracks: list[FinishedTrack] = []
    size = (1, 1)
    with closing(chain.events()) as entries:
        for entry in entries:
            if isinstance(entry, Frame):
                size = entry.width, entry.height
            elif isinstance(entry, FinishedTrack):
                tracks.append(entry)
            elif isinstance(entry, SourceEnded):
                failure = entry.error if entry.outcome == "failed" else None
                yield failure or _choose(_candidates(tracks, size), face, entry.source)
                tracks = []


def for_photos(options: FaceOptions) -> FaceOptions:
    """A job's options without those tuned to its footage, which would not suit its photos."""
    return options | {"detector": "full", "detect_size": None, "min_face": None, "min_score": None}


def one_template(
    sources: Sequence[Sources], face: Choice = None, **options: Unpack[FaceOptions]
) -> Floats:
    """The mean over several pictures of one person. Raises if any of them cannot be used."""
    templates = []
    for found in list(read_subjects(sources, face, **options)):
        if isinstance(found, SourceError):
            raise found
        templates.append(found)
    if not templates:
        raise ValueError("give at least one photo or clip of the person")
    return mean_template(templates)


def _candidates(tracks: list[FinishedTrack], size: tuple[int, int]) -> list[_Candidate]:
    people = [[track] for track in tracks if track.template is None]
    if usable := [track for track in tracks if track.template is not None]:
        spans = [Span(0, track.start, track.end) for track in usable]
        labels = group_tracks(np.array([t.template for t in usable]), spans, SAME_PERSON)
        groups = defaultdict(list)
        for track, label in zip(usable, labels.tolist(), strict=True):
            groups[label].append(track)
        people += groups.values()
    return [_describe(person, size) for person in people]


def _describe(tracks: list[FinishedTrack], size: tuple[int, int]) -> _Candidate:
    best = max((track.best for track in tracks if track.best), key=lambda view: view.quality)
    place = complex(*((best.box[:2] + best.box[2:]) / size - 1))
    visible = float(intersection(best.box, np.array([0, 0, *size], np.float32)))
    frames = sum(track.frames for track in tracks)
    templates = [track.frames * track.template for track in tracks if track.template is not None]
    prominence = frames * visible * np.exp(-(abs(place) ** 2))
    if templates:
        return _Candidate(mean_template(templates), place, prominence)
    # Mostly false detections. Only a much larger one can be a subject who is turned away.
    return _Candidate(None, place, prominence / DOMINANCE**2)


def _choose(people: list[_Candidate], face: Choice, name: str) -> Floats | SourceError:
    if not people:
        return SourceError(name, "no face was found in it")
    usable = sorted((p for p in people if p.template is not None), key=lambda p: p.place.real)
    if isinstance(face, int):
        if not 1 <= face <= len(usable):
            return SourceError(name, f"has no face {face}: {_listing(usable)}")
        chosen = usable[face - 1]
    elif face == "central":
        chosen = min(usable or people, key=lambda person: abs(person.place))
    else:
        chosen, *others = sorted(people, key=lambda person: -person.prominence)
        if len(usable) > 1 and chosen.prominence < DOMINANCE * others[0].prominence:
            reason = f"{_listing(usable)}; crop it to one (search can also take --face N)"
            return SourceError(name, f"it is not clear whose picture this is: {reason}")
    if chosen.template is None:
        return SourceError(name, "its face is too small, blurred or turned away to recognise")
    return chosen.template


def _listing(people: list[_Candidate]) -> str:
    places = (
        f"{number} at {(person.place.real + 1) / 2:.0%} across and "
        f"{(person.place.imag + 1) / 2:.0%} down"
        for number, person in enumerate(people, start=1)
    )
    return f"the usable faces are {', '.join(places) or 'none'}"
