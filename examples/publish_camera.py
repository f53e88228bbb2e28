"""Play a file, over and over, to an RTSP server such as mediamtx, as a camera would.

python examples/publish_camera.py talk.mp4 rtsp://127.0.0.1:8554/door
"""

import sys
import time

import av

path, url = sys.argv[1:]
with av.open(url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as server:
    stream, began, played = None, time.monotonic(), 0
    while True:
        with av.open(path) as file:
            video = file.streams.video[0]
            stream = stream or server.add_stream_from_template(video)
            shift = played - (video.start_time or 0)
            for packet in file.demux(video):
                if packet.dts is not None:
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    played = max(played, packet.pts + (packet.duration or 1))
                    time.sleep(max(began + packet.dts * video.time_base - time.monotonic(), 0))
                    packet.stream = stream
                    server.mux(packet)
