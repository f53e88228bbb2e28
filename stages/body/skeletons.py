"""The keypoints of each model, and the bones between them."""

from itertools import pairwise

from facereel.stages.detections import Skeleton


def _bones(*chains: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    return tuple(bone for chain in chains for bone in pairwise(chain))


def _pairs(parts: str) -> list[str]:
    return [f"{side}_{part}" for part in parts.split() for side in ("left", "right")]


def _sides(parts: str, sides: str = "right left") -> list[str]:
    return [f"{side}_{part}" for side in sides.split() for part in parts.split()]


HAND = Skeleton(
    (
        "wrist",
        *_sides("cmc mcp ip tip", "thumb"),
        *_sides("mcp pip dip tip", "index middle ring pinky"),
    ),
    _bones(
        (0, 1, 2, 3, 4),
        (0, 5, 9, 13, 17, 0),
        *(tuple(range(knuckle, knuckle + 4)) for knuckle in (5, 9, 13, 17)),
    ),
)
BLAZEPOSE = Skeleton(
    (
        "nose",
        *_sides("eye_inner eye eye_outer", "left right"),
        *_pairs("ear"),
        "mouth_left",
        "mouth_right",
        *_pairs("shoulder elbow wrist pinky index thumb hip knee ankle heel foot_index"),
    ),
    _bones(
        (7, 3, 2, 1, 0, 4, 5, 6, 8),
        (9, 10),
        (11, 12, 24, 23, 11),
        (11, 13, 15, 17, 19, 15, 21),
        (12, 14, 16, 18, 20, 16, 22),
        (23, 25, 27, 29, 31, 27),
        (24, 26, 28, 30, 32, 28),
    ),
    min_score=0.5,
)
#: The bones are a tree that grows from the neck, each after the one that it hangs from.
OPENPOSE = Skeleton(
    (
        "nose",
        "neck",
        *_sides("shoulder elbow wrist"),
        *_sides("hip knee ankle"),
        *_sides("eye"),
        *_sides("ear"),
    ),
    _bones((1, 8, 9, 10), (1, 11, 12, 13), (1, 2, 3, 4), (1, 5, 6, 7), (1, 0, 14, 16), (0, 15, 17)),
)
