"""Find a model's file: in the user's folder, then the cache, then at its maker's."""

import hashlib
import logging
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from facereel.weights.cache import cache_folder, write_atomically
from facereel.weights.catalogue import ModelSpec, Package
from facereel.weights.errors import MissingModelError

logger = logging.getLogger("facereel")

TIMEOUT_SECONDS = 20
PACKAGE_TIMEOUT_SECONDS = 300
WAYS_ROUND = {
    "detector": "choose another with --detector",
    "landmarks": "do without it with --no-landmarks",
    "recognizer": "do without it with --embed off",
    "objects": "give --objects a file of your own",
    "hands": "leave out --hands",
    "bodies": "choose another with --pose",
    "pose": "choose another with --pose",
}
Folder = str | os.PathLike[str] | None


def user_folder(folder: Folder = None) -> Path | None:
    chosen = folder or os.environ.get("FACEREEL_WEIGHTS")
    return Path(chosen).expanduser() if chosen else None


def find(spec: ModelSpec, folder: Folder = None) -> Path | None:
    """The file, if it is on this machine. The user's own copy may have any hash."""
    places = filter(None, (user_folder(folder), cache_folder() / "downloads"))
    complete = (place for place in places if all((place / f.file).is_file() for f in spec.files))
    return next((place / spec.file for place in complete), None)


def fetch(spec: ModelSpec, folder: Folder = None) -> Path:
    """The file, downloaded into the cache and checked if it is not here yet."""
    if path := find(spec, folder):
        return path
    *_, path = (_fetch_file(part, folder) for part in spec.files)
    return path


def _fetch_file(spec: ModelSpec, folder: Folder) -> Path:
    path = cache_folder() / "downloads" / spec.file
    routes: dict[str, Callable[[Path], Path]] = {"download": lambda to: _download(spec.url, to)}
    if (package := spec.package) and package.registry == "hub":
        routes = {"hub": lambda _: _download_from_hub(package), **routes}
    elif package:
        routes[package.registry] = lambda to: _download_package(package, to)

    logger.warning("downloading %s; licence: %s", spec.file, spec.licence)
    failures = []
    for name, route in routes.items():
        try:
            with tempfile.TemporaryDirectory() as scratch:
                content = _unpack(route(Path(scratch)), spec.file)
            if hashlib.sha256(content).hexdigest() != spec.sha256:
                raise ValueError
        except ValueError:
            failures.append(f"{name}: the file is not the expected one")
        except Exception as error:  # Each client and archive format fails in its own ways.
            # Only the kind of failure: the text can hold a proxy's address and password.
            failures.append(f"{name}: {type(error).__name__}")
        else:
            write_atomically(path, content)
            return path
    raise MissingModelError(
        f"the {spec.role} model {spec.file} is missing and could not be fetched "
        f"({'; '.join(failures)}). Get it from {spec.url} and put it, under that name, in "
        f"{user_folder(folder) or path.parent}. With run, you can {WAYS_ROUND[spec.role]}."
    )


def _download(url: str, folder: Path) -> Path:
    import pooch

    path = folder / f"download{PurePosixPath(url.partition('?')[0]).suffix}"
    download = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT_SECONDS)
    download(url, str(path), None)
    return path


def _download_from_hub(package: Package) -> Path:
    """Hugging Face's client knows the user's mirror, and may have the file already."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    repository, _, file = package.requirement.rpartition("/")
    return Path(hf_hub_download(repository, file, token=False))


def _download_package(package: Package, folder: Path) -> Path:
    """Use the user's own client, which knows their mirror. Nothing is installed or run."""
    if package.registry == "npm":
        command = [shutil.which("npm") or "npm", "pack", "--ignore-scripts", "--fetch-retries=0"]
    else:
        # The model is the same in every wheel, so name one that exists.
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--retries=0"]
        command += ["--only-binary=:all:", "--platform=manylinux_2_28_x86_64"]
        command += ["--python-version=3.11"]
    subprocess.run(
        [*command, package.requirement],
        cwd=folder,
        check=True,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=PACKAGE_TIMEOUT_SECONDS,
    )
    (archive,) = folder.iterdir()
    return archive


def _unpack(path: Path, file: str) -> bytes:
    """The download itself or, from an archive, the member called ``file``."""
    if path.suffix in (".zip", ".whl"):
        with zipfile.ZipFile(path) as archive:
            (name,) = (name for name in archive.namelist() if PurePosixPath(name).name == file)
            return archive.read(name)
    if path.suffix == ".tgz":
        with tarfile.open(path) as package:
            (member,) = (entry for entry in package if PurePosixPath(entry.name).name == file)
            content = package.extractfile(member)
            return content.read() if content else b""
    return path.read_bytes()
