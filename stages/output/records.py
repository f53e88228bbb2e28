"""Frames and tracks as plain data: nested records for JSON, flat rows for tables."""

import base64
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from facereel.stages.detections import Detections
from facereel.stages.face.mesh import five_points
from facereel.stages.faces import Faces
from facereel.stages.frame import Frame
from facereel.stages.geometry import Floats
from facereel.stages.output.draw import encode_image
from facereel.stages.tracks import FinishedTrack

if TYPE_CHECKING:
    import pandas as pd

Record = dict[str, Any]

#: Fields that become several columns of a table.
SPREAD = {
    "box": ("x1", "y1", "x2", "y2"),
    "pose": ("yaw", "pitch", "roll"),
    "openness": ("right_eye_open", "left_eye_open", "mouth_open"),
}
FRAME_COLUMNS = ("source", "frame", "time", "width", "height")
NAME_FIELDS = ("name", "similarity", "identity")
#: Columns of ``Detections`` that are written as they are, with the name of each one's field.
PLAIN_FIELDS = {
    "labels": "label",
    "handedness": "handedness",
    "handedness_scores": "handedness_score",
    "tracks": "track",
    "face_tracks": "face_track",
    "names": "name",
}
DETECTION_FIELDS = ("keypoints", "depths", *PLAIN_FIELDS.values())
#: The column that tells rows apart in a table that holds more than faces.
KIND = "kind"
FIELDS = {
    *FRAME_COLUMNS,
    *SPREAD,
    *(column for columns in SPREAD.values() for column in columns),
    *"faces error score track mesh embedding model".split(),
}


def face_records(faces: Faces, mesh: bool = False) -> list[Record]:
    """Absent parts are left out. Arrays stay arrays."""
    if not faces:
        return []
    rows = zip(_rounded(faces.boxes), faces.scores, _rounded(faces.keypoints), strict=True)
    records = [{"box": box, "score": score, "keypoints": points} for box, score, points in rows]

    def add(key: str, column: Any, where: list[bool] | None = None) -> None:
        for row, record in enumerate(records):
            if where is None or where[row]:
                record[key] = column[row]

    if "tracks" in faces:
        add("track", faces.tracks)
    if "landmarks" in faces:
        has_mesh = faces.has_mesh.tolist()
        add("presence", faces.presence)
        add("landmarks", _rounded(five_points(faces.landmarks)), has_mesh)
        add("pose", _rounded(faces.pose), has_mesh)
        add("openness", _rounded(faces.openness, 1000), has_mesh)
        if mesh:
            add("mesh", _rounded(faces.landmarks), has_mesh)
    if "quality" in faces:
        add("quality", faces.quality)
    if "embeddings" in faces and any(has_embedding := faces.has_embedding.tolist()):
        add("embedding", faces.embeddings, has_embedding)
        add("model", [faces.model] * len(faces), has_embedding)
    if "names" in faces:
        add("name", faces.names, [name is not None for name in faces.names])
    if "identities" in faces:
        add("similarity", faces.similarities, np.isfinite(faces.similarities).tolist())
        add("identity", faces.identities)
    for name, column in _checked(faces.extra, NAME_FIELDS if "names" in faces else ()).items():
        add(name, column.tolist())
    return records


def detection_records(found: Detections, named: bool = True) -> list[Record]:
    """Keypoints are x, y and score: by name or, for a table, in order."""
    rows = zip(_rounded(found.boxes), found.scores, strict=True)
    records: list[Record] = [{"box": box, "score": score} for box, score in rows]
    if found and found.skeleton:
        scores = found.columns.get("keypoint_scores", found.scores[:, None])
        scores = np.broadcast_to(scores, found.keypoints.shape[:2])
        points = np.dstack([_rounded(found.keypoints), _rounded(scores, 1000)])
        for record, own, missing in zip(records, points, np.isnan(points[..., 0]), strict=True):
            entries = zip(found.skeleton.names, own, missing.tolist(), strict=True)
            record["keypoints"] = {n: p for n, p, gone in entries if not gone} if named else own
    columns = {PLAIN_FIELDS[name]: found[name] for name in PLAIN_FIELDS if name in found}
    if "face_tracks" in found:
        columns["face_track"] = np.where(found.face_tracks, found.face_tracks, np.array(None))
    if "depths" in found:
        columns["depths"] = _rounded(found.depths)
    for key, column in (columns | _checked(found.extra, DETECTION_FIELDS)).items():
        for record, value in zip(records, column, strict=True):
            if value is not None:
                record[key] = value
    return records


def _checked(own: dict[str, Any], in_use: Iterable[str] = ()) -> dict[str, Any]:
    if own and (taken := own.keys() & FIELDS.union(in_use)):
        raise ValueError(f"{min(taken)!r} is already a field of the output: choose another name")
    return own


def _rounded(values: Floats, scale: int = 100) -> Floats:
    rounded: Floats = np.rint(values * scale) / scale
    return rounded


def _frame_fields(frame: Frame) -> Record:
    values = (frame.source, frame.index, round(frame.time, 6), frame.width, frame.height)
    return dict(zip(FRAME_COLUMNS, values, strict=True)) | _checked(frame.extra)


def frame_record(frame: Frame, mesh: bool = False) -> Record:
    record = _frame_fields(frame)
    record["faces"] = face_records(frame.faces, mesh)
    if parts := frame.parts:
        _checked(frame.extra, parts)
        record.update({part: detection_records(found) for part, found in parts.items()})
    if frame.error:
        record["error"] = frame.error
    return record


def track_record(track: FinishedTrack) -> Record:
    record: Record = {
        "source": track.source,
        "track": track.id,
        "start": round(track.start, 6),
        "end": round(track.end, 6),
        "frames": track.frames,
        "reason": track.reason,
    }
    if best := track.best:
        record["best"] = {
            "frame": best.frame,
            "time": round(best.time, 6),
            "box": _rounded(best.box),
            "quality": round(best.quality, 4),
            "crop": base64.b64encode(encode_image(best.crop, ".jpg")).decode(),
        }
    if track.template is not None:
        record |= {"template": track.template, "model": track.model}
    naming = zip(NAME_FIELDS, (track.name, track.similarity, track.identity), strict=True)
    record |= {key: value for key, value in naming if value is not None}
    return record


def to_json(value: Any, end: int = orjson.OPT_APPEND_NEWLINE) -> bytes:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | end
    return orjson.dumps(value, default=_plain, option=options)


def _plain(value: Any) -> Any:
    """For what users put in their own columns, and arrays that are not contiguous."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return list(value)


def _spread(records: list[Record]) -> list[Record]:
    rows = []
    for record in records:
        row: Record = {}
        for key, value in record.items():
            row.update(zip(SPREAD[key], value, strict=True) if key in SPREAD else [(key, value)])
        rows.append(row)
    return rows


def face_rows(faces: Faces, mesh: bool = False) -> list[Record]:
    return _spread(face_records(faces, mesh))


def frame_rows(frame: Frame, mesh: bool = False) -> list[Record]:
    """One for each face, and then for each object, pose and hand."""
    fields, rows = _frame_fields(frame), face_rows(frame.faces, mesh)
    if not (parts := frame.parts):
        return [fields | row for row in rows]
    _checked(frame.extra, (KIND, *DETECTION_FIELDS))
    kinds = {"face": rows}
    for part, found in parts.items():
        kinds[part.removesuffix("s")] = _spread(detection_records(found, named=False))
    for extra in (frame.faces.extra, *(found.extra for found in parts.values())):
        _checked(extra, [KIND])
    return [fields | {KIND: kind} | row for kind, own in kinds.items() for row in own]


def to_dataframe(rows: list[Record]) -> "pd.DataFrame":
    import pandas as pd

    return (
        pd.DataFrame(rows)
        if rows
        else pd.DataFrame(columns=[*FRAME_COLUMNS, *SPREAD["box"], "score"])
    )
