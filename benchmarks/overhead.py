"""What facereel costs besides decoding and the models: python benchmarks/overhead.py"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
from material import COMMAND, DATA, MODELS, PORTRAIT, STREET, looped

from facereel import Align, Detect, Embed, Frame, Landmarks, Stage, Video, Write, face_stages
from facereel.pipeline import Feed, Pipeline, Source
from facereel.stages.chain import FrameSource
from facereel.stages.model_stage import ModelStage
from facereel.weights.engines import Engine

#: As on a GPU, so that the stages take the batches they would there.
GPU_LIKE = {"device": "cpu", "max_batch": 64, "weights": MODELS}


class Numbers(Source[int]):
    def __init__(self, count: int) -> None:
        self.count = count

    def feeds(self) -> list[Feed[int]]:
        def read() -> Generator[int, None, None]:
            yield from range(self.count)

        return [Feed("numbers", 0, read)]


def runtime_cost(stages: int = 8, items: int = 20_000) -> float:
    """Seconds for each item in each stage that does nothing, one item to a call."""
    pipeline = Pipeline(Numbers(items), [Stage() for _ in range(stages)])
    return min(pipeline.run().seconds for _ in range(3)) / items / stages


class Decoded(FrameSource):
    """Pictures that are already in memory, sent on as Video sends them."""

    burst = Video.burst

    def __init__(self, images: list[np.ndarray]) -> None:
        self.images = images

    def feeds(self) -> list[Feed[Frame]]:
        frames = (Frame("clip", 0, i, i / 25, image) for i, image in enumerate(self.images))
        return [Feed("clip", 0, lambda: frames)]


class Replay:
    """An engine that runs the real one once for each image, and from then on costs nothing."""

    description = "replay"

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.rows: dict[tuple[Any, ...], list[np.ndarray]] = {}

    def warm(self, width: int, height: int) -> None:
        pass

    def run(self, images: np.ndarray, reduce: Any = None) -> list[np.ndarray]:
        with OUTSIDE:
            # Looked up by content, since batches fall differently from run to run.
            keys = [(image.shape, image[::7, ::7].tobytes()) for image in images]
            for key, image in zip(keys, images, strict=True):
                if key not in self.rows:
                    self.rows[key] = self.engine.run(image[None], reduce)
            return list(map(np.concatenate, zip(*(self.rows[key] for key in keys), strict=True)))


class Stopwatch:
    """Adds up the CPU time that any thread spends inside ``with``."""

    def __init__(self) -> None:
        self.readings: list[float] = []

    def __enter__(self) -> None:
        self.readings.append(-time.thread_time())

    def __exit__(self, *exception: object) -> None:
        self.readings.append(time.thread_time())

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        return timed


OUTSIDE = Stopwatch()


def python_cost(clip: Path, stages: list[Stage[Any]], repeats: int = 20) -> tuple[float, float]:
    """CPU seconds a frame outside the engines and OpenCV, and the faces a frame."""
    images = [frame.image for frame in Video(clip, end=4)]
    for stage in stages:
        if isinstance(stage, ModelStage):
            stage.open()
            stage.model = replace(stage.model, engine=Replay(stage.model.engine))
    faces = np.mean([len(frame.faces) for frame in Decoded(images) | stages])

    source = Decoded(images * repeats)
    costs = []
    with ExitStack() as patches:
        # The memory that a 16-core GPU host would allow.
        patches.enter_context(patch.dict(os.environ, FACEREEL_THREADS="16"))
        for module, name in ((cv2, "warpAffine"), (cv2, "resize"), (cv2.dnn, "NMSBoxes")):
            patches.enter_context(patch.object(module, name, OUTSIDE.around(getattr(module, name))))
        for _ in range(3):
            OUTSIDE.readings.clear()
            started = time.process_time()
            frames = (source | stages).run().items
            costs.append((time.process_time() - started - sum(OUTSIDE.readings)) / frames)
    return float(np.median(costs)), float(faces)


def command_cost(*arguments: object, runs: int = 1) -> tuple[float, float]:
    """The median seconds and the peak megabytes of a facereel command."""
    # Started from a small process, since a child's peak begins at its parent's size.
    script = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - started,"
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, *COMMAND, *map(str, arguments)]
    readings = np.array([subprocess.check_output(command).split() for _ in range(runs)], float)
    return float(np.median(readings[:, 0])), float(readings[:, 1].max() * 1024 / 1e6)


def main() -> None:
    print(f"runtime: {runtime_cost() * 1e6:.1f} us an item a stage")

    chains: dict[str, Callable[[], list[Stage[Any]]]] = {
        "Detect to Embed": lambda: [
            Detect(**GPU_LIKE),
            Landmarks(**GPU_LIKE),
            Align(),
            Embed(**GPU_LIKE),
        ],
        "the full chain, written": lambda: [
            *face_stages(embed="every", **GPU_LIKE),
            Write(os.devnull),
        ],
    }
    for name, make in chains.items():
        for clip in (PORTRAIT, STREET):
            cost, faces = python_cost(clip, make())
            print(f"Python, {name}, {clip.stem}: {cost * 1e3:.2f} ms a frame of {faces:.1f} faces")

    run = ("run", "-q", "--weights", MODELS)
    print(f"--help: {command_cost('--help', runs=5)[0]:.2f} s")
    print(f"one photo: {command_cost(*run, DATA / 'images/mediapipe/sergey.png', runs=5)[0]:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for frames in (1000, 10_000):
            seconds, peak = command_cost(*run, looped(STREET, Path(folder), frames))
            print(f"1080p, {frames} frames: {seconds:.1f} s, peak {peak:.0f} MB")
        for files in (100, 1000):
            seconds, peak = command_cost(*run, "--end", 0.2, *[PORTRAIT] * files)
            print(f"{files} files of six frames: {seconds:.1f} s, peak {peak:.0f} MB")


if __name__ == "__main__":
    main()
