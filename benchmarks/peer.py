"""The peer loop: what a careful user writes today, one frame after another.

cv2.VideoCapture, the dense BlazeFace at 192x192 and the mesh in LiteRT, and w600k_mbf in ONNX
Runtime, on every face of every frame. It shares no code with facereel, so the tests also use
it as an independent reference.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

SIDE = 192
MIN_SCORE = 0.5
ARCFACE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)
CENTRES = (np.stack(np.meshgrid(np.arange(48), np.arange(48)), -1).reshape(-1, 2) + 0.5) * 4
#: From one uint8 RGB picture to a network's outputs.
Network = Callable[[np.ndarray], list[np.ndarray]]


class PeerFace(NamedTuple):
    box: np.ndarray
    score: float
    mesh: np.ndarray | None
    embedding: np.ndarray


def litert_network(path: Path, low: float, threads: int = 1) -> Network:
    """``low`` is the value of black: the network takes pixels from there to 1."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    (entry,) = (port["index"] for port in interpreter.get_input_details())
    exits = [port["index"] for port in interpreter.get_output_details()]

    def run(image: np.ndarray) -> list[np.ndarray]:
        interpreter.set_tensor(entry, image[None] * np.float32((1 - low) / 255) + np.float32(low))
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in exits]

    return run


def onnxruntime_network(path: Path, threads: int = 1) -> Network:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name

    def run(crop: np.ndarray) -> Any:
        return session.run(None, {name: cv2.dnn.blobFromImage(crop, 1 / 127.5, mean=(127.5,) * 3)})

    return run


def similarity_transform(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    x, y = points.T
    one, zero = np.ones_like(x), np.zeros_like(x)
    equations = np.vstack([np.c_[x, -y, one, zero], np.c_[y, x, zero, one]])
    a, b, tx, ty = np.linalg.lstsq(equations, targets.T.ravel())[0]
    return np.array([[a, -b, tx], [b, a, ty]])


class PeerLoop:
    def __init__(self, detector: Network, mesh: Network, recognizer: Network) -> None:
        self.detector, self.mesh, self.recognizer = detector, mesh, recognizer

    @classmethod
    def on_cpu(cls, models: Path, litert_threads: int = 1, onnx_threads: int = 1) -> "PeerLoop":
        return cls(
            litert_network(models / "face_detection_full_range.tflite", -1, litert_threads),
            litert_network(models / "face_landmark.tflite", 0, litert_threads),
            onnxruntime_network(models / "w600k_mbf.onnx", onnx_threads),
        )

    def run(self, video: Path) -> Iterator[list[PeerFace]]:
        capture = cv2.VideoCapture(str(video))
        while (frame := capture.read()[1]) is not None:
            yield self.analyse(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, frame))

    def analyse(self, image: np.ndarray) -> list[PeerFace]:
        return [self.describe(image, *found) for found in self.detect(image)]

    def detect(self, image: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        height, width = image.shape[:2]
        scale = max(width, height) / SIDE
        small = cv2.resize(image, (round(width / scale), round(height / scale)))
        top, left = (SIDE - small.shape[0]) // 2, (SIDE - small.shape[1]) // 2
        square = np.zeros((SIDE, SIDE, 3), np.uint8)
        square[top : top + small.shape[0], left : left + small.shape[1]] = small
        offsets, logits = (output[0] for output in self.detector(square))

        fired = np.flatnonzero(logits[:, 0] >= np.log(MIN_SCORE / (1 - MIN_SCORE)))
        fired = fired[np.argsort(-logits[fired, 0])]
        scores = 1 / (1 + np.exp(-logits[fired, 0]))
        values = offsets[fired].reshape(-1, 8, 2)
        points = (values + CENTRES[fired, None] - (left, top)) * scale
        half = values[:, 1] * scale / 2
        boxes, keypoints = np.c_[points[:, 0] - half, points[:, 0] + half], points[:, 2:]
        while len(scores):
            group = overlap(boxes[0], boxes) > 0.3
            group[0] = True
            box, landmarks = (np.average(v[group], 0, scores[group]) for v in (boxes, keypoints))
            yield box, landmarks, float(scores[0])
            boxes, keypoints, scores = boxes[~group], keypoints[~group], scores[~group]

    def describe(
        self, image: np.ndarray, box: np.ndarray, keypoints: np.ndarray, score: float
    ) -> PeerFace:
        dx, dy = keypoints[1] - keypoints[0]
        centre, zoom = (box[:2] + box[2:]) / 2, SIDE / (1.5 * max(box[2:] - box[:2]))
        to_crop = cv2.getRotationMatrix2D(centre.tolist(), np.degrees(np.arctan2(dy, dx)), zoom)
        to_crop[:, 2] += SIDE / 2 - centre
        region = cv2.warpAffine(image, to_crop, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
        points, presence = self.mesh(region)

        mesh = None
        if presence.item() >= 0:
            flat = points.reshape(1, -1, 3)[..., :2]
            mesh = cv2.transform(flat, cv2.invertAffineTransform(to_crop))[0]
            five = (mesh[[33, 362, 1, 61, 291]] + mesh[[133, 263, 1, 61, 291]]) / 2
            alignment = similarity_transform(five, ARCFACE)
        else:
            alignment = similarity_transform(
                keypoints[:4], np.r_[ARCFACE[:3], [ARCFACE[3:].mean(0)]]
            )
        embedding = self.recognizer(cv2.warpAffine(image, alignment, (112, 112)))[0][0]
        return PeerFace(box, score, mesh, embedding / np.linalg.norm(embedding))


def overlap(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The IoU of one box with each of several."""
    boxes = np.reshape(boxes, (-1, 4))
    shared = (np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])).clip(0).prod(1)
    return shared / ((box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(1) - shared)
