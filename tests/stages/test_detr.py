"""DETR against transformers, and the jobs that are built on it."""

import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from coco_people import people_found
from scene_peers import transformers_detr

from facereel import Video
from facereel.cli.attention import attention as attention_command
from facereel.jobs.attention import attention
from facereel.jobs.evaluate.objects import evaluate_objects
from facereel.stages.geometry import iou
from facereel.stages.objects.detect import Objects
from facereel.stages.objects.detr import detr_size, set_loss
from facereel.weights import CATALOGUE, choose_backend, load_model

SKIER = "000000000785.jpg"


@pytest.fixture(scope="module")
def coco(data, detr_checkpoint):
    return data / "images/coco"


@pytest.fixture(scope="module")
def labels(coco):
    return json.loads((coco / "test_coco.json").read_text())


@pytest.fixture(scope="module")
def reference(coco):
    """transformers' outputs for a batch of RGB pictures, and its loss if given one's labels."""
    pytest.importorskip("transformers")
    import torch
    from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

    network = transformers_detr()
    network.set_attn_implementation("eager")  # The only one that gives its weights.

    @torch.inference_mode()
    def run(pixels, classes=None, boxes=None, **options):
        scaled = (pixels / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
        targets = None
        if classes is not None:
            targets = [
                {"class_labels": torch.tensor(classes), "boxes": torch.tensor(boxes).float()}
            ]
        return network(torch.tensor(scaled).float().permute(0, 3, 1, 2), labels=targets, **options)

    return run


def picture(path, size):
    return cv2.resize(next(iter(Video(path))).image, size)


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime", "torch"])
def test_logits_and_boxes_agree_with_transformers(coco, reference, engine):
    pytest.importorskip(engine)
    pixels = np.stack([picture(path, (352, 224)) for path in sorted(coco.glob("*.jpg"))[:2]])
    model = load_model(CATALOGUE["detr"], choose_backend("cpu", engine, "f32", max_batch=2))
    logits, boxes = model.engine.run(pixels)
    expected = reference(pixels)
    assert np.abs(logits - expected.logits.numpy()).max() < 1e-3
    assert np.abs(boxes - expected.pred_boxes.numpy()).max() < 1e-3


@pytest.mark.parametrize("count", [0, 1, 7, 100])
def test_the_set_loss_agrees_with_transformers_for_any_labels(coco, reference, count):
    random = np.random.default_rng(count)
    classes, truth = random.integers(0, 91, count), random.uniform(0.1, 0.6, (count, 4))
    expected = reference(picture(coco / SKIER, (192, 128))[None], classes, truth)
    loss = set_loss(expected.logits[0].numpy(), expected.pred_boxes[0].numpy(), classes, truth)
    parts = [expected.loss_dict[name] for name in ("loss_ce", "loss_bbox", "loss_giou")]
    assert np.allclose(loss, [float(value) for value in (expected.loss, *parts)], atol=1e-3, rtol=0)


def test_evaluation_reports_the_loss_of_transformers_at_full_size(
    coco, labels, reference, tmp_path
):
    (entry,) = [image for image in labels["images"] if image["file_name"] == SKIER]
    (label,) = [a for a in labels["annotations"] if a["image_id"] == entry["id"]]
    (path := tmp_path / "one.json").write_text(
        json.dumps(labels | {"images": [entry], "annotations": [label]})
    )
    result = evaluate_objects(path, coco, device="cpu", precision="f32")
    extent, (x, y, width, height) = (entry["width"], entry["height"]), label["bbox"]
    truth = np.array([[x + width / 2, y + height / 2, width, height]]) / np.tile(extent, 2)
    expected = reference(picture(coco / SKIER, detr_size(extent))[None], [1], truth)
    assert result.losses[coco / SKIER].total == pytest.approx(float(expected.loss), abs=1e-3)


def test_detr_finds_the_people(coco):
    hits, reported = people_found(coco, Objects())
    assert hits >= 13 and reported <= 18


def test_the_worst_loss_is_the_badly_labelled_picture(coco, labels, tmp_path):
    spoiled = json.loads(json.dumps(labels))
    skier = next(a for a in spoiled["annotations"] if a["image_id"] == 785)
    skier["bbox"] = [5, 5, 60, 40]
    (tmp_path / "spoiled.json").write_text(json.dumps(spoiled))
    result = evaluate_objects(tmp_path / "spoiled.json", coco)
    assert next(iter(result.losses)).name == SKIER and len(result.losses) == 4
    assert 12 / 14 > result.figures["ap"] > 0.5 and 13 / 14 >= result.figures["ap50"] > 0.75


def test_a_yolo_gets_ap_but_no_loss_and_a_crowd_excuses_its_members(data, tmp_path):
    coco, model = data / "images/coco", data / "models/yolov8n.onnx"
    labels = json.loads((coco / "test_coco.json").read_text())
    labels["annotations"] = [a for a in labels["annotations"] if a["image_id"] != 197388]
    crowd = {"image_id": 197388, "category_id": 1, "bbox": [0, 0, 640, 392], "iscrowd": 1}
    results = []
    for extra in ([], [crowd]):
        path = tmp_path / "labels.json"
        path.write_text(json.dumps(labels | {"annotations": labels["annotations"] + extra}))
        results.append(evaluate_objects(path, coco, model=model))
    assert results[0].figures["ap50"] < 0.85 and results[1].figures["ap50"] > 0.95
    assert not results[1].losses and "loss" not in results[1].figures


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1, 2]", "not in COCO's format"),
        ("{", "not in COCO's format"),
        ('{"images": [], "annotations": []}', "no entry for 'categories'"),
        ('{"images": [], "annotations": [], "categories": []}', "no labelled objects"),
        (
            '{"images": [{"id": 1, "file_name": "b.png"}], "annotations": [], "categories": []}',
            "no picture b.png",
        ),
    ],
)
def test_bad_labels_get_one_line(tmp_path, text, message):
    (tmp_path / "labels.json").write_text(text)
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((8, 8, 3), np.uint8))
    with pytest.raises(ValueError, match=message):
        evaluate_objects(tmp_path / "labels.json", tmp_path)


def test_attention_is_that_of_transformers(coco, reference, tmp_path):
    result = attention(coco / SKIER, tmp_path / "sheet.png", point=(380, 180))
    assert result.objects.labels.tolist() == ["person", "skis"]
    assert iou(result.objects.boxes[0], np.array([281, 45, 500, 392])) > 0.9
    expected = reference(picture(coco / SKIER, (1216, 800))[None], output_attentions=True)
    encoder = expected.encoder_attentions[-1][0].mean(0).reshape(25, 38, 25, 38)
    assert np.allclose(result.encoder, encoder[180 * 25 // 425, 380 * 38 // 640], atol=1e-5)
    query = expected.logits[0].softmax(-1)[:, 1].argmax()
    decoder = expected.cross_attentions[-1][0, :, query].mean(0).reshape(25, 38)
    assert np.allclose(result.decoder[0], decoder, atol=1e-5)
    assert cv2.imread(str(tmp_path / "sheet.png")).shape == result.sheet().shape


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--point", "9999,1"], "outside the 600x600"),
        (["--point", "middle"], "looks like 320,240"),
        (["-o", "sheet.txt"], "cannot draw to"),
        (["--min-score", "2"], "from 0 to 1"),
    ],
)
def test_the_attention_command_refuses_bad_input(sergey, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(attention_command, [str(sergey), *arguments])
    assert result.exit_code and message in f"{result.output}{result.exception}"
    assert not list(tmp_path.iterdir())
