"""Finds the outside test data, and turns skips into failures where everything must be present."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

from facereel.weights import CATALOGUE, MissingModelError
from facereel.weights.fetch import fetch

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("FACEREEL_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("FACEREEL_TEST_STRICT") and "gpu" not in item.keywords:
        report.outcome = "failed"
        report.longrepr = f"FACEREEL_TEST_STRICT forbids this skip: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACEREEL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FACEREEL_WEIGHTS", str(DATA / "models"))
        yield


@pytest.fixture(scope="session")
def data():
    if not (DATA / "models").is_dir():
        pytest.skip("needs real weights and media: set FACEREEL_TEST_DATA (docs/development.md)")
    return DATA


@pytest.fixture(scope="session")
def street(data):
    return data / "video/street_crowd_1080p.mp4"


@pytest.fixture(scope="session")
def portrait(data):
    return data / "video/portrait_720p.mp4"


@pytest.fixture(scope="session")
def sergey(data):
    return data / "images/mediapipe/sergey.png"


@pytest.fixture(scope="session")
def ffmpeg():
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg command")

    def run(*arguments):
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, arguments)], check=True)

    return run


@pytest.fixture(
    scope="session", params=[("dancer_720x1080", 1080), ("portrait_720p", 640)], ids=lambda p: p[0]
)
def variants(request, data, ffmpeg, tmp_path_factory):
    """A folder of readable, damaged and unreadable versions of one clip."""
    # Some variants halve the picture, so each clip is kept large enough for its face to bear that.
    name, side = request.param
    folder = tmp_path_factory.mktemp(name)
    command = ["bash", data / "tools/make-variants.sh", data / f"video/{name}.mp4", folder]
    subprocess.run(command, check=True, env=os.environ | {"MAX_SIDE": str(side)})
    return folder


@pytest.fixture(scope="session")
def signers(data):
    """Six clips of four people, model-labelled: book and walk share one, as do help and yes."""
    return data / "video/intel/asl_gestures"


@pytest.fixture(scope="session")
def lfw_people(data):
    from composed import identities

    return identities()


@pytest.fixture(scope="session")
def detr_checkpoint(data):
    pytest.importorskip("torch")
    try:
        return fetch(CATALOGUE["detr"])
    except MissingModelError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs the chromium command")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def rtsp(tmp_path):
    """A real RTSP server on loopback."""
    from rig import Rig

    if not shutil.which("mediamtx"):
        pytest.skip("needs the mediamtx command")
    with Rig(tmp_path) as rig:
        yield rig
