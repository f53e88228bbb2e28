"""The 14 labelled people of the four COCO pictures."""

import json

import numpy as np

from facereel import Video
from facereel.stages.geometry import iou


def labelled_frames(folder, stage):
    labels = json.loads((folder / "test_coco.json").read_text())["annotations"]
    for frame in Video(folder) | stage:
        yield frame, [label for label in labels if label["image_id"] == int(frame.path.stem)]


def people_found(folder, stage):
    """How many were found, and how many were reported."""
    hits = reported = 0
    for frame, labels in labelled_frames(folder, stage):
        truth = np.array([label["bbox"] for label in labels])
        truth[:, 2:] += truth[:, :2]
        people = frame.objects[frame.objects.labels == "person"]
        hits += (iou(truth[:, None], people.boxes).max(axis=1, initial=0) > 0.5).sum()
        reported += len(people)
    return hits, reported
