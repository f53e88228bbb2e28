"""Draw faces, objects, poses and hands onto a picture."""

import cv2
import numpy as np

from facereel.stages.detections import Detection, Detections, PoseMaps, Skeleton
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
Colour = tuple[int, int, int]
FONT = cv2.FONT_HERSHEY_SIMPLEX


def annotate(image: Pixels, faces: Faces, *others: Detections) -> Pixels:
    canvas = image.copy()
    stroke = max(round(max(image.shape) / 800), 1)
    for found in others:
        if found.maps:
            draw_maps(canvas, found.maps)
    for found in others:
        for each in found:
            _draw_detection(canvas, each, found.skeleton, stroke)
    for face in faces:
        colour = _colour(face.track)
        left, top, right, bottom = (round(edge) for edge in face.box.tolist())
        if face.landmarks is not None:
            points = face.landmarks[:: 1 if right - left >= FULL_MESH_WIDTH else 4, :2]
            _dots(canvas, points, colour, max((right - left) // 90, stroke))
        _dots(canvas, face.keypoints, KEYPOINT_COLOUR, max((right - left) // 40, 2 * stroke))
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, stroke)

        label = f"{face.score:.2f}" if face.track is None else f"#{face.track} {face.score:.2f}"
        if face.name is not None:
            label = f"{face.name} {face.similarity or 0:.2f}"
        caption(canvas, label, left, top, colour, stroke)
    return canvas


def _colour(track: int | None) -> Colour:
    return COLOURS[((track or 1) - 1) % len(COLOURS)]


def _draw_detection(
    canvas: Pixels, found: Detection, skeleton: Skeleton | None, stroke: int
) -> None:
    colour = _colour(found.face_track or found.track)  # A body takes its face's colour.
    left, top, right, bottom = (round(edge) for edge in found.box.clip(-1e6, 1e6).tolist())
    if skeleton and found.keypoints is not None:
        shown = np.isfinite(found.keypoints[:, 0])
        if found.keypoint_scores is not None:
            shown &= found.keypoint_scores >= skeleton.min_score
        bones = [found.keypoints[list(bone)] for bone in skeleton.bones if shown[list(bone)].all()]
        lines = list(np.rint(bones).astype(np.int32))
        cv2.polylines(canvas, lines, False, colour, stroke + 1, cv2.LINE_AA)
        _dots(canvas, found.keypoints[shown], (255, 255, 255), 2 * stroke + 1)
    if skeleton and skeleton.bones:
        words = [found.name or found.handedness]
        top = bottom if found.name else top  # Clear of the face's own caption.
    else:
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, stroke)
        words = [found.name] if found.name else [found.label, f"{found.score:.2f}"]
    if text := " ".join(filter(None, words)):
        caption(canvas, text, left, top, colour, stroke)


def caption(canvas: Pixels, text: str, left: int, bottom: int, colour: Colour, stroke: int) -> None:
    (width, height), baseline = cv2.getTextSize(text, FONT, 0.35 * stroke, stroke)
    x, y = max(left, 0), min(max(bottom, height + baseline), len(canvas))
    cv2.rectangle(canvas, (x, y - height - baseline), (x + width, y), colour, cv2.FILLED)
    cv2.putText(
        canvas, text, (x, y - baseline // 2), FONT, 0.35 * stroke, (0, 0, 0), 1, cv2.LINE_AA
    )


def draw_maps(canvas: Pixels, maps: PoseMaps) -> None:
    """Joints' heat in white, over limbs' fields with a hue for each direction."""
    strengths = np.linalg.norm(maps.fields, axis=1)
    x, y = np.take_along_axis(maps.fields, strengths.argmax(axis=0)[None, None], axis=0)[0]
    hues = np.degrees(np.arctan2(y, x)) % 360
    limbs = np.dstack([hues, np.ones_like(hues), strengths.max(axis=0).clip(max=1)])
    glow = cv2.cvtColor(limbs, cv2.COLOR_HSV2RGB) + maps.heatmaps.max(axis=0)[..., None]
    overlay(canvas, (255 * glow.clip(0, 1)).astype(np.uint8), maps.view)


def overlay(canvas: Pixels, colours: Pixels, view: Floats) -> None:
    """Dim the picture, and add a coarse map. The view takes the corners of its cells there."""
    centred = view @ np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    spread = cv2.warpAffine(colours, centred, canvas.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    cv2.addWeighted(canvas, 0.45, spread, 0.75, 0, canvas)


def _dots(canvas: Pixels, points: Floats, colour: Colour, size: int) -> None:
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
