"""Draw faces onto a picture."""

import cv2
import numpy as np

from facereel.stages.faces import Faces
from facereel.stages.geometry import Floats, Pixels

#: One for each track in turn: Okabe and Ito's palette, which colour-blind viewers tell apart.
COLOURS = (
    (86, 180, 233),
    (230, 159, 0),
    (0, 158, 115),
    (240, 228, 66),
    (204, 121, 167),
    (213, 94, 0),
)
KEYPOINT_COLOUR = (255, 64, 64)
#: On a face narrower than this, 468 dots would hide it: every fourth is drawn.
FULL_MESH_WIDTH = 120
FONT = cv2.FONT_HERSHEY_SIMPLEX


def annotate(image: Pixels, faces: Faces) -> Pixels:
    canvas = image.copy()
    stroke = max(round(max(image.shape) / 800), 1)
    for face in faces:
        colour = COLOURS[((face.track or 1) - 1) % len(COLOURS)]
        left, top, right, bottom = (round(edge) for edge in face.box.tolist())
        if face.landmarks is not None:
            points = face.landmarks[:: 1 if right - left >= FULL_MESH_WIDTH else 4, :2]
            _dots(canvas, points, colour, max((right - left) // 90, stroke))
        _dots(canvas, face.keypoints, KEYPOINT_COLOUR, max((right - left) // 40, 2 * stroke))
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, stroke)

        label = f"{face.score:.2f}" if face.track is None else f"#{face.track} {face.score:.2f}"
        if face.name is not None:
            label = f"{face.name} {face.similarity or 0:.2f}"
        (width, height), baseline = cv2.getTextSize(label, FONT, 0.35 * stroke, stroke)
        x, y = max(left, 0), max(top, height + baseline)
        cv2.rectangle(canvas, (x, y - height - baseline), (x + width, y), colour, cv2.FILLED)
        cv2.putText(
            canvas, label, (x, y - baseline // 2), FONT, 0.35 * stroke, (0, 0, 0), 1, cv2.LINE_AA
        )
    return canvas


def _dots(canvas: Pixels, points: Floats, colour: tuple[int, int, int], size: int) -> None:
    """Square dots, set by indexing: a mesh has too many for one OpenCV call each."""
    offsets = np.indices((size, size)).reshape(2, -1).T
    pixels = (np.floor(points - (size - 1) / 2).astype(int)[:, None] + offsets).reshape(-1, 2)
    x, y = pixels[((pixels >= 0) & (pixels < canvas.shape[1::-1])).all(axis=1)].T
    canvas[y, x] = colour


def encode_image(image: Pixels, suffix: str) -> bytes:
    """A file's content, with no metadata."""
    encoded, content = cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not encoded:
        raise ValueError(f"cannot encode a picture of shape {image.shape} as {suffix}")
    return content.tobytes()
