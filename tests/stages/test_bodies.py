"""Hands and poses against MediaPipe's outputs and COCO's labels, and linking them to faces."""

import json
import subprocess

import av
import cv2
import lap
import numpy as np
import pandas as pd
import pytest
from coco_people import labelled_frames
from commands import COMMAND
from hypothesis import given
from hypothesis import strategies as st

from facereel import ChainError, Detect, Faces, Frames, ModelError, Track, Video, Write, analyse
from facereel.jobs.run import scene_stages
from facereel.stages.body.assembly import openpose
from facereel.stages.body.blazepose import BlazePose
from facereel.stages.body.hands import Hands
from facereel.stages.body.link import Link
from facereel.stages.body.openpose import OpenPose
from facereel.stages.body.skeletons import OPENPOSE
from facereel.stages.detections import Detections
from facereel.stages.frame import Frame
from facereel.stages.output.records import frame_record

COCO_NAMES = ["nose"] + [
    f"{side}_{part}"
    for part in "eye ear shoulder elbow wrist hip knee ankle".split()
    for side in ("left", "right")
]
COCO_SIGMAS = np.repeat([26, 25, 35, 79, 72, 62, 107, 87, 89], 2)[1:] / 1000
#: As published with the network: two joints, and the first of their field's channels.
LIMB_CHANNELS = np.array(
    """1 2 12  1 5 20  2 3 14  3 4 16  5 6 22  6 7 24  1 8 0  8 9 2  9 10 4  1 11 6  11 12 8
    12 13 10  1 0 28  0 14 30  14 16 34  0 15 32  15 17 36  2 16 18  5 17 26""".split(),
    int,
).reshape(-1, 3)
#: A standing figure, in cells.
FIGURE = np.array(
    """8 5  8 9  5 9  3 13  2 17  11 9  13 13  14 17  6 17  6 22  6 27  10 17  10 22  10 27
    6 3  10 3  4 4  12 4""".split(),
    int,
).reshape(-1, 2)


@pytest.mark.parametrize(("stage", "part"), [(Hands, "hands"), (BlazePose, "poses")])
def test_landmarks_are_within_three_percent_of_mediapipes(data, stage, part):
    reference = json.loads((data / "images/mediapipe/reference_mediapipe_0.10.21.json").read_text())
    errors, surplus = [], 0
    for frame in Video([data / name for name in reference]) | stage():
        entry, ours = reference[frame.path.relative_to(data).as_posix()], frame.parts[part]
        theirs = entry["hands_lite"] if part == "hands" else entry["pose_lite"]
        surplus += len(ours) - len(theirs)
        for each in theirs:
            points = np.array(each["landmarks"] if part == "hands" else each)[:, :3]
            points *= (frame.width, frame.height, frame.width)
            distances = np.linalg.norm(ours.keypoints - points[:, :2], axis=2).mean(axis=1)
            row = distances.argmin()
            # The landmarks' own extent, which is smaller than the model's region.
            extent = np.ptp(points[:, :2], axis=0).max()
            errors.append(distances[row] / extent)
            assert np.abs(ours.depths[row] - points[:, 2]).mean() < 0.15 * extent
            if part == "hands":  # MediaPipe takes every picture to be mirrored.
                assert {ours.handedness[row], each["handedness"].lower()} == {"left", "right"}
    assert len(errors) >= 10 and max(errors) < 0.03 and surplus <= 2


def test_a_hand_is_called_what_the_skeleton_calls_its_wrist(data):
    frame = analyse(data / "images/mediapipe/pose.jpg", hands=True, pose="blazepose", embed="off")
    (body,) = frame.poses
    assert sorted(frame.hands.handedness) == ["left", "right"]
    for hand in frame.hands:
        wrist = body.named_keypoints[f"{hand.handedness}_wrist"]
        assert np.linalg.norm(hand.named_keypoints["wrist"] - wrist) < 40


def test_following_keeps_hands_that_the_detector_loses(data):
    clip = data / "video/intel/asl_gestures/book.mkv"
    alone, followed = (
        np.array([len(frame.hands) for frame in Video(clip, end=2.5) | Hands(follow=follow)])
        for follow in (False, True)
    )
    assert (followed >= alone).all() and followed.sum() > 1.2 * alone.sum() and followed.max() == 2


@pytest.mark.parametrize("stage", [Hands, BlazePose])
def test_following_lets_go_of_what_has_left(data, stage):
    (frame,) = Video(data / "images/mediapipe/pose.jpg")
    pictures = [frame.image, frame.image, np.full_like(frame.image, 90)]
    counts = [sum(map(len, f.parts.values())) for f in Frames(pictures, fps=25) | stage()]
    assert counts[0] == counts[1] > 0 == counts[2]


@pytest.mark.parametrize("file", [None, "lightweight_openpose.onnx"])
def test_openpose_puts_keypoints_on_the_right_person(data, file):
    right = visible = 0
    stage = OpenPose(data / "models" / file if file else "openpose")
    for frame, labels in labelled_frames(data / "images/coco", stage):
        truth = np.reshape([label["keypoints"] for label in labels], (-1, 1, 17, 3))
        areas = np.reshape([label["area"] for label in labels], (-1, 1, 1))
        ours = frame.poses.keypoints[:, list(map(OPENPOSE.names.index, COCO_NAMES))]
        similarity = np.exp(-((truth[..., :2] - ours) ** 2).sum(-1) / (8 * areas * COCO_SIGMAS**2))
        counts = ((similarity >= 0.5) & (truth[..., 2] == 2)).sum(axis=2)
        right -= lap.lapjv(-counts.astype(float), True)[0]
        visible += (truth[..., 2] == 2).sum()
    assert visible == 164 and right / visible >= 0.8


def maps_of(people, shape=(64, 180)):
    """The ideal heatmaps and fields of people (N, 18, 2), where NaN is a hidden joint."""
    cells = np.dstack(np.indices(shape)[::-1])
    heatmaps, fields = np.zeros((19, *shape), np.float32), np.zeros((38, *shape), np.float32)
    for person in people:
        heat = np.exp(-((cells - person[:, None, None]) ** 2).sum(-1) / 2)
        heatmaps[:18] = np.fmax(heatmaps[:18], heat)
        for start, end, channel in LIMB_CHANNELS:
            length = np.linalg.norm(span := person[end] - person[start])
            offsets, (x, y) = cells - person[start], span / length
            along, aside = offsets @ (x, y), offsets @ (-y, x)
            near = (along > -1) & (along < length + 1) & (np.abs(aside) < 1.2)
            fields[channel, near], fields[channel + 1, near] = x, y
    return [fields[None], heatmaps[None]]


@given(st.integers(0, 20), st.integers(0, 9999))
def test_openpose_round_trip(count, seed):
    random = np.random.default_rng(seed)
    places = random.permutation(20)[:count]
    corners = np.stack([places % 10 * 18, places // 10 * 32], axis=1)
    people = FIGURE + corners[:, None] + random.uniform(0, 1, (count, 18, 2))
    people[::3, [0, 14, 15]] = np.nan  # Seen from behind: the ears hang on the shoulders alone.
    people[1::3, [3, 4]] = np.nan
    found = openpose(maps_of(people), (1440, 512))
    assert len(found) == count
    for person in (people + 0.5) * 8:
        row = np.linalg.norm(found.keypoints[:, 1] - person[1], axis=1).argmin()
        assert np.allclose(found.keypoints[row], person, atol=1, equal_nan=True)


def test_openpose_bears_noise_and_refuses_other_outputs(data):
    noise = np.random.default_rng(0).uniform(-1, 1, (1, 57, 40, 60)).astype(np.float32)
    assert np.isfinite(openpose([noise[:, :38], noise[:, 38:]], (480, 320)).boxes).all()
    with pytest.raises(ModelError, match=r"\(1, 19, rows, columns\).*\(1, 84, 8400\)"):
        OpenPose(data / "models/yolov8n.onnx").open()


def test_heatmaps_are_drawn_where_the_joints_are(data):
    (frame,) = Video(data / "images/coco/000000000785.jpg") | OpenPose(keep_maps=True)
    x, y = frame.poses.keypoints[0].round().astype(int).T
    frame.poses, frame.image = frame.poses[:0], np.zeros_like(frame.image)
    glow = frame.annotated().min(axis=2)
    assert np.median(glow[y, x]) > 100 and np.median(glow) < 10


class Script(Track):
    """Tracks the faces of a script, in which each frame has (x, name) faces and x bodies.

    A name of None is a stranger, and "?" is a face too poor to judge.
    """

    needs = {}  # noqa: RUF012
    gives = frozenset({"tracks", "objects"})

    def __init__(self, script):
        super().__init__()
        self.script = script

    def process(self, frames):
        for frame in frames:
            faces, bodies = self.script[frame.index]
            boxes = [[x - 10, 10, x + 10, 30] for x, _ in faces]
            frame.faces = Faces.from_detections(
                boxes, [1] * len(boxes), np.zeros((len(boxes), 6, 2))
            )
            frame.faces.names = np.array(
                [None if name == "?" else name for _, name in faces], object
            )
            known = {None: "unknown", "?": "unsure"}
            frame.faces.identities = np.array(
                [known.get(name, "named") for _, name in faces], object
            )
            frame.objects = Detections(
                [[x - 40, 0, x + 40, 150] for x in bodies],
                [1] * len(bodies),
                labels=["person"] * len(bodies),
            )
        return super().process(frames)


def names_on_bodies(*script):
    pictures = Frames([np.zeros((160, 640, 3), np.uint8)] * len(script), fps=10)
    chain = pictures | Script(script) | Track(of="objects") | Link()
    return [frame.objects.names.tolist() for frame in chain]


def test_a_name_follows_the_body_while_the_face_is_hidden():
    walking = [([], [100 + 5 * step, 400]) for step in range(1, 20)]
    assert names_on_bodies(([(100, "Ada")], [100, 400]), *walking) == [["Ada", None]] * 20


def test_overlapping_bodies_get_their_own_faces():
    assert names_on_bodies(([(125, "Bo"), (100, "Ada")], [100, 125])) == [["Ada", "Bo"]]


def test_a_name_leaves_a_body_when_it_turns_up_on_another_or_a_new_face_appears():
    bodies = [100, 400]
    script = [([(100, "Ada")], bodies), ([(400, "Ada")], bodies), ([(400, None)], bodies)]
    assert names_on_bodies(*script) == [["Ada", None], [None, "Ada"], [None, None]]


def test_a_new_face_too_poor_to_judge_leaves_the_name_but_the_same_face_withdraws_it():
    named, hidden, poor = ([(100, "Ada")], [100]), ([], [100]), ([(100, "?")], [100])
    assert names_on_bodies(named, *[hidden] * 15, poor)[-1] == ["Ada"]
    assert names_on_bodies(named, poor)[-1] == [None]


def test_a_body_keeps_its_face_when_another_passes_over_it():
    assert names_on_bodies(([(110, "Ada")], [100]), ([(110, "Ada"), (98, "Bo")], [100]))[1] == [
        "Ada"
    ]


def test_an_object_keeps_to_its_class():
    def swap(frame):
        frame.objects = Detections([[0, 0, 9, 9]] * 2, [1, 1], classes=np.roll([3, 5], frame.index))

    pictures = Frames([np.zeros((32, 32, 3), np.uint8)] * 2, fps=10)
    tracker = Track(of="objects")
    tracker.needs = {}
    assert [f.objects.tracks.tolist() for f in pictures | swap | tracker] == [[1, 2], [2, 1]]


def test_wrong_orders_and_options_are_refused():
    with pytest.raises(ChainError, match=r"Track\(hands\) needs hands: add Hands\(\)"):
        Video("a.mp4") | Track(of="hands")
    with pytest.raises(ChainError, match="Link must come after OpenPose"):
        Video("a.mp4") | Detect() | Track() | Link() | OpenPose()
    with pytest.raises(ValueError, match="needs --pose openpose"):
        scene_stages(pose="blazepose", pose_maps=True)
    with pytest.raises(ValueError, match="no pose model is called 'blazpose'"):
        scene_stages(pose="blazpose")


def test_a_users_own_objects_field_stays_until_a_stage_needs_the_name():
    frame = Frame("a", 0, 0, 0.0, np.zeros((8, 8, 3), np.uint8), extra={"objects": 3, "kind": "x"})
    assert frame_record(frame)["objects"] == 3 and "poses" not in frame_record(frame)
    frame.objects = Detections()
    with pytest.raises(ValueError, match="'objects' is already a field"):
        frame_record(frame)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_tables_have_a_row_for_each_result(data, tmp_path, suffix):
    pictures = [
        np.zeros((64, 64, 3), np.uint8),
        data / "images/coco/000000000785.jpg",
        data / "images/mediapipe/pose.jpg",
    ]
    stages = scene_stages(objects=data / "models/yolov8n.onnx", pose="openpose", hands=True)
    frames = list(
        Video(*pictures, parallel=1) | Detect() | Track() | stages | Write(tmp_path / f"t.{suffix}")
    )
    table = getattr(pd, f"read_{suffix}")(tmp_path / f"t.{suffix}")
    for kind in ("face", "object", "pose", "hand"):
        assert (table.kind == kind).sum() == sum(len(getattr(f, f"{kind}s")) for f in frames) > 0
    assert "person" in set(table.label) and set(table.handedness.dropna()) == {"left", "right"}


def test_one_command_gives_everything_and_names_the_body(data, tmp_path):
    clip = data / "video/intel/asl_gestures/book.mkv"
    (tmp_path / "people").mkdir()
    cv2.imwrite(str(tmp_path / "people/Signer.png"), next(iter(Video(clip))).image[..., ::-1])
    command = [*COMMAND, "run", clip, "--fps", "5", "--hands", "--pose", "blazepose"]
    command += ["--objects", data / "models/yolov8n.onnx", "--gallery", tmp_path / "people"]
    output = subprocess.check_output([*command, "--render", tmp_path / "out.mp4"])
    records = [json.loads(line) for line in output.splitlines()]
    for record in records:
        (face,), (pose,) = record["faces"], record["poses"]
        (person,) = [found for found in record["objects"] if "face_track" in found]
        assert person["label"] == "person"
        assert person["name"] == pose["name"] == face["name"] == "Signer"
        assert person["face_track"] == pose["face_track"] == face["track"]
        assert person["track"] == pose["track"] == 1
        assert np.allclose(pose["keypoints"]["nose"][:2], face["keypoints"][2], atol=20)
    assert max(len(record["hands"]) for record in records) == 2

    with av.open(str(tmp_path / "out.mp4")) as video:
        drawn = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    x, y, _ = map(round, records[0]["poses"][0]["keypoints"]["left_elbow"])
    original = next(iter(Video(clip))).image
    assert (
        len(drawn) == len(records)
        and np.abs(drawn[0][y, x] - original[y, x].astype(int)).max() > 60
    )
