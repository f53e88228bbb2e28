"""facereel against the peer loop, run alternately: python benchmarks/speed.py

Both have their models loaded before the clock starts. Only facereel writes output.
"""

import tempfile
import time
from collections import defaultdict
from itertools import islice, product
from pathlib import Path

import click
import cv2
import numpy as np
import orjson
from material import MODELS, PORTRAIT, STREET, looped
from peer import PeerFace, PeerLoop, overlap

from facereel import Write, build_chain
from facereel.pipeline import core_budget

IDENTICAL = {"detect_size": "192x192", "embed": "every"}
SETTINGS = {
    "identical work": IDENTICAL,
    "identical work, f32": IDENTICAL | {"precision": "f32"},
    "default": {},
    "default, f32": {"precision": "f32"},
}
SAME_FACE_IOU = 0.3
#: Faces that score close to the threshold fall either way; more than this means other work.
MIN_AGREEMENT = 0.95
Boxes = list[np.ndarray]


def fastest_peer(clip: Path) -> tuple[PeerLoop, int]:
    """The peer at its best thread counts, and how many of them are OpenCV's."""
    trials = []
    for litert, onnx, opencv in product({1, core_budget()}, repeat=3):
        peer = PeerLoop.on_cpu(MODELS, litert, onnx)
        trials.append((time_peer(peer, opencv, clip, limit=100)[0], litert, onnx, opencv))
    _, litert, onnx, opencv = max(trials)
    print(f"  peer threads: LiteRT {litert}, ONNX Runtime {onnx}, OpenCV {opencv}")
    return PeerLoop.on_cpu(MODELS, litert, onnx), opencv


def time_peer(
    peer: PeerLoop, opencv: int, clip: Path, limit: int | None = None
) -> tuple[float, list[list[PeerFace]]]:
    cv2.setNumThreads(opencv)
    started = time.perf_counter()
    frames = list(islice(peer.run(clip), limit))
    return len(frames) / (time.perf_counter() - started), frames


def time_facereel(clip: Path, options: dict[str, str]) -> tuple[float, Boxes]:
    options = {"device": "cpu", "weights": str(MODELS), **options}
    build_chain(clip, end=2, **options).run()
    output = clip.with_suffix(".jsonl")
    started = time.perf_counter()
    frames = (build_chain(clip, **options) | Write(output, overwrite=True)).run().items
    rate = frames / (time.perf_counter() - started)
    records = map(orjson.loads, output.read_bytes().splitlines())
    return rate, [np.array([face["box"] for face in record["faces"]]) for record in records]


def yunet_boxes(clip: Path) -> Boxes:
    """A second opinion: OpenCV's own detector at 640 px, down to a score of 0.5."""
    model = MODELS / "face_detection_yunet_2023mar.onnx"
    detector = cv2.FaceDetectorYN.create(str(model), "", (640, 360), 0.5)
    capture, boxes = cv2.VideoCapture(str(clip)), []
    while (image := capture.read()[1]) is not None:
        rows = detector.detect(cv2.resize(image, (640, 360)))[1]
        boxes.append(np.c_[rows[:, :2], rows[:, :2] + rows[:, 2:4]] * image.shape[1] / 640)
    return boxes


def share_found(wanted: Boxes, found: Boxes) -> float:
    pairs = zip(wanted, found, strict=False)
    hits = [any(overlap(box, others) >= SAME_FACE_IOU) for boxes, others in pairs for box in boxes]
    return float(np.mean(hits))


def compare(original: Path, rounds: int, frames: int) -> bool:
    """Print the figures for one clip, and return whether both sides found the same faces."""
    print(original.name)
    peer_rates, rates, boxes = [], defaultdict(list), {}
    with tempfile.TemporaryDirectory() as folder:
        clip = looped(original, Path(folder), frames)
        peer, opencv = fastest_peer(clip)
        for _ in range(rounds):
            rate, peer_faces = time_peer(peer, opencv, clip)
            peer_rates.append(rate)
            for name, options in SETTINGS.items():
                rate, boxes[name] = time_facereel(clip, options)
                rates[name].append(rate)

    print(f"  {'peer loop':20} {np.median(peer_rates):4.0f} frames/s")
    for name in SETTINGS:
        ratios = np.divide(rates[name], peer_rates)
        spread = f"{np.median(ratios):.2f}x ({ratios.min():.2f}-{ratios.max():.2f})"
        print(f"  {name:20} {np.median(rates[name]):4.0f} frames/s  {spread}")

    theirs = [np.array([face.box for face in faces]) for faces in peer_faces]
    meshed = [np.array([f.box for f in faces if f.mesh is not None]) for faces in peer_faces]
    identical, default, yunet = boxes["identical work"], boxes["default"], yunet_boxes(original)
    agreement = {
        "identical work: the peer's faces found": share_found(theirs, identical),
        "identical work: its faces that the peer finds": share_found(identical, theirs),
        "default: the peer's faces found, of those its mesh accepts": share_found(meshed, default),
        "default: its faces that YuNet confirms": share_found(default, yunet),
    }
    context = {
        "default: the peer's boxes found, of all": share_found(theirs, default),
        "peer: its boxes that YuNet confirms": share_found(theirs, yunet),
    }
    for name, share in (agreement | context).items():
        print(f"  {share:6.1%}  {name}")
    return min(agreement.values()) >= MIN_AGREEMENT


@click.command()
@click.option("--rounds", default=3, show_default=True)
@click.option("--frames", default=1000, show_default=True, help="Loop each clip to this length.")
def main(rounds: int, frames: int) -> None:
    agreed = [compare(clip, rounds, frames) for clip in (PORTRAIT, STREET)]
    if not all(agreed):
        raise click.ClickException("facereel and the peer did not find the same faces")


if __name__ == "__main__":
    main()
