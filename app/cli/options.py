"""Options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


def choice(*values: str) -> "click.Choice[str]":
    return click.Choice(values, case_sensitive=False)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def seconds(text: str) -> float:
    """Reads 90, 90.5s, 1:30 or 0:01:30,5."""
    match = re.fullmatch(r"(?:(?:(\d+):)?(\d+):)?(\d*[.,]?\d+)s?", str(text).strip().lower())
    if not match:
        raise ValueError(f"a time looks like 90, 1:30 or 0:01:30.5, not {text!r}")
    hours, minutes, rest = (float((part or "0").replace(",", ".")) for part in match.groups())
    return 3600 * hours + 60 * minutes + rest


weights_option = click.option(
    "--weights",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder to look in for model files first. [env: FACEREEL_WEIGHTS]",
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace existing outputs.")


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
