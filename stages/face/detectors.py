"""The detector networks, and the input sizes at which to run them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from facereel.stages.geometry import Size
from facereel.stages.ssd import Head, YuNetHead

SIZE_STEP = 32
MAX_SIDE = 2560
#: A long side, or an exact (width, height).
InputSize = int | Size


@dataclass(frozen=True)
class Detector:
    head: Head
    min_score: float
    sizes: tuple[InputSize, ...]
    #: The face sizes, in input pixels, that it finds reliably. None if its input is fixed.
    reach: tuple[int, int] | None = None


#: By the side that each was trained at, which tells them apart whatever a file is called.
DETECTORS = {
    128: Detector(Head(((8, 2), (16, 6))), 0.5, ((128, 128),)),
    256: Detector(Head(((16, 2), (32, 6))), 0.65, ((256, 256),)),
    192: Detector(Head(((4, 1),)), 0.5, (320, 128), reach=(10, 100)),
    640: Detector(YuNetHead(((8, 1), (16, 1), (32, 1))), 0.6, (640,), reach=(12, 300)),
}


def parse_sizes(sizes: str | int | Sequence[InputSize]) -> tuple[InputSize, ...]:
    """Accepts 320, [320, 128], [(192, 192)], or the same as text: "320,128", "192x192"."""
    if isinstance(sizes, str):
        words = re.findall(r"[^\s,;]+", re.sub(r"\s*[x*\u00d7]\s*", "x", sizes.lower()))
        if not all(re.fullmatch(r"\d+(x\d+)?", word) for word in words):
            raise ValueError(f"detection sizes look like 320,128 or 192x192, not {sizes!r}")
        parts = [[int(number) for number in word.split("x")] for word in words]
        sizes = [part[0] if len(part) == 1 else (part[0], part[1]) for part in parts]
    parsed = (sizes,) if isinstance(sizes, int) else tuple(dict.fromkeys(sizes))
    sides = [side for size in parsed for side in ([size] if isinstance(size, int) else size)]
    if not sides or any(side % SIZE_STEP or not 0 < side <= MAX_SIDE for side in sides):
        raise ValueError(
            f"detection sizes must be multiples of {SIZE_STEP} up to {MAX_SIDE}, not {sides}"
        )
    return parsed


def sizes_for_min_face(reach: tuple[int, int], picture: Size, min_face: float) -> list[InputSize]:
    """Long sides that between them find faces from ``min_face`` up to the whole picture."""
    smallest, largest = reach
    # A coarse ladder, since every distinct size is compiled.
    wanted = max(picture) * smallest / min_face
    step = SIZE_STEP * 2 ** max(int(math.log2(wanted / 256)), 0)
    sides = [min(max(_round_up(wanted, step), _round_up(largest)), MAX_SIDE)]
    while sides[-1] > _round_up(largest):
        sides.append(max(_round_up(sides[-1] / 4), _round_up(largest)))
    return list(sides)


def input_size(size: InputSize, picture: Size) -> Size:
    """The (width, height) with that long side that wastes least on padding."""
    if not isinstance(size, int):
        return size
    width, height = (_round_up(side * size / max(picture)) for side in picture)
    return width, height


def _round_up(side: float, step: int = SIZE_STEP) -> int:
    return math.ceil(side / step) * step
