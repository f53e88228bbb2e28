"""Every command and every piece of Python in the docs runs as written."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import cv2
import pytest
from commands import COMMAND, facereel, records
from rig import free_port

from facereel import Video, read_cameras
from facereel.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CAMERA = "rtsp://127.0.0.1:8554/door"


def examples(page):
    """In order: each block of Python, and each facereel command."""
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            yield language, block
        else:
            yield from (("sh", line) for line in block.splitlines() if line.startswith("facereel "))


@pytest.fixture(scope="module")
def users_files(data, signers, sergey, ffmpeg, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    ffmpeg("-i", signers / "yes.mkv", "-r", 5, "-g", 3, "-pix_fmt", "yuv420p", folder / "talk.mp4")
    ada = next(iter(Video(signers / "help.mkv"))).image
    cv2.imwrite(str(folder / "ada.jpg"), ada[:230, :, ::-1])
    copies = {"crowd.mp4": folder / "talk.mp4", "footage/talk.mp4": folder / "talk.mp4"}
    copies |= {
        "photo.png": sergey,
        "holiday/photo.png": sergey,
        "people/Ada.jpg": folder / "ada.jpg",
    }
    copies["photo.jpg"] = data / "images/coco/000000000785.jpg"
    for name, source in copies.items():
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source, folder / name)
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_examples_run(page, users_files, tmp_path, monkeypatch, request, capsys):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "home"))
    camera, names = CAMERA, {}
    if CAMERA in page.read_text():
        (rig := request.getfixturevalue("rtsp")).start()
        camera = rig.publish(Path("talk.mp4"))
    for language, text in examples(page):
        if "detr" in text or "attention" in text:
            pytest.importorskip("torch")
        text = text.replace(CAMERA, camera).replace("8080", str(free_port()))
        if language == "python":
            exec(text, names)
        elif (words := shlex.split(text, comments=True)[1:])[0] == "watch":
            with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, text=True) as process:
                lines = [process.stdout.readline() for _ in range(3)]
                process.terminate()
            assert records(lines[2])[0]["name"] == "Ada"
        else:
            result = facereel(*words)
            assert result.exit_code == 0, (text, result.stderr)
    assert not names or capsys.readouterr().out


def test_the_example_configuration_is_read(tmp_path, monkeypatch):
    (toml,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/watch.md").read_text(), re.DOTALL)
    (tmp_path / "cameras.toml").write_text(toml)
    monkeypatch.setenv("DOOR_PASSWORD", "x")
    (door,) = read_cameras(tmp_path / "cameras.toml")
    assert (door.name, door.min_face, list(door.zones)) == ("door", 60, ["step"])


def test_the_reference_and_the_commands_have_the_same_options():
    documented = set(re.findall(r"--[a-z-]+\b", (ROOT / "docs/cli.md").read_text()))
    options = [
        option
        for command in [*main.commands.values(), *main.commands["eval"].commands.values()]
        for option in command.params
        if option.param_type_name == "option"
    ]
    assert [o.name for o in options if not documented & {*o.opts, *o.secondary_opts}] == []
    assert documented <= {name for o in options for name in (*o.opts, *o.secondary_opts)}


def test_links_lead_to_real_files_and_headings():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            linked = page.parent / (target or page.name)
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
