"""A mediamtx server on loopback, with files published to it as cameras."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

PUBLISHER = Path(__file__).parents[1] / "examples/publish_camera.py"
OTHER_PROTOCOLS = ("rtmp", "hls", "webrtc", "srt")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _end(process: psutil.Popen) -> None:
    if process.poll() is None:
        process.kill()
    process.wait()


class Rig:
    def __init__(self, folder: Path) -> None:
        self.port, self._folder = free_port(), folder
        self.server: psutil.Popen | None = None
        self.publishers: list[psutil.Popen] = []

    def start(self, **settings: Any) -> None:
        config = {"rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"]}
        config |= dict.fromkeys(OTHER_PROTOCOLS, False) | {"paths": {"all_others": {}}}
        (path := self._folder / "mediamtx.yml").write_text(json.dumps(config | settings))
        self.server = psutil.Popen(["mediamtx", path], stdout=subprocess.DEVNULL, cwd=self._folder)
        while self.server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise RuntimeError("mediamtx refused its settings")

    def url(self, name: str = "cam") -> str:
        return f"rtsp://127.0.0.1:{self.port}/{name}"

    def publish(self, clip: Path, name: str = "cam") -> str:
        command = [sys.executable, PUBLISHER, clip, self.url(name)]
        self.publishers.append(psutil.Popen(command, stderr=subprocess.DEVNULL))
        self._wait_until_published(name)
        return self.url(name)

    def _wait_until_published(self, name: str) -> None:
        while self.publishers[-1].poll() is None:
            with socket.create_connection(("127.0.0.1", self.port)) as connection:
                connection.sendall(
                    f"DESCRIBE {self.url(name)} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode()
                )
                if b" 404 " not in connection.recv(99):
                    return
            time.sleep(0.02)
        raise RuntimeError(f"{name} could not be published")

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in (self.server, *self.publishers))

    def stop_publishers(self) -> None:
        while self.publishers:
            _end(self.publishers.pop())

    def stop(self) -> None:
        if self.server:
            _end(self.server)
        self.server = None
        self.stop_publishers()

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
