"""Where the benchmarks find their weights and clips."""

import math
import os
import sys
from pathlib import Path

import av

DATA = Path(os.environ.get("FACEREEL_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve()
COMMAND = [sys.executable, "-m", "facereel"]
MODELS = DATA / "models"
PORTRAIT = DATA / "video/portrait_720p.mp4"
STREET = DATA / "video/street_crowd_1080p.mp4"


def looped(clip: Path, folder: Path, frames: int) -> Path:
    """The clip repeated, without re-encoding, until it has at least that many frames."""
    path = folder / f"{clip.stem}-{frames}.mp4"
    with av.open(str(clip)) as source, av.open(str(path), "w") as output:
        stream = source.streams.video[0]
        copy = output.add_stream_from_template(stream)
        packets = [packet for packet in source.demux(stream) if packet.size]
        length = sum(packet.duration or 0 for packet in packets)
        for repeat in range(math.ceil(frames / len(packets))):
            for original in packets:
                packet = av.Packet(bytes(original))
                packet.pts, packet.dts = (t + repeat * length for t in (original.pts, original.dts))
                packet.duration, packet.is_keyframe = original.duration, original.is_keyframe
                packet.time_base, packet.stream = stream.time_base, copy
                output.mux(packet)
    return path
