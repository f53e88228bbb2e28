"""Objects, poses and hands on video, each beside what a user would pick.

python benchmarks/scene.py [--mediapipe PYTHON] [--precision f32] [NAME...]

PYTHON is an interpreter with mediapipe==0.10.21, whose packages conflict with facereel's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
from material import DATA, MODELS, STREET, looped

from facereel import BlazePose, Frames, Hands, Objects, OpenPose, Video

DANCER = DATA / "video/dancer_720x1080.mp4"
SIGNER = DATA / "video/intel/asl_gestures/book.mkv"
ROUNDS = 2
#: The stage, the peer's name, the target, the clip and its frames.
CASES = {
    "detr": (Objects, "transformers", 2.0, STREET, 8),
    "yolov8": (lambda **b: Objects(MODELS / "yolov8n.onnx", **b), "ONNX Runtime", 2.0, STREET, 104),
    "openpose": (OpenPose, "ONNX Runtime", 2.0, STREET, 64),
    "hands": (Hands, "MediaPipe", 1.5, SIGNER, 109),
    "blazepose": (BlazePose, "MediaPipe", 1.5, DANCER, 412),
}


def measure(chain):
    """Frames a second, CPU milliseconds a frame, and results a frame."""
    wall, cpu = time.perf_counter(), time.process_time()
    counts = [sum(map(len, frame.parts.values())) for frame in chain]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return len(counts) / wall, 1000 * cpu / len(counts), np.mean(counts)


def compare(name, python, folder, precision):
    make, peer, target, clip, frames = CASES[name]
    clip = clip if clip == SIGNER else looped(clip, folder, frames)
    with av.open(str(clip)) as container:
        rate = float(container.streams.video[0].guessed_rate)
    stage = make(device="cpu", precision=precision)
    warm_up = Video(clip, end=(2 if name == "detr" else 40) / rate) | stage
    warm_up.run()
    command = [python, Path(__file__).with_name("scene_peers.py"), name, clip, str(frames)]
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(measure(Video(clip, end=(frames - 0.5) / rate) | stage))
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            sys.exit(result.stderr)
        theirs.append(json.loads(result.stdout.splitlines()[-1]))
    ours, theirs = max(ours), max(theirs)
    for who, (fps, cpu, found) in ((warm_up.stages[0].engine, ours), (peer, theirs)):
        print(f"{name:10}{who:19}{fps:7.1f} fps {cpu:7.1f} CPU ms {found:5.2f} found a frame")
    print(f"{name:10}{ours[0] / theirs[0]:.2f}x (target {target}x)", flush=True)


def crowd(precision):
    """OpenPose on pictures of one size that hold one person, and twenty."""
    person = cv2.resize(next(iter(Video(DANCER))).image, (128, 192), interpolation=cv2.INTER_AREA)
    many = np.tile(person[:, 16:112], (2, 10, 1))
    one = np.full_like(many, 128)
    one[:192, :96] = many[:192, :96]
    stage = OpenPose(height=len(many), device="cpu", precision=precision)
    (Frames([one] * 4, fps=25) | stage).run()
    runs = [[measure(Frames([p] * 16, fps=25) | stage) for p in (one, many)] for _ in range(3)]
    alone, together = (max(results) for results in zip(*runs, strict=True))
    print(
        f"crowd     {together[2]:.0f} people take {alone[0] / together[0]:.2f}x the time of "
        f"{alone[2]:.0f}, and {together[1] / alone[1]:.2f}x the CPU time (target 1.2x at most)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*CASES, "crowd"])
    parser.add_argument("--mediapipe", metavar="PYTHON")
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    os.environ["FACEREEL_WEIGHTS"] = str(MODELS)
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.names:
            if name == "crowd":
                crowd(arguments.precision)
            elif python := arguments.mediapipe if CASES[name][1] == "MediaPipe" else sys.executable:
                compare(name, python, Path(folder), arguments.precision)
            else:
                print(f"{name:10}skipped: give --mediapipe")


if __name__ == "__main__":
    main()
