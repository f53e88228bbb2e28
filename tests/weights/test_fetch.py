import hashlib
import io
import shutil
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from facereel.weights import MissingModelError, ModelSpec
from facereel.weights.catalogue import CATALOGUE, Package, file_sha256
from facereel.weights.fetch import fetch

CONTENT = b"the weights"


@pytest.fixture
def spec(tmp_path, monkeypatch):
    """A model whose maker is a local server of ``tmp_path / "site"``."""
    monkeypatch.setenv("FACEREEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("FACEREEL_WEIGHTS")
    (tmp_path / "site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/m.onnx?generation=1"
        sha256 = hashlib.sha256(CONTENT).hexdigest()
        yield ModelSpec("m", "recognizer", "m.onnx", None, url, sha256, "research only")
        server.shutdown()


def test_a_download_states_its_licence_and_happens_once(spec, tmp_path, caplog):
    (tmp_path / "site/m.onnx").write_bytes(CONTENT)
    assert fetch(spec).read_bytes() == CONTENT
    assert "research only" in caplog.text
    (tmp_path / "site/m.onnx").unlink()
    assert fetch(spec).read_bytes() == CONTENT


def test_a_model_is_taken_out_of_its_makers_archive(spec, tmp_path):
    with zipfile.ZipFile(tmp_path / "site/pack.zip", "w") as archive:
        archive.writestr("pack/other.onnx", "other")
        archive.writestr("pack/m.onnx", CONTENT)
    assert fetch(replace(spec, url=spec.url.replace("m.onnx", "pack.zip"))).read_bytes() == CONTENT


def test_an_openvino_model_comes_with_its_weights(spec, tmp_path):
    (tmp_path / "site/m.xml").write_bytes(CONTENT)
    (tmp_path / "site/m.bin").write_bytes(b"bin")
    url, sha256 = (
        spec.url.replace("m.onnx?generation=1", "m.xml"),
        hashlib.sha256(b"bin").hexdigest(),
    )
    path = fetch(replace(spec, file="m.xml", url=url, bin_sha256=sha256))
    assert (path.read_bytes(), path.with_suffix(".bin").read_bytes()) == (CONTENT, b"bin")


def test_a_wrong_download_is_not_kept(spec, tmp_path):
    (tmp_path / "site/m.onnx").write_bytes(b"something else")
    with pytest.raises(MissingModelError, match="not the expected one"):
        fetch(spec)
    assert not (tmp_path / "cache").exists()


def test_a_missing_model_says_where_to_get_it_and_how_to_do_without(spec, tmp_path):
    with pytest.raises(MissingModelError) as caught:
        fetch(spec, tmp_path / "mine")
    message = str(caught.value)
    assert all(part in message for part in (spec.url, str(tmp_path / "mine"), "--embed off"))
    assert "\n" not in message


def test_the_users_own_copy_wins_whatever_its_hash(spec, tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"fine-tuned")
    assert fetch(spec, tmp_path) == tmp_path / "m.onnx"


def test_the_makers_wheel_stands_in_for_an_unreachable_address(spec, tmp_path, monkeypatch):
    pytest.importorskip("pip")
    with zipfile.ZipFile(tmp_path / "site/maker-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("maker/m.onnx", CONTENT)
        wheel.writestr(
            "maker-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: maker\nVersion: 1.0\n"
        )
        wheel.writestr("maker-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "site"))
    assert fetch(replace(spec, package=Package("pip", "maker==1.0"))).read_bytes() == CONTENT


def test_so_does_the_makers_npm_package(spec, tmp_path):
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    files = {
        "package/m.onnx": CONTENT,
        "package/package.json": b'{"name": "m", "version": "1.0.0"}',
    }
    with tarfile.open(tmp_path / "m.tgz", "w:gz") as package:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            package.addfile(member, io.BytesIO(content))
    assert (
        fetch(replace(spec, package=Package("npm", str(tmp_path / "m.tgz")))).read_bytes()
        == CONTENT
    )


AT_HAND = "full short front back yunet mesh mobilefacenet palm hand body blazepose openpose"


@pytest.mark.parametrize("name", AT_HAND.split())
def test_catalogue_hashes_are_those_of_the_makers_files(data, name):
    for part in CATALOGUE[name].files:
        assert file_sha256(data / "models" / part.file) == part.sha256
