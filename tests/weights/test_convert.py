import shutil

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from peer import litert_network

from facereel.weights import CATALOGUE, ModelError, choose_backend, choose_model, load_model
from facereel.weights.convert import convert
from facereel.weights.rewrites import widen_groups


def graph(nodes, shape, **constants):
    return helper.make_model_gen_version(
        helper.make_graph(
            nodes,
            "test",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
            [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
        ),
        opset_imports=[helper.make_opsetid("", 17)],
    )


def load(path):
    return load_model(choose_model(path, "recognizer"), choose_backend("cpu", precision="f32"))


@pytest.mark.parametrize(
    ("name", "black"),
    [
        ("full", -1),
        ("short", -1),
        ("mesh", 0),
        ("palm", 0),
        ("hand", 0),
        ("body", -1),
        ("blazepose", 0),
    ],
)
def test_converted_tflite_models_match_litert(data, sergey, name, black):
    pytest.importorskip("ai_edge_litert")
    model = load_model(CATALOGUE[name], choose_backend("cpu", precision="f32"))
    image = cv2.resize(cv2.imread(str(sergey)), model.size)
    expected = litert_network(data / "models" / CATALOGUE[name].file, black)(image)
    expected = [expected[position] for position in CATALOGUE[name].outputs] or expected
    for ours, theirs in zip(model.engine.run(image[None]), expected, strict=True):
        assert np.allclose(ours, theirs, atol=5e-3 if name == "blazepose" else 2e-3)


def tflite_classifier(random):
    """A file with the operators of mobile classifiers that no catalogue model has."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    def table(kind, **fields):
        made = getattr(schema, f"{kind}T")()
        vars(made).update(fields)
        return made

    tensors, buffers, operators, codes = [], [table("Buffer")], [], []

    def tensor(*shape, stored=False):
        if stored:
            values = random.normal(0, 0.5, shape).astype(np.float32)
            buffers.append(table("Buffer", data=values.ravel().view(np.uint8)))
        tensors.append(table("Tensor", shape=shape, buffer=stored * (len(buffers) - 1)))
        return len(tensors) - 1

    def apply(name, inputs, shape, options=None, **fields):
        code = getattr(schema.BuiltinOperator, name)
        codes.append(table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code))
        operator = table(
            "Operator", opcodeIndex=len(operators), inputs=inputs, outputs=[tensor(*shape)]
        )
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = table(f"{options}Options", **fields)
        operators.append(operator)
        return operator.outputs[0]

    maps, small, dilated = (1, 8, 6, 4), (1, 4, 3, 4), {"dilationHFactor": 2, "dilationWFactor": 2}
    weights = [tensor(4, 3, 3, 3, stored=True), tensor(4, stored=True)]
    x = apply(
        "CONV_2D",
        [image := tensor(1, 8, 6, 3), *weights],
        maps,
        "Conv2D",
        strideH=1,
        strideW=1,
        **dilated,
    )
    x = apply("MUL", [apply("HARD_SWISH", [x], maps), tensor(4, stored=True)], maps, "Mul")
    x = apply("SUB", [x, apply("RELU6", [x], maps)], maps, "Sub")
    x = apply("LEAKY_RELU", [x], maps, "LeakyRelu", alpha=0.3)
    window = dict.fromkeys(("strideH", "strideW", "filterHeight", "filterWidth"), 2)
    x = apply("AVERAGE_POOL_2D", [x], small, "Pool2D", **window)
    x = apply("FULLY_CONNECTED", [x, tensor(5, 48, stored=True), -1], (1, 5), "FullyConnected")
    x = apply("SOFTMAX", [x], (1, 5), "Softmax", beta=2.0)
    body = table("SubGraph", tensors=tensors, inputs=[image], outputs=[x], operators=operators)
    model = table("Model", version=3, operatorCodes=codes, subgraphs=[body], buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@pytest.mark.parametrize("engine", ["openvino", "torch"])
def test_a_users_tflite_classifier_matches_litert(tmp_path, engine):
    pytest.importorskip("ai_edge_litert")
    if engine == "torch":
        pytest.importorskip("torch")
    random = np.random.default_rng(0)
    (path := tmp_path / "own.tflite").write_bytes(tflite_classifier(random))
    image = random.integers(0, 256, (8, 6, 3), np.uint8)
    model = load_model(choose_model(path, "custom"), choose_backend("cpu", engine, "f32"))
    (expected,) = litert_network(path, 0)(image)
    assert np.allclose(model.engine.run(image[None])[0], expected, atol=1e-5)
    assert np.ptp(expected) > 0.01 and expected.min() > 0.01  # Neither flat nor saturated.


def test_a_quantised_tflite_model_follows_litert(data, sergey):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    path = data / "models/yolo_lc_192.tflite"
    image = cv2.resize(cv2.imread(str(sergey)), (192, 192))[None]
    interpreter = litert.Interpreter(str(path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    expected = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    model = load_model(choose_model(path, "custom"), choose_backend("cpu", precision="f32"))
    # LiteRT rounds every layer to 256 levels, and we do not.
    assert np.abs(model.engine.run(image)[0] - expected).mean() < 0.05 * expected.std()


@pytest.mark.parametrize(("precision", "least"), [("auto", 0.995), ("f32", 0.97)])
def test_a_translated_openvino_file_follows_openvino_itself(data, precision, least):
    from facereel.weights.engines.with_openvino import core

    bgr = cv2.resize(cv2.imread(str(data / "images/coco/000000197388.jpg")), (456, 256))[None]
    original = core.compile_model(data / "models" / CATALOGUE["openpose"].file, "CPU")
    expected = original(bgr.transpose(0, 3, 1, 2).astype(np.float32)).to_tuple()
    model = load_model(CATALOGUE["openpose"], choose_backend("cpu", precision=precision))
    assert model.engine.description.endswith("int8" if precision == "auto" else "f32")
    for ours, theirs in zip(model.engine.run(bgr[..., ::-1]), expected, strict=True):
        assert np.corrcoef(ours[:, :18].ravel(), theirs[:, :18].ravel())[0, 1] > least


@given(
    st.sampled_from([1, 2, 4]), st.sampled_from([3, 8, 16]), st.integers(1, 3), st.integers(0, 99)
)
def test_widening_groups_changes_no_result(width, groups, outputs_each, seed):
    random = np.random.default_rng(seed)
    weight = random.normal(size=(groups * outputs_each, width, 3, 3))
    x = random.normal(size=(1, groups * width, 4, 4)).astype(np.float32)
    model = graph([helper.make_node("Conv", ["x", "w"], ["y"], group=groups)], x.shape, w=weight)
    expected = ReferenceEvaluator(model).run(None, {"x": x})
    widen_groups(model)
    assert np.allclose(ReferenceEvaluator(model).run(None, {"x": x}), expected, atol=1e-4)
    assert model.graph.initializer[0].dims[1] == (16 if width > 1 and groups > 3 else width)


@pytest.mark.parametrize("form", ["channels first", "channels last", "scales itself"])
def test_a_users_file_sees_pixels_from_minus_one_to_one(tmp_path, form):
    nodes = [helper.make_node("Relu", ["x"], ["y"])]
    if form == "scales itself":
        nodes = [
            helper.make_node("Sub", ["x", "mean"], ["a"]),
            helper.make_node("Mul", ["a", "gain"], ["b"]),
            helper.make_node("Relu", ["b"], ["y"]),
        ]
    shape = ["N", 4, 5, 3] if form == "channels last" else ["N", 3, 4, 5]
    onnx.save(graph(nodes, shape, mean=127.5, gain=1 / 127.5), tmp_path / "own.onnx")
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), np.uint8)
    model = load(tmp_path / "own.onnx")
    expected = np.maximum(pixels / 127.5 - 1, 0)
    (seen,) = model.engine.run(pixels)
    assert model.size == (5, 4)
    assert np.allclose(
        seen if form == "channels last" else seen.transpose(0, 2, 3, 1), expected, atol=1e-6
    )


def test_a_changed_file_is_converted_again(tmp_path):
    ids = set()
    for gain in (1, 2):
        model = graph([helper.make_node("Mul", ["x", "gain"], ["y"])], ["N", 3, 2, 2], gain=gain)
        onnx.save(model, tmp_path / "own.onnx")
        loaded = load(tmp_path / "own.onnx")
        assert np.allclose(loaded.engine.run(np.full((1, 2, 2, 3), 255, np.uint8)), gain)
        ids.add(loaded.id)
    assert len(ids) == 2


@pytest.mark.parametrize("suffix", [".onnx", ".tflite", ".pth", ".safetensors", ".bin"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_a_file_that_is_no_model_gets_one_line(tmp_path, suffix, content):
    (path := tmp_path / f"model{suffix}").write_bytes(content)
    with pytest.raises(ModelError, match=r"^\S+ cannot be used as a recognizer model: [^\n]+$"):
        load(path)


@pytest.mark.parametrize("name", ["short", "yunet", "openpose"])
def test_a_corrupted_model_converts_or_gets_one_line(data, tmp_path, name):
    file, role = CATALOGUE[name].file, CATALOGUE[name].role
    for part in CATALOGUE[name].files:
        shutil.copyfile(data / "models" / part.file, tmp_path / part.file)
    original = np.fromfile(data / "models" / file, np.uint8)
    random, refused = np.random.default_rng(0), 0
    for attempt in range(12):
        content = (
            original[: random.integers(len(original))] if attempt % 4 == 0 else original.copy()
        )
        # The structure of a file is at its two ends, with the weights between.
        places = random.integers(-min(len(content), 20_000), min(len(content), 2000), 10)
        content = content.copy()
        content[places] = random.integers(256, size=10)
        content.tofile(tmp_path / file)
        try:
            convert(choose_model(tmp_path / file, role), tmp_path / file, False)
        except ModelError as error:
            refused += 1
            assert file in str(error) and "\n" not in str(error)
    assert refused >= 3
