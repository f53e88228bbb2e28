"""OpenPose's post-processing (Cao et al., 2017): from heatmaps and limb fields to people.

Every step works on all joints or all people at once, so a crowd costs little more than one.
"""

from typing import Any

import cv2
import lap
import numpy as np
from numpy.typing import NDArray

from facereel.stages.body.skeletons import OPENPOSE
from facereel.stages.detections import Detections, PoseMaps
from facereel.stages.geometry import Floats, Size
from facereel.stages.objects.decoding import Outputs, ShapeError
from facereel.stages.ssd import Indices

JOINTS = len(OPENPOSE.names)
#: From each shoulder to its ear. They join a head to its body when the nose is out of sight.
SPARE_LIMBS = ((2, 16), (5, 17))
LIMBS = np.array([*OPENPOSE.bones, *SPARE_LIMBS])
#: For each limb, the position of its pair of channels among the fields.
FIELDS = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 14, 15, 17, 16, 18, 9, 13])

MIN_PEAK = 0.1
MAX_PEAKS = 100
SAMPLES = 10
#: A limb needs this many samples at which the field runs at least this strongly along it.
MIN_AGREEING = 8
MIN_ALONG = 0.05
MIN_JOINTS = 3
MIN_MEAN_SCORE = 0.2


def openpose(outputs: Outputs, size: Size, *, keep_maps: bool = False) -> Detections:
    """People, best first. Of a model that gives several stages' maps, the last are used."""
    maps = {output.shape[1]: output[0] for output in outputs if output.ndim == 4}
    heatmaps, fields = maps.get(JOINTS + 1), maps.get(2 * len(LIMBS))
    if heatmaps is None or fields is None or heatmaps.shape[1:] != fields.shape[1:]:
        raise ShapeError("openpose", "(1, 19, rows, columns) and (1, 38, rows, columns)", outputs)
    heatmaps, fields = heatmaps[:JOINTS], fields.reshape(len(LIMBS), 2, *fields.shape[1:])[FIELDS]

    points, heights = find_peaks(heatmaps)
    members, strengths = assemble(score_limbs(points, heights > 0, fields), heights > 0)
    found, joints = members >= 0, np.arange(JOINTS)
    keypoint_scores = np.where(found, heights[joints, members], 0)
    counts, totals = found.sum(axis=1), keypoint_scores.sum(axis=1)
    kept = np.flatnonzero((counts >= MIN_JOINTS) & (totals + strengths >= MIN_MEAN_SCORE * counts))
    scores = (totals / np.maximum(counts, 1)).clip(max=1)
    kept = kept[np.argsort(-scores[kept], kind="stable")]

    strides = np.divide(size, heatmaps.shape[:0:-1])
    keypoints = np.where(found[..., None], (points[joints, members] + 0.5) * strides, np.nan)
    people = Detections.of_keypoints(
        OPENPOSE,
        keypoints[kept].astype(np.float32),
        scores[kept],
        keypoint_scores=keypoint_scores[kept].clip(max=1),
    )
    if keep_maps:
        people.maps = PoseMaps(heatmaps, fields, np.eye(2, 3) * strides[:, None])
    return people


def find_peaks(heatmaps: Floats) -> tuple[Floats, Floats]:
    """Each joint's peaks, highest first: points (joints, K, 2) in cells, and heights or 0."""
    padded = np.pad(heatmaps, ((0, 0), (1, 1), (1, 1)))
    flat, width = padded.ravel(), padded.shape[2]
    cells = np.flatnonzero(flat >= MIN_PEAK)
    earlier = np.array([-width - 1, -width, -width + 1, -1])
    # Of two equal neighbours, only the first is a peak.
    own = flat[cells, None]
    is_peak = (own > flat[cells[:, None] + earlier]) & (own >= flat[cells[:, None] - earlier])
    cells = cells[is_peak.all(axis=1)]
    cells = cells[np.lexsort((-flat[cells], cells // padded[0].size))]
    joints, rows, columns = np.unravel_index(cells, padded.shape)
    ranks = np.arange(len(cells)) - joints.searchsorted(joints)

    # A cell is eight pixels wide, so a parabola through its neighbours places the peak in it.
    before, after = (flat[cells[:, None] + side * np.array([1, width])] for side in (-1, 1))
    shifts = (after - before) / (2 * (2 * flat[cells, None] - before - after))

    count = min(ranks.max(initial=0) + 1, MAX_PEAKS)
    points, heights = (
        np.zeros((JOINTS, count, 2), np.float32),
        np.zeros((JOINTS, count), np.float32),
    )
    kept = ranks < count
    points[joints[kept], ranks[kept]] = (np.stack([columns, rows], axis=1) - 1 + shifts)[kept]
    heights[joints[kept], ranks[kept]] = flat[cells[kept]]
    return points, heights


def score_limbs(points: Floats, exists: NDArray[np.bool_], fields: Floats) -> Floats:
    """(limbs, K, K): the line integral of the field from each peak to each other, or 0."""
    count, (rows, columns) = points.shape[1], fields.shape[2:]
    places = points.view(np.complex64)[..., 0].copy()
    places.real, places.imag = places.real.clip(0, columns - 1), places.imag.clip(0, rows - 1)
    starts = places[LIMBS[:, 0], :, None]
    spans = places[LIMBS[:, 1], None] - starts

    # With the fields stacked as one picture, one call interpolates every sample of every pair.
    stacked = np.moveaxis(fields, 1, 3).reshape(-1, columns, 2)
    tops = (1j * rows * np.arange(len(LIMBS))).astype(np.complex64)[:, None, None]
    steps = np.linspace(0, 1, SAMPLES, dtype=np.float32)[:, None, None, None]
    samples = (starts + tops + steps * spans).view(np.float32).reshape(-1, count, 2)
    sampled = cv2.remap(np.ascontiguousarray(stacked), samples, np.empty(0), cv2.INTER_LINEAR)
    vectors = sampled.view(np.complex64).reshape(SAMPLES, *spans.shape)
    along = (vectors * (spans.conj() / (np.abs(spans) + 1e-6))).real

    possible = exists[LIMBS[:, 0], :, None] & exists[LIMBS[:, 1], None]
    possible &= (along > MIN_ALONG).sum(axis=0) >= MIN_AGREEING
    return np.where(possible, along.mean(axis=0).clip(min=0), 0)


def assemble(limb_scores: Floats, exists: NDArray[np.bool_]) -> tuple[Indices, Floats]:
    """For each person, the peak of each joint or -1, and the sum of their limbs' scores."""
    # Every peak starts as a person, and passes to the owner of the peak that it hangs from.
    owners = np.arange(exists.size).reshape(exists.shape)
    strengths: NDArray[Any] = np.zeros(exists.size)
    for limb, ((parent, child), scores) in enumerate(zip(LIMBS.tolist(), limb_scores, strict=True)):
        matches = lap.lapjv(-scores.astype(np.float64), return_cost=False)[0]
        starts = np.flatnonzero(scores[np.arange(len(scores)), matches] > 0)
        ends = matches[starts]
        if limb < len(OPENPOSE.bones):
            owners[child, ends] = owners[parent, starts]
            strengths[owners[parent, starts]] += scores[starts, ends]
            continue
        bodies, heads = owners[parent, starts], owners[child, ends]
        has = _members(owners, exists) >= 0
        # A part that is itself being joined to another takes nothing on.
        apart = ~(has[bodies] & has[heads]).any(axis=1) & ~np.isin(bodies, heads[bodies != heads])
        renamed = np.arange(exists.size)
        renamed[heads[apart]] = bodies[apart]
        owners, strengths = renamed[owners], np.bincount(renamed, strengths, exists.size)
    people = np.unique(owners[exists])
    return _members(owners, exists)[people], strengths[people]


def _members(owners: Indices, exists: NDArray[np.bool_]) -> Indices:
    members = np.full((exists.size, JOINTS), -1)
    joints, peaks = exists.nonzero()
    members[owners[exists], joints] = peaks
    return members
