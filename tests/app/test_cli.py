import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
import time
from dataclasses import replace

import cv2
import pytest
from commands import COMMAND, facereel, records
from material import looped

from facereel import Detect, Video
from facereel.cli.options import seconds
from facereel.jobs import doctor
from facereel.weights import CATALOGUE


@pytest.fixture(scope="module")
def long_clip(portrait, tmp_path_factory):
    return looped(portrait, tmp_path_factory.mktemp("long"), 20_000)


@pytest.fixture
def without_recogniser(data, tmp_path, monkeypatch):
    """A weights folder that lacks it, and an address at which nothing answers."""
    for name in ("full", "mesh"):
        shutil.copy(data / "models" / CATALOGUE[name].file, tmp_path)
    unreachable = replace(CATALOGUE["w600k_mbf"], url="http://127.0.0.1:1/buffalo_sc.zip")
    monkeypatch.setitem(CATALOGUE, "w600k_mbf", unreachable)
    monkeypatch.setenv("FACEREEL_WEIGHTS", str(tmp_path))


def test_records_go_to_stdout_and_everything_else_to_stderr(portrait):
    result = facereel("run", portrait, "--fps", 2, "--start", "0:01", "--end", 3)
    assert result.exit_code == 0
    assert [(r["frame"], r["time"]) for r in records(result.stdout)] == [
        (30, 1),
        (45, 1.5),
        (60, 2),
        (75, 2.5),
    ]
    assert "bottleneck" in result.stderr and "1 source, 4 frames, 4 faces, 1 track" in result.stderr


def test_the_summary_counts_hands_and_poses_too(data):
    result = facereel("run", data / "images/mediapipe/pose.jpg", "--hands", "--pose", "blazepose")
    assert result.stderr.endswith(", 1 pose, 2 hands\n")


def test_every_output_at_once(portrait, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outputs = "-o f.csv --tracks t.jsonl --render r.mp4 --stats s.json --crops c --crop-size 64 -q"
    result = facereel("run", portrait, "--end", 1, *outputs.split())
    assert (result.exit_code, result.output) == (0, "")
    assert len((tmp_path / "f.csv").read_text().splitlines()) == 31
    assert records((tmp_path / "t.jsonl").read_text())[0]["frames"] == 30
    assert len(list(Video("r.mp4"))) == json.loads((tmp_path / "s.json").read_text())["items"] == 30
    assert cv2.imread("c/portrait_720p/0001-1.jpg").shape == (64, 64, 3)

    assert facereel("run", portrait, "--end", 1, *outputs.split()).exit_code == 2
    assert facereel("run", portrait, "--end", 1, *outputs.split(), "--overwrite").exit_code == 0


@pytest.mark.parametrize(
    ("options", "absent"),
    [
        ("--embed off", {"embedding", "model"}),
        ("--no-landmarks", {"landmarks", "pose", "openness", "presence"}),
    ],
)
def test_absent_parts_are_left_out(sergey, options, absent):
    def keys(*arguments):
        return set(json.loads(facereel("run", sergey, *arguments).stdout)["faces"][0])

    assert keys() - keys(*options.split()) == absent


def test_a_bad_file_gets_one_line_and_the_rest_is_done(sergey, tmp_path):
    odd_name = tmp_path / os.fsdecode(b"caf\xe9.png")
    shutil.copy(sergey, odd_name)
    result = facereel("run", "-q", sergey, tmp_path / "no\nsuch.mp4", odd_name)
    assert result.exit_code == 1 and len(records(result.stdout)) == 2
    assert result.stderr == f"facereel: {tmp_path}/no\\nsuch.mp4: no such file or directory\n"


def test_damage_is_reported_and_exits_with_1(street, tmp_path):
    content = bytearray(street.read_bytes())
    content[300_000:330_000] = b"\xff" * 30_000
    (tmp_path / "a.mp4").write_bytes(content)
    result = facereel("run", "-q", "--embed", "off", tmp_path / "a.mp4")
    assert result.exit_code == 1 and "damaged" in result.stderr
    assert records(result.stdout)[-1]["frame"] == 104


@pytest.mark.parametrize(
    "arguments",
    [
        "--fps 0",
        "--fps nan",
        "--start soon",
        "--start 5 --end 2",
        "--detect-size 300",
        "--detect-size 320 --min-face 20",
        "--min-score 2",
        "--embed some",
        "--device gpu",
        "--detector hog",
        "--crop-size 64",
        "--mesh --no-landmarks",
        "-o faces.xlsx",
        "--render out.txt",
        "--render out.jpg",
        "--tracks -",
        "--crops c -o c/manifest.csv",
        "--no-such-option",
    ],
)
def test_usage_errors_get_one_line_and_exit_with_2(arguments):
    result = facereel("run", "clip.mp4", *arguments.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr


@pytest.mark.parametrize(
    ("text", "value"), [("90", 90), ("1:30", 90), ("1:00:01,5", 3601.5), (" .5s", 0.5)]
)
def test_times_as_people_type_them(text, value):
    assert seconds(text) == value


def test_a_missing_model_stops_the_run_before_any_output(without_recogniser, sergey, tmp_path):
    result = facereel("run", sergey, "-o", tmp_path / "out.jsonl")
    assert result.exit_code == 1 and not (tmp_path / "out.jsonl").exists()
    assert all(part in result.stderr for part in ("buffalo_sc.zip", str(tmp_path), "--embed off"))
    assert facereel("run", sergey, "--embed", "off").exit_code == 0


def test_the_demo_follows_one_face(data, tmp_path):
    result = facereel("demo", "-o", tmp_path / "demo.mp4")
    assert result.exit_code == 0
    assert "Embed" in result.stderr and "100 frames, 100 faces, 1 track" in result.stderr
    assert sum(bool(frame.faces) for frame in Video(tmp_path / "demo.mp4") | Detect()) > 90


def test_the_demo_does_without_a_recogniser_and_says_so(without_recogniser, tmp_path):
    result = facereel("demo", "-o", tmp_path / "demo.mp4")
    assert result.exit_code == 0 and (tmp_path / "demo.mp4").exists()
    assert "makes no embeddings" in result.stderr and "Landmarks" in result.stderr


def test_weights_fills_a_folder_for_an_offline_machine(sergey, tmp_path, monkeypatch):
    assert "non-commercial" in facereel("weights").stdout
    assert facereel("weights", "--to", tmp_path / "models").exit_code == 0
    monkeypatch.delenv("FACEREEL_WEIGHTS")
    assert len(list((tmp_path / "models").iterdir())) == 3
    result = facereel("run", sergey, "--weights", tmp_path / "models")
    assert result.exit_code == 0 and "downloading" not in result.stderr


def test_doctor_spots_both_onnxruntime_packages(tmp_path, monkeypatch):
    assert "cores" in facereel("doctor").stdout
    for name in ("onnxruntime", "onnxruntime-gpu"):
        (folder := tmp_path / f"{name.replace('-', '_')}-1.0.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    result = facereel("doctor")
    assert result.exit_code == 1 and "pip uninstall onnxruntime onnxruntime-gpu" in result.stderr
    assert doctor.diagnose().facts["onnxruntime"] == "1.0"


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "run", "--help"],
        capture_output=True,
        text=True,
    )
    assert "--detect-size" in done.stdout and "numpy" not in done.stderr


def test_a_closed_pipe_ends_the_run_quietly(long_clip):
    with subprocess.Popen([*COMMAND, "run", long_clip], stdout=-1, stderr=-1) as process:
        assert json.loads(process.stdout.readline())["frame"] == 0
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_finished_output_survives_a_signal(long_clip, tmp_path, number):
    outputs = "-q -o f.jsonl --tracks t.jsonl --render r.mp4".split()
    faces = tmp_path / "f.jsonl"
    with subprocess.Popen(
        [*COMMAND, "run", long_clip, *outputs], cwd=tmp_path, stderr=-1
    ) as process:
        while not faces.exists() or faces.read_bytes().count(b"\n") < 200:
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(number)
        assert process.stderr.read() == b""
    name = "r.unfinished.mp4" if number == signal.SIGKILL else "r.mp4"
    rendered = sum(1 for _ in Video(tmp_path / name))
    if number == signal.SIGKILL:
        assert rendered >= 30
    else:
        assert process.returncode == 128 + number
        tracks = records((tmp_path / "t.jsonl").read_text())
        assert (
            rendered == len(records(faces.read_text())) == sum(t["frames"] for t in tracks) < 20_000
        )


def test_a_terminal_gets_progress_and_a_summary_instead_of_records(portrait):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    shown = b""
    with subprocess.Popen([*COMMAND, "run", portrait, portrait], stdout=theirs, stderr=theirs):
        os.close(theirs)  # Or a run that ended early would leave the read waiting for ever.
        while b"tracks" not in shown:
            shown += os.read(ours, 4096)
    assert b" left" in shown and b"564 frames" in shown and b'"faces"' not in shown
