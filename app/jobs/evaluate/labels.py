"""The label files and folder layouts of LFW and WIDER FACE."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facereel.pipeline import SourceError
from facereel.stages.geometry import Floats
from facereel.stages.text import name_key, read_text
from facereel.stages.video.inputs import IMAGE_SUFFIXES, Place, expand

#: x, y, width, height, blur, expression, illumination, invalid, occlusion, pose.
WIDER_FIELDS = 10


class Pair(NamedTuple):
    """Each side is one photo or clip, or the frames of a folder."""

    first: tuple[Path, ...]
    second: tuple[Path, ...]
    same: bool


def media_in(folder: Place) -> list[Path]:
    if not Path(folder).expanduser().is_dir():
        raise ValueError(f"{folder} is not a folder")
    found = list(expand(folder))
    for item in found:
        if isinstance(item, SourceError):
            raise item
    return [item for item in found if isinstance(item, Path)]


def media_by_name(folder: Place) -> dict[str, Path]:
    """By path within the folder, as label files are matched to pictures."""
    root = Path(folder).expanduser()
    return {name_key(file.relative_to(root).as_posix()): file for file in media_in(folder)}


def people_in(folder: Place) -> dict[str, list[Path]]:
    """The files of ``FOLDER/Name/``, by name."""
    people = defaultdict(list)
    for path in media_in(folder):
        people[path.relative_to(Path(folder).expanduser()).parts[0]].append(path)
    return dict(people)


def read_pairs(path: Place, images: Place) -> tuple[list[Pair], int]:
    """The pairs, and the number of folds that the first line states (else ten)."""
    samples: defaultdict[tuple[str, int], list[Path]] = defaultdict(list)
    for person, files in people_in(images).items():
        for file in files:
            parts = file.relative_to(Path(images).expanduser()).parts
            if len(parts) > 1 and (digits := re.search(r"(\d+)(\.\w+)?$", parts[1])):
                samples[name_key(person), int(digits[1])].append(file)

    def sample(line: int, person: str, number: str) -> tuple[Path, ...]:
        if files := samples.get((name_key(person), int(number))):
            return tuple(files)
        raise ValueError(f"{path}, line {line}: {images} has no picture {number} of {person}")

    pairs: list[Pair] = []
    folds = 10
    for line, text in _lines(path):
        match _fields(text):
            case [count, size] if not pairs and (count + size).isdecimal():
                folds = int(count)
            case [person, i, j] if (i + j).isdecimal():
                pairs.append(Pair(sample(line, person, i), sample(line, person, j), True))
            case [one, i, other, j] if (i + j).isdecimal():
                pairs.append(Pair(sample(line, one, i), sample(line, other, j), False))
            case _ if pairs:  # Anything before the first pair is a heading.
                raise ValueError(f"{path}, line {line}: expected 'Name 1 2' or 'Name 1 Other 2'")
    if len({pair.same for pair in pairs}) < 2:
        raise ValueError(f"{path} needs both 'Name 1 2' lines and 'Name 1 Other 2' lines")
    return pairs, folds


def read_wider(path: Place, images: Place) -> dict[Path, Floats]:
    """For each picture, a row of ``WIDER_FIELDS`` numbers for each face."""
    files = media_by_name(images)
    rows: dict[Path, list[list[float]]] = {}
    counts: dict[Path, int] = {}
    picture = None
    for line, text in _lines(path):
        name = name_key(text.strip(',;\t"').replace("\\", "/"))
        if os.path.splitext(name)[1] in IMAGE_SUFFIXES:  # noqa: PTH122 - any text may be here.
            if (picture := files.get(name)) is None:
                raise ValueError(f"{path}, line {line}: {images} has no picture {text}")
            rows[picture] = []
        elif picture:
            fields = _fields(text)
            are_numbers = all(re.fullmatch(r"-?\d{1,9}(\.\d*)?", field) for field in fields)
            if are_numbers and len(fields) == 1 and picture not in counts:
                counts[picture] = int(float(fields[0]))
            elif are_numbers and 4 <= len(fields) <= WIDER_FIELDS:
                rows[picture].append([*map(float, fields), *[0.0] * (WIDER_FIELDS - len(fields))])
            else:
                raise ValueError(f"{path}, line {line}: expected x, y, width and height")
    for picture, count in counts.items():
        if not count:
            rows[picture] = []  # WIDER gives a picture without faces one row of zeros.
        elif count != len(rows[picture]):
            raise ValueError(f"{path} states {count} faces for {picture.name}, but lists others")
    if not rows:
        raise ValueError(f"{path} names no picture: expected WIDER FACE's format")
    return {picture: np.reshape(faces, (-1, WIDER_FIELDS)) for picture, faces in rows.items()}


def _lines(path: Place) -> Iterator[tuple[int, str]]:
    for number, text in enumerate(read_text(path).splitlines(), start=1):
        if _fields(text):
            yield number, text.strip()


def _fields(text: str) -> list[str]:
    return re.findall(r'[^\s,;|"]+', text)
