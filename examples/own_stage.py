"""Add a column of your own, and keep only frames with faces: python own_stage.py VIDEO OUT.csv"""

import sys

from facereel import Align, Detect, Filter, Frame, Stage, Video, Write


class Brightness(Stage[Frame]):
    needs = {"aligned crops": "add Align() before it"}  # noqa: RUF012
    batch_size = 8

    def process(self, frames: list[Frame]) -> None:
        for frame in frames:
            frame.faces["brightness"] = frame.faces.crops.mean(axis=(1, 2, 3))


def drop_small_faces(frame: Frame) -> None:
    widths = frame.faces.boxes[:, 2] - frame.faces.boxes[:, 0]
    frame.faces = frame.faces[widths >= 64]


faces = Video(sys.argv[1], fps=5) | Detect() | drop_small_faces | Filter(lambda frame: frame.faces)
print((faces | Align() | Brightness() | Write(sys.argv[2])).run())
