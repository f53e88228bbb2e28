"""``facereel watch``."""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from facereel.cli.options import (
    PATH,
    detector_options,
    gallery_option,
    named_camera,
    quiet_option,
    recognizer_options,
    threshold_option,
)
from facereel.cli.reporting import FAILED, say


@click.command()
@click.argument("urls", metavar="[[NAME=]URL]...", nargs=-1)
@click.option("--config", type=PATH, help="A cameras.toml with names, zones and logins.")
@gallery_option
@threshold_option
@click.option("--linger", type=float, default=10, help="Seconds unseen before an exit. [10]")
@click.option("--snapshots", is_flag=True, help="Put a JPEG of the visitor in each event.")
@click.option("--webhook", metavar="URL", envvar="FACEREEL_WEBHOOK", help="POST each event here.")
@click.option("--mqtt", metavar="URL", envvar="FACEREEL_MQTT", help="mqtt://host:port/topic")
@click.option("--library", type=PATH, help="Keep each visit in this library.")
@click.option("--retain", type=float, default=30, help="Days for which it keeps strangers. [30]")
@click.option("--serve", metavar="[HOST:]PORT", help="A live page, /metrics and /healthz.")
@click.option("--fps", type=float, help="Analyse at most this many frames a second of each.")
@click.option("--every-frame", is_flag=True, help="Do not pass over still scenes.")
@detector_options
@recognizer_options
@quiet_option
@click.option("-v", "--verbose", is_flag=True, help="Report every attempt to reconnect.")
def watch(
    urls: tuple[str, ...],
    config: Path | None,
    every_frame: bool,
    quiet: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Print a JSON event as people come and go on RTSP, MJPEG and local cameras."""
    from facereel.api import Watch, read_cameras
    from facereel.cli.driving import stop_on_signals

    cameras = [*(read_cameras(config) if config else ()), *map(named_camera, urls)]
    if not cameras:
        raise click.UsageError("give at least one camera's address, or --config")
    if verbose:
        logging.getLogger("facereel").setLevel(logging.DEBUG)

    watching = Watch(*cameras, skip_quiet=not every_frame, output=sys.stdout.buffer, **options)
    with stop_on_signals(watching.chain):
        for _ in watching:
            pass
    if watching.output_closed:
        raise BrokenPipeError
    for name, figures in ({} if quiet else watching.monitor.camera_figures()).items():
        say("{}: {frames} frames, {quiet} quiet, {dropped} dropped".format(name, **figures))
    if any(delivery.lost for delivery in watching.monitor.deliveries):
        raise click.exceptions.Exit(FAILED)
