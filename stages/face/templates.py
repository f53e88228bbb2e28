"""Sum each track up as one template, and split a track that another person has taken over."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from types import MappingProxyType
from typing import Any

import numpy as np

from facereel.pipeline import Marker, SourceStarted
from facereel.stages.face.quality import QUALITY_FLOOR
from facereel.stages.faces import Faces
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats
from facereel.stages.per_source import PerSource
from facereel.stages.tracks import BestView, EndReason, FinishedTrack

#: An embedding with a lower cosine to its track's template is taken to be someone else.
SPLIT_BELOW = 0.25
#: Poorer views than this agree less even with themselves, and must disagree more to split.
GOOD_QUALITY = 0.4


def mean_template(vectors: Sequence[Floats] | Floats) -> Floats:
    """The direction of their sum, at unit length."""
    total: Any = np.sum(vectors, axis=0, dtype=np.float32)
    unit: Floats = total / np.linalg.norm(total)
    return unit


def is_trusted(faces: Faces, row: int) -> bool:
    """Whether a face has an embedding that is good enough to count as evidence."""
    has_one = "embeddings" in faces and faces.has_embedding[row]
    return bool(has_one and faces.quality[row] >= QUALITY_FLOOR)


@dataclass(slots=True)
class RunningTemplate:
    """The quality-weighted mean of the trusted views so far."""

    #: Unit length; None before the first view.
    template: Floats | None = None
    #: The highest quality among the views.
    best: float = 0.0
    _total: Floats | float = 0.0

    def add(self, faces: Faces, row: int) -> bool:
        """Returns whether the face counted."""
        if trusted := is_trusted(faces, row):
            quality = float(faces.quality[row])
            self._total = total = self._total + quality * faces.embeddings[row]
            self.template, self.best = mean_template([total]), max(self.best, quality)
        return trusted


@dataclass(slots=True)
class _Appearance:
    id: int
    start: float
    end: float = 0.0
    frames: int = 0
    best: BestView | None = None
    views: RunningTemplate = field(default_factory=RunningTemplate)
    model: str = ""

    def finish(self, source: Marker, reason: EndReason) -> FinishedTrack:
        return FinishedTrack(
            *(source.source, source.source_id, self.id, self.start, self.end, self.frames),
            *(reason, self.best, self.views.template, self.model),
        )


@dataclass
class _Cast:
    source: SourceStarted
    #: By the id that Track gave.
    appearances: dict[int, _Appearance] = field(default_factory=dict)
    ids: "count[int]" = field(default_factory=lambda: count(1))


class Templates(PerSource[_Cast]):
    """Makes ``tracks`` final, and gives each ``FinishedTrack`` its best view and template.

    A template is the quality-weighted mean of a track's embeddings, at unit length.
    """

    needs = MappingProxyType(
        {"quality": "add Select() before it", "aligned crops": "add Align() before it"}
    )
    follows = frozenset({"embeddings"})
    gives = frozenset({"templates"})

    def start(self, source: SourceStarted) -> _Cast:
        return _Cast(source)

    def notice(self, state: _Cast, marker: Marker) -> Iterable[Marker]:
        if not isinstance(marker, FinishedTrack):
            return (marker,)
        # A user's stage may have removed every one of a track's faces.
        appearance = state.appearances.pop(marker.id, None)
        return (appearance.finish(marker, marker.reason),) if appearance else ()

    def finish(self, state: _Cast) -> Iterable[Marker]:
        return [appearance.finish(state.source, "end") for appearance in state.appearances.values()]

    def process(self, frames: list[Frame]) -> Iterable[Frame | Marker]:
        for frame in frames:
            cast, faces = self.states[frame.source_id], frame.faces
            ids = []
            rows = zip(faces.tracks.tolist(), faces.has_crop.tolist(), strict=True)
            for row, (followed, has_crop) in enumerate(rows):
                appearance = cast.appearances.get(followed)
                if appearance and has_crop and _disagrees(appearance, frame, row):
                    yield appearance.finish(cast.source, "split")
                    appearance = None
                if appearance is None:
                    appearance = _Appearance(next(cast.ids), frame.time)
                    cast.appearances[followed] = appearance
                appearance.end, appearance.frames = frame.time, appearance.frames + 1
                if has_crop:
                    _absorb(appearance, frame, row)
                ids.append(appearance.id)
            faces.columns["tracks"] = np.array(ids, np.int64)
            yield frame


def _disagrees(appearance: _Appearance, frame: Frame, row: int) -> bool:
    template, best = appearance.views.template, appearance.best
    if template is None or best is None or not is_trusted(frame.faces, row):
        return False
    trust = min(best.quality, frame.faces.quality[row], GOOD_QUALITY) / GOOD_QUALITY
    return bool(template @ frame.faces.embeddings[row] < SPLIT_BELOW * trust)


def best_view(frame: Frame, row: int) -> BestView:
    faces = frame.faces
    box, crop = faces.boxes[row].copy(), faces.crops[row].copy()
    return BestView(frame.index, frame.time, box, float(faces.quality[row]), crop)


def _absorb(appearance: _Appearance, frame: Frame, row: int) -> None:
    faces = frame.faces
    quality = float(faces.quality[row])
    if appearance.best is None or quality > appearance.best.quality:
        appearance.best = best_view(frame, row)
    if appearance.views.add(faces, row):
        appearance.model = faces.model
