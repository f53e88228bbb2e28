"""facereel against the peer loop, run alternately: python benchmarks/speed.py

Both have their models loaded before the clock starts. Only facereel writes output.
"""

import statistics
import tempfile
import time
from collections.abc import Iterable
from itertools import islice, product
from pathlib import Path

import click
import cv2
import numpy as np
import orjson
from material import MODELS, PORTRAIT, STREET, looped
from peer import PeerLoop, overlap

from facereel import Write, build_chain
from facereel.pipeline import core_budget

IDENTICAL = {"detect_size": "192x192", "embed": "every"}
SETTINGS = {
    "identical work": IDENTICAL,
    "identical work, f32": IDENTICAL | {"precision": "f32"},
    "default": {},
    "default, f32": {"precision": "f32"},
}
SAME_FACE_IOU = 0.4
#: Faces that score close to the threshold fall either way; more than this means other work.
MIN_AGREEMENT = 0.95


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
) -> tuple[float, list[np.ndarray]]:
    cv2.setNumThreads(opencv)
    started = time.perf_counter()
    boxes = [np.array([face.box for face in faces]) for faces in islice(peer.run(clip), limit)]
    return len(boxes) / (time.perf_counter() - started), boxes


def time_facereel(clip: Path, options: dict[str, str]) -> tuple[float, list[np.ndarray]]:
    options = {"device": "cpu", "weights": str(MODELS), **options}
    build_chain(clip, end=0.2, **options).run()
    output = clip.with_suffix(".jsonl")
    started = time.perf_counter()
    frames = (build_chain(clip, **options) | Write(output, overwrite=True)).run().items
    rate = frames / (time.perf_counter() - started)
    records = map(orjson.loads, output.read_bytes().splitlines())
    return rate, [np.array([face["box"] for face in record["faces"]]) for record in records]


def share_found(wanted: Iterable[np.ndarray], found: Iterable[np.ndarray]) -> float:
    pairs = zip(wanted, found, strict=True)
    return float(
        np.mean(
            [any(overlap(box, others) >= SAME_FACE_IOU) for boxes, others in pairs for box in boxes]
        )
    )


@click.command()
@click.option("--rounds", default=3, show_default=True)
@click.option("--frames", default=1000, show_default=True, help="Loop each clip to this length.")
def main(rounds: int, frames: int) -> None:
    disagreements = []
    for original in (PORTRAIT, STREET):
        with tempfile.TemporaryDirectory() as folder:
            clip = looped(original, Path(folder), frames)
            print(original.name)
            peer, opencv = fastest_peer(clip)
            rates: dict[str, list[float]] = {name: [] for name in ("peer", *SETTINGS)}
            boxes = {}
            for _ in range(rounds):
                for name in rates:
                    is_peer = name == "peer"
                    rate, boxes[name] = (
                        time_peer(peer, opencv, clip)
                        if is_peer
                        else time_facereel(clip, SETTINGS[name])
                    )
                    rates[name].append(rate)

        print(f"  {'peer loop':20} {statistics.median(rates['peer']):4.0f} frames/s")
        for name in SETTINGS:
            ratios = np.divide(rates[name], rates["peer"])
            theirs, ours = (
                share_found(boxes["peer"], boxes[name]),
                share_found(boxes[name], boxes["peer"]),
            )
            print(
                f"  {name:20} {statistics.median(rates[name]):4.0f} frames/s  "
                f"{np.median(ratios):.2f}x ({ratios.min():.2f}-{ratios.max():.2f})  "
                f"finds {theirs:.1%} of the peer's faces; the peer finds {ours:.1%} of its"
            )
            if min(theirs, ours if name.startswith("identical") else 1) < MIN_AGREEMENT:
                disagreements.append(f"{original.name}, {name}")
    if disagreements:
        raise click.ClickException(f"the two found different faces: {'; '.join(disagreements)}")


if __name__ == "__main__":
    main()
