"""With the models present, no command makes a connection that it was not asked for."""

import re
import shlex
import shutil
import subprocess

import pytest
from commands import COMMAND, records
from rig import free_port

from facereel.cli import main

FACEREEL = shlex.join(COMMAND)
ON_FILES = """
run clip.mkv --end 0.3 --gallery a.png -o a.parquet --render a.mp4 --crops crops
run a.png --objects yolov8n.onnx --pose blazepose --hands
run a.png --pose openpose
verify a.png a.png
index people --library a.db
search a.png --library a.db --clips clips
people --library a.db --report a.html
name 1 Ada --library a.db
merge 1 2 --library a.db
split 1 --library a.db
forget Ada --library a.db
blur a.png b.png --keep a.png --sheet sheet.jpg
eval detect faces.txt
eval verify pairs.txt --images people --plot roc.png
eval identify people
eval angles people
demo
weights --fetch
doctor
"""
WITH_EXTRAS = """
run a.png --engine torch --detector front
run a.png --engine onnxruntime
attention a.png
"""


def network_calls(script, folder):
    """Every call that reaches or waits for a network, by any process or thread."""
    if not shutil.which("strace"):
        pytest.skip("needs the strace command")
    traced = "connect,sendto,sendmsg,sendmmsg,bind,listen"
    trace = ["strace", "-f", "--seccomp-bpf", "-e", f"trace={traced}"]
    done = subprocess.run(
        [*trace, "-o", "trace", "sh", "-ec", script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    log = (folder / "trace").read_text()
    addressed = re.findall(r"(\w+)\(.*(sa_family=AF_INET[^}]*)", log)
    return addressed + [("listen", "")] * log.count("listen(")


def as_script(commands):
    return "\n".join(f"{FACEREEL} {line}" for line in commands.strip().splitlines())


@pytest.fixture
def home(data, signers, sergey, lfw_people, tmp_path):
    shutil.copyfile(sergey, tmp_path / "a.png")
    shutil.copyfile(signers / "yes.mkv", tmp_path / "clip.mkv")
    shutil.copyfile(data / "models/yolov8n.onnx", tmp_path / "yolov8n.onnx")
    for name, photos in zip("AB", lfw_people.values(), strict=False):
        (folder := tmp_path / "people" / name).mkdir(parents=True)
        for number in (1, 2):
            shutil.copyfile(photos[number], folder / f"{number}.jpg")
    (tmp_path / "faces.txt").write_text("a.png\n1\n50 50 99 99\n")
    (tmp_path / "pairs.txt").write_text("A 1 2\nA 1 B 1\nB 1 2\nA 2 B 2\n")
    return tmp_path


def test_every_command_is_traced():
    lines = [line.split() for line in (ON_FILES + WITH_EXTRAS).splitlines() if line]
    assert {words[0] for words in lines} | {"watch"} == main.commands.keys()
    evaluations = {words[1] for words in lines if words[0] == "eval"}
    assert evaluations == main.commands["eval"].commands.keys()


def test_commands_on_files_stay_offline(home):
    assert network_calls(as_script(ON_FILES), home) == []


def test_so_do_those_that_need_the_extras(home, detr_checkpoint):
    pytest.importorskip("onnxruntime")
    assert network_calls(as_script(WITH_EXTRAS), home) == []


def test_live_commands_reach_only_the_addresses_given(rtsp, home, ffmpeg):
    ffmpeg("-i", home / "clip.mkv", "-g", 5, "-pix_fmt", "yuv420p", home / "camera.mp4")
    rtsp.start()
    camera, (hook, broker, page) = rtsp.publish(home / "camera.mp4"), (free_port() for _ in "abc")
    receivers = f"--webhook http://127.0.0.1:{hook} --mqtt mqtt://127.0.0.1:{broker}"
    made = network_calls(f"{FACEREEL} run {camera} --end 0.3", home)
    assert made and all(
        f"htons({rtsp.port})" in place and "127.0.0.1" in place for _, place in made
    )
    script = f"""
        {FACEREEL} watch {camera} {receivers} --serve {page} --gallery people --library a.db > out &
        until grep -qs enter out; do kill -0 $!; sleep 0.1; done
        kill $!
    """
    calls = network_calls(script, home)
    calls.remove(("listen", ""))  # The page's, and no other.
    assert ("listen", "") not in calls
    assert records((home / "out").read_text())[-1]["event"] == "exit"
    reached = {(call, *re.findall(r'htons\((\d+)\).*"(.*)"', place)[0]) for call, place in calls}
    assert reached - {("bind", "0", "0.0.0.0")} == {  # The MQTT client's own end.
        *(("connect", str(port), "127.0.0.1") for port in (rtsp.port, hook, broker)),
        ("bind", str(page), "127.0.0.1"),
    }
