import base64
import csv
import io
import json
import shutil
import stat

import av
import cv2
import numpy as np
import pandas as pd
import pytest

from facereel import (
    Detect,
    Faces,
    Frames,
    OutputError,
    Render,
    SaveCrops,
    StageError,
    Video,
    Write,
    WriteTracks,
    analyse,
    build_chain,
    face_stages,
)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_record_holds_what_python_sees(sergey, tmp_path):
    (frame,) = (
        build_chain(sergey) | Write(tmp_path / "a.jsonl") | Write(tmp_path / "b.jsonl", mesh=True)
    )
    ((record,), (with_mesh,)) = map(read_lines, (tmp_path / "a.jsonl", tmp_path / "b.jsonl"))
    (face,) = record.pop("faces")
    size = {"width": frame.width, "height": frame.height}
    assert record == {"source": str(sergey), "frame": 0, "time": 0.0, **size}
    assert set(face) == set(
        "box score keypoints track presence landmarks pose openness quality embedding model".split()
    )
    assert np.allclose(face["box"], frame.faces.boxes[0], atol=0.006)
    assert np.array_equal(np.float32(face["embedding"]), frame.faces.embeddings[0])
    assert np.shape(face["landmarks"]) == (5, 2)
    assert np.allclose(with_mesh["faces"][0]["mesh"], frame.faces.landmarks[0], atol=0.006)
    assert stat.S_IMODE((tmp_path / "a.jsonl").stat().st_mode) == 0o600


def test_records_never_depend_on_threads_or_company(street, portrait, monkeypatch):
    def records(*sources, **options):
        file = io.BytesIO()
        (build_chain(*sources, end=2, **options) | Write(file, mesh=True)).run()
        return [line for line in file.getvalue().splitlines() if b"street" in line]

    first = records(street)
    assert len(first) == 50 and b"null" not in b"".join(first)
    assert records(street) == records(portrait, street, parallel=2) == first
    monkeypatch.setenv("FACEREEL_THREADS", "1")
    assert records(street) == first


def test_tables_and_own_columns(street, tmp_path):
    def label(frame):
        frame.extra["camera"] = "=cmd()"
        frame.faces["span"] = frame.faces.boxes[:, 2] - frame.faces.boxes[:, 0]
        frame.faces["pair"] = frame.faces.boxes[:, ::2]

    paths = [tmp_path / name for name in ("a.jsonl", "a.CSV", "a.parquet")]
    (build_chain(street, end=1) | label | [Write(path) for path in paths]).run()
    records = read_lines(paths[0])
    faces = [face for record in records for face in record["faces"]]
    text, parquet = pd.read_csv(paths[1]), pd.read_parquet(paths[2])
    assert list(text.columns) == list(parquet.columns)
    for table in (text, parquet):
        assert np.allclose(table[["x1", "y1", "x2", "y2"]], [face["box"] for face in faces])
        assert np.allclose(table.span, [face["span"] for face in faces])
        assert table.embedding.notna().tolist() == ["embedding" in face for face in faces]
        assert table.yaw.notna().tolist() == ["pose" in face for face in faces]
    assert json.loads(text.embedding[0]) == faces[0]["embedding"]
    assert np.allclose(parquet.embedding[0], faces[0]["embedding"])
    assert (records[0]["camera"], parquet.camera[0], text.camera[0]) == (
        "=cmd()",
        "=cmd()",
        "'=cmd()",
    )


@pytest.mark.parametrize("name", ["width", "box", "track", "faces"])
def test_an_own_column_cannot_replace_a_field_of_the_record(sergey, tmp_path, name):
    def shadow(frame):
        frame.faces[name] = [1]

    with pytest.raises(StageError, match=f"'{name}' is already a field"):
        (build_chain(sergey) | shadow | Write(tmp_path / "a.csv")).run()


def test_tables_without_faces_have_their_columns(data, tmp_path):
    blank = np.zeros((64, 64, 3), np.uint8)
    (build_chain(blank) | Write(tmp_path / "a.csv") | Write(tmp_path / "a.parquet")).run()
    for table in (pd.read_csv(tmp_path / "a.csv"), pd.read_parquet(tmp_path / "a.parquet")):
        assert table.empty and {"source", "x1", "embedding"} <= set(table.columns)


def test_track_records(portrait, tmp_path):
    (track,) = (build_chain(portrait, end=2) | WriteTracks(tmp_path / "t.jsonl")).tracks()
    (record,) = read_lines(tmp_path / "t.jsonl")
    assert [record[key] for key in ("track", "start", "end", "frames")] == [1, 0, 1.966667, 60]
    assert np.array_equal(np.float32(record["template"]), track.template)
    jpeg = np.frombuffer(base64.b64decode(record["best"]["crop"]), np.uint8)
    assert (
        np.abs(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB) - track.best.crop.astype(float)).mean() < 3
    )


def test_crops_are_the_best_distinct_views_of_each_track(street, tmp_path):
    chain = build_chain(street) | SaveCrops(tmp_path / "crops", count=2, min_quality=0.3)
    best = {}
    for frame in chain:
        for face in frame.faces:
            best[face.track] = max(best.get(face.track, 0), face.quality)
    with (tmp_path / "crops/manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    firsts = {
        int(row["track"]): float(row["quality"]) for row in rows if row["file"].endswith("-1.jpg")
    }
    assert firsts == pytest.approx({track: q for track, q in best.items() if q >= 0.3}, abs=1e-3)
    assert len(firsts) < len(rows) <= 2 * len(firsts)
    assert {cv2.imread(str(tmp_path / "crops" / row["file"])).shape for row in rows} == {
        (112, 112, 3)
    }


@pytest.mark.parametrize("aligned", [True, False])
def test_a_still_face_gives_one_crop_with_the_margin_asked_for(sergey, tmp_path, aligned):
    frame = analyse(sergey)
    crops = SaveCrops(tmp_path / "c", size=224, margin=0.5, aligned=aligned)
    (Frames([frame.image] * 5, fps=1, name="../=x") | face_stages() | crops).run()
    (file,) = tmp_path.rglob("*.jpg")
    assert file == tmp_path / "c/_x/0001-1.jpg"
    left, top, right, bottom = frame.faces.boxes[0].round().astype(int)
    box = cv2.resize(frame.image[top:bottom, left:right], (112, 112))
    middle = cv2.imread(str(file), cv2.IMREAD_COLOR_RGB)[56:168, 56:168]
    assert np.abs(middle - (frame.faces.crops[0] if aligned else box).astype(float)).mean() < 4


@pytest.mark.parametrize(
    "name", ["ok-vfr.mp4", "ok-odd-size.mkv", "ok-rotate-90.mp4", "ok-resolution-change.ts"]
)
@pytest.mark.parametrize("suffix", [".mp4", ".MKV"])
def test_a_rendered_video_keeps_times_colours_and_orientation(variants, tmp_path, name, suffix):
    output = tmp_path / f"out{suffix}"
    originals = list(Video(variants / name) | Render(output))
    chain = Video(output) | []
    copies = list(chain)
    assert [f.time for f in copies] == pytest.approx([f.time for f in originals], abs=1e-3)
    first = originals[0]
    assert (
        np.abs(copies[0].image[: first.height, : first.width] - first.image.astype(float)).mean()
        < 4
    )
    assert chain.errors == []


def test_rendering_draws_on_the_face_and_nowhere_else(sergey, tmp_path):
    (frame,) = build_chain(sergey) | Render(tmp_path / "a.png")
    changed = (cv2.imread(str(tmp_path / "a.png"), cv2.IMREAD_COLOR_RGB) != frame.image).any(axis=2)
    for x, y in [
        *frame.faces.landmarks[0, ::50, :2],
        *frame.faces.keypoints[0],
        frame.faces.boxes[0, 2:].round(),
    ]:
        assert changed[int(y), int(x)]
    assert changed.mean() < 0.05 and not changed[:50].any()


def test_several_sources_render_into_a_folder(sergey, portrait, tmp_path):
    video = Video(sergey, portrait, sergey, end=0.2)
    with pytest.raises(OutputError, match="render to a folder"):
        (video | Render(tmp_path / "one.mp4")).run()
    (video | Render(tmp_path / "all")).run()
    assert {p.name for p in (tmp_path / "all").iterdir()} == {
        "sergey.jpg",
        "sergey-2.jpg",
        "portrait_720p.mp4",
    }
    with av.open(str(tmp_path / "all/portrait_720p.mp4")) as container:
        video, audio = (stream.duration * stream.time_base for stream in container.streams)
        assert video == pytest.approx(0.2) and audio == pytest.approx(0.2, abs=0.025)


def test_no_output_overwrites_an_input(sergey, tmp_path):
    photo = shutil.copy(sergey, tmp_path / "photo.png")
    (tmp_path / "link.png").symlink_to(photo)
    (tmp_path / "twin.jsonl").hardlink_to(photo)
    outputs = [Render(photo, overwrite=True), Render(tmp_path / "link.png", overwrite=True)]
    outputs += [Write(tmp_path / "twin.jsonl", overwrite=True), Render(tmp_path, overwrite=True)]
    for output in outputs:
        with pytest.raises(OutputError, match="overwrite the input"):
            (Video(photo) | output).run()
    with pytest.raises(OutputError, match="might be one of the inputs"):
        (Video(iter([photo])) | outputs[2]).run()
    assert photo.read_bytes() == sergey.read_bytes()


def test_an_old_output_survives_a_refusal_and_a_failed_input(data, tmp_path):
    old = tmp_path / "old.jsonl"
    old.write_text("kept")
    with pytest.raises(OutputError, match="already exists"):
        (Video(tmp_path / "a.mp4") | Write(old)).run()
    with pytest.raises(OutputError, match="two outputs"):
        (Video(tmp_path / "a.mp4") | Write(old, overwrite=True) | Write(old, overwrite=True)).run()
    (Video([tmp_path / "a.mp4"]) | Detect() | Write(old, overwrite=True)).run()
    assert old.read_text() == "kept"


def test_parquet_takes_columns_that_change_type_or_come_late(tmp_path):
    def label(frame):
        frame.faces = Faces.from_detections([[0, 0, 1, 1]], [1], np.zeros((1, 6, 2)))
        late = {"who": "ada", "level": 0.5, "new": True}
        frame.extra |= late if frame.index >= 2500 else {"who": None, "level": 0}

    blanks = [np.zeros((2, 2, 3), np.uint8)] * 3000
    (Frames(blanks, fps=25) | label | Write(tmp_path / "a.parquet")).run()
    table = pd.read_parquet(tmp_path / "a.parquet")
    assert (len(table), table.who.count(), table.level.sum(), table.new.count()) == (
        3000,
        500,
        250,
        500,
    )


def test_overwriting_crops_removes_the_earlier_ones_only(sergey, portrait, tmp_path):
    (build_chain(sergey) | SaveCrops(tmp_path)).run()
    (tmp_path / "mine.jpg").touch()
    (build_chain(portrait, end=0.1) | SaveCrops(tmp_path, count=1, overwrite=True)).run()
    left = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.jpg")}
    assert left == {"mine.jpg", "portrait_720p/0001-1.jpg"}
