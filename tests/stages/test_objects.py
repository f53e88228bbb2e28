"""Object detectors: each decoder by round trip, and the real networks against COCO's labels."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from coco_people import people_found
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

from facereel import Detect, ModelError, Video
from facereel.stages.detections import Detections
from facereel.stages.geometry import corners, iou
from facereel.stages.objects.darknet import yolov2
from facereel.stages.objects.detect import Objects
from facereel.stages.objects.detr import detr
from facereel.stages.objects.mediapipe import mediapipe_ssd
from facereel.stages.objects.own_model import Model
from facereel.stages.objects.ultralytics import yolov5, yolov8
from facereel.stages.output.records import frame_record

LC_ANCHORS = [0.076, 0.259, 0.163, 0.414, 0.235, 0.703, 0.427, 0.716, 0.748, 0.857]
SIZE = (384, 192)
CLASSES = 3
seeds = st.integers(0, 9999)


def scene(seed):
    """Up to eight boxes, as centre and size, that do not touch; with scores and classes."""
    random = np.random.default_rng(seed)
    places = random.permutation(8)[: random.integers(0, 9)]
    centres = np.stack([places % 4, places // 4], axis=1) * 96 + 48
    boxes = np.hstack(
        [centres + random.uniform(-9, 9, centres.shape), random.uniform(30, 70, centres.shape)]
    )
    scores = np.sort(random.uniform(0.75, 0.99, len(boxes)))[::-1]
    return boxes, scores, random.integers(0, CLASSES, len(boxes))


def logit(chance):
    return np.log(chance / (1 - chance))


def assert_recovered(found, boxes, scores, classes=None):
    assert len(found) == len(boxes)
    assert np.allclose(found.boxes, corners(boxes), atol=0.01)
    assert np.allclose(found.scores, scores, atol=1e-4)
    assert classes is None or found.classes.tolist() == classes.tolist()


@given(seeds, st.booleans())
def test_yolov2_round_trip(seed, channels_first):
    boxes, scores, classes = scene(seed)
    anchors = np.array([(1.0, 2.0), (3.0, 1.5)])
    grid = np.full((6, 12, 2, 5 + CLASSES), -20, np.float32)
    for number, (box, score, kind) in enumerate(zip(boxes / 32, scores, classes, strict=True)):
        cell = grid[int(box[1]), int(box[0]), number % 2]
        cell[:5] = *logit(box[:2] % 1), *np.log(box[2:] / anchors[number % 2]), logit(score)
        cell[5 + kind] = 20
    raw = grid.reshape(1, 6, 12, -1)
    raw = raw.transpose(0, 3, 1, 2) if channels_first else raw
    assert_recovered(yolov2([raw], SIZE, anchors=anchors), boxes, scores, classes)


@given(seeds, st.sampled_from([5, 8]))
def test_ultralytics_round_trip_suppresses_repeats(seed, version):
    boxes, scores, classes = scene(seed)
    rows = np.zeros((1512 * (3 if version == 5 else 1), 4 + CLASSES), np.float32)
    places = np.random.default_rng(seed).permutation(len(rows))[: 2 * len(boxes)].reshape(2, -1)
    for where, shift, share in zip(places, (0, 2), (1, 0.7), strict=True):
        rows[where, :4], rows[where, 4 + classes] = boxes + shift, scores * share
    if version == 8:
        found = yolov8([rows.T[None]], SIZE)
    else:
        rows[:, 4:] /= 0.995
        found = yolov5([np.insert(rows, 4, 0.995, axis=1)[None]], SIZE)
    assert_recovered(found, boxes, scores, classes)


def test_objects_of_different_classes_do_not_suppress_each_other():
    raw = np.zeros((1, 4 + CLASSES, 1512), np.float32)
    raw[0, :4, :2], raw[0, [4, 5], [0, 1]] = 50, (0.9, 0.8)
    assert yolov8([raw], SIZE).classes.tolist() == [0, 1]


@given(seeds)
def test_detr_round_trip(seed):
    boxes, scores, classes = scene(seed)
    logits, shares = np.full((20, CLASSES + 1), -30.0), np.full((20, 4), 0.5)
    logits[:, -1] = 0
    queries = np.random.default_rng(seed).permutation(20)[: len(boxes)]
    logits[queries, classes], shares[queries] = logit(scores), boxes / np.tile(SIZE, 2)
    assert_recovered(detr([logits[None], shares[None]], SIZE), boxes, scores, classes)


@given(
    seeds,
    st.sampled_from([(6, [(4, 1)]), (7, [(8, 2), (16, 6)]), (4, [(8, 2), (16, 2), (32, 6)])]),
)
def test_mediapipe_round_trip_for_faces_palms_and_bodies(seed, network):
    count, grids = network
    boxes, scores, _ = scene(seed)
    centres = np.concatenate(
        [
            (np.indices((192 // stride, 384 // stride))[::-1].reshape(2, -1).T.repeat(n, 0) + 0.5)
            * stride
            for stride, n in grids
        ]
    )
    random = np.random.default_rng(seed)
    rows, points = (
        random.permutation(len(centres))[: len(boxes)],
        random.uniform(0, 192, (len(boxes), count, 2)),
    )
    offsets, logits = np.zeros((len(centres), 2 + count, 2)), np.full((len(centres), 1), -9.0)
    offsets[rows, 0], offsets[rows, 1] = boxes[:, :2] - centres[rows], boxes[:, 2:]
    offsets[rows, 2:], logits[rows, 0] = points - centres[rows, None], logit(scores)
    found = mediapipe_ssd([offsets.reshape(1, len(centres), -1), logits[None]], SIZE)
    assert_recovered(found, boxes, scores)
    assert np.allclose(found.keypoints, points, atol=0.01)


def test_yolov8_finds_the_people(data):
    hits, reported = people_found(data / "images/coco", Objects(data / "models/yolov8n.onnx"))
    assert hits >= 13 and reported <= 16


def test_yolov2_finds_people(data):
    stage = Objects(data / "models/yolo_lc_192.tflite", anchors=LC_ANCHORS, labels=["person"])
    hits, reported = people_found(data / "images/coco", stage)
    assert hits >= 9 and reported <= 24


def test_a_yolo_without_its_padding_finds_what_the_whole_square_does(data, street):
    path, options = data / "models/yolov8n.onnx", {"precision": "f32"}
    stage = Objects(path, **options)
    (small,) = Video(street, end=0.01) | stage
    (square,) = Video(street, end=0.01) | Model(path, yolov8, padding=114, **options)
    assert stage.input_size((1920, 1080)) == (640, 352)
    sure = square.objects[square.objects.scores > 0.6]
    overlaps = iou(sure.boxes[:, None], small.objects.boxes)
    assert len(sure) >= 4 and overlaps.max(axis=1).min() > 0.85
    assert (small.objects.labels[overlaps.argmax(axis=1)] == sure.labels).all()


def test_the_ssd_post_processor_reproduces_googles_face(data, sergey):
    path = data / "models/face_detection_short_range.tflite"
    (frame,) = Video(sergey) | Model(path, mediapipe_ssd, scaling="insightface", precision="f32")
    reference = json.loads((sergey.parent / "reference_mediapipe_0.10.21.json").read_text())
    (expected,) = reference["images/mediapipe/sergey.png"]["face_short_range"]
    assert np.allclose(frame.objects.keypoints / 600, [expected["keypoints"]], atol=0.01)


@pytest.mark.parametrize(
    ("file", "postprocess", "message"),
    [
        ("yolov8n.onnx", yolov5, r"\(1, 25200, 5 \+ classes\).*\(1, 84, 8400\)"),
        ("yolov8n.onnx", None, r"\(1, classes\).*\(1, 84, 8400\)"),
        ("yolov8n.onnx", detr, r"\(1, queries, 4\).*\(1, 84, 8400\)"),
        ("yolo_lc_192.tflite", yolov8, r"\(1, 4 \+ classes, 756\).*\(1, 12, 12, 30\)"),
        ("yolo_lc_192.tflite", mediapipe_ssd, r"\(1, anchors, 1\).*\(1, 12, 12, 30\)"),
        ("yolo_lc_192.tflite", partial(yolov2, anchors=[1] * 8), r"4 x \(5.*\(1, 12, 12, 30\)"),
    ],
)
def test_a_wrong_pairing_gives_both_shapes_before_any_decoding(data, file, postprocess, message):
    with pytest.raises(ModelError, match=f"{file}.*{message}"):
        (Video("no such file.mp4") | Model(data / "models" / file, postprocess)).run()


def test_objects_says_what_it_cannot_tell_or_take(data):
    with pytest.raises(ModelError, match=r"anchors=.*\(1, 12, 12, 30\)"):
        Objects(data / "models/yolo_lc_192.tflite").open()
    with pytest.raises(ModelError, match=r"4 \+ 2, 8400.*\(1, 84, 8400\)"):
        Objects(data / "models/yolov8n.onnx", labels=["cat", "dog"]).open()


@pytest.fixture
def colours(tmp_path):
    """A classifier of free size, whose three scores are the picture's mean colour."""
    nodes = [helper.make_node("GlobalAveragePool", ["x"], ["y"])]
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("x", ["N", 3, "H", "W"]), ("y", None))
    ]
    graph = helper.make_graph(nodes, "colours", *ports)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, tmp_path / "colours.onnx")
    return tmp_path / "colours.onnx"


def test_a_classifiers_scores_reach_the_record(colours):
    picture = np.full((50, 70, 3), (255, 51, 0), np.uint8)
    (frame,) = Video(picture) | Model(colours, size=(32, 32), precision="f32")
    assert np.allclose(frame_record(frame)["colours"], (1, 0.2, 0), atol=1e-4)
    with pytest.raises(ModelError, match="give size="):
        Model(colours).open()
    with pytest.raises(ValueError, match="another name="):
        Model(colours, on="faces", name="scores")


def test_on_faces_each_face_gets_the_result_of_its_own_crop(data, colours):
    (frame,) = Video(data / "images/mediapipe/faces.jpg")
    picture = frame.image.copy()
    picture[:, 640:, 2] = 0
    model = Model(
        colours, lambda outputs, _: outputs[0][0, 2, 0, 0], on="faces", name="blue", size=(48, 64)
    )
    frame, blank = Video(picture, np.zeros_like(picture), parallel=1) | Detect() | model
    blues = [face.extra["blue"] for face in sorted(frame.faces, key=lambda face: face.box[0])]
    assert len(blues) == 2 and blues[0] > 0.2 > 0.05 > blues[1]
    assert len(blank.faces["blue"]) == 0


def test_detections_slice_and_keep_a_users_columns():
    found = Detections([[0, 0, 1, 1], [2, 2, 3, 3]], [0.9, 0.5], weight=[7, 8])
    (second,) = found[found.scores < 0.6]
    assert second.extra == {"weight": 8} and second.label is None and not Detections()
    with pytest.raises(ValueError, match="each of 2 detections"):
        found["age"] = [1]


def test_the_example_adds_a_model(data):
    example = Path(__file__).parents[2] / "examples/own_model.py"
    arguments = data / "models/yolov8n.onnx", data / "images/coco/000000000785.jpg"
    output = subprocess.check_output([sys.executable, example, *arguments], text=True)
    assert "person" in output and len(example.read_text().splitlines()) < 25
