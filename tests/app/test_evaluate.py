import json
import shutil
import unicodedata
from unittest.mock import patch

import numpy as np
import pytest
from accuracy import LFW, WIDER
from commands import facereel, records
from hypothesis import given
from hypothesis import strategies as st

from facereel import evaluate_verification
from facereel.jobs.evaluate.labels import read_pairs, read_wider
from facereel.jobs.evaluate.objects import read_coco
from facereel.jobs.evaluate.precision import Picture, average_precision
from facereel.jobs.evaluate.recognition import fit_tail, fold_accuracies, true_accept_rates


def figures(*arguments):
    (printed,) = records(facereel("eval", *arguments, "--json").stdout)
    return printed


def test_lfw_verification(data, tmp_path):
    result = figures("verify", LFW[0], "--plot", tmp_path / "roc.png")
    assert result["pairs"] == 1200 and result["unusable_pairs"] <= 2
    assert result["accuracy"] >= 0.994 and result["tar_at_far_0.01"] > 0.98
    assert (tmp_path / "roc.png").read_bytes().startswith(b"\x89PNG")


def test_wider_face_average_precision(data):
    default = figures("detect", WIDER[0])
    assert 0.82 <= default["ap_24px"] < 0.85 and 0.90 <= default["ap_50px"] < 0.94
    assert figures("detect", WIDER[0], "--detector", "yunet", "--min-face", 16)["ap_24px"] >= 0.93


def test_identification_and_angles(lfw_people, tmp_path):
    for number, (name, photos) in enumerate(list(lfw_people.items())[:30]):
        folder = tmp_path / ("people" if number < 12 else "others") / name
        folder.mkdir(parents=True)
        for photo in photos[: 4 if number < 12 else 1]:
            shutil.copy(photo, folder)
    found = figures(
        "identify", tmp_path / "people", "--distractors", tmp_path / "others", "--enrol", 2
    )
    assert (found["gallery"], found["probes"], found["rank_1"]) == (30, 24, 1)
    angles = figures("angles", tmp_path / "people", "--plot", tmp_path / "angles.svg")
    assert (angles["same_pairs"], angles["different_pairs"]) == (72, 48 * 44 / 2)
    assert 45 < angles["same_angle"] < 60 and 87 < angles["different_angle"] < 91
    assert "Two people" in (tmp_path / "angles.svg").read_text()


def test_clips_and_folders_of_frames_become_templates(signers, lfw_people, tmp_path):
    (tmp_path / "Ben").mkdir()
    shutil.copy(signers / "yes.mkv", tmp_path / "Ben/Ben_0001.mkv")
    shutil.copy(signers / "help.mkv", tmp_path / "Ben/2.mkv")
    for number, photo in enumerate(lfw_people["Abdullah_Gul"]):
        (frames := tmp_path / f"Gul/{number // 3}").mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, frames)
    (tmp_path / "pairs.txt").write_text("Ben 1 2\nBen 1 Gul 0\nGul 0 1\nBen 2 Gul 1\n")
    result = evaluate_verification(tmp_path / "pairs.txt", tmp_path)
    assert result.same.min() > 0.75 and result.different.max() < 0.2


def test_average_precision_worked_by_hand():
    truth = np.array([[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9], [60, 0, 69, 9]], float)
    # A hit, its duplicate, an ignored face, and a hit: precision 1, then 2/3, of three labels.
    picture = Picture(truth[[0, 0, 3, 1]], np.array([4, 3, 2, 1.0]), truth, np.arange(4) == 3)
    assert average_precision([picture], 0.5) == pytest.approx((1 + 2 / 3) / 3)


def test_rates_worked_by_hand():
    assert true_accept_rates(np.array([0.5, 0.985]), np.arange(100) / 100) == {
        "tar_at_far_0.01": 0.5
    }
    # Each fold is separable, but not at the other's threshold.
    accuracies, _ = fold_accuracies(np.array([0.2, 0.1, 0.9, 0.8]), np.array([1, 0, 1, 0], bool), 2)
    assert list(accuracies) == [0.5, 0.5]
    tail = fit_tail(np.random.default_rng(0).normal(0.02, 0.07, 10**6))
    assert (tail.mean, tail.stdev) == pytest.approx((0.02, 0.07), abs=0.01)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for name in ("Zoë/Zoë_0001.jpg", "Zoë/Zoë_0002.jpg", "Al/Al_0001.jpg"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text.replace(" ", ";").replace("\n", ";;\r\n"), "utf-8-sig"),
        (lambda text: text.upper().replace(" ", "\t"), "utf-16"),
        (lambda text: unicodedata.normalize("NFD", text), "utf-8"),
        (lambda text: "My labels\n\n" + text.replace("\n", "\n,,\n"), "utf-8"),
    ],
)
def test_label_files_as_people_save_them(pictures, tmp_path, change, encoding):
    wider = "Zoë/Zoë_0001.jpg\n1\n1 2 3 4 0 0 0 1 0 0\nAl/Al_0001.jpg\n0\n0 0 0 0 0 0 0 0 0 0\n"
    (tmp_path / "wider.txt").write_text(change(wider), encoding)
    first, second = read_wider(tmp_path / "wider.txt", pictures).values()
    assert first.tolist() == [[1, 2, 3, 4, 0, 0, 0, 1, 0, 0]] and not len(second)
    (tmp_path / "pairs.txt").write_text(change("2 1\nZoë 1 2\nZoë 2 Al 1\n"), encoding)
    pairs, folds = read_pairs(tmp_path / "pairs.txt", pictures)
    assert folds == 2
    assert [(p.second[0].name, p.same) for p in pairs] == [
        ("Zoë_0002.jpg", True),
        ("Al_0001.jpg", False),
    ]


@given(
    st.lists(st.sampled_from(["Al", "Al/Al_0001.jpg", "1", "-2", "²", " ", " ", "\n", "\0", "nan"]))
)
def test_any_label_file_is_read_or_refused_by_name(pictures, words):
    (path := pictures / "fuzz.txt").write_text("".join(words))
    for read in (read_pairs, read_wider):
        try:
            read(path, pictures)
        except ValueError as error:
            assert "fuzz.txt" in str(error)


@pytest.mark.parametrize(
    "value",
    [None, -1, 1e400, "", "x", [], [1, 2], [10**400] * 4, [[1, 2], [3, 4]], {}, {"id": 1}],
    ids=lambda value: str(value)[:9],
)
def test_coco_labels_with_a_value_anywhere_are_read_or_refused_by_name(pictures, tmp_path, value):
    image = {"id": 1, "file_name": "Al/Al_0001.jpg", "width": 9, "height": 9}
    label = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "iscrowd": 0}
    kind = {"id": 1, "name": "person"}
    coco = {"images": [image], "annotations": [label], "categories": [kind]}
    for table, key in [(own, key) for own in (image, label, kind, coco) for key in own]:
        with patch.dict(table, {key: value}):
            (tmp_path / "fuzz.json").write_text(json.dumps(coco))
        try:
            (labels,) = read_coco(tmp_path / "fuzz.json", pictures).values()
        except ValueError as error:
            assert "fuzz.json" in str(error)
        else:
            assert labels.boxes.tolist() == [[1, 2, 4, 6]] and labels.crowds.shape == (1,), key


def test_coco_labels_measure_an_object_detector(data):
    labels, model = data / "images/coco/test_coco.json", data / "models/yolov8n.onnx"
    assert figures("detect", labels, "--objects", model)["ap50"] > 0.9
