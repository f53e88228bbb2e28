"""Add a detector with a post-processor of your own: python own_model.py yolov8n.onnx VIDEO"""

import sys

import numpy as np

from facereel import Detections, Model, Track, Video


def likeliest_object(outputs, size):
    """From a (1, 4 + classes, cells) output to one box, in the model's own pixels."""
    boxes, scores = outputs[0][0, :4], outputs[0][0, 4:]
    kind, cell = np.unravel_index(scores.argmax(), scores.shape)
    x, y, width, height = boxes[:, cell]
    box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return Detections([box], [scores[kind, cell]], classes=[kind])


for frame in Video(sys.argv[2]) | Model(sys.argv[1], likeliest_object) | Track(of="objects"):
    for found in frame.objects:
        print(frame.time, found.track, found.label, found.box)
