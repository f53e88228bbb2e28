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

from facereel import (
    Detect,
    Landmarks,
    Video,
    evaluate_detection,
    evaluate_verification,
    face_stages,
)
from facereel.jobs.evaluate.labels import read_wider

LFW = (DATA / "faces/lfw/pairs_folds1-2.txt", DATA / "faces/lfw/images")
WIDER = (DATA / "faces/wider_val/wider_face_val_bbx_gt.txt", DATA / "faces/wider_val/images")
#: The 68-point scheme's eye corners, nose tip, mouth corners, lips and chin, and the mesh's.
IBUG_TO_MESH = {36: 33, 39: 133, 42: 362, 45: 263, 30: 1, 48: 61, 54: 291, 51: 0, 57: 17, 8: 152}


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
    labels = {}
    for path, rows in read_wider(*WIDER).items():
        clear = rows[~rows[:, 7:].any(axis=1)]
        labels[path] = np.c_[clear[:, :2], clear[:, :2] + clear[:, 2:4]]
    photos = [frame.image for frame in Video(list(labels))]
    scales = [1920 / max(photo.shape) for photo in photos]
    pictures = (cv2.resize(p, None, fx=s, fy=s) for p, s in zip(photos, scales, strict=True))
    sides, found = [], []
    chain = Video(pictures) | face_stages(embed="off", weights=MODELS, **options)[0]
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
        figures = evaluate_verification(*LFW, weights=MODELS, **options).figures
        print(f"  {options or 'default'}: {figures['accuracy']:.2%}")

    print("WIDER FACE sample: AP at 24, 50 and 100 px; then the smallest face found in 1080p")
    for options in (
        {},
        {"detect_size": "192x192"},
        {"min_face": 48},
        {"min_face": 24},
        {"detector": "short"},
        {"detector": "yunet"},
        {"detector": "yunet", "min_face": 16},
    ):
        figures = evaluate_detection(*WIDER, weights=MODELS, **options)
        scores = " ".join(f"{100 * ap:.1f}" for ap in figures.values())
        print(f"  {options or 'default'}: {scores}; {smallest_face(**options)} px")

    errors = np.array(landmark_errors())
    print(
        f"Mesh on {np.isfinite(errors).sum()} of {len(errors)} labelled faces: mean error "
        f"{np.nanmean(errors):.1%} of the outer eye distance, median {np.nanmedian(errors):.1%}"
    )


if __name__ == "__main__":
    main()
