"""Every engine gives the same results. The tests marked gpu repeat the others on CUDA."""

import os
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from facereel import Align, Detect, DeviceError, Embed, Landmarks, Video, build_chain
from facereel.weights import CATALOGUE, choose_backend, choose_model, load_model
from facereel.weights.backend import cuda_problem
from facereel.weights.engines import open_engine
from facereel.weights.fetch import fetch, find
from facereel.weights.model import prepare

MAX_BATCH = 16
BUCKETED = [
    ("torch", "cpu"),
    ("onnxruntime", "cpu"),
    pytest.param(("torch", "cuda"), marks=pytest.mark.gpu),
    pytest.param(("onnxruntime", "cuda"), marks=pytest.mark.gpu),
]


@pytest.fixture(params=BUCKETED, ids="-".join)
def backend(request, data):
    engine, device = request.param
    pytest.importorskip("torch")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    library = pytest.importorskip(engine)
    if device == "cuda" and (problem := cuda_problem()):
        pytest.skip(problem)
    if request.param == ("onnxruntime", "cuda") and library.get_device() != "GPU":
        pytest.skip("needs onnxruntime-gpu")
    return {"engine": engine, "device": device, "max_batch": MAX_BATCH}


def fresh_engine(name, **options):
    spec, backend = CATALOGUE[name], choose_backend(**options)
    return open_engine(prepare(spec, fetch(spec)), replace(backend, precision="f32"))


def faces_of(source, min_score=None, **backend):
    detect = Detect(min_score=min_score, **backend)
    return [f.faces for f in source | detect | Landmarks(**backend) | Align() | Embed(**backend)]


def compare(expected_frames, frames, min_score=0.5):
    """Box errors and embedding cosines. Only faces at the threshold may be in one list alone."""
    errors, cosines = [], []
    for first, second in zip(expected_frames, frames, strict=True):
        for own, others in ((first, second), (second, first)):
            for face in own[own.scores > min_score + 0.02]:
                distances = np.abs(others.boxes - face.box).max(axis=1)
                errors.append(distances.min())
                cosines.append(others.embeddings[distances.argmin()] @ face.embedding)
    return np.array(errors), np.array(cosines)


@pytest.fixture(scope="module")
def clips(street, portrait):
    return Video(street, portrait, fps=8, end=4, parallel=1)


@pytest.fixture(scope="module")
def reference(clips):
    """OpenVINO's result; on a GPU machine without it, that of torch on the CPU."""
    try:
        return faces_of(clips, device="cpu", precision="f32")
    except DeviceError:
        return faces_of(clips, device="cpu", engine="torch")


def test_engines_find_the_same_faces(backend, clips, reference):
    errors, cosines = compare(reference, faces_of(clips, precision="f32", **backend))
    assert len(errors) > 200
    # CUDA convolves float32 as TensorFloat-32, which tips the odd anchor over the threshold.
    share = 1.0 if backend["device"] == "cpu" else 0.9
    assert np.mean(errors < 1) >= share and np.mean(cosines >= 0.995) >= share


@pytest.mark.parametrize(
    "options",
    [
        {"device": "cpu"},
        {"device": "cpu", "engine": "torch", "precision": "f16"},
        pytest.param({"device": "cuda"}, marks=pytest.mark.gpu),
    ],
    ids=["default", "f16", "cuda"],
)
def test_results_hold_in_half_precision(options, clips, reference):
    if "engine" in options:
        pytest.importorskip("torch")
    if options["device"] == "cuda" and (problem := cuda_problem()):
        pytest.skip(problem)
    errors, cosines = compare(reference, faces_of(clips, **options))
    # The rest are faces with an anchor at the threshold, which joins their blend or does not.
    assert np.mean(errors < 1) > 0.95 and np.mean(cosines > 0.995) > 0.9


@pytest.mark.parametrize(
    "name", ["full", "short", "back", "yunet", "mesh", "w600k_mbf", "mobilefacenet"]
)
def test_every_model_gives_the_same_outputs_in_any_batch(backend, street, name):
    if not find(CATALOGUE[name]):
        pytest.skip(f"needs the {name} model")
    model = load_model(CATALOGUE[name], choose_backend(precision="f32", **backend))
    size = (160, 96) if name in ("full", "yunet") else model.size
    images = np.stack(
        [cv2.resize(f.image[400:, 9 * f.index :], size) for f in Video(street, end=0.8)]
    )
    images[1::3] = 0
    singles = [model.engine.run(image[None]) for image in images]
    expected = [np.concatenate(parts) for parts in zip(*singles, strict=True)]
    tolerance = 1e-4 if backend["device"] == "cpu" else 1e-2
    # Long before short, so that stale rows sit in the padding.
    for count in (len(images), MAX_BATCH, 7, 2, 1):
        for batched, single in zip(model.engine.run(images[-count:]), expected, strict=True):
            assert np.allclose(batched, single[-count:], atol=tolerance * np.abs(single).max())


@pytest.mark.parametrize(
    "name", ["palm", "hand", "body", "blazepose", "openpose", "yolov8n.onnx", "yolo_lc_192.tflite"]
)
def test_scene_models_give_the_same_outputs_as_in_openvino(backend, data, name):
    spec = CATALOGUE.get(name) or choose_model(data / "models" / name, "objects")
    model = load_model(spec, choose_backend(precision="f32", **backend))
    size = (160, 96) if model.shrinks or not all(model.size) else model.size
    image = cv2.resize(cv2.imread(str(data / "images/mediapipe/pose.jpg")), size)
    images = np.stack([image, image[::-1]])
    expected = load_model(spec, choose_backend("cpu", precision="f32")).engine.run(images)
    tolerance = 1e-4 if backend["device"] == "cpu" else 1e-2
    for ours, theirs in zip(model.engine.run(images), expected, strict=True):
        assert np.allclose(ours, theirs, atol=tolerance * max(np.abs(theirs).max(), 1))


@pytest.mark.parametrize("count", [1, 2, 7, MAX_BATCH])
def test_a_batch_of_mixed_frames_equals_one_at_a_time(backend, street, portrait, count):
    frames = Video(portrait, street, fps=1, end=4, parallel=1)
    photos = [frame.image[:, 50 * number :] for number, frame in enumerate(frames)]
    blank = np.zeros((300, 300, 3), np.uint8)
    images = ([photos[1], blank, *photos, photos[1].swapaxes(0, 1)] * 2)[:count]
    options = {**backend, "precision": "f32"}
    stages = [Detect(**options), Landmarks(**options), Align(), Embed(**options)]
    together, alone = list(Video(images)), list(Video(images))
    for stage in stages:
        stage.open()
        stage.process(together)
        for frame in alone:
            stage.process([frame])
    assert [len(frame.faces) for frame in together] == [len(frame.faces) for frame in alone]
    errors, cosines = compare(*([f.faces for f in frames] for frames in (alone, together)))
    assert errors.max() < 1 and cosines.min() >= 0.995


def test_the_main_job_runs_and_names_its_engine(backend, portrait):
    chain = build_chain(portrait, end=1, **backend)
    (track,) = chain.tracks()
    assert track.frames == 30
    assert chain.stats["Embed"].engine.startswith(f"{backend['engine']} {backend['device']}")


def test_any_count_runs_at_one_of_a_few_sizes(backend):
    engine = fresh_engine("mesh", **backend)
    sizes, bind = set(), engine._bind
    engine._bind = lambda pixels: sizes.add(len(pixels)) or bind(pixels)
    for count in (1, 2, 3, 5, 17, 40):
        assert len(engine.run(np.zeros((count, 192, 192, 3), np.uint8))[0]) == count
    assert sizes == {1, 4, 16}


def test_running_out_of_memory_shrinks_the_batch_and_loses_nothing(backend, caplog):
    import torch

    images = np.random.default_rng(0).integers(0, 255, (11, 192, 192, 3), np.uint8)
    engine = fresh_engine("mesh", **backend)
    bind, fits = engine._bind, 4

    def bind_if_it_fits(pixels):
        if len(pixels) <= fits:
            return bind(pixels)
        if backend["engine"] == "torch":
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        raise RuntimeError(
            "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer"
        )

    engine._bind = bind_if_it_fits
    expected = fresh_engine("mesh", **backend).run(images)[0]
    assert np.allclose(engine.run(images)[0], expected, atol=0.5)
    assert "batches now hold 4" in caplog.text
    fits = 0
    with pytest.raises(DeviceError, match="even for one image"):
        engine.run(np.zeros((4, 96, 96, 3), np.uint8))


def test_a_saved_network_gives_the_same_bits_and_a_damaged_one_is_replaced(
    sergey, tmp_path, monkeypatch
):
    monkeypatch.setenv("FACEREEL_CACHE", str(tmp_path))
    images = cv2.resize(cv2.imread(str(sergey)), (192, 192))[None]
    expected = fresh_engine("mesh", device="cpu").run(images)[0]
    (saved,) = tmp_path.rglob("*.blob")
    content, written = saved.read_bytes(), saved.stat().st_mtime_ns
    assert np.array_equal(fresh_engine("mesh", device="cpu").run(images)[0], expected)
    assert saved.stat().st_mtime_ns == written
    saved.write_bytes(content[: len(content) // 2])
    assert np.array_equal(fresh_engine("mesh", device="cpu").run(images)[0], expected)
    assert saved.stat().st_size == len(content)


def run_python(script, **environment):
    return subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True
    )


def test_the_torch_engine_needs_no_other_engine(sergey):
    pytest.importorskip("torch")
    done = run_python(
        "import sys; sys.modules.update(openvino=None, onnxruntime=None); import facereel;"
        f"print(facereel.analyse({str(sergey)!r}, engine='torch').faces.embeddings.shape)"
    )
    assert done.stdout == "(1, 512)\n", done.stderr


def test_the_default_engine_loads_neither_torch_nor_telemetry(sergey):
    done = run_python(
        f"import sys, facereel; facereel.analyse({str(sergey)!r}, device='cpu');"
        "print([n for n in ('torch', 'openvino_telemetry', 'openvino') if sys.modules.get(n)])"
    )
    assert done.stdout == "['openvino']\n", done.stderr


@pytest.mark.parametrize("engine", ["auto", "torch", "onnxruntime", "tensorrt"])
def test_asking_for_cuda_without_one_is_an_error(engine):
    script = f"import facereel; facereel.Detect(device='cuda', engine={engine!r})"
    done = run_python(script, CUDA_VISIBLE_DEVICES="")
    assert "DeviceError: cannot use cuda:0: " in done.stderr


@pytest.mark.parametrize("engine", ["onnxruntime", "tensorrt"])
def test_a_provider_that_does_not_load_is_an_error_not_a_fallback(data, engine):
    pytest.importorskip("torch")
    from facereel.weights.engines.with_onnxruntime import open_session, providers_for

    graph = prepare(CATALOGUE["mesh"], fetch(CATALOGUE["mesh"]))
    absent = replace(choose_backend("cpu"), engine=engine, device="cuda:99", precision="f32")
    with pytest.raises(DeviceError, match=r"(CUDA|Tensorrt)ExecutionProvider"):
        open_session(graph, providers_for(graph, absent, 192, 192))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "device must be"),
        ({"engine": "openvino", "device": "cuda"}, "does not run on cuda"),
        ({"engine": "tensorrt", "device": "cpu"}, "does not run on cpu"),
        ({"device": "cpu", "precision": "f16"}, "f32 or bf16"),
        ({"max_batch": 0}, "at least 1"),
    ],
)
def test_impossible_backends_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        choose_backend(**options)
