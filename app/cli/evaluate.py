"""``facereel eval``."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from facereel.cli.options import (
    PATH,
    backend_options,
    detector_options,
    json_option,
    overwrite_option,
    recognizer_options,
    together,
)
from facereel.cli.reporting import show_json, show_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

images_option = click.option(
    "--images", type=PATH, help="The folder of pictures. [images, beside the labels]"
)
plot_option = click.option("--plot", type=PATH, help="Save the chart as .png, .svg or .pdf.")


@click.group("eval")
def evaluate() -> None:
    """Measure a model on labelled data."""


@evaluate.command()
@click.argument("pairs", type=PATH)
@together(images_option, plot_option, overwrite_option, json_option)
@together(detector_options, recognizer_options)
def verify(
    pairs: Path,
    images: Path | None,
    plot: Path | None,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """K-fold accuracy, true-accept rates and the ROC on LFW-style pairs."""
    from facereel.api import evaluate_verification

    _check_plot(plot, overwrite)
    result = evaluate_verification(pairs, _beside(pairs, images), **options)
    _show(result.figures, as_json, plot, result.roc_plot)


@evaluate.command()
@click.argument("people", type=PATH)
@click.option("--distractors", type=PATH, help="A folder of other people to add to the gallery.")
@click.option("--enrol", type=int, default=1, help="Pictures in each person's template. [1]")
@together(json_option, detector_options, recognizer_options)
def identify(people: Path, as_json: bool, **options: Any) -> None:
    """Rank-1 and rank-5 identification on PEOPLE/Name/*."""
    from facereel.api import evaluate_identification

    _show(evaluate_identification(people, **options), as_json)


@evaluate.command()
@click.argument("people", type=PATH)
@together(plot_option, overwrite_option, json_option, detector_options, recognizer_options)
def angles(people: Path, plot: Path | None, overwrite: bool, as_json: bool, **options: Any) -> None:
    """Angles within and between the classes of PEOPLE/Name/*, and the thresholds they imply."""
    from facereel.api import evaluate_angles

    _check_plot(plot, overwrite)
    result = evaluate_angles(people, **options)
    _show(result.figures, as_json, plot, result.angle_plot)


@evaluate.command()
@click.argument("labels", type=PATH)
@click.option("--iou", type=float, default=0.4, help="The overlap that makes a face found. [0.4]")
@click.option("--objects", default="detr", metavar="MODEL", help="For COCO's labels. [detr]")
@together(images_option, json_option, detector_options, backend_options)
def detect(labels: Path, images: Path | None, objects: str, as_json: bool, **options: Any) -> None:
    """Average precision of faces on WIDER-format labels, or of objects on COCO's .json."""
    from facereel.api import evaluate_detection, evaluate_objects
    from facereel.stages.face.standard import backend_of

    if labels.suffix.lower() != ".json":
        _show(evaluate_detection(labels, _beside(labels, images), **options), as_json)
        return
    result = evaluate_objects(labels, _beside(labels, images), model=objects, **backend_of(options))
    _show(result.figures, as_json)
    losses = [{"picture": str(path), **loss._asdict()} for path, loss in result.losses.items()]
    if as_json:
        show_json(losses)
    elif losses:
        rows = (
            [path.name, *(f"{term:.3f}" for term in loss)] for path, loss in result.losses.items()
        )
        show_table(rows, list(losses[0]))


def _beside(labels: Path, images: Path | None) -> Path:
    usual = labels.parent / "images"
    return images or (usual if usual.is_dir() else labels.parent)


def _check_plot(plot: Path | None, overwrite: bool) -> None:
    from facereel.stages.output.destination import Output, check_destinations

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError("the chart must be a .png, .svg or .pdf file")
    check_destinations([Output(plot, overwrite)], [], several=True)


def _show(
    figures: Mapping[str, float],
    as_json: bool,
    plot: Path | None = None,
    draw: "Callable[[], Figure] | None" = None,
) -> None:
    if as_json:
        show_json([figures])
    else:
        show_table((name, round(value, 4)) for name, value in figures.items())
    if plot and draw:
        plot.parent.mkdir(parents=True, exist_ok=True)
        draw().savefig(plot)
