"""The detector networks, and the input sizes at which to run them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from facereel.stages.geometry import Size
from facereel.stages.ssd import Head, YuNetHead

SIZE_STEP = 32
MAX_SIDE = 2560
LADDER_RATIO = 2.5
#: Each size is compiled apart, so photos, which come in every shape, share these few.
PHOTO_SIDES, NARROW = (128, 192, 320, 512, 768, 1024, 1536, 2048, MAX_SIDE), 0.75
#: The short side of the picture in the close-up pass, as a share of the widest reliable face.
CLOSE_UP_SHARE = 0.76
#: A long side, or an exact (width, height).
InputSize = int | Size


@dataclass(frozen=True)
class Detector:
    head: Head
    min_score: float
    sizes: tuple[InputSize, ...]
    #: The face sizes, in input pixels, that it finds reliably. None if its input is fixed.
    reach: tuple[int, int] | None = None
    #: Of several passes, a coarser one leaves faces narrower than this to a finer one.
    handover: int = 0


#: By the side that each was trained at, which tells them apart whatever a file is called.
DETECTORS = {
    128: Detector(Head(((8, 2), (16, 6))), 0.5, ((128, 128),)),
    256: Detector(Head(((16, 2), (32, 6))), 0.65, ((256, 256),)),
    192: Detector(Head(((4, 1),)), 0.5, (320, 128), reach=(18, 100), handover=16),
    640: Detector(
        YuNetHead(((8, 1), (16, 1), (32, 1))), 0.6, (640,), reach=(13, 300), handover=100
    ),
}


def check_min_face(min_face: float | None) -> None:
    if min_face is not None and not 4 <= min_face < 1e5:
        raise ValueError(f"the smallest face must be 4 px or more, not {min_face}")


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


class Pass(NamedTuple):
    size: Size
    #: Faces this narrow, in input pixels, are left to a larger pass, which places them better.
    narrowest: float
    #: The widest face that this pass finds reliably.
    widest: float
    #: The share of the input, along a side, that the picture takes.
    fill: float = 1.0


@lru_cache(maxsize=256)
def plan_passes(
    detector: Detector,
    picture: Size,
    sizes: tuple[InputSize, ...] | None,
    min_face: float | None,
    is_photo: bool,
) -> list[Pass]:
    """The input sizes for one picture, finest first."""
    if detector.reach is None:
        return [Pass(_input_size(size, picture), 0, math.inf) for size in detector.sizes]
    smallest, largest = detector.reach
    if min_face:
        ladder = _ladder(max(picture) * smallest / min_face, _round_up(largest))
        sizes = tuple(_photo_size(side, picture) for side in ladder) if is_photo else ladder
    inputs = {_input_size(size, picture) for size in sizes or detector.sizes}
    zooms = sorted(((min(w / picture[0], h / picture[1]), (w, h)) for w, h in inputs), reverse=True)
    finer_zooms = [math.inf, *(zoom for zoom, _ in zooms)]
    passes = [
        Pass(size, math.floor(min(detector.handover, largest * zoom / finer)), largest)
        for (zoom, size), finer in zip(zooms, finer_zooms, strict=False)
    ]
    if len(passes) > 1 and max(passes[-1].size) <= _round_up(largest):
        # The last pass is for close-ups, and a tight crop is found only with a border round it.
        fill = min(CLOSE_UP_SHARE * largest / min(passes[-1].size), 1.0)
        passes[-1] = passes[-1]._replace(fill=fill)
    return passes


def _ladder(finest: float, coarsest: int) -> tuple[int, ...]:
    """Long sides from ``finest`` down to one at which a face filling the picture is found."""
    # Coarsely rounded, since every distinct size is compiled.
    step = SIZE_STEP * 2 ** max(int(math.log2(finest / 256)), 0)
    sides = [min(max(_round_up(finest, step), coarsest), MAX_SIDE)]
    while sides[-1] > coarsest:
        sides.append(max(_round_up(sides[-1] / LADDER_RATIO), coarsest))
    return tuple(sides)


def _photo_size(side: int, picture: Size) -> Size:
    long = next(size for size in PHOTO_SIDES if size >= side)
    narrow = _round_up(long * NARROW)
    short = narrow if min(picture) / max(picture) <= narrow / long + 0.02 else long
    return (long, short) if picture[0] > picture[1] else (short, long)


def _input_size(size: InputSize, picture: Size) -> Size:
    """The (width, height) with that long side that wastes least on padding."""
    if not isinstance(size, int):
        return size
    # Shrinking the picture a little more beats a whole further step of padding.
    steps = (side * size / max(picture) / SIZE_STEP for side in picture)
    width, height = (SIZE_STEP * max(math.ceil(count - 0.25), 1) for count in steps)
    return width, height


def _round_up(side: float, step: int = SIZE_STEP) -> int:
    return math.ceil(side / step) * step
