"""Live cameras: python benchmarks/cameras.py [capacity] [soak]. Needs mediamtx and ffmpeg."""

import argparse
import logging
import subprocess
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from material import MODELS, PORTRAIT
from peer import PeerLoop
from rig import Rig

from facereel import Frame, Watch

WARM_UP_SECONDS, SECONDS = 6, 15
SOAK_SECONDS, SOAK_CAMERAS, SOAK_OUTAGES = 1200, 2, 104


def as_camera_would_send(folder: Path) -> Path:
    """The clip has one key frame in all. Cameras send one every second or two."""
    path = folder / "camera.mp4"
    settings = ["-an", "-g", "30", "-bf", "0", "-b:v", "2M", "-preset", "veryfast"]
    subprocess.run(
        ["ffmpeg", "-nostdin", "-v", "error", "-i", PORTRAIT, *settings, path], check=True
    )
    return path


def facereel_on(rig: Rig, urls: list[str]) -> str:
    watch = Watch(*urls, skip_quiet=False, weights=MODELS)
    counts, delays, marks = Counter(), [], []
    began = time.monotonic() + WARM_UP_SECONDS
    for entry in watch.chain.events():
        if (now := time.monotonic()) > began and isinstance(entry, Frame):
            counts[entry.source] += 1
            delays.append(time.time() - entry.received)
            if not marks or now > began + SECONDS:
                dropped = sum(status.dropped for status in watch.cameras.status().values())
                marks.append(np.array([time.process_time(), rig.cpu_seconds(), dropped]))
            if now > began + SECONDS:
                break
    own, others, dropped = marks[1] - marks[0]
    first, second = (1000 * np.quantile(half, 0.99) for half in np.array_split(delays, 2))
    slowest = min(counts[name] for name in watch.cameras.status()) / SECONDS
    return (
        f"slowest camera {slowest:.1f} fps, {dropped:.0f} dropped, p99 {first:.0f} then "
        f"{second:.0f} ms; cores: {own / SECONDS:.2f}, and {others / SECONDS:.2f} to publish"
    )


def peer_on(urls: list[str]) -> str:
    counts = Counter()
    loops = [PeerLoop.on_cpu(MODELS) for _ in urls]
    began = time.monotonic() + WARM_UP_SECONDS

    def follow(loop: PeerLoop, url: str) -> None:
        for _ in loop.run(url):
            if (now := time.monotonic()) > began + SECONDS:
                return
            counts[url] += now > began

    threads = [threading.Thread(target=follow, args=each) for each in zip(loops, urls, strict=True)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return f"mean {counts.total() / len(urls) / SECONDS:.1f} fps"


def capacity(rig: Rig, clip: Path) -> None:
    urls: list[str] = []
    for count in (1, 8, 16, 32):
        urls += [rig.publish(clip, f"cam{number}") for number in range(len(urls), count)]
        print(f"{count} cameras: {facereel_on(rig, urls)}", flush=True)
        if count in (8, 16):
            print(f"  the peer loop, a thread each: {peer_on(urls)}", flush=True)


def soak(rig: Rig, clip: Path) -> None:
    logging.getLogger("facereel").setLevel(logging.ERROR)
    watch = Watch(rig.url(), *[rig.url()] * (SOAK_CAMERAS - 1), fps=5, linger=1, weights=MODELS)
    kinds = Counter()
    loop = threading.Thread(target=lambda: kinds.update(event.kind for event in watch))
    loop.start()
    process, began = psutil.Process(), time.monotonic()
    for outage in range(1, SOAK_OUTAGES + 1):
        rig.publish(clip)
        time.sleep(max(began + outage * SOAK_SECONDS / SOAK_OUTAGES - time.monotonic(), 5))
        if outage % 13 == 0:
            connections = sum(status.connections for status in watch.cameras.status().values())
            print(
                f"{time.monotonic() - began:5.0f} s, {connections} connections: "
                f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_threads()} threads, "
                f"{process.num_fds()} descriptors",
                flush=True,
            )
        if outage % 3 == 0:
            rig.server.suspend()
            time.sleep(5)
        rig.stop()
        time.sleep(1.5)
        rig.start()
    watch.stop()
    loop.join()
    print(dict(kinds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["capacity", "soak"], nargs="?", default="capacity")
    part = {"capacity": capacity, "soak": soak}[parser.parse_args().part]
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.start()
        part(rig, as_camera_would_send(Path(folder)))


if __name__ == "__main__":
    main()
