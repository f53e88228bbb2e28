"""Find faces: a box, a score and keypoints for each."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any, Unpack

import numpy as np

from facereel.stages.face.detectors import (
    DETECTORS,
    InputSize,
    Pass,
    check_min_face,
    parse_sizes,
    plan_passes,
)
from facereel.stages.faces import Faces, Flags
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, letterbox, letterbox_views, project
from facereel.stages.model_stage import ModelStage, check_score
from facereel.stages.ssd import LOWEST_SCORE, Indices, anchor_cells, blend, cluster, nested
from facereel.weights import BackendOptions, ModelError, choose_model

MAX_FACES = 2000
#: Ten or so anchors fire on each face; far more than that is not worth suppressing.
MAX_CANDIDATES = 25 * MAX_FACES
#: Detections from this share of the lowest score up to all of it become ``frame.faces.faint``.
FAINT_SHARE = 0.6
#: Coarser passes are there for faces too wide for a pass. It still gives a hint of one that is
#: not much too wide; a wider one needs room between the faces that it is sure of.
HINT_SCORE = 0.1
HINT_SHARE = 0.85
ROOM_SHARE = 1.5
SURE_SCORE = 0.6
#: Points (corners, then keypoints), scores, and the position in the batch of each one's frame.
Candidates = tuple[Floats, Floats, Indices]


class Detect(ModelStage):
    """Gives ``boxes``, ``scores`` and ``keypoints``, best first.

    Args:
        model: "full", "short", "front", "back", "yunet", or a file of one of those networks.
        size: Input sizes to run and merge: long sides (``"320,128"``) or exact (``"192x192"``).
            Larger sizes find smaller faces, and cost in proportion to their area.
        min_face: Instead of ``size``, the smallest face to look for, in picture pixels.
        min_score: The lowest score to report. Each network has its own default.

    Unless ``size`` or ``min_score`` is given, fainter detections are set aside for Track.
    """

    gives = frozenset({"faces"})

    def __init__(
        self,
        model: str | os.PathLike[str] = "full",
        *,
        size: str | int | Sequence[InputSize] | None = None,
        min_face: float | None = None,
        min_score: float | None = None,
        **backend: Unpack[BackendOptions],
    ) -> None:
        if size is not None and min_face is not None:
            raise ValueError("give a detection size or a smallest face, not both")
        check_min_face(min_face)
        check_score(min_score, LOWEST_SCORE)
        super().__init__(choose_model(model, "detector"), **backend)
        self._sizes = None if size is None else parse_sizes(size)
        self._min_face = min_face
        self._given_min_score = min_score

    def open(self) -> None:
        super().open()
        if self.model.size[0] not in DETECTORS:
            raise ModelError(f"{self.spec.file} is neither a BlazeFace nor a YuNet network")
        self._detector = detector = DETECTORS[self.model.size[0]]
        self._min_score = self._given_min_score or detector.min_score
        is_exact = self._sizes or self._given_min_score
        self._faint_score = self._min_score * (1 if is_exact else FAINT_SHARE)
        side = self.model.size[0]
        asked = self._min_face or self._sizes not in (None, (side,), detector.sizes)
        if detector.reach is None and asked:
            raise ValueError(f"{self.spec.name} runs only at {side}x{side}: use full or yunet")

    def process(self, frames: list[Frame]) -> None:
        points, scores, owners = map(np.concatenate, zip(*self.candidates(frames), strict=True))
        refused = np.bincount(owners, minlength=len(frames)) > MAX_CANDIDATES
        order = owners.argsort(kind="stable")
        order = order[~refused[owners[order]]]
        points, scores, owners = points[order], scores[order], owners[order]

        if len(scores):
            leaders, clusters = cluster(points[:, :2].reshape(-1, 4), scores, owners)
            # Faint candidates must not move a reported box.
            counted = (scores >= self._min_score) | (scores[leaders] < self._min_score)[clusters]
            points = blend(points, scores * counted, clusters)
            scores, owners = scores[leaders], owners[leaders]
            # On a face too large for it, a fine pass can take an eye or an ear for a face.
            kept = ~nested(points[:, :2].reshape(-1, 4), owners)
            points, scores, owners = points[kept], scores[kept], owners[kept]
        self._store(frames, points, scores, owners, refused.tolist())

    def candidates(self, frames: list[Frame]) -> Iterator[Candidates]:
        """Run each frame's passes, finest first, until no coarser one would find more."""
        plans = {
            number: plan_passes(
                self._detector,
                (f.width, f.height),
                self._sizes,
                f.min_face or self._min_face,
                f.is_photo,
            )
            for number, f in enumerate(frames)
        }
        while plans:
            members: defaultdict[Pass, list[int]] = defaultdict(list)
            for number, plan in plans.items():
                members[plan[0]].append(number)
            plans = {number: plan[1:] for number, plan in plans.items() if len(plan) > 1}
            for each, numbers in members.items():
                views, points, scores, rows = self._run_pass([frames[n] for n in numbers], each)
                widths = (points[:, 1] - points[:, 0]).min(axis=1)
                kept = (widths > each.narrowest) & (scores >= self._faint_score)
                owners = np.array(numbers)[rows[kept]]
                yield project(views[rows[kept]], points[kept]), scores[kept], owners
                if plans:
                    sure = scores >= SURE_SCORE
                    settled = _leave_no_room(points[sure], rows[sure], len(numbers), each)
                    settled[rows[widths > HINT_SHARE * each.widest]] = False
                    for number in compress(numbers, settled):
                        plans.pop(number, None)

    def _run_pass(self, frames: list[Frame], each: Pass) -> tuple[Floats, Floats, Floats, Indices]:
        """The views; and the points in them, score and frame of each anchor that fired."""
        head = self._detector.head
        threshold = head.raw_threshold(min(self._faint_score, HINT_SCORE))

        def above_threshold(offsets: Any, raw: Any) -> tuple[Any, ...]:
            fired = raw[..., 0] >= threshold
            return fired, offsets[fired], raw[fired]

        views = letterbox_views([(f.width, f.height) for f in frames], each.size, each.fill)
        images, cut = [frame.image for frame in frames], partial(letterbox, size=each.size)
        fired, offsets, raw = self.run_on_views(images, views, cut, above_threshold)
        cells = anchor_cells(head, each.size)
        if fired.shape[1] != len(cells):
            raise ModelError(f"{self.spec.file} does not have a face detector's outputs")
        rows, anchors = np.divmod(np.flatnonzero(fired), len(cells))
        return views, head.decode(offsets, cells[anchors]), head.scores(raw[:, 0]), rows

    def _store(
        self,
        frames: list[Frame],
        points: Floats,
        scores: Floats,
        owners: Indices,
        refused: list[bool],
    ) -> None:
        boxes, keypoints = points[:, :2].reshape(-1, 4).copy(), points[:, 2:].copy()
        columns = {"boxes": boxes, "scores": scores, "keypoints": keypoints}
        starts = owners.searchsorted(np.arange(len(frames) + 1)).tolist()
        counts = np.bincount(owners[scores >= self._min_score], minlength=len(frames)).tolist()
        for number, frame in enumerate(frames):
            start, count, end = starts[number], counts[number], starts[number + 1]
            if refused[number] or count > MAX_FACES:
                frame.error = f"frame {frame.index} has more than {MAX_FACES} faces, the limit"
                count, end = 0, start
            frame.faces = Faces({name: v[start : start + count] for name, v in columns.items()})
            if end > start + count:
                rows = slice(start + count, min(end, start + MAX_FACES))
                frame.faces.faint = Faces({name: v[rows] for name, v in columns.items()})


def _leave_no_room(points: Floats, rows: Indices, count: int, each: Pass) -> Flags:
    """For each of ``count`` pictures, whether these boxes leave no long gap along its length."""
    axis = int(each.size[1] > each.size[0])
    places = np.arange(65) * (each.size[axis] / 64)
    taken = np.zeros((count, len(places)), bool)
    taken[:, [0, -1]] = True
    boxes, columns = (
        (points[:, 0, axis, None] < places) & (places < points[:, 1, axis, None])
    ).nonzero()
    taken[rows[boxes], columns] = True
    gaps = places - np.maximum.accumulate(taken * places, axis=1)
    crowded: Flags = taken[:, 1:-1].any(axis=1) & (gaps.max(axis=1) < ROOM_SHARE * each.widest)
    return crowded
