"""Group tracks into people, by average linkage over their nearest neighbours."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facereel.stages.geometry import Floats
from facereel.stages.identity.neighbours import Neighbours

NEIGHBOURS = 12
#: Up to this many groups, every pair is compared exactly.
EXACT_UP_TO = 2000
#: Queries whose neighbours are checked at once, which bounds memory.
QUERY_CHUNK = 1024


class Span(NamedTuple):
    """When a track was on screen."""

    source: int
    start: float
    end: float


def group_tracks(
    templates: Floats,
    spans: Sequence[Span],
    threshold: float,
    known: Sequence[int | None] | None = None,
) -> NDArray[np.intp]:
    """For each track, the position of the track that stands for its person.

    Groups join while the mean similarity across them reaches the threshold, unless they were
    on screen together. Tracks that share a ``known`` person stay together, and two known
    people never join.
    """
    groups = _Groups(templates, spans, known or [None] * len(spans))
    open_groups = groups.roots()
    while len(open_groups) > 1:
        pairs = groups.close_pairs(open_groups, threshold)
        if not sum(groups.join_if_alike(a, b, threshold) for a, b in pairs.tolist()):
            break
        # Joining only averages similarities, so a group with nobody near never will have.
        open_groups = np.unique([groups.root(member) for member in np.unique(pairs).tolist()])
    return np.array([groups.root(track) for track in range(len(spans))], np.intp)


class _Groups:
    """A union-find forest whose roots hold their group's summed template and its rivals."""

    def __init__(
        self, templates: Floats, spans: Sequence[Span], known: Sequence[int | None]
    ) -> None:
        self._sums = templates.astype(np.float32)
        self._sizes = np.ones(len(spans), np.float32)
        self._parents = list(range(len(spans)))
        self._is_known = np.array([person is not None for person in known], bool)
        self._rivals: list[set[int]] = [set() for _ in spans]
        firsts: dict[int, int] = {}
        for track, person in enumerate(known):
            if person is not None and firsts.setdefault(person, track) != track:
                self._join(firsts[person], track)
        for a, b in _on_screen_together(spans):
            self._rivals[self.root(a)].add(self.root(b))
            self._rivals[self.root(b)].add(self.root(a))

    def root(self, member: int) -> int:
        while (parent := self._parents[member]) != member:
            self._parents[member] = self._parents[parent]
            member = parent
        return member

    def roots(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.arange(len(self._parents)) == self._parents)

    def close_pairs(self, roots: NDArray[np.intp], threshold: float) -> NDArray[np.intp]:
        """(N, 2) groups that may join, the most alike first."""
        means = self._sums[roots]
        means /= self._sizes[roots, None]
        asking = np.flatnonzero(~self._is_known[roots])
        pairs, similarities = [np.empty((0, 2), np.intp)], [np.empty(0, np.float32)]
        for own, others, alike in _compare(means, asking):
            rows, columns = ((alike >= threshold) & (others != own[:, None])).nonzero()
            pairs.append(np.column_stack([own[rows], others[rows, columns]]))
            similarities.append(alike[rows, columns])
        return roots[np.concatenate(pairs)[np.argsort(-np.concatenate(similarities))]]

    def join_if_alike(self, a: int, b: int, threshold: float) -> bool:
        a, b = self.root(a), self.root(b)
        if a == b or b in self._rivals[a] or (self._is_known[a] and self._is_known[b]):
            return False
        if self._sums[a] @ self._sums[b] < threshold * self._sizes[a] * self._sizes[b]:
            return False
        self._join(*((a, b) if self._sizes[a] >= self._sizes[b] else (b, a)))
        return True

    def _join(self, kept: int, absorbed: int) -> None:
        self._parents[absorbed] = kept
        self._sums[kept] += self._sums[absorbed]
        self._sizes[kept] += self._sizes[absorbed]
        self._is_known[kept] |= self._is_known[absorbed]
        for rival in self._rivals[absorbed]:
            self._rivals[rival].discard(absorbed)
            self._rivals[rival].add(kept)
        self._rivals[kept] |= self._rivals[absorbed]
        self._rivals[absorbed] = set()


def _compare(
    means: Floats, asking: NDArray[np.intp]
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], Floats]]:
    """Chunks of those asking, the nearest groups to each, and their exact similarities."""
    index = None
    if len(means) > EXACT_UP_TO and len(asking):
        index = Neighbours(means.shape[1])
        index.add(means)
    for start in range(0, len(asking), QUERY_CHUNK):
        own = asking[start : start + QUERY_CHUNK]
        if index:
            others = index.nearest(means[own], NEIGHBOURS)
        else:
            others = np.argsort(-(means[own] @ means.T), axis=1)[:, :NEIGHBOURS]
        yield own, others, np.einsum("nd,nkd->nk", means[own], means[others])


def _on_screen_together(spans: Sequence[Span]) -> Iterator[tuple[int, int]]:
    showing: list[int] = []
    for track in sorted(range(len(spans)), key=spans.__getitem__):
        source, start, _ = spans[track]
        showing = [o for o in showing if spans[o].source == source and spans[o].end >= start]
        yield from ((other, track) for other in showing)
        showing.append(track)
