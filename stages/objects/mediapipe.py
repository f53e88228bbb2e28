"""Post-processing for MediaPipe's single-shot detectors of faces, palms and bodies."""

import numpy as np

from facereel.stages.detections import Detections
from facereel.stages.face.detectors import DETECTORS
from facereel.stages.geometry import Size
from facereel.stages.objects.decoding import Outputs, ShapeError
from facereel.stages.ssd import Head, anchor_cells, blend, cluster

#: Palms share the short-range face detector's grids. The last is for bodies.
HEADS = (*(DETECTORS[side].head for side in (128, 192, 256)), Head(((8, 2), (16, 2), (32, 6))))


def mediapipe_ssd(outputs: Outputs, size: Size, *, min_score: float = 0.5) -> Detections:
    """Boxes and keypoints. The number of anchors tells the networks apart."""
    heads = {len(anchor_cells(head, size)): head for head in HEADS}
    match [output.shape for output in outputs]:
        case [(1, count, values), (1, same, 1)] if count == same and values >= 4 and not values % 2:
            head = heads.get(count)
        case _:
            head = None
    if head is None:
        counts = ", ".join(map(str, sorted(heads)))
        expected = f"(1, anchors, 4 + 2 x keypoints) and (1, anchors, 1), with one of {counts}"
        raise ShapeError("mediapipe_ssd", f"{expected} anchors", outputs)

    offsets, logits = outputs[0][0], outputs[1][0, :, 0]
    fired = np.flatnonzero(logits >= head.raw_threshold(min_score))
    fired = fired[offsets[fired, 2:4].min(axis=1) > 0]
    points = head.decode(offsets[fired], anchor_cells(head, size)[fired])
    scores = head.scores(logits[fired])
    if len(fired):
        leaders, clusters = cluster(points[:, :2].reshape(-1, 4), scores, np.zeros_like(fired))
        points, scores = blend(points, scores, clusters), scores[leaders]
    return Detections(points[:, :2], scores, keypoints=points[:, 2:])
