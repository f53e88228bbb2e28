"""The regions of one file, and the CSV form in which users edit them."""

import csv
import io
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from facereel.stages.output.records import SPREAD, Record
from facereel.stages.text import parse_seconds, read_text

COLUMNS = ("source", "action", *SPREAD["box"], "frame", "start", "end", "track")
ACTIONS = ("hide", "keep", "none")
#: A typed time takes in the frames this near to it.
SLACK_SECONDS = 0.05


class Region(NamedTuple):
    box: tuple[float, ...]
    hidden: bool
    track: int
    #: Whether a face was detected there, and not only guessed at.
    seen: bool = True


@dataclass
class Regions:
    by_frame: defaultdict[int, list[Region]] = field(default_factory=lambda: defaultdict(list))
    #: The time of each frame that was searched.
    times: dict[int, float] = field(default_factory=dict)
    #: Added by hand: the start, the end and the region.
    spans: list[tuple[float, float, Region]] = field(default_factory=list)

    def at(self, frame: int, time: float) -> list[Region]:
        spanning = [
            r
            for start, end, r in self.spans
            if start - SLACK_SECONDS <= time <= end + SLACK_SECONDS
        ]
        return self.by_frame.get(frame, []) + spanning

    def rows(self, source: str) -> Iterator[Record]:
        if not self.by_frame:  # Says that the file was searched.
            yield {"source": source, "action": "none"}
        for frame, regions in self.by_frame.items():
            time = round(self.times[frame], 3)
            for box, hidden, track, _ in regions:
                values = (source, "hide" if hidden else "keep", *box, frame, time, time, track)
                yield dict(zip(COLUMNS, values, strict=True))


def read_regions(path: str | os.PathLike[str]) -> dict[str, Regions]:
    """By source. A row applies to its ``frame`` or, with none, from ``start`` to ``end``."""
    result: defaultdict[str, Regions] = defaultdict(Regions)
    for line, row in _rows(path):
        try:
            _add(result[re.sub(r"^'(?=[=+@-])", "", row.get("source", ""))], row)
        except ValueError as error:
            raise ValueError(f"{path}, line {line}: {error}") from None
    return dict(result)


def _add(regions: Regions, row: dict[str, str]) -> None:
    action = row.get("action", "").lower() or "hide"
    if action not in ACTIONS:
        raise ValueError(f"the action must be hide or keep, not {action!r}")
    if action == "none":
        return
    x1, y1, x2, y2 = (_number(row, name) for name in SPREAD["box"])
    if not (x1 < x2 and y1 < y2):
        raise ValueError("x2 and y2 are the far corner, and must be above x1 and y1")
    region = Region(
        (x1, y1, x2, y2), action == "hide", int(_number(row, "track")) if row.get("track") else 0
    )
    if row.get("frame"):
        regions.by_frame[int(_number(row, "frame"))].append(region)
    # A copied row whose times were edited covers those times, whether or not it kept its frame.
    if not row.get("frame") or row.get("start") != row.get("end"):
        start = parse_seconds(row.get("start") or "0")
        end = parse_seconds(row["end"]) if row.get("end") else math.inf
        if end < start:
            raise ValueError("the end is before the start")
        regions.spans.append((start, end, region))


def _number(row: dict[str, str], name: str) -> float:
    text = row.get(name, "").replace("\u2212", "-")
    if re.fullmatch(r"-?[1-9]\d?[.,]\d{3}", text):
        raise ValueError(
            f"{name} is {text}, which could be thousands or a fraction: write a whole number"
        )
    if not re.fullmatch(r"[+-]?\d{1,9}([.,]\d*)?", text):
        raise ValueError(f"{name} must be a number, not {text!r}")
    return float(text.replace(",", "."))


def _rows(path: str | os.PathLike[str]) -> Iterator[tuple[int, dict[str, str]]]:
    text = read_text(path)
    # The header shows the separator, wherever it is.
    header = re.search(r'\bx1[ "]*([,;\t|])|([,;\t|])[ "]*x1\b', text, re.IGNORECASE)
    separator = header[1] or header[2] if header else ","
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    names: list[str] = []
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if set(SPREAD["box"]) <= {cell.lower() for cell in cells}:
                names = [cell.lower() for cell in cells]
            elif names and any(cells):
                if any(cells[len(names) :]):
                    raise csv.Error("it has more cells than the header")
                yield reader.line_num, dict(zip(names, cells, strict=False))
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
    if not names:
        raise ValueError(f"{path} has no header with the columns x1, y1, x2 and y2")
