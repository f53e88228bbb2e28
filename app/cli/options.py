"""Options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from facereel.stages.live.camera import Camera

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


def seconds(text: str) -> float:
    from facereel.stages.text import parse_seconds

    return parse_seconds(text)


def named_camera(text: str) -> "Camera | str":
    """``NAME=URL`` as a camera of that name. Anything else is left as it is."""
    from facereel.stages.live.camera import Camera

    named = re.fullmatch(r"([\w .-]+)=(\w+://.*|webcam:.*|/dev/.*)", text, re.DOTALL)
    return Camera(named[2], named[1]) if named else text


def choice(*values: str) -> "click.Choice[str]":
    return click.Choice(values, case_sensitive=False)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


weights_option = click.option(
    "--weights",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder to look in for model files first. [env: FACEREEL_WEIGHTS]",
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace existing outputs.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="No progress bar or summary.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, not a table.")
gallery_option = click.option(
    "--gallery", type=PATH, metavar="DIR", help="Name people from DIR/Name.jpg or DIR/Name/*."
)
threshold_option = click.option(
    "--threshold", type=float, help="The least cosine similarity of a match. [by model and size]"
)


def backend_options(command: Command) -> Command:
    return together(
        click.option(
            "--device",
            default="auto",
            type=str.lower,
            metavar="auto|cpu|cuda[:N]",
            help="Where the models run.",
        ),
        click.option(
            "--engine",
            default="auto",
            type=choice("auto", "openvino", "torch", "onnxruntime", "tensorrt"),
            help="auto is OpenVINO on a CPU and torch on a GPU.",
        ),
        click.option(
            "--precision",
            default="auto",
            type=choice("auto", "f32", "bf16", "f16"),
            help="auto is the fastest that is known to hold.",
        ),
        click.option(
            "--max-batch", type=int, help="The most images in one engine call. [64 on a GPU]"
        ),
        weights_option,
    )(command)


def detector_options(command: Command) -> Command:
    return together(
        click.option(
            "--detector",
            default="full",
            metavar="NAME|PATH",
            help="full, short, front, back or yunet. [full]",
        ),
        click.option(
            "--detect-size", metavar="SIZES", help="Long sides, or exact as in 192x192. [320,128]"
        ),
        click.option(
            "--min-face",
            type=float,
            metavar="PX",
            help="Pick sizes for faces this small. Under 48, or in crowds, add --detector yunet.",
        ),
        click.option("--min-score", type=float, help="The lowest detection score to report."),
        click.option(
            "--landmarks/--no-landmarks", default=True, help="Fit the face mesh. [landmarks]"
        ),
    )(command)


def recognizer_options(command: Command) -> Command:
    return together(
        click.option(
            "--recognizer",
            default="w600k_mbf",
            metavar="NAME|PATH",
            help="See facereel weights. [w600k_mbf]",
        ),
        click.option(
            "--recognizer-scaling",
            type=choice("insightface", "imagenet", "unit", "raw"),
            help="How a recogniser given by path wants its pixels.",
        ),
        backend_options,
    )(command)
