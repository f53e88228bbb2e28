"""``facereel run`` and ``facereel demo``."""

import sys
from pathlib import Path
from typing import Any

import click

from facereel.cli.options import (
    PATH,
    backend_options,
    choice,
    detector_options,
    gallery_option,
    named_camera,
    overwrite_option,
    quiet_option,
    recognizer_options,
    seconds,
    threshold_option,
)
from facereel.cli.reporting import say


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, help="A .jsonl, .csv or .parquet file; - is stdout.")
@click.option("--mesh", is_flag=True, help="Write all 468 mesh points of each face.")
@click.option("--tracks", type=PATH, help="A .jsonl file with one record for each track.")
@click.option(
    "--render", metavar="PATH", help="An annotated video or image; for several, a folder."
)
@click.option("--stats", type=PATH, help="A .json file of the timing table.")
@click.option("--crops", type=PATH, help="A folder for the best crops of each track.")
@click.option("--crop-count", type=int, help="Crops of each track. [3]")
@click.option("--crop-size", type=int, metavar="PX", help="The side of a crop. [112]")
@click.option("--crop-margin", type=float, help="Added on each side, as a share of the width. [0]")
@click.option("--crop-min-quality", type=float, help="From 0 to 1. [0.15]")
@click.option("--crop-aligned/--no-crop-align", default=None, help="Turn crops upright. [aligned]")
@overwrite_option
@click.option("--fps", type=float, help="Analyse at most this many frames a second of video.")
@click.option("--start", type=seconds, default="0", metavar="TIME", help="Such as 90 or 1:30.")
@click.option("--end", type=seconds, metavar="TIME", help="Stop before this time.")
@click.option("--pixel-aspect", type=float, help="Stretch the width of files that misstate it.")
@click.option("--parallel", type=int, help="Videos to decode at once. [a quarter of the cores]")
@detector_options
@click.option("--smooth", is_flag=True, help="Steady boxes, meshes and poses over time.")
@click.option(
    "--embed",
    type=choice("track", "every", "off"),
    default="track",
    help="A few faces of each track, all of them, or none. [track]",
)
@click.option("--objects", metavar="MODEL", help="Find objects: detr, or a YOLOv8 or v5 ONNX file.")
@click.option("--object-score", type=float, help="The lowest to report. [detr 0.7, YOLO 0.25]")
@click.option(
    "--pose", metavar="MODEL", help="Find poses: blazepose, openpose or an OpenPose file."
)
@click.option("--pose-maps", is_flag=True, help="Render OpenPose's heatmaps and limb fields.")
@click.option("--hands", is_flag=True, help="Find hands: 21 landmarks, and left or right.")
@gallery_option
@threshold_option
@recognizer_options
@quiet_option
def run(
    sources: tuple[str, ...],
    output: Path | None,
    mesh: bool,
    tracks: Path | None,
    render: str | None,
    stats: Path | None,
    crops: Path | None,
    overwrite: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Find, track and describe the faces in videos, photos and folders.

    Writes one JSON record a frame to stdout, unless that is a terminal or -o is given.
    Exits with 1 if some input failed or was damaged; the rest is still done.
    """
    from facereel.api import Render, SaveCrops, Write, WriteTracks, build_chain
    from facereel.cli.driving import drive

    named = {name: options.pop(name) for name in list(options) if name.startswith("crop_")}
    crop_options = {name.removeprefix("crop_"): v for name, v in named.items() if v is not None}
    if crop_options and not crops:
        raise click.UsageError("the crop options need --crops FOLDER")
    if mesh and not options["landmarks"]:
        raise click.UsageError("--mesh cannot go with --no-landmarks")
    if options["pose_maps"] and not render:
        raise click.UsageError("--pose-maps needs --render PATH")

    chain = build_chain(*map(named_camera, sources), **options)
    if output == Path("-") or not (output or sys.stdout.isatty()):
        chain |= Write(sys.stdout.buffer, mesh=mesh)
    elif output:
        chain |= Write(output, mesh=mesh, overwrite=overwrite)
    elif not (tracks or render or crops or quiet):
        say("nothing is being saved: add -o faces.jsonl, or redirect the output")
    if tracks:
        chain |= WriteTracks(tracks, overwrite=overwrite)
    if crops:
        chain |= SaveCrops(crops, overwrite=overwrite, **crop_options)
    if render:
        chain |= Render(render, overwrite=overwrite)
    drive(chain, quiet=quiet, stats=stats, overwrite=overwrite)


@click.command()
@click.option("-o", "--output", type=PATH, default="facereel-demo.mp4", help="[facereel-demo.mp4]")
@overwrite_option
@backend_options
def demo(output: Path, **options: Any) -> None:
    """Make a short clip, run the pipeline on it and write the annotated video."""
    from facereel.cli.driving import drive
    from facereel.jobs.demo import demo_chain

    drive(demo_chain(output, **options))
    say(f"wrote {output}")
