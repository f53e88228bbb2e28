"""The CSV form in which users edit regions."""

import csv
import io
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator

from facereel.jobs.blur.regions import Region, Regions
from facereel.stages.output.records import SPREAD, Record
from facereel.stages.text import parse_seconds, read_text

COLUMNS = ("source", "action", *SPREAD["box"], "frame", "start", "end", "track")
ACTIONS = ("hide", "keep", "file")


def region_rows(source: str, regions: Regions) -> Iterator[Record]:
    described = (source, "file", 0, 0, *(regions.size or ()), regions.last_frame)
    yield dict(zip(COLUMNS, described, strict=False))
    for frame, own in regions.by_frame.items():
        for region in own:
            action, time = "hide" if region.hidden else "keep", round(region.time or 0, 3)
            values = (source, action, *region.box, frame, time, time, region.track)
            yield dict(zip(COLUMNS, values, strict=True))


def read_regions(path: str | os.PathLike[str]) -> dict[str, Regions]:
    """By source. A row applies to its ``frame`` or, with none, from ``start`` to ``end``."""
    result: defaultdict[str, Regions] = defaultdict(Regions)
    for line, row in _rows(path):
        try:
            _add(result[re.sub(r"^'(?=[=+@-])", "", row.get("source", ""))], row, line)
        except ValueError as error:
            raise ValueError(f"{path}, line {line}: {error}") from None
    return dict(result)


def _add(regions: Regions, row: dict[str, str], line: int) -> None:
    action = row.get("action", "").lower() or "hide"
    if action not in ACTIONS:
        raise ValueError(f"the action must be hide or keep, not {action!r}")
    x1, y1, x2, y2 = box = tuple(_number(row, name) for name in SPREAD["box"])
    if action == "file":
        if x1 or y1 or row.get("start") or row.get("end"):
            raise ValueError("this row describes the file: add another, with the action hide")
        regions.size, regions.last_frame = (int(x2), int(y2)), int(_number(row, "frame"))
        return
    if not (x2 - x1 > 1 and y2 - y1 > 1):
        raise ValueError("corners are in pixels, with x2 and y2 beyond x1 and y1")
    track = int(_number(row, "track")) if row.get("track") else 0
    region = Region(box, action == "hide", track, line=line)
    start = parse_seconds(row.get("start") or "0")
    end = parse_seconds(row["end"]) if row.get("end") else math.inf
    if end < start:
        raise ValueError("the end is before the start")
    # Wherever the times were edited they count, whether or not the row kept its frame.
    if row.get("frame") and (start == end or not {"start", "end"} & row.keys()):
        timed = region._replace(time=start if start == end else None)
        regions.by_frame[int(_number(row, "frame"))].append(timed)
    else:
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
