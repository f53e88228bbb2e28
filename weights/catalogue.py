"""Every model known by name: where its maker keeps it, and what it expects as input."""

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import NormalDist
from typing import Literal

Role = Literal[
    "detector", "landmarks", "recognizer", "objects", "hands", "bodies", "pose", "custom"
]
CHECKPOINT_SUFFIXES = (".pth", ".pt", ".safetensors")
FACE_ROLES = ("detector", "landmarks", "recognizer")


@dataclass(frozen=True)
class Scaling:
    """A network sees ``(pixel - mean) / std``, for pixels from 0 to 255."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool = False


SIGNED = Scaling((127.5,), (127.5,))
UNIT = Scaling((0.0,), (255.0,))
RAW = Scaling((0.0,), (1.0,))
RAW_BGR = replace(RAW, bgr=True)
IMAGENET = Scaling((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
OPENPOSE = Scaling((128.0,), (256.0,), bgr=True)
SCALINGS = {"insightface": SIGNED, "imagenet": IMAGENET, "unit": UNIT, "raw": RAW}


@dataclass(frozen=True)
class Package:
    """A package, published by a model's own maker, that also holds the file."""

    registry: Literal["pip", "npm", "hub"]
    #: For Hugging Face's hub, "owner/repository/file".
    requirement: str


@dataclass(frozen=True)
class ModelSpec:
    name: str
    role: Role
    #: The maker's file name; for a model given by path, that path.
    file: str
    #: None is whatever is usual for the role, unless the graph does its own scaling.
    scaling: Scaling | None = None
    url: str = ""
    sha256: str = ""
    licence: str = ""
    package: Package | None = None
    #: Whether float16 has been checked against float32.
    half_precision: bool = False
    #: False if bfloat16 moves its results too far to be the default.
    bfloat16: bool = True
    #: A normal curve fitted to the upper tail of strangers' cosines, from which thresholds follow.
    strangers: NormalDist | None = None
    #: The positions of the outputs that are used, if not all. The rest are never computed.
    outputs: tuple[int, ...] = ()
    #: The hash of the ``.bin`` file that holds the weights of an OpenVINO ``.xml``.
    bin_sha256: str = ""
    #: The largest batch worth a GPU's memory, for a network with a large input.
    max_batch: int | None = None

    @property
    def files(self) -> list["ModelSpec"]:
        """An entry for each file to fetch, the main one last."""
        if not self.bin_sha256:
            return [self]
        file, url = (f"{place.removesuffix('.xml')}.bin" for place in (self.file, self.url))
        return [replace(self, file=file, url=url, sha256=self.bin_sha256, bin_sha256=""), self]


_MEDIAPIPE = "https://storage.googleapis.com/mediapipe-assets/"
_MEDIAPIPE_WHEEL = Package("pip", "mediapipe==0.10.21")
_MEDIAPIPE_NPM = Package("npm", "@mediapipe/face_detection@0.4.1657300184")
_BLAZEFACE = (
    "https://raw.githubusercontent.com/hollance/BlazeFace-PyTorch/"
    "852bfd8e3d44ed6775761105bdcead4ef389a538/"
)
_INSIGHTFACE = "https://github.com/deepinsight/insightface/releases/download/v0.7/"
_APACHE = "Apache-2.0"
_RESEARCH = "non-commercial research only (InsightFace)"

_MODELS = (
    ModelSpec(
        "full",
        "detector",
        "face_detection_full_range.tflite",
        SIGNED,
        f"{_MEDIAPIPE}modules/face_detection/face_detection_full_range.tflite"
        "?generation=1782183493595806",
        "99bf9494d84f50acc6617d89873f71bf6635a841ea699c17cb3377f9507cfec3",
        _APACHE,
        _MEDIAPIPE_NPM,
        half_precision=True,
    ),
    ModelSpec(
        "short",
        "detector",
        "face_detection_short_range.tflite",
        SIGNED,
        f"{_MEDIAPIPE}face_detection_short_range.tflite?generation=1677044301978921",
        "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
        _APACHE,
        _MEDIAPIPE_WHEEL,
    ),
    ModelSpec(
        "front",
        "detector",
        "blazeface.pth",
        SIGNED,
        f"{_BLAZEFACE}blazeface.pth",
        "54ecff653feaaaf1f7d44b6aff28fd2fc50e483a4e847563b6dd261369c43ba4",
        _APACHE,
    ),
    ModelSpec(
        "back",
        "detector",
        "blazefaceback.pth",
        SIGNED,
        f"{_BLAZEFACE}blazefaceback.pth",
        "e2c03bb3ae45e769eaaa0a7cc7d4f61f54a5e3fbae6367d870166702e7022b11",
        _APACHE,
    ),
    ModelSpec(
        "yunet",
        "detector",
        "face_detection_yunet_2023mar.onnx",
        RAW_BGR,
        "https://huggingface.co/opencv/face_detection_yunet/resolve/main/"
        "face_detection_yunet_2023mar.onnx",
        "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
        "MIT",
    ),
    ModelSpec(
        "mesh",
        "landmarks",
        "face_landmark.tflite",
        UNIT,
        f"{_MEDIAPIPE}face_landmark.tflite?generation=1676316347980492",
        "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
        _APACHE,
        _MEDIAPIPE_WHEEL,
        half_precision=True,
    ),
    ModelSpec(
        "w600k_mbf",
        "recognizer",
        "w600k_mbf.onnx",
        SIGNED,
        f"{_INSIGHTFACE}buffalo_sc.zip",
        "9cc6e4a75f0e2bf0b1aed94578f144d15175f357bdc05e815e5c4a02b319eb4f",
        _RESEARCH,
        half_precision=True,
        strangers=NormalDist(-0.024, 0.0872),
    ),
    ModelSpec(
        "w600k_r50",
        "recognizer",
        "w600k_r50.onnx",
        SIGNED,
        f"{_INSIGHTFACE}buffalo_l.zip",
        "4c06341c33c2ca1f86781dab0e829f88ad5b64be9fba56e56bc9ebdefc619e43",
        _RESEARCH,
        # InsightFace reports one false match in a million at 0.4078.
        strangers=NormalDist(0.0, 0.0858),
    ),
    ModelSpec(
        "auraface",
        "recognizer",
        "glintr100.onnx",
        None,
        "https://huggingface.co/fal/AuraFace-v1/resolve/"
        "af6d057c9b0ec4071d4c49c80e3539258798b609/glintr100.onnx",
        "a7933ea5330113b01c9b60351d8f4c33003f145d8470ac5f0e52ee2effe25c60",
        _APACHE,
    ),
    ModelSpec(
        "mobilefacenet",
        "recognizer",
        "MobileFaceNet.onnx",
        IMAGENET,
        "https://raw.githubusercontent.com/foamliu/MobileFaceNet/"
        "a6cc9032a659b615f477833e1a70b5e7931bcccc/weights/MobileFaceNet.onnx",
        "b7120c095d60094f28a4a54ba6a8bf51b297a6273fb40ef6350dfec1f63d9507",
        _APACHE,
        strangers=NormalDist(0.001, 0.1087),
    ),
    ModelSpec(
        "detr",
        "objects",
        "detr-resnet-50.safetensors",
        IMAGENET,
        "https://huggingface.co/facebook/detr-resnet-50/resolve/main/model.safetensors",
        "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
        _APACHE,
        Package("hub", "facebook/detr-resnet-50/model.safetensors"),
        max_batch=4,
    ),
    ModelSpec(
        "palm",
        "hands",
        "palm_detection_lite.tflite",
        UNIT,
        f"{_MEDIAPIPE}palm_detection_lite.tflite?generation=1661875885885770",
        "e9a4aaddf90dda56a87235303cf00e4c2d3fb28725f68fd88772997dac905c18",
        _APACHE,
        _MEDIAPIPE_WHEEL,
    ),
    ModelSpec(
        "hand",
        "hands",
        "hand_landmark_lite.tflite",
        UNIT,
        f"{_MEDIAPIPE}hand_landmark_lite.tflite?generation=1661875766398729",
        "048edd3645c9bf7397d19a9f6e3a42957d6e414c9bea6598030a2e9b624156e6",
        _APACHE,
        _MEDIAPIPE_WHEEL,
        outputs=(0, 1, 2),  # Landmarks, presence, handedness.
    ),
    ModelSpec(
        "body",
        "bodies",
        "pose_detection.tflite",
        SIGNED,
        f"{_MEDIAPIPE}pose_detection.tflite?generation=1678737489600422",
        "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c",
        _APACHE,
        _MEDIAPIPE_WHEEL,
        bfloat16=False,
    ),
    ModelSpec(
        "blazepose",
        "pose",
        "pose_landmark_lite.tflite",
        UNIT,
        f"{_MEDIAPIPE}modules/pose_landmark/pose_landmark_lite.tflite?generation=1782183674047673",
        "f17bfbecadb61c3be1baa8b8d851cc6619c870a87167b32848ad20db306b9d61",
        _APACHE,
        Package("npm", "@mediapipe/pose@0.5.1675469404"),
        bfloat16=False,
        outputs=(0, 1, 3),  # Landmarks, presence, heatmaps.
    ),
    ModelSpec(
        "openpose",
        "pose",
        "human-pose-estimation-0001.xml",
        RAW_BGR,
        "https://storage.openvinotoolkit.org/repositories/open_model_zoo/2021.2/models_bin/3/"
        "human-pose-estimation-0001/FP16-INT8/human-pose-estimation-0001.xml",
        "c3a47de94906e6b3256eb16af7274141b2fc9f6c7889a02d96ef430b9bc321d3",
        _APACHE,
        bin_sha256="fc7e9dde0f4a34876cfbbd266388a59526a8c8c1bc9394ce4827b7a007d20f82",
        max_batch=16,
    ),
)
CATALOGUE = {spec.name: spec for spec in _MODELS}


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def with_scaling(spec: ModelSpec, scaling: str | Scaling | None) -> ModelSpec:
    """The entry with the user's own scaling, if they gave one, by name or in full."""
    if isinstance(scaling, str):
        if scaling not in SCALINGS:
            raise ValueError(f"scaling must be one of {', '.join(SCALINGS)}, not {scaling!r}")
        scaling = SCALINGS[scaling]
    return (
        spec if scaling in (None, spec.scaling) else replace(spec, scaling=scaling, strangers=None)
    )


def choose_model(name_or_path: str | os.PathLike[str], role: Role) -> ModelSpec:
    """A catalogue entry by name, or a description of the user's own file."""
    known = {spec.name: spec for spec in CATALOGUE.values() if spec.role == role}
    if isinstance(name_or_path, str) and name_or_path.lower() in known:
        return known[name_or_path.lower()]
    path = Path(name_or_path).expanduser().absolute()
    if not path.is_file():
        if not known:
            raise ValueError(f"there is no model file {os.fspath(name_or_path)!r}")
        kind = role if role in FACE_ROLES else f"{role} model"
        raise ValueError(
            f"no {kind} is called {os.fspath(name_or_path)!r}: "
            f"give a file or one of {', '.join(known)}"
        )
    sha256 = file_sha256(path)
    for spec in known.values():
        if spec.sha256 == sha256:
            return replace(spec, file=str(path), bin_sha256="")
    return ModelSpec(path.stem, role, str(path))
