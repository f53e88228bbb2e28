"""``facereel attention``."""

import re
from pathlib import Path
from typing import Any

import click

from facereel.cli.options import PATH, overwrite_option, weights_option
from facereel.cli.reporting import say


def point(text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(r"\(?\s*(\d+\.?\d*)\s*[,x ]\s*(\d+\.?\d*)\s*\)?", text.strip())):
        raise ValueError(f"a point looks like 320,240, not {text!r}")
    return float(match[1]), float(match[2])


@click.command()
@click.argument("image", type=PATH)
@click.option("-o", "--output", type=PATH, default="attention.png", help="[attention.png]")
@click.option("--point", type=point, metavar="X,Y", help="In pixels. [the best object's middle]")
@click.option("--min-score", type=float, default=0.7, help="Of an object to draw. [0.7]")
@click.option("--model", default="detr", metavar="NAME|PATH", help="A DETR checkpoint. [detr]")
@overwrite_option
@weights_option
def attention(image: Path, output: Path, **options: Any) -> None:
    """Draw where DETR looks: its encoder from one point, and its decoder for each object."""
    from facereel.jobs.attention import attention

    attention(image, output, **options)
    say(f"wrote {output}")
