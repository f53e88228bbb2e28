"""Accuracy on labelled data: python benchmarks/accuracy.py"""

import json
import xml.etree.ElementTree as ElementTree
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from material import DATA, MODELS
from peer import overlap

from facereel import Detect, Face, Frame, Landmarks, Video, build_chain

LFW = DATA / "faces/lfw"
WIDER = DATA / "faces/wider_val"
#: The 68-point scheme's eye corners, nose tip, mouth corners, lips and chin, and the mesh's.
IBUG_TO_MESH = {36: 33, 39: 133, 42: 362, 45: 263, 30: 1, 48: 61, 54: 291, 51: 0, 57: 17, 8: 152}


def lfw_pairs() -> list[tuple[Path, Path, bool]]:
    def photo(name: str, number: str) -> Path:
        return LFW / "images" / name / f"{name}_{int(number):04d}.jpg"

    rows = [line.split() for line in (LFW / "pairs_folds1-2.txt").read_text().splitlines()]
    return [
        (photo(row[0], row[1]), photo(row[0] if len(row) == 3 else row[2], row[-1]), len(row) == 3)
        for row in rows
        if len(row) > 2
    ]


def central_face(frame: Frame) -> Face | None:
    """LFW labels the face in the middle of each photo."""
    middle = np.array([frame.width, frame.height]) / 2
    covering = [f for f in frame.faces if all(f.box[:2] < middle) and all(middle < f.box[2:])]
    return min(
        covering, key=lambda f: np.hypot(*(f.box[:2] + f.box[2:] - 2 * middle)), default=None
    )


def lfw_faces(**options: Any) -> dict[Path, Face | None]:
    photos = sorted({photo for *pair, _ in lfw_pairs() for photo in pair})
    return {Path(f.source): central_face(f) for f in build_chain(photos, weights=MODELS, **options)}


def lfw_accuracy(faces: dict[Path, Any]) -> float:
    """Each fold is scored at the threshold that is best on the other."""
    pairs = lfw_pairs()
    cosines = np.array([faces[a].embedding @ faces[b].embedding for a, b, _ in pairs])
    same = np.array([is_same for *_, is_same in pairs])
    thresholds = np.arange(0, 1, 0.005)
    right = ((cosines > thresholds[:, None]) == same).reshape(len(thresholds), 2, -1).mean(axis=2)
    # Of equally good thresholds, the middle one.
    chosen = [int(np.median(np.flatnonzero(fold == fold.max()))) for fold in right.T]
    return float(right[chosen[1], 0] + right[chosen[0], 1]) / 2


def wider_labels(only_clear: bool = False) -> dict[Path, np.ndarray]:
    lines = iter((WIDER / "wider_face_val_bbx_gt.txt").read_text().splitlines())
    labels = {}
    for name in lines:
        rows = np.array([next(lines).split() for _ in range(int(next(lines)))], float)
        rows = rows[~rows[:, 7:].any(axis=1)] if only_clear else rows
        labels[WIDER / "images" / name] = np.c_[rows[:, :2], rows[:, :2] + rows[:, 2:4]]
    return labels


def wider_ap(sizes: tuple[int, ...] = (24, 50, 100), **options: Any) -> list[float]:
    """AP at IoU 0.4 over faces of at least each size. Smaller ones count neither way."""
    labels = wider_labels()
    found = []  # The score of each detection, the size of the face it hit, and whether first.
    for frame in Video(list(labels)) | Detect(min_score=0.1, weights=MODELS, **options):
        truth, taken = labels[Path(frame.source)], set()
        for face in frame.faces:
            overlaps = overlap(face.box, truth)
            hit = int(overlaps.argmax())
            is_hit = overlaps[hit] >= 0.4
            found.append(
                (face.score, _sides(truth)[hit] if is_hit else np.inf, is_hit and hit not in taken)
            )
            taken |= {hit} if is_hit else set()
    _, hit_sizes, firsts = np.array(sorted(found, reverse=True)).T
    results = []
    for size in sizes:
        true = firsts[hit_sizes >= size]
        precision = np.maximum.accumulate((true.cumsum() / np.arange(1, len(true) + 1))[::-1])[::-1]
        results.append(
            100 * precision @ true / sum((_sides(b) >= size).sum() for b in labels.values())
        )
    return results


def _sides(boxes: np.ndarray) -> np.ndarray:
    return np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def labelled_landmarks() -> Iterator[tuple[Path, np.ndarray]]:
    """Every 68-point face, counting pixels from 0."""
    root = DATA / "faces/landmarks"
    for listing in sorted(root.glob("dlib_voc68/*.xml")):
        for image in ElementTree.parse(listing).iter("image"):
            for box in image.iter("box"):
                points = [(part.get("x"), part.get("y")) for part in box.iter("part")]
                yield listing.parent / image.attrib["file"], np.array(points, float)
    for points_file in sorted(root.glob("menpo68/*.pts")):
        (photo,) = set(points_file.parent.glob(f"{points_file.stem}.*")) - {points_file}
        yield photo, np.loadtxt(points_file, skiprows=3, max_rows=68) - 1
    coco = json.loads((root / "300w/test_300w.json").read_text())
    files = {image["id"]: root / "300w" / image["file_name"] for image in coco["images"]}
    for face in coco["annotations"]:
        yield files[face["image_id"]], np.reshape(face["keypoints"], (68, 3))[:, :2]


def landmark_errors(**options: Any) -> list[float]:
    """For each labelled face, the mean error over the outer eye distance; NaN if it has no mesh."""
    labelled = list(labelled_landmarks())
    chain = Video([photo for photo, _ in labelled]) | Detect(weights=MODELS, **options)
    errors = []
    for frame, (_, points) in zip(chain | Landmarks(weights=MODELS), labelled, strict=True):
        truth = points[list(IBUG_TO_MESH)]
        meshes = frame.faces.landmarks[frame.faces.has_mesh][:, list(IBUG_TO_MESH.values()), :2]
        each = np.linalg.norm(meshes - truth, axis=2).mean(axis=1) / np.hypot(
            *(points[36] - points[45])
        )
        errors.append(float(each.min()) if any(each < 0.5) else np.nan)
    return errors


def smallest_face(**options: Any) -> int | None:
    """With WIDER's pictures scaled to 1920 px, the size down to which 3 in 4 clear faces are found.

    Clear means labelled as neither occluded, nor oddly posed, nor invalid.
    """
    labels = wider_labels(only_clear=True)
    photos = [frame.image for frame in Video(list(labels))]
    scales = [1920 / max(photo.shape) for photo in photos]
    pictures = (cv2.resize(p, None, fx=s, fy=s) for p, s in zip(photos, scales, strict=True))
    sides, found = [], []
    chain = Video(pictures) | Detect(weights=MODELS, **options)
    for frame, truth, scale in zip(chain, labels.values(), scales, strict=True):
        sides += list(_sides(truth * scale))
        found += [any(overlap(box, frame.faces.boxes) >= 0.4) for box in truth * scale]

    smallest = None
    for size in (320, 256, 192, 160, 128, 96, 80, 64, 48, 40, 32, 24, 20, 16, 12):
        about = np.abs(np.log(np.add(sides, 1e-9) / size)) < 0.2
        if np.mean(np.array(found)[about]) >= 0.75:
            smallest = size
        elif smallest:
            break
    return smallest


def main() -> None:
    print("LFW folds 1-2")
    for options in (
        {},
        {"precision": "f32"},
        {"landmarks": False},
        {"detector": "yunet"},
        {"recognizer": "mobilefacenet"},
    ):
        print(f"  {options or 'default'}: {lfw_accuracy(lfw_faces(**options)):.2%}")

    print("WIDER FACE sample: AP at 24, 50 and 100 px; then the smallest face found in 1080p")
    for options in (
        {},
        {"size": "192x192"},
        {"min_face": 48},
        {"min_face": 24},
        {"model": "short"},
        {"model": "yunet"},
        {"model": "yunet", "min_face": 16},
    ):
        scores = " ".join(f"{ap:.1f}" for ap in wider_ap(**options))
        print(f"  {options or 'default'}: {scores}; {smallest_face(**options)} px")

    errors = np.array(landmark_errors())
    print(
        f"Mesh on {np.isfinite(errors).sum()} of {len(errors)} labelled faces: mean error "
        f"{np.nanmean(errors):.1%} of the outer eye distance, median {np.nanmedian(errors):.1%}"
    )


if __name__ == "__main__":
    main()
