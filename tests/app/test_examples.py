"""The examples, and the Python in the docs, run as written."""

import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from facereel.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def clip(data):
    return data / "video/intel/asl_gestures/yes.mkv"


def run(example, *arguments):
    return subprocess.check_output(
        [sys.executable, ROOT / "examples" / example, *arguments], text=True
    )


def test_chain(clip):
    output = run("chain.py", clip)
    assert "(1, 512)" in output and "bottleneck" in output


def test_compare_photos(data):
    people = data / "faces/lfw/images"
    first, second = sorted((people / "Abdullah_Gul").iterdir())[:2]
    stranger = people / "Abdul_Rahman/Abdul_Rahman_0001.jpg"
    same, different = (
        float(run("compare_photos.py", first, other).split()[-1]) for other in (second, stranger)
    )
    assert same > 0.4 > 0.2 > different


def test_own_stage(street, tmp_path):
    run("own_stage.py", street, tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert (
        len(table) > 20
        and table.brightness.between(20, 240).all()
        and (table.x2 - table.x1 > 63.9).all()
    )


def test_appearances(clip):
    assert re.fullmatch(r"\S+ track 1: 0.0 to \S+ s, has a template\n", run("appearances.py", clip))


def test_avatar(clip):
    from pythonosc.osc_message import OscMessage

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as avatar:
        avatar.bind(("127.0.0.1", 0))
        avatar.settimeout(5)
        run("avatar_osc.py", clip, str(avatar.getsockname()[1]))
        head, opening = (OscMessage(avatar.recv(256)) for _ in range(2))
    assert (head.address, opening.address) == ("/head", "/open")
    assert max(map(abs, head.params)) < 30 and opening.params[0] > opening.params[2]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_python_in_the_docs_runs(page, clip, sergey, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, "talk.mp4")
    shutil.copy(sergey, "photo.png")
    Path("people").mkdir()
    shutil.copy(clip, "people/Ada.mkv")
    shutil.copy(clip.with_stem("help"), "ada.mp4")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(block, names)
    assert capsys.readouterr().out


def test_the_docs_cover_every_option_and_link_to_real_files():
    manual = (ROOT / "docs/cli.md").read_text()
    for command in [*main.commands.values(), *main.commands["eval"].commands.values()]:
        for option in command.params:
            names = [name for name in option.secondary_opts or option.opts if name.startswith("--")]
            assert all(re.search(rf"{name}\b", manual) for name in names), names
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
