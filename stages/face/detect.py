"""Find faces: a box, a score and keypoints for each."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from facereel.stages.face.detectors import (
    DETECTORS,
    InputSize,
    Pass,
    parse_sizes,
    plan_passes,
)
from facereel.stages.faces import Faces
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, letterbox, letterbox_views, project
from facereel.stages.model_stage import ModelStage
from facereel.stages.ssd import Indices, anchor_cells, blend, cluster
from facereel.weights import BackendOptions, ModelError, choose_model

MAX_FACES = 2000
#: Ten or so anchors fire on each face; far more than that is not worth suppressing.
MAX_CANDIDATES = 25 * MAX_FACES
#: Detections from this share of the lowest score up to all of it become ``frame.faint``.
FAINT_SHARE = 0.6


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
        if min_face is not None and not 4 <= min_face < 1e5:
            raise ValueError(f"the smallest face must be 4 px or more, not {min_face}")
        if min_score is not None and not 0.05 <= min_score <= 1:
            raise ValueError(f"the lowest score must be from 0.05 to 1, not {min_score}")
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
        points, scores, owners = map(np.concatenate, zip(*self._candidates(frames), strict=True))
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
        self._store(frames, points, scores, owners, refused.tolist())

    def _candidates(self, frames: list[Frame]) -> Iterator[tuple[Floats, Floats, Indices]]:
        """Points, scores and frame numbers of the anchors that fired, for each input size."""
        head = self._detector.head
        threshold = head.raw_threshold(self._faint_score)

        def above_threshold(offsets: Any, raw: Any) -> tuple[Any, ...]:
            fired = raw[..., 0] >= threshold
            return fired, offsets[fired], raw[fired]

        pictures = [(frame.width, frame.height) for frame in frames]
        members: defaultdict[Pass, list[int]] = defaultdict(list)
        for number, picture in enumerate(pictures):
            for each in plan_passes(self._detector, picture, self._sizes, self._min_face):
                members[each].append(number)

        # Sorted, so that a frame's candidates come in one order whatever shares its batch.
        for (size, narrowest), numbers in sorted(members.items(), reverse=True):
            views = letterbox_views([pictures[number] for number in numbers], size)
            images = [frames[number].image for number in numbers]
            cut = partial(letterbox, size=size)
            fired, offsets, raw = self.run_on_views(images, views, cut, above_threshold)
            cells = anchor_cells(head, size)
            if fired.shape[1] != len(cells):
                raise ModelError(f"{self.spec.file} does not have a face detector's outputs")
            rows, anchors = np.divmod(np.flatnonzero(fired), len(cells))
            points = head.decode(offsets, cells[anchors])
            usable = (points[:, 1] - points[:, 0]).min(axis=1) > narrowest
            rows, scores = rows[usable], head.scores(raw[usable, 0])
            yield project(views[rows], points[usable]), scores, np.array(numbers)[rows]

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
                frame.faint = Faces({name: v[rows] for name, v in columns.items()})
