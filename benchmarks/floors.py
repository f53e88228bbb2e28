"""Each command and its Python call against its floor: python benchmarks/floors.py [CASE]...

The floor is the CPU time spent inside decoders, encoders and engines, spread over the cores.
The Python figure is with models loaded. The command's includes starting up.
All of it takes about 50 minutes on two cores, most of that in blur.
"""

import argparse
import functools
import shutil
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from timeit import repeat, timeit
from typing import Any

import cv2
import numpy as np
from composed import Placed, identities, paste
from material import DATA, MODELS, STREET, looped
from overhead import command_cost

import facereel
from facereel.jobs.demo import demo_chain
from facereel.jobs.doctor import diagnose
from facereel.jobs.models import list_models
from facereel.pipeline import core_budget
from facereel.stages.output import encode, render
from facereel.stages.video import files, picture
from facereel.weights.engines.with_openvino import _Request

SIGNERS = sorted((DATA / "video/intel/asl_gestures").iterdir())
REPEAT_SECONDS, MAX_RUNS = 10, 5
spent: Counter[int] = Counter()


def count_cpu_in(owner: Any, name: str, sign: int = 1) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def timed(*arguments: Any, **keywords: Any) -> Any:
        began = time.thread_time()
        try:
            return original(*arguments, **keywords)
        finally:
            spent[threading.get_ident()] += sign * (time.thread_time() - began)

    setattr(owner, name, timed)


def count_native_threads() -> None:
    """Codecs work on threads of their own: that is all CPU time outside Python's threads."""
    count_cpu_in(threading.Thread, "run", -1)


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, arguments)], check=True)


def one_photo(folder: Path, scale: int) -> Path:
    return DATA / "images/mediapipe/faces.jpg"


def photos(folder: Path, scale: int) -> Path:
    """Of mixed sizes and shapes, from 300 to 3,000 px."""
    random = np.random.default_rng(0)
    originals = [cv2.imread(str(p)) for p in sorted(DATA.glob("faces/wider_val/images/[12]*/*"))]
    for number in range(200 * scale):
        if number < 200:
            original = originals[number % len(originals)]
            zoom = 300 * 10 ** random.random() / max(original.shape)
            cv2.imwrite(str(folder / f"{number}.jpg"), cv2.resize(original, None, fx=zoom, fy=zoom))
        else:
            distinct_copy(folder / f"{number % 200}.jpg", folder / f"{number}.jpg")
    return folder


def distinct_copy(original: Path, copy: Path) -> None:
    """An empty MP4 box, which JPEG ignores too, keeps a library from knowing the content."""
    copy.write_bytes(original.read_bytes() + b"\0\0\0\x10free" + copy.stem.encode().rjust(8))


def short_clips(folder: Path, scale: int) -> Path:
    for number in range(20 * scale):
        if number < len(SIGNERS):
            ffmpeg("-i", SIGNERS[number], "-t", 1, "-pix_fmt", "yuv420p", folder / f"{number}.mp4")
        else:
            distinct_copy(folder / f"{number % len(SIGNERS)}.mp4", folder / f"{number}.mp4")
    return folder


def four_k(folder: Path, scale: int) -> Path:
    original = DATA / "video/intel/head-pose-face-detection-female-and-male.gif"
    settings = ("-vf", "scale=3840:2160,fps=25", "-frames:v", 25, "-pix_fmt", "yuv420p")
    ffmpeg("-i", original, *settings, "-preset", "superfast", folder / "4k.mp4")
    return looped(folder / "4k.mp4", folder, 25 * scale)


def hdr_clips(folder: Path, scale: int) -> Path:
    """A second each of 1080p, coded and tagged as a phone does it."""
    settings = "-t 1 -pix_fmt yuv420p10le -c:v libx265 -preset ultrafast -x265-params log-level=0"
    tags = "-color_trc arib-std-b67 -color_primaries bt2020 -colorspace bt2020nc"
    ffmpeg("-i", STREET, *settings.split(), *tags.split(), folder / "0.mp4")
    for number in range(1, scale):
        distinct_copy(folder / "0.mp4", folder / f"{number}.mp4")
    return folder


def hour(folder: Path, scale: int) -> Path:
    clip = DATA / "video/intel/one-by-one-person-detection.mp4"
    longer = looped(clip, folder, 3600 * scale)
    ffmpeg("-i", longer, "-c", "copy", "-t", 360 * scale, folder / "long.mp4")
    return folder / "long.mp4"


def hundred_faces(folder: Path, scale: int) -> Path:
    canvas = np.full((1100, 1100, 3), 110, np.uint8)
    for number, own in enumerate(identities().values()):
        place = complex(number % 10, number // 10) * 108 + 64 + 64j
        paste(canvas, cv2.imread(str(own[0])), Placed("", place, 72))
    cv2.imwrite(str(folder / "0.jpg"), canvas)
    for number in range(1, scale):
        distinct_copy(folder / "0.jpg", folder / f"{number}.jpg")
    return folder


def run(source: Path, out: Path) -> None:
    (facereel.build_chain(source, weights=MODELS) | facereel.Write(out / "faces.jsonl")).run()


def index(source: Path, out: Path) -> None:
    with facereel.Library(out / "faces.db", weights=MODELS) as library:
        library.index(source)


def blur(source: Path, out: Path) -> None:
    facereel.blur(source, out / "blurred", weights=MODELS)


JOBS = {run: ("-o", "faces.jsonl"), index: ("--library", "faces.db"), blur: ("blurred",)}
INPUTS = (one_photo, photos, short_clips, four_k, hdr_clips, hour, hundred_faces)
IN_THE_FLOOR = (
    (_Request, "run"),
    (files.Decoder, "_decode"),
    (files, "open_container"),
    (files, "read_photo"),
    (picture.PictureMaker, "make"),
    (encode.VideoWriter, "_encode"),
    (encode.VideoWriter, "_to_yuv"),
    (render, "encode_image"),
)
Job = Callable[[Path, Path], None]


def in_python(job: Job, source: Path) -> tuple[float, float]:
    """Seconds, and that over the floor."""
    with tempfile.TemporaryDirectory() as out:
        spent.clear()
        began = time.perf_counter(), time.process_time() - time.thread_time()
        job(source, Path(out))
        seconds = time.perf_counter() - began[0]
        floor = time.process_time() - time.thread_time() - began[1] + spent.total()
    return seconds, seconds * core_budget() / floor


def measure(job: Job, source: Path, is_new: bool) -> str:
    if is_new:
        in_python(job, source)  # Loads the models.
    runs = [in_python(job, source)]
    while sum(seconds for seconds, _ in runs) < REPEAT_SECONDS and len(runs) < MAX_RUNS:
        runs.append(in_python(job, source))
    seconds, ratio = np.median(runs, axis=0)
    with tempfile.TemporaryDirectory() as out, chdir(out):
        command, peak = command_cost(job.__name__, source, *JOBS[job], "-q", "--weights", MODELS)
        asked = f"\n    {questions(Path('faces.db'))}" if job is index else ""
    return f"Python {seconds:.2f} s, {ratio:.2f}x; command {command:.1f} s, {peak:.0f} MB{asked}"


def questions(path: Path) -> str:
    """The commands that use a library, each beside its Python call on a copy."""
    photo, figures = DATA / "images/mediapipe/sergey.png", []
    with facereel.Library(shutil.copy(path, "copy.db"), weights=MODELS) as library:
        library.search(photo)
        calls = {
            ("people", "--report", "a.html"): lambda: facereel.write_report(library, "b.html"),
            ("search", photo, "--weights", MODELS): lambda: library.search(photo),
        }
        corrections = {
            ("name", 1, "Ada"): lambda: library.name(1, "Ada"),
            ("merge", 1, 2): lambda: library.merge(1, 2),
            ("split", 2): lambda: library.split(2),
            ("forget", 1): lambda: library.forget(1),
        }
        calls |= corrections if len(library.people()) > 1 else {}
        for arguments, call in calls.items():
            command = command_cost(*arguments, "--library", path)[0]
            figures.append(f"{arguments[0]} {timeit(call, number=1):.2f} s, {command:.1f} s")
    return "; ".join(figures)


def other_commands() -> None:
    photo, people = DATA / "images/mediapipe/sergey.png", DATA / "faces/lfw/images"
    calls = {
        ("verify", photo, photo): lambda: facereel.verify(photo, photo, weights=MODELS),
        ("attention", photo): lambda: facereel.attention(photo, weights=MODELS),
        ("eval", "identify", people): lambda: facereel.evaluate_identification(
            people, weights=MODELS
        ),
        ("demo",): lambda: demo_chain("again.mp4", overwrite=True, weights=MODELS).run(),
        ("weights",): lambda: list_models(MODELS),
        ("doctor",): lambda: diagnose(MODELS),
    }
    with tempfile.TemporaryDirectory() as out, chdir(out):
        for arguments, call in calls.items():
            seconds = min(repeat(call, number=1, repeat=2))
            command = command_cost(*arguments, "--weights", MODELS)[0]
            print(f"{arguments[0]}: Python {seconds:.2f} s; command {command:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="Names of inputs, of jobs, or of both.")
    parser.add_argument("--small", action="store_true", help="Only the tenth-size inputs.")
    arguments = parser.parse_args()
    count_native_threads()
    for owner, name in IN_THE_FLOOR:
        count_cpu_in(owner, name)

    def chosen(all_of: Any) -> list[Any]:
        return [each for each in all_of if each.__name__ in arguments.cases] or list(all_of)

    if not arguments.cases:
        other_commands()
    for make in chosen(INPUTS):
        for scale in (1,) if arguments.small or make is one_photo else (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                source = make(Path(folder), scale)
                for job in chosen(JOBS):
                    figures = measure(job, source, is_new=scale == 1)
                    print(f"{make.__name__} x{scale} {job.__name__}: {figures}", flush=True)


if __name__ == "__main__":
    main()
