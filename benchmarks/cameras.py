"""Live cameras: python benchmarks/cameras.py [capacity|outages|soak]. Needs mediamtx and ffmpeg."""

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
from material import COMMAND, MODELS, PORTRAIT
from peer import PeerLoop
from rig import Rig

from facereel import Frame, Watch

#: The warm-up covers the wait for a key frame.
WARM_UP_SECONDS, SECONDS = 11, 12
SOAK_SECONDS, SOAK_CAMERAS, SOAK_OUTAGES = 1200, 2, 104


def as_camera_would_send(folder: Path) -> Path:
    """With five times the clip's bit rate, and a key frame each second instead of one in all."""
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


def capacity(rig: Rig, heavier: Path) -> None:
    for clip, counts in ((PORTRAIT, (1, 8, 16, 32)), (heavier, (8, 16))):
        rig.stop_publishers()
        urls: list[str] = []
        for count in counts:
            urls += [rig.publish(clip, f"{clip.stem}{n}") for n in range(len(urls), count)]
            print(f"{count} of {clip.name}: {facereel_on(rig, urls)}", flush=True)
            if clip == PORTRAIT and count in (8, 16):
                print(f"  the peer loop, a thread each: {peer_on(urls)}", flush=True)


def outages(rig: Rig, clip: Path) -> None:
    """How soon results resume, with a key frame each second; and how soon the command exits."""
    command = [*COMMAND, "watch", rig.url(), "--weights", MODELS]
    failures = {
        "absent at the start": (lambda: None, lambda: rig.publish(clip)),
        "publisher gone": (rig.stop_publishers, lambda: rig.publish(clip)),
        "server killed": (rig.stop, lambda: (rig.start(), rig.publish(clip))),
        "server frozen": (lambda: rig.server.suspend(), lambda: rig.server.resume()),
    }
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        for name, (fail, mend) in failures.items():
            fail()
            time.sleep(9)
            mend()
            mended, downs = time.monotonic(), 0
            while "camera_up" not in (line := watch.stdout.readline()):
                downs += "camera_down" in line
            print(f"{name}: {downs} camera_down; back in {time.monotonic() - mended:.1f} s")
        rig.server.suspend()
        time.sleep(1)
        began = time.monotonic()
        watch.terminate()
        watch.wait()
        print(f"SIGTERM, with the server frozen: exit in {time.monotonic() - began:.1f} s")


def soak(rig: Rig, clip: Path) -> None:
    logging.getLogger("facereel").setLevel(logging.ERROR)
    watch = Watch(rig.url(), *[rig.url()] * (SOAK_CAMERAS - 1), fps=5, linger=1, weights=MODELS)
    kinds = Counter()
    loop = threading.Thread(target=lambda: kinds.update(event.kind for event in watch))
    loop.start()
    process, began = psutil.Process(), time.monotonic()
    for outage in range(1, SOAK_OUTAGES + 1):
        rig.publish(clip)
        time.sleep(max(began + outage * SOAK_SECONDS / SOAK_OUTAGES - time.monotonic(), 4))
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
            time.sleep(7)
        rig.stop()
        time.sleep(1.5)
        rig.start()
    watch.stop()
    loop.join()
    print(dict(kinds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", choices=["capacity", "outages", "soak"], nargs="?", default="capacity"
    )
    part = {"capacity": capacity, "outages": outages, "soak": soak}[parser.parse_args().part]
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.start()
        part(rig, as_camera_would_send(Path(folder)))


if __name__ == "__main__":
    main()
