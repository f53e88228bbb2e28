"""The GPU tests, then speed beside a batch-1 torch loop: python benchmarks/gpu.py

Needs the gpu extra, pytest, the three default models and the two benchmark clips.
With --device cpu it is only a check that the benchmark itself runs.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import click
import numpy as np
import onnx
import torch
from material import MODELS, STREET, looped
from peer import Network, PeerLoop

from facereel import Embed, Write, build_chain
from facereel.weights import CATALOGUE
from facereel.weights.engines.torch_graph import TorchGraph
from facereel.weights.model import prepare

CYCLE = range(1, 41)


def eager_network(name: str, device: str) -> Network:
    """One image a call, in float32, uploaded and read back each time."""
    spec = CATALOGUE[name]
    model = onnx.load(prepare(spec, MODELS / spec.file).path)
    graph = TorchGraph(model, torch.device(device), torch.float32)

    @torch.inference_mode()
    def run(image: np.ndarray) -> list[np.ndarray]:
        return [output.cpu().numpy() for output in graph(torch.from_numpy(image)[None].to(device))]

    return run


def loop_rate(clip: Path, device: str, frames: int) -> float:
    peer = PeerLoop(*(eager_network(name, device) for name in ("full", "mesh", "w600k_mbf")))
    list(islice(peer.run(clip), 10))
    started = time.perf_counter()
    return len(list(islice(peer.run(clip), frames))) / (time.perf_counter() - started)


def report_embed(backend: dict[str, Any], seconds: float) -> None:
    stage = Embed(**backend)
    stage.open()
    crops = np.random.default_rng(0).integers(
        0, 256, (stage.backend.max_batch * 4, 112, 112, 3), np.uint8
    )
    deadline = time.perf_counter() + seconds

    def keep_busy(_: int) -> int:
        faces = 0
        while time.perf_counter() < deadline:
            faces += len(stage.embed(crops))
        return faces

    with ThreadPoolExecutor(stage.workers) as pool:
        faces = sum(pool.map(keep_busy, range(stage.workers)))
    print(f"Embed alone: {faces / (time.perf_counter() - deadline + seconds):.0f} faces/s")

    # A stall on a new batch shape would show as a first cycle slower than the later ones.
    crops = np.resize(crops, (max(CYCLE), 112, 112, 3))
    for name, cycles in (("first cycle", 1), ("later cycles", max(round(seconds), 1))):
        calls = []
        for count in [*CYCLE] * cycles:
            started = time.perf_counter()
            stage.embed(crops[:count])
            calls.append(time.perf_counter() - started)
        p50, p99 = np.percentile(calls, [50, 99]) * 1000
        print(f"Embed on 1 to 40 faces, {name}: p50 {p50:.2f} ms, p99 {p99:.2f} ms")


@click.command()
@click.option("--device", default="cuda", show_default=True)
@click.option("--engine", default="torch", show_default=True)
@click.option("--copies", default=16, show_default=True, help="Sources in one run.")
@click.option("--frames", default=1000, show_default=True, help="Loop each to this length.")
@click.option("--seconds", default=5.0, show_default=True, help="For Embed alone.")
def main(device: str, engine: str, copies: int, frames: int, seconds: float) -> None:
    backend = {"device": device, "engine": engine, "weights": MODELS}
    build_chain(STREET, end=1, **backend).run()  # Fails here, with the cause, without a GPU.
    tests = Path(__file__).parents[1] / "tests/weights/test_engines.py"
    failed = device != "cpu" and subprocess.call(
        [sys.executable, "-m", "pytest", "-m", "gpu", tests]
    )

    report_embed(backend, seconds)
    with tempfile.TemporaryDirectory() as folder:
        clip = looped(STREET, Path(folder), frames)
        baseline = loop_rate(clip, device, frames)
        print(f"batch-1 torch loop: {baseline:.0f} frames/s")
        for name, options in (
            ("identical work", {"detect_size": "192x192"}),
            ("default sizes", {}),
        ):
            build_chain([clip] * copies, end=1, embed="every", **options, **backend).run()
            chain = build_chain([clip] * copies, embed="every", **options, **backend)
            stats = (chain | Write(os.devnull)).run()
            print(
                f"\n{copies} copies, every face embedded, {name}: "
                f"{stats.items_per_second / baseline:.1f}x the loop\n{stats}"
            )
    sys.exit(failed)


if __name__ == "__main__":
    main()
