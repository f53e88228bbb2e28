"""``facereel blur``."""

from typing import Any

import click

from facereel.cli.options import (
    PATH,
    choice,
    overwrite_option,
    quiet_option,
    recognizer_options,
    threshold_option,
)
from facereel.cli.reporting import FAILED, counted, say


@click.command()
@click.argument("source", metavar="IN")
@click.argument("output", metavar="OUT")
@click.option(
    "--keep", type=PATH, multiple=True, help="A photo or folder of people to leave clear."
)
@click.option("--style", type=choice("blur", "mosaic", "solid"), default="blur", help="[blur]")
@click.option("--fast", is_flag=True, help="Look less closely, and only for upright faces.")
@click.option("--save-regions", type=PATH, help="List the regions in a CSV file.")
@click.option("--regions", type=PATH, help="Apply such a file, instead of looking for faces.")
@click.option("--sheet", type=PATH, help="A picture of who was hidden and who was kept.")
@overwrite_option
@threshold_option
@recognizer_options
@quiet_option
def blur(source: str, output: str, quiet: bool, **options: Any) -> None:
    """Copy a video, photo or folder with every face hidden, but for those to keep."""
    from facereel import api

    if options["fast"]:
        say("--fast misses more small, sideways and half-hidden faces: check the result")
    result = api.blur(source, output, progress=not quiet, **options)
    if result.written and not quiet:
        say(f"wrote {counted(len(result.written), 'file')}")
        if untouched := result.untouched:
            say(f"hid nothing in {counted(len(untouched), 'file')}, such as {untouched[0]}")
    if result.errors:
        raise click.exceptions.Exit(FAILED)
