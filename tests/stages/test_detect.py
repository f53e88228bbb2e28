import json
import re

import cv2
import numpy as np
import pytest
from composed import FACE_CENTRE, FACE_SIDE, Placed, identities, paste
from peer import PeerLoop, overlap

from facereel import Detect, Video
from facereel.stages.face import detect
from facereel.stages.face.detectors import parse_sizes

NETWORKS = ["full", "short", "front", "back", "yunet"]


def faces_in(source, model="full", **options):
    if model in ("front", "back"):
        pytest.importorskip("torch")
    (frame,) = Video(source) | Detect(model, **options)
    return frame.faces


@pytest.fixture(scope="module")
def head(data):
    return cv2.imread(str(identities()["Abdullah_Gul"][0]), cv2.IMREAD_COLOR_RGB)


def scene(head, size, places, background=None):
    canvas = (
        np.full((size[1], size[0], 3), 120, np.uint8) if background is None else background.copy()
    )
    placed = [Placed("", centre, side) for centre, side in places]
    for each in placed:
        paste(canvas, head, each)
    return canvas, [each.box for each in placed]


def test_short_range_gives_googles_expected_detection(sergey):
    text = (sergey.parent / "expected_detection.pbtxt").read_text()
    score, x, y, width, height, *keypoints = map(float, re.findall(r": (0\.\d+)", text))
    (frame,) = Video(sergey) | Detect("short")
    (face,) = frame.faces
    size = np.array([frame.width, frame.height])
    assert face.score == pytest.approx(score, abs=0.02)
    assert np.allclose(face.box / np.tile(size, 2), [x, y, x + width, y + height], atol=0.01)
    assert np.allclose(face.keypoints / size, np.reshape(keypoints, (6, 2)), atol=0.01)
    named = face.named_keypoints
    assert named["right_ear"][0] < named["right_eye"][0] < named["left_eye"][0]


def test_full_range_matches_an_independent_litert_loop(street, data):
    pytest.importorskip("ai_edge_litert")
    pytest.importorskip("onnxruntime")
    peer = PeerLoop.on_cpu(data / "models")
    for frame in Video(street, fps=3) | Detect(size="192x192", precision="f32"):
        expected = np.array([box for box, _, _ in peer.detect(frame.image)]).reshape(-1, 4)
        assert np.allclose(frame.faces.boxes, expected, atol=0.1)


def test_yunet_matches_opencv(data):
    image = cv2.resize(cv2.imread(str(data / "images/mediapipe/faces.jpg")), (640, 416))
    model = data / "models/face_detection_yunet_2023mar.onnx"
    expected = cv2.FaceDetectorYN.create(str(model), "", (640, 416), 0.6).detect(image)[1]
    faces = faces_in(image[..., ::-1], "yunet")
    assert len(faces) == len(expected) == 2
    for row in expected:
        overlaps = overlap(np.r_[row[:2], row[:2] + row[2:4]], faces.boxes)
        face = faces[int(overlaps.argmax())]
        assert overlaps.max() > 0.93 and face.score == pytest.approx(row[-1], abs=0.01)
        assert np.allclose(face.keypoints.ravel(), row[4:14], atol=0.03 * row[2])


@pytest.mark.parametrize("model", NETWORKS)
@pytest.mark.parametrize("size", [(900, 400), (400, 900), (301, 299)])
def test_boxes_are_not_offset_in_any_shape_or_corner(data, head, model, size):
    labels = json.loads((data / "faces/lfw/landmarks5_yunet.json").read_text())
    labelled_eyes = np.array(labels["Abdullah_Gul/Abdullah_Gul_0001.jpg"])[:2] @ [1, 1j]
    side = 0.25 * max(size)
    for x, y in [(0.33, 0.33), (0.67, 0.67), (0.33, 0.67)]:
        centre = complex(x * size[0], y * size[1])
        canvas, (truth,) = scene(head, size, [(centre, side)])
        (face,) = faces_in(canvas, model)
        eyes = centre + (labelled_eyes - FACE_CENTRE) * side / FACE_SIDE
        assert np.abs(face.keypoints[:2] @ [1, 1j] - eyes).max() < 0.1 * side
        assert overlap(truth, face.box) > 0.6


@pytest.mark.parametrize("model", NETWORKS)
def test_several_faces_do_not_bunch_together(head, model):
    canvas, truth = scene(
        head, (600, 600), [(150 + 150j, 130), (450 + 170j, 130), (300 + 440j, 130)]
    )
    boxes = faces_in(canvas, model).boxes
    assert len(boxes) == 3
    assert all(overlap(box, boxes).max() > 0.55 for box in truth)


@pytest.mark.parametrize(
    ("model", "min_score", "counts"), [("front", 0.75, [1, 3, 0]), ("back", 0.65, [1, 3, 3])]
)
def test_torch_networks_find_what_their_authors_code_finds(data, model, min_score, counts):
    files = [data / "images/blazeface" / name for name in ("1face.png", "3faces.png", "4faces.png")]
    found = [faces_in(file, model, min_score=min_score, precision="f32") for file in files]
    assert list(map(len, found)) == counts


def test_a_safetensors_checkpoint_gives_the_same_faces(data, sergey, tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    state = torch.load(data / "models/blazefaceback.pth", weights_only=True)
    save_file(
        {name: value.contiguous() for name, value in state.items()}, tmp_path / "my.safetensors"
    )
    expected = faces_in(sergey, "back").boxes
    assert len(expected) == 1
    assert np.array_equal(faces_in(sergey, tmp_path / "my.safetensors").boxes, expected)


@pytest.mark.parametrize("side", [500, 800, 1080, 1300])
def test_a_close_up_is_found_beside_a_small_face(head, street, side):
    background = next(iter(Video(street))).image
    canvas, truth = scene(head, (1920, 1080), [(700 + 540j, side), (1750 + 200j, 200)], background)
    boxes = faces_in(canvas).boxes
    assert [int((overlap(box, boxes) > 0.4).sum()) for box in truth] == [1, 1]


@pytest.mark.parametrize(
    ("model", "sides"), [("yunet", [24, 40, 80, 160, 500]), ("full", [40, 80, 160, 500])]
)
def test_min_face_finds_every_size_once(head, model, sides):
    places = [(complex(130 + 230 * i + side, 540), side) for i, side in enumerate(sides)]
    canvas, truth = scene(head, (1920, 1080), places)
    boxes = faces_in(canvas, model, min_face=sides[0] * 0.8).boxes
    assert len(boxes) == len(truth)
    assert all(overlap(box, boxes).max() > 0.4 for box in truth)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 2), (240, 320)])
def test_pictures_without_faces_give_ordinary_empty_columns(data, shape):
    faces = faces_in(np.zeros((*shape, 3), np.uint8))
    assert (faces.boxes.shape, faces.keypoints.shape, list(faces)) == ((0, 4), (0, 6, 2), [])


def test_a_frame_with_too_many_faces_is_refused_and_the_rest_go_on(data, sergey, monkeypatch):
    monkeypatch.setattr(detect, "MAX_FACES", 1)
    chain = Video(data / "images/mediapipe/faces.jpg", sergey) | Detect()
    assert [len(frame.faces) for frame in chain] == [0, 1]
    assert [error.reason for error in chain.errors] == ["frame 0 has more than 1 faces, the limit"]


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("320,128", (320, 128)),
        (" 320; 128,", (320, 128)),
        ("192X192", ((192, 192),)),
        ("320 x 192, 128", ((320, 192), 128)),
    ],
)
def test_sizes_as_people_type_them(text, sizes):
    assert parse_sizes(text) == sizes


@pytest.mark.parametrize("text", ["300", "", "big", "0", "64000", "32x32x32", "-320"])
def test_impossible_sizes_are_refused(text):
    with pytest.raises(ValueError, match="detection sizes"):
        parse_sizes(text)


def test_a_fixed_size_network_refuses_other_sizes(sergey):
    with pytest.raises(ValueError, match="only at 128x128"):
        faces_in(sergey, "short", size=320)
