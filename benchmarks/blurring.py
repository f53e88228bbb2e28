"""Coverage and speed beside deface: python benchmarks/blurring.py [--deface ITS_COMMAND]

deface needs the GUI build of OpenCV, so install it in an environment of its own.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from accuracy import WIDER
from composed import FPS, HEIGHT, WIDTH, Placed, compose, identities, paste
from material import COMMAND, DATA, MODELS, PORTRAIT, STREET

from facereel import Blur, Detect, Frames, Video
from facereel.jobs.evaluate.labels import read_wider
from facereel.stages.geometry import grown
from facereel.stages.output.encode import X264_OPTIONS
from facereel.stages.video.inputs import VIDEO_SUFFIXES

Scene = list[tuple[np.ndarray, list[Placed]]]
SIGNERS = (("book", "walk"), ("walk", "book"), ("help", "yes"), ("yes", "help"))
#: A clip, and the one that its person is enrolled from.
KEPT = [
    *((f"intel/asl_gestures/{a}.mkv", f"intel/asl_gestures/{b}.mkv") for a, b in SIGNERS),
    (PORTRAIT.name,) * 2,
    ("dancer_720x1080.mp4",) * 2,
]


def mask_of(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape[:2], bool)
    for left, top, right, bottom in np.rint(boxes).astype(int).clip(0):
        mask[top:bottom, left:right] = True
    return mask


def share_covered(mask: np.ndarray, box: np.ndarray) -> float:
    left, top, right, bottom = np.rint(box).astype(int).clip(0)
    return float(mask[top:bottom, left:right].mean())


def masks(source: Video | Frames, **options: object) -> Iterator[np.ndarray]:
    for frame in source | Blur(weights=MODELS, **options):
        yield mask_of(frame.extra["hidden"], frame.image.shape)


def wider_scores(hidden: Iterable[np.ndarray], labels: list[np.ndarray]) -> tuple[float, float]:
    """The share of faces from 24 px that are 90% covered, and of the picture hidden elsewhere.

    Elsewhere is outside every labelled box doubled in size.
    """
    covered, elsewhere = [], []
    for mask, rows in zip(hidden, labels, strict=True):
        boxes = np.c_[rows[:, :2], rows[:, :2] + rows[:, 2:4]]
        counted = (rows[:, 2] * rows[:, 3] >= 24**2) & (rows[:, 7] == 0)
        covered += [share_covered(mask, box) >= 0.9 for box in boxes[counted]]
        elsewhere.append((mask > mask_of(grown(boxes, 2), mask.shape)).mean())
    return float(np.mean(covered)), float(np.mean(elsewhere))


def glimpses(seed: int) -> Scene:
    """Moving faces of 24 to 160 px that show for three frames: upright, turned, or cut in half."""
    random = np.random.default_rng(seed)
    people = identities()
    background = cv2.resize(random.integers(40, 200, (5, 8, 3), np.uint8), (WIDTH, HEIGHT))
    places = [complex(x, y) for x in (240, 720) for y in (150, 390)]
    edges = [HEIGHT * 0.5j, WIDTH + HEIGHT * 0.5j, WIDTH / 2, WIDTH / 2 + HEIGHT * 1j]
    tilts = [*(random.permutation(4) * np.pi / 2), 0, 0, 0, 0]
    scene: Scene = [(background.copy(), []) for _ in range(9)]
    for centre, tilt in zip(places + edges, tilts, strict=True):
        name = str(random.choice(sorted(people)))
        photo = cv2.imread(str(people[name][0]), cv2.IMREAD_COLOR_RGB)
        side, first = 24 * (160 / 24) ** random.random(), random.integers(7)
        for step, (canvas, present) in enumerate(scene[first : first + 3]):
            present.append(Placed(name, centre + side * 0.04 * (step - 1) * (1 + 1j), side))
            paste(canvas, photo, present[-1], tilt)
    return scene


def is_in_full_view(placed: Placed) -> bool:
    return bool((placed.box.clip(0, (WIDTH, HEIGHT) * 2) == placed.box).all())


def shares_clear(clip: Path, keep: Path) -> float:
    """Of a clip whose uppermost face is the one to keep: the frames with under a tenth hidden."""
    faces = [frame.faces.boxes for frame in Video(clip) | Detect(weights=MODELS)]
    pairs = zip(masks(Video(clip), keep=keep), faces, strict=True)
    return np.mean([share_covered(m, b[b[:, 1].argmin()]) < 0.1 for m, b in pairs if len(b)])


def coverages(scene: Scene, **options: object) -> list[tuple[Placed, float]]:
    hidden = masks(Frames([image for image, _ in scene], fps=FPS), **options)
    return [
        (placed, share_covered(mask, placed.box))
        for mask, (_, present) in zip(hidden, scene, strict=True)
        for placed in present
    ]


def slips_on(clip: Path, **sampling: float) -> tuple[int, int]:
    """Of the faces from 24 px that OpenCV's own YuNet is sure of: the slips, and the total."""
    model = str(MODELS / "face_detection_yunet_2023mar.onnx")
    reference, shares = cv2.FaceDetectorYN.create(model, "", (32, 32), 0.7), []
    for frame, mask in zip(Video(clip, **sampling), masks(Video(clip, **sampling)), strict=True):
        reference.setInputSize((frame.width, frame.height))
        found = reference.detect(frame.image[..., ::-1].copy())[1]
        for x, y, width, height in () if found is None else found[:, :4]:
            if width * height >= 24**2:
                shares.append(share_covered(mask, np.array([x, y, x + width, y + height])))
    return sum(share < 0.9 for share in shares), len(shares)


def real_clips() -> None:
    clips = [path for path in DATA.glob("video/**/*") if path.suffix in VIDEO_SUFFIXES]
    slips, faces = np.sum([slips_on(clip) for clip in clips], axis=0)
    print(f"{len(clips)} real clips: {slips} of {faces} faces are under 90% covered")


def deface_masks(deface: str, paths: list[Path], folder: Path) -> Iterator[np.ndarray]:
    """Its default ellipses: the pixels that change when it blurs, with the gaps closed."""
    copies = [folder / f"{number}.png" for number in range(len(paths))]
    for path, copy in zip(paths, copies, strict=True):
        cv2.imwrite(str(copy), cv2.imread(str(path)))
    subprocess.run([deface, *copies], check=True, capture_output=True)
    for copy in copies:
        changed = cv2.imread(str(copy)) != cv2.imread(
            str(copy.with_stem(f"{copy.stem}_anonymized"))
        )
        yield (
            cv2.morphologyEx(changed.any(axis=2).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7)))
            > 0
        )


def seconds_of(*command: object) -> float:
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - began


def speed(deface: str, folder: Path) -> None:
    settings = [word for name, value in X264_OPTIONS.items() for word in (f"-{name}", value)]
    config = json.dumps({"codec": "libx264", "ffmpeg_params": settings})
    ours = [*COMMAND, "blur", "--overwrite", "--weights", MODELS]
    for clip in (PORTRAIT, STREET):
        theirs = seconds_of(deface, clip, "-o", folder / "theirs.mp4", "--ffmpeg-config", config)
        default, fast = (
            seconds_of(*ours, clip, folder / "ours.mp4", *extra) for extra in ([], ["--fast"])
        )
        print(f"{clip.name}: {theirs / default:.1f}x deface; {theirs / fast:.1f}x with --fast")


def accuracy() -> None:
    labels = read_wider(*WIDER)
    for fast in (False, True):
        scores = wider_scores(masks(Video(list(labels)), fast=fast), list(labels.values()))
        print("WIDER, fast={}: {:.1%} covered, {:.1%} hidden elsewhere".format(fast, *scores))
    for name, scenes in (
        ("glimpses", map(glimpses, range(100, 125))),
        ("crossings", (list(compose(s)) for s in range(100, 103))),
    ):
        found = [each for scene in scenes for each in coverages(scene)]
        for kind, is_whole in (("whole", True), ("cut", False)):
            slips = [share < 0.9 for placed, share in found if is_in_full_view(placed) == is_whole]
            print(f"{name}: {sum(slips)} of {len(slips)} {kind} faces are under 90% covered")
    for clip, photo in KEPT:
        clear = shares_clear(DATA / "video" / clip, DATA / "video" / photo)
        print(f"{clip} with --keep: clear in {clear:.0%} of frames")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deface", default=shutil.which("deface"))
    deface = parser.parse_args().deface
    accuracy()
    real_clips()
    if deface:
        with tempfile.TemporaryDirectory() as folder:
            labels = read_wider(*WIDER)
            scores = wider_scores(
                deface_masks(deface, list(labels), Path(folder)), list(labels.values())
            )
            print("WIDER, deface: {:.1%} covered, {:.1%} hidden elsewhere".format(*scores))
            speed(deface, Path(folder))


if __name__ == "__main__":
    main()
