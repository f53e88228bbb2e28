"""Landmarks, Align and Embed."""

import json

import cv2
import numpy as np
import pytest
from accuracy import labelled_landmarks, landmark_errors
from peer import ARCFACE, onnxruntime_network, similarity_transform

from facereel import (
    Align,
    ChainError,
    Detect,
    Embed,
    Landmarks,
    ModelError,
    Video,
    analyse,
    build_chain,
)


def test_the_mesh_matches_mediapipes_own_output(data):
    reference = json.loads((data / "images/mediapipe/reference_mediapipe_0.10.21.json").read_text())
    errors = []
    for name, expected in reference.items():
        (frame,) = Video(data / name) | Detect("short") | Landmarks()
        for mesh in expected["face_mesh"]:
            points = np.array(mesh)[:, :2] * expected["size_wh"]
            distances = np.linalg.norm(frame.faces.landmarks[..., :2] - points, axis=2).mean(axis=1)
            errors.append(np.nanmin(distances) / np.hypot(*(points[33] - points[263])))
    assert len(errors) >= 8 and np.mean(errors) < 0.02


def test_the_mesh_is_near_labelled_landmarks(data):
    errors = landmark_errors()
    assert np.isfinite(errors).mean() > 0.95 and np.nanmean(errors) < 0.06


def test_yaw_and_mouth_follow_labelled_landmarks(data):
    measured, labelled = [], []
    for photo, points in labelled_landmarks():
        faces = analyse(photo, embed="off").faces
        centres = (faces.boxes[:, :2] + faces.boxes[:, 2:]) / 2
        face = faces[int(np.linalg.norm(centres - points[30], axis=1).argmin())]
        if face.pose is not None:
            left, right = (np.hypot(*(points[30] - points[cheek])) for cheek in (2, 14))
            mouth = np.hypot(*(points[62] - points[66])) / np.hypot(*(points[60] - points[64]))
            labelled.append([(left - right) / (left + right), mouth])
            measured.append([face.pose[0], face.openness[2]])
    for ours, theirs in zip(np.transpose(measured), np.transpose(labelled), strict=True):
        assert np.corrcoef(ours, theirs)[0, 1] > 0.7


def test_turning_the_picture_changes_only_the_roll(sergey):
    upright = analyse(sergey)
    clockwise = cv2.getRotationMatrix2D((upright.width / 2, upright.height / 2), -25, 0.8)
    turned = analyse(cv2.warpAffine(upright.image, clockwise, (upright.width, upright.height)))
    assert np.allclose(turned.faces.pose - upright.faces.pose, [0, 0, 25], atol=4)


def test_a_bowed_head_has_negative_pitch_and_a_blink_closes_the_eyes(street, portrait):
    (frame,) = Video(street, start=1.6, end=1.63) | Detect() | Landmarks()
    assert frame.faces[int(frame.faces.boxes[:, 1].argmin())].pose[1] < -10
    eyes = np.array([f.faces.openness[0, :2] for f in Video(portrait) | Detect() | Landmarks()])
    assert eyes.min() < 0.75 * np.median(eyes) and np.corrcoef(eyes.T)[0, 1] > 0.8


def test_a_face_without_a_mesh_says_so_and_is_still_embedded(street):
    faces = [
        f
        for frame in Video(street, fps=5) | Detect() | Landmarks() | Align() | Embed()
        for f in frame.faces
    ]
    meshless = [face for face in faces if face.presence < 0.5]
    assert 0 < len(meshless) < len(faces) / 2
    assert all(face.landmarks is None and face.pose is None for face in meshless)
    assert np.allclose([np.linalg.norm(face.embedding) for face in faces], 1, atol=1e-5)


@pytest.fixture(scope="module")
def lfw(data):
    photos = sorted((data / "faces/lfw/images").glob("*/*.jpg"))[::4]
    # LFW labels the face in the middle of each photo.
    return {
        frame.path: min(
            frame.faces, key=lambda face: np.hypot(*(face.box[:2] + face.box[2:] - 250))
        )
        for frame in build_chain(photos)
    }


def test_a_face_is_found_in_every_aligned_crop(lfw):
    assert all(frame.faces for frame in Video([face.crop for face in lfw.values()]) | Detect())


def test_embeddings_match_plain_onnxruntime(lfw, data):
    pytest.importorskip("onnxruntime")
    network = onnxruntime_network(data / "models/w600k_mbf.onnx")
    for face in list(lfw.values())[::5]:
        expected = network(face.crop)[0][0]
        assert face.embedding.shape == (512,)
        assert face.embedding @ expected / np.linalg.norm(expected) >= 0.995


def test_embeddings_match_an_independent_alignment_of_the_file(lfw, data):
    """Catches swapped channels or a wrong template, which comparing our crops cannot."""
    pytest.importorskip("onnxruntime")
    network = onnxruntime_network(data / "models/w600k_mbf.onnx")
    points = json.loads((data / "faces/lfw/landmarks5_yunet.json").read_text())
    cosines = []
    for path, face in list(lfw.items())[::40]:
        matrix = similarity_transform(
            np.reshape(points[f"{path.parent.name}/{path.name}"], (5, 2)), ARCFACE
        )
        crop = cv2.warpAffine(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), matrix, (112, 112))
        expected = network(crop)[0][0]
        cosines.append(face.embedding @ expected / np.linalg.norm(expected))
    assert np.mean(cosines) > 0.94


def test_a_recogniser_by_path_has_an_id_that_covers_its_preprocessing(data, sergey):
    def faces(**options):
        return analyse(sergey, **options).faces

    by_name, by_path = faces(), faces(recognizer=data / "models/w600k_mbf.onnx")
    assert by_name.model == by_path.model != faces(recognizer_scaling="unit").model
    assert np.array_equal(by_name.embeddings, by_path.embeddings)
    known = faces(recognizer=data / "models/MobileFaceNet.onnx")
    assert known.model == faces(recognizer="MobileFaceNet").model
    assert known.embeddings.shape == (1, 128)


def test_another_kind_of_model_is_refused_as_a_recogniser(data, sergey):
    with pytest.raises(ModelError, match="takes 640x640"):
        analyse(sergey, recognizer=data / "models/yolov8n.onnx")


def test_the_wrong_order_fails_before_any_decoding():
    with pytest.raises(ChainError, match=r"^Embed needs aligned crops: add Align\(\) before it$"):
        Video("never-opened.mp4") | Detect() | Embed()
