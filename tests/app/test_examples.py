"""The examples run as written."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]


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
