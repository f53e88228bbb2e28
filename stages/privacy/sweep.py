"""Find everything that might be a face."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Unpack

import cv2
import numpy as np
from numpy.typing import ArrayLike

from facereel.pipeline import Stage
from facereel.stages.face.detect import Candidates, Detect
from facereel.stages.faces import Faces, Flags
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats, Pixels, bounds, grown
from facereel.stages.ssd import cluster, nested
from facereel.weights import BackendOptions

#: The score asked of a tiny box. Larger ones need more, up to a limit: real large faces score
#: well, and false ones hide much of the picture.
BASE_SCORE, SCORE_PER_WIDTH, MOST_ADDED = 0.23, 4, 0.62
#: A face cut by the picture's edge scores less, and its box is less sure.
EDGE_ALLOWANCE, EDGE_MARGIN = 0.33, 2.0
#: The second is for crowds in which the first finds more than Detect allows.
LOWEST_SCORES = (0.05, 0.35)
#: A blank wall scores up to this, so lower scores count only at the picture's edge.
NOISE = 0.13
MEMBER_SHARE = 0.5
DARK = 80
#: A faint detection is dropped if no colour in its region deviates by more than this, out of 255.
FAINT, BLANK = 0.5, 1.5
#: From a box to the region hidden.
MARGIN = 1.5
#: Half the mouth's width over the distance between the eyes, in ArcFace's template.
HALF_MOUTH = 0.41
ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


@dataclass(frozen=True)
class Look:
    """One detector, on the picture scaled and then turned by some quarter turns."""

    detector: str
    #: In the scaled picture.
    min_face: float | None
    scale: float = 1.0
    turns: int = 0


THOROUGH = (Look("yunet", 13), *(Look("full", 18, 0.45, turns) for turns in range(4)))
FAST = (Look("yunet", 26), Look("full", None))


class _AboveNoise(Detect):
    def candidates(self, frames: list[Frame]) -> Iterator[Candidates]:
        sizes = np.array([(frame.width, frame.height) for frame in frames])
        for points, scores, owners in super().candidates(frames):
            kept = (scores >= NOISE) | _at_edge(points[:, :2].reshape(-1, 4), sizes[owners])
            yield points[kept], scores[kept], owners[kept]


class Sweep(Stage[Frame]):
    """Like Detect, but with both detectors, on all four sides, at low scores. Gives ``cover``."""

    gives = frozenset({"faces", "cover"})
    stateless = True
    batch_size = 8

    def __init__(self, *, fast: bool = False, **backend: Unpack[BackendOptions]) -> None:
        self._looks = {
            look: [
                _AboveNoise(look.detector, min_face=look.min_face, min_score=score, **backend)
                for score in LOWEST_SCORES
            ]
            for look in (FAST if fast else THOROUGH)
        }
        self._detects = [detect for detects in self._looks.values() for detect in detects]
        self.workers = self._detects[0].workers

    def open(self) -> None:
        for detect in self._detects:
            detect.open()
            self.engine = detect.engine

    def process(self, frames: list[Frame]) -> None:
        scales = {look.scale for look in self._looks}
        images = [_brightened(frame.image) for frame in frames]
        scaled = {scale: [_scaled(image, scale) for image in images] for scale in scales}
        found: list[list[Faces]] = [[] for _ in frames]
        for look, (keen, calmer) in self._looks.items():
            seen = [
                replace(frame, image=_turned(image, look.turns), min_face=None)
                for frame, image in zip(frames, scaled[look.scale], strict=True)
            ]
            keen.process(seen)
            for crowded in [view for view in seen if view.error]:
                crowded.error = None
                calmer.process([crowded])
            for frame, view, own in zip(frames, seen, found, strict=True):
                frame.error = frame.error or view.error
                own += [_in_frame(view, look.turns, frame)] if view.faces else []
        for frame, own in zip(frames, found, strict=True):
            frame.faces = _merged(own, frame)


def _brightened(image: Pixels) -> Pixels:
    """Anyone can do this to a dark picture, and then recognise the faces in it."""
    step = max(image.shape) // 64 + 1
    peak = float(np.percentile(image[::step, ::step], 99))
    if not 0 < peak < DARK:
        return image
    return np.asarray(cv2.convertScaleAbs(image, alpha=2 * DARK / peak), np.uint8)


def _scaled(image: Pixels, scale: float) -> Pixels:
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return image if scale == 1 else np.asarray(cv2.resize(image, size), np.uint8)


def _turned(image: Pixels, turns: int) -> Pixels:
    return np.asarray(cv2.rotate(image, ROTATIONS[turns]), np.uint8) if turns else image


def _in_frame(view: Frame, turns: int, frame: Frame) -> Faces:
    """A view's faces in the frame's own coordinates, all with YuNet's five keypoints."""
    faces, (width, height) = view.faces, (view.width, view.height)
    keypoints = faces.keypoints[:, :5].copy()
    if faces.keypoints.shape[1] == 6:
        half = HALF_MOUTH * (keypoints[:, 1] - keypoints[:, 0])
        keypoints[:, 3:] = keypoints[:, 3, None] + np.stack([-half, half], axis=1)
    points = np.hstack([faces.boxes.reshape(-1, 2, 2), keypoints])
    for _ in range(turns):
        points = np.stack([height - points[..., 1], points[..., 0]], axis=-1)
        width, height = height, width
    points *= (frame.width / width, frame.height / height)
    return Faces.from_detections(bounds(points[:, :2]), faces.scores, points[:, 2:])


def _merged(found: list[Faces], frame: Frame) -> Faces:
    """One face for each cluster that is believable, whose ``cover`` takes in every member."""
    faces = Faces()
    cover = faces.boxes
    if found:
        faces = Faces({name: np.concatenate([f[name] for f in found]) for name in faces.columns})
        at_edge = _at_edge(faces.boxes, (frame.width, frame.height))
        cover = grown(faces.boxes, np.where(at_edge, EDGE_MARGIN, MARGIN)[:, None])
        leaders, clusters = cluster(faces.boxes, faces.scores, np.zeros(len(faces), np.intp))
        # The chance that every look which saw it was wrong.
        doubts = np.ones(len(leaders), np.float32)
        np.multiply.at(doubts, clusters, 1 - faces.scores)
        # A faint member of a sure face's cluster is more often badly placed than another face.
        counted = faces.scores >= MEMBER_SHARE * faces.scores[leaders][clusters]
        np.minimum.at(cover[:, :2], leaders[clusters[counted]], cover[counted, :2])
        np.maximum.at(cover[:, 2:], leaders[clusters[counted]], cover[counted, 2:])
        faces, cover = faces[leaders], cover[leaders]
        faces.scores = 1 - doubts
        kept = np.flatnonzero(faces.scores >= _needed_scores(faces.boxes, frame))
        kept = kept[
            [faces.scores[row] > FAINT or _has_detail(frame.image, cover[row]) for row in kept]
        ]
        if len(kept):
            kept = kept[~nested(faces.boxes[kept], np.zeros(len(kept), np.intp))]
        faces, cover = faces[kept], cover[kept]
    faces["cover"] = cover
    return faces


def _has_detail(image: Pixels, box: Floats) -> bool:
    left, top, right, bottom = box.astype(int).clip(0).tolist()
    region = image[top:bottom, left:right]
    return bool(region.size and cv2.meanStdDev(region)[1].max() > BLANK)


def _needed_scores(boxes: Floats, frame: Frame) -> Floats:
    widths = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) / max(frame.width, frame.height)
    needed: Floats = BASE_SCORE + np.minimum(SCORE_PER_WIDTH * widths, MOST_ADDED)
    return needed - EDGE_ALLOWANCE * _at_edge(boxes, (frame.width, frame.height))


def _at_edge(boxes: Floats, size: ArrayLike) -> Flags:
    reach = grown(boxes, MARGIN)
    outside = (reach[:, :2] < 0) | (reach[:, 2:] > np.asarray(size))
    return np.asarray(outside.any(axis=1))
