"""Put a gallery's names to tracks."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from types import MappingProxyType

import numpy as np

from facereel.pipeline import ChainError, Marker
from facereel.stages.face.templates import RunningTemplate
from facereel.stages.faces import Identity
from facereel.stages.frame import Frame
from facereel.stages.identity.gallery import Gallery, Match, Roster
from facereel.stages.per_source import PerTrack
from facereel.stages.tracks import FinishedTrack

#: A poor view of a member falls short of the threshold too. Between these qualities, the share of
#: the threshold under which a face is a stranger rises from nothing to all of it.
QUALITY_TO_REJECT = (0.2, 0.6)


@dataclass(slots=True)
class _Belief:
    views: RunningTemplate = field(default_factory=RunningTemplate)
    match: Match | None = None
    #: The roster that ``match`` came from.
    roster: Roster | None = None
    #: For each name lost to another face in the same frame, that face's similarity.
    outbid: dict[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str | None:
        match = self.match
        holds = match and match.is_clear and match.similarity > self.outbid.get(match.name, -1)
        return match.name if match and holds else None

    @property
    def similarity(self) -> float:
        return self.match.similarity if self.match and self.match.name else np.nan

    @property
    def identity(self) -> Identity:
        if self.name is not None:
            return "named"
        trust = float(np.interp(self.views.best, QUALITY_TO_REJECT, (0, 1)))
        if trust and self.match and self.roster:
            return "unknown" if self.match.similarity < trust * self.roster.threshold else "unsure"
        return "unsure"


class Identify(PerTrack[_Belief]):
    """Gives ``names``, ``similarities`` and ``identities``, and the same to finished tracks.

    A face is judged by its track's template so far. A name goes to at most one face in a frame.
    """

    needs = MappingProxyType(
        {"embeddings": "add Embed() before it", "templates": "add Templates() before it"}
    )
    gives = frozenset({"names"})

    def __init__(self, gallery: Gallery) -> None:
        if not isinstance(gallery, Gallery):
            raise ChainError(f"Identify takes a Gallery: write Identify(Gallery({gallery!r}))")
        self.gallery = gallery

    def process(self, frames: list[Frame]) -> None:
        for frame in frames:
            faces, state = frame.faces, self.states[frame.source_id]
            if faces and faces.model != self.gallery.model:
                raise ChainError(
                    f"the gallery was enrolled with {self.gallery.model}, but these faces "
                    f"were embedded with {faces.model}: give both the same recognizer"
                )
            beliefs = [state.setdefault(track, _Belief()) for track in faces.tracks.tolist()]
            for row, belief in enumerate(beliefs):
                self._update(belief, is_new=belief.views.add(faces, row))
            _settle_claims(beliefs)
            faces.columns.update(
                names=np.array([belief.name for belief in beliefs], object),
                similarities=np.array([belief.similarity for belief in beliefs], np.float32),
                identities=np.array([belief.identity for belief in beliefs], object),
            )

    def _update(self, belief: _Belief, is_new: bool) -> None:
        roster = self.gallery.roster
        is_stale = is_new or belief.roster is not roster
        if is_stale and (template := belief.views.template) is not None:
            belief.match, belief.roster = roster.match(template), roster

    def notice(self, state: dict[int, _Belief], marker: Marker) -> Iterable[Marker]:
        if isinstance(marker, FinishedTrack) and (belief := state.pop(marker.id, None)):
            similarity = None if np.isnan(belief.similarity) else belief.similarity
            marker = replace(
                marker, name=belief.name, similarity=similarity, identity=belief.identity
            )
        return (marker,)


def _settle_claims(beliefs: list[_Belief]) -> None:
    """Faces on screen together are different people, so the most similar alone keeps a name."""
    holders: dict[str, _Belief] = {}
    for belief in sorted((b for b in beliefs if b.name is not None), key=lambda b: -b.similarity):
        name = belief.name or ""
        if (holder := holders.setdefault(name, belief)) is not belief:
            belief.outbid[name] = holder.similarity
