"""With the models present, no command makes a connection that it was not asked for."""

import re
import shlex
import shutil
import subprocess

import pytest
from commands import COMMAND


def connections(commands, folder):
    """Every call that reaches or waits for a network, by any process or thread."""
    if not shutil.which("strace"):
        pytest.skip("needs the strace command")
    script = " && ".join(f"{shlex.join(COMMAND)} {command}" for command in commands)
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg,sendmmsg,listen"]
    subprocess.run(
        [*trace, "-o", "trace", "sh", "-c", script], cwd=folder, check=True, capture_output=True
    )
    return re.findall(r"listen\(|sa_family=AF_INET[^}]*", (folder / "trace").read_text())


def test_commands_on_files_stay_offline(data, signers, sergey, tmp_path):
    shutil.copyfile(sergey, tmp_path / "a.png")
    (tmp_path / "labels.txt").write_text("a.png\n1\n50 50 99 99\n")
    commands = [
        f"run {signers / 'yes.mkv'} --end 0.3 --gallery a.png -o a.parquet --render a.mp4",
        "verify a.png a.png",
        "index a.png --library a.db",
        "search a.png --library a.db --clips clips",
        "people --library a.db --report a.html",
        "forget 1 --library a.db",
        "blur a.png b.png --keep a.png",
        "eval detect labels.txt",
        "demo",
        "weights",
        "doctor",
    ]
    assert connections(commands, tmp_path) == []


def test_a_stream_connects_to_its_camera_alone(rtsp, signers, ffmpeg, tmp_path):
    ffmpeg("-i", signers / "yes.mkv", "-g", 5, "-pix_fmt", "yuv420p", tmp_path / "camera.mp4")
    rtsp.start()
    made = connections([f"run {rtsp.publish(tmp_path / 'camera.mp4')} --end 0.3"], tmp_path)
    assert made and all(f"htons({rtsp.port})" in each and "127.0.0.1" in each for each in made)
