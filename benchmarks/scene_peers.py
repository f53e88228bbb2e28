"""What a user would pick for objects, poses and hands: python scene_peers.py NAME CLIP FRAMES.

Prints frames a second, CPU milliseconds a frame and results a frame, with the model loaded.
It needs only its own peer's packages, so that MediaPipe can run in another environment.
"""

import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
MODELS = Path(os.environ.get("FACEREEL_WEIGHTS", "."))
DETR = "facebook/detr-resnet-50"


def session(file):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    return onnxruntime.InferenceSession(MODELS / file, options, ["CPUExecutionProvider"])


def transformers_detr():
    """With transformers' own ResNet-50 in place of timm's, which would need torchvision."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    renames = {
        r"model\.conv1": "model.embedder.embedder.convolution",
        r"model\.bn1": "model.embedder.embedder.normalization",
        r"layer(\d)\.": lambda match: f"encoder.stages.{int(match[1]) - 1}.layers.",
        r"conv(\d)": lambda match: f"layer.{int(match[1]) - 1}.convolution",
        r"bn(\d)": lambda match: f"layer.{int(match[1]) - 1}.normalization",
        r"downsample\.0": "shortcut.convolution",
        r"downsample\.1": "shortcut.normalization",
    }
    state = load_file(hf_hub_download(DETR, "model.safetensors"))
    for pattern, replacement in renames.items():
        state = {re.sub(pattern, replacement, name): tensor for name, tensor in state.items()}
    config = DetrConfig.from_pretrained(DETR)
    config.backbone_config = ResNetConfig(out_features=["stage4"])
    network, report = DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=state, output_loading_info=True
    )
    assert not report["missing_keys"], report
    return network.eval()


def detr():
    import torch
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(DETR)
    network = transformers_detr()

    @torch.inference_mode()
    def find(bgr):
        outputs = network(**processor(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), return_tensors="pt"))
        return processor.post_process_object_detection(outputs, 0.7, [bgr.shape[:2]])[0]["boxes"]

    return find


def yolov8():
    network = session("yolov8n.onnx")

    def find(bgr):
        small = cv2.resize(bgr, None, fx=640 / max(bgr.shape), fy=640 / max(bgr.shape))
        square = np.full((640, 640, 3), 114, np.uint8)
        square[: small.shape[0], : small.shape[1]] = small
        blob = cv2.dnn.blobFromImage(square, 1 / 255, swapRB=True)
        rows = network.run(None, {"images": blob})[0][0].T
        rows = rows[rows[:, 4:].max(axis=1) >= 0.25]
        rows[:, :2] -= rows[:, 2:4] / 2
        scores, classes = rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1)
        return cv2.dnn.NMSBoxesBatched(rows[:, :4].tolist(), scores, classes, 0.25, 0.45)

    return find


def openpose():
    """The network alone, at facereel's input size: grouping into people is not charged."""
    network = session("lightweight_openpose.onnx")

    def find(bgr):
        size = (32 * round(8 * bgr.shape[1] / bgr.shape[0]), 256)
        network.run(None, {"data": cv2.dnn.blobFromImage(bgr, size=size)})
        return ()

    return find


def hands():
    import mediapipe

    graph = mediapipe.solutions.hands.Hands(model_complexity=0)
    return lambda bgr: (
        graph.process(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)).multi_hand_landmarks or ()
    )


def blazepose():
    import mediapipe

    # Its wheel lacks the lite model, which it would otherwise download.
    modules = Path(mediapipe.__file__).parent / "modules/pose_landmark"
    if not (modules / "pose_landmark_lite.tflite").exists():
        shutil.copy(MODELS / "pose_landmark_lite.tflite", modules)
    graph = mediapipe.solutions.pose.Pose(model_complexity=0)
    return lambda bgr: (
        [1] * bool(graph.process(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)).pose_landmarks)
    )


def main(name, clip, frames):
    find = {peer.__name__: peer for peer in (detr, yolov8, openpose, hands, blazepose)}[name]()
    find(cv2.VideoCapture(clip).read()[1])
    wall, cpu = time.perf_counter(), time.process_time()
    capture = cv2.VideoCapture(clip)
    counts = [len(find(capture.read()[1])) for _ in range(int(frames))]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(json.dumps([len(counts) / wall, 1000 * cpu / len(counts), sum(counts) / len(counts)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
