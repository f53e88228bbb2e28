"""Drive an avatar over OSC from the largest face: python avatar_osc.py VIDEO [PORT]

Needs python-osc. Sends /head (yaw, pitch and roll in degrees) and /open (right eye, left eye
and mouth, from 0 to 1) to this machine, at the pace of the video.
"""

import sys
import time

import numpy as np
from pythonosc.udp_client import SimpleUDPClient

from facereel import Detect, Landmarks, Smooth, Track, Video

SHUT, WIDE_OPEN = np.array([0.15, 0.15, 0.02]), np.array([0.35, 0.35, 0.6])

avatar = SimpleUDPClient("127.0.0.1", int(sys.argv[2]) if sys.argv[2:] else 9000)
started = None
for frame in Video(sys.argv[1]) | Detect() | Track() | Landmarks() | Smooth():
    started = started or time.monotonic()
    time.sleep(max(started + frame.time - time.monotonic(), 0))
    if faces := frame.faces[frame.faces.has_mesh]:
        face = max(faces, key=lambda face: face.box[2] - face.box[0])
        avatar.send_message("/head", face.pose.tolist())
        avatar.send_message(
            "/open", ((face.openness - SHUT) / (WIDE_OPEN - SHUT)).clip(0, 1).tolist()
        )
