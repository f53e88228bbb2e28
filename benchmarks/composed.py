"""Clips composed from LFW photos, in which every face's owner and place are known.

Each clip is two scenes joined by a hard cut that puts new people where the old ones were; in
every other clip the background stays the same too. In a scene two people cross paths while
changing size, a third vanishes for half a second, and the light swings.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from material import DATA

WIDTH, HEIGHT, FPS = 960, 540, 25
SCENE_FRAMES = 75
#: An LFW photo's face: its centre and the side of its box.
FACE_CENTRE, FACE_SIDE = 125 + 130j, 105
_MASK = cv2.GaussianBlur(
    cv2.ellipse(np.zeros((250, 250), np.float32), (125, 122), (62, 84), 0, 0, 360, 1, -1), (0, 0), 3
)


@dataclass(frozen=True)
class Placed:
    person: str
    centre: complex
    side: float

    @property
    def box(self) -> np.ndarray:
        return (
            np.array([self.centre.real, self.centre.imag] * 2)
            + np.repeat([-0.5, 0.5], 2) * self.side
        )


def identities() -> dict[str, list[Path]]:
    people: dict[str, list[Path]] = {}
    for word in (DATA / "faces/lfw/identities_100x6.txt").read_text().split():
        if word.endswith(".jpg"):
            path = DATA / "faces/lfw/images" / word.removeprefix("images/")
            people.setdefault(path.parent.name, []).append(path)
    return people


def paste(canvas: np.ndarray, photo: np.ndarray, placed: Placed, tilt: float = 0.0) -> None:
    """Blend the head in an LFW photo into the canvas."""
    reach = round(placed.side)
    x, y = round(placed.centre.real), round(placed.centre.imag)
    left, top = max(x - reach, 0), max(y - reach, 0)
    region = canvas[top : y + reach, left : x + reach]
    turn = placed.side / FACE_SIDE * np.exp(1j * tilt)
    shift = placed.centre - complex(left, top) - turn * FACE_CENTRE
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    head, mask = (cv2.warpAffine(layer, matrix, region.shape[1::-1]) for layer in (photo, _MASK))
    region[:] = cv2.blendLinear(head, region, mask, 1 - mask)


def compose(seed: int, photos_each: int = 6) -> Iterator[tuple[np.ndarray, list[Placed]]]:
    """Each frame, with its people from back to front. Only their first photos are used."""
    random = np.random.default_rng(seed)
    people = identities()
    cast = random.choice(sorted(people), (2, 3), replace=False)
    row = random.uniform(130, 200)
    # Where each of three people starts, and is by the cut. The second scene goes back again.
    paths = [
        (
            complex(random.uniform(100, 300), row + random.uniform(-40, 40)),
            complex(random.uniform(650, 850), row),
        ),
        (
            complex(random.uniform(650, 850), row),
            complex(random.uniform(100, 300), row + random.uniform(-40, 40)),
        ),
        (complex(random.uniform(200, 760), 430), complex(random.uniform(300, 660), 420)),
    ]
    sides = random.uniform(60, 130, (3, 2))
    for scene, names in enumerate(cast):
        if not scene or seed % 2:
            background = cv2.resize(random.integers(40, 200, (5, 8, 3), np.uint8), (WIDTH, HEIGHT))
        photos = [
            cv2.imread(str(random.choice(people[name][:photos_each])), cv2.IMREAD_COLOR_RGB)
            for name in names
        ]
        gap, phase = random.integers(15, 45), random.uniform(0, 6.3)
        for index in range(SCENE_FRAMES):
            along = abs(scene - index / SCENE_FRAMES)
            canvas, present = background.copy(), []
            for role, (name, photo) in enumerate(zip(names, photos, strict=True)):
                if role == 2 and gap <= index < gap + FPS / 2:
                    continue
                (start, end), (first, last) = paths[role], sides[role]
                present.append(
                    Placed(str(name), start + (end - start) * along, first + (last - first) * along)
                )
                paste(canvas, photo, present[-1], tilt=0.2 * np.sin(index / 12 + role))
            yield (
                cv2.convertScaleAbs(canvas, alpha=0.85 + 0.3 * np.sin(index / 10 + phase)),
                present,
            )
