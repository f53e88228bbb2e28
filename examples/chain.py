"""Print each frame's faces, then where the time went: python chain.py VIDEO"""

import sys

from facereel import Align, Detect, Embed, Landmarks, Video

chain = Video(sys.argv[1]) | Detect() | Landmarks() | Align() | Embed()
for frame in chain:
    print(f"{frame.time:.2f} s", frame.faces.boxes.round().tolist(), frame.faces.embeddings.shape)
print(chain.stats)
