"""Where one track's face may be at any time, whether or not it was detected then."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facereel.stages.geometry import Floats, grown

#: A track is hidden for this long before its first and after its last detection, if that is a
#: confident one. Weak ones, which are mostly false, are extended less.
EXTEND_SECONDS, CONFIDENT_SCORE, CONFIDENCE_POWER = 0.5, 0.85, 3
#: A guessed region grows by this share of itself for each second since the face was seen.
GROWTH_PER_SECOND = 0.6
VELOCITY_SECONDS = 0.25
BRIEF_SECONDS = 0.05
#: Someone is left clear only between confirmations this close together.
CONFIRM_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Seen:
    time: float
    box: Floats
    cover: Floats
    score: float
    #: Whether its embedding is that of someone to keep; and whether it at least might be.
    confirmed: bool
    plausible: bool
    #: False if the mesh was tried and is not sure of a face.
    has_mesh: bool = True


class Guess(NamedTuple):
    cover: Floats
    hidden: bool
    #: For a place beyond the track's ends: where the face itself would be.
    extended_box: Floats | None = None


class Trail:
    def __init__(self, is_still: bool) -> None:
        self.seen: list[Seen] = []
        self._is_still = is_still

    def forget_before(self, time: float) -> None:
        del self.seen[: self._position(time)]

    def at(self, time: float) -> Guess | None:
        after = self._position(time)
        if after < len(self.seen) and self.seen[after].time == time:
            return Guess(self.seen[after].cover, not self._is_kept(after))
        if 0 < after < len(self.seen):
            return self._between(after - 1, after, time)
        return self._beyond(0 if after == 0 else after - 1, time)

    def beside_someone_kept(self, guess: Guess, time: float) -> Guess | None:
        """A track that has never had a sure mesh is often the speaker's own hand or hair.

        It is then hidden only where and when it is detected, without a margin.
        """
        if any(seen.has_mesh for seen in self.seen):
            return guess
        boxes = [seen.box for seen in self.seen if abs(seen.time - time) < BRIEF_SECONDS]
        return Guess(_hull(np.array(boxes)), guess.hidden) if boxes else None

    def _position(self, time: float) -> int:
        return bisect_left(self.seen, time, key=lambda seen: seen.time)

    def _near(self, position: int, seconds: float) -> list[Seen]:
        time = self.seen[position].time
        return self.seen[self._position(time - seconds) : self._position(time + seconds + 1e-6)]

    def _is_kept(self, position: int) -> bool:
        own = self.seen[position]
        if self._is_still or not own.plausible:
            return own.confirmed
        times = [seen.time for seen in self._near(position, CONFIRM_SECONDS) if seen.confirmed]
        return len(times) > 1 and times[0] <= own.time <= times[-1]

    def _between(self, before: int, after: int, time: float) -> Guess | None:
        first, last = self.seen[before], self.seen[after]
        gap = last.time - first.time
        hidden = gap > CONFIRM_SECONDS or not (self._is_kept(before) and self._is_kept(after))
        unseen = min(time - first.time, last.time - time)
        # The two may be different faces, each of which stayed a little longer where it was.
        ends = [end for end in (self._beyond(before, time), self._beyond(after, time)) if end]
        covers = [end.cover for end in ends]
        if gap <= self._reach(before) + self._reach(after) + 1e-6:
            cover = first.cover + (last.cover - first.cover) * ((time - first.time) / gap)
            covers.append(grown(cover, 1 + GROWTH_PER_SECOND * unseen))
        return Guess(_hull(np.array(covers)), hidden) if covers else None

    def _reach(self, position: int) -> float:
        best = max(seen.score for seen in self._near(position, VELOCITY_SECONDS))
        return EXTEND_SECONDS * min(best / CONFIDENT_SCORE, 1) ** CONFIDENCE_POWER

    def _beyond(self, position: int, time: float) -> Guess | None:
        end, near = self.seen[position], self._near(position, VELOCITY_SECONDS)
        unseen = abs(time - end.time)
        if unseen > self._reach(position) or self._is_kept(position):
            return None
        moved = near[-1].box - near[0].box
        elapsed = max(near[-1].time - near[0].time, VELOCITY_SECONDS / 2)
        shift = np.tile(moved[:2] + moved[2:], 2) / 2 / elapsed * (time - end.time)
        cover = _hull(np.array([end.cover, end.cover + shift]))
        return Guess(grown(cover, 1 + GROWTH_PER_SECOND * unseen), True, end.box + shift)


def _hull(boxes: Floats) -> Floats:
    return np.hstack([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
