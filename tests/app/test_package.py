import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import facereel

ROOT = Path(__file__).parents[2]
FOLDERS = {
    "app": "facereel",
    **{name: f"facereel/{name}" for name in ("pipeline", "stages", "weights")},
}


def test_the_wheel_holds_every_module_under_one_name(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{package}/{file.relative_to(source / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for file in (source / folder).rglob("*.*")
    }
    build = f"from setuptools import build_meta; build_meta.build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_a_users_own_modules_do_not_shadow_ours(tmp_path):
    for name in FOLDERS:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    script = "from facereel import *; print(Video.__module__)"
    assert subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).startswith("facereel.")


def test_every_public_name_is_there_and_documented():
    manual = (ROOT / "docs/python.md").read_text()
    assert "Video" in dir(facereel) and not hasattr(facereel, "Nothing")
    assert [
        name for name in facereel.__all__ if name not in manual or not getattr(facereel, name)
    ] == []
