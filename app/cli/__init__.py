"""The command line. Commands import the heavy modules only once they run."""

import click

from facereel.cli.attention import attention
from facereel.cli.blur import blur
from facereel.cli.evaluate import evaluate
from facereel.cli.library import forget, index, merge, name, people, search, split, verify
from facereel.cli.machine import doctor, weights
from facereel.cli.reporting import OneLineErrors
from facereel.cli.run import demo, run
from facereel.cli.watch import watch


@click.group(
    cls=OneLineErrors,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="facereel")
def main() -> None:
    """Video in; faces, tracks, landmarks and ArcFace embeddings out."""


for command in (
    *(run, watch, blur, attention, demo, weights, doctor, evaluate),
    *(verify, index, search, people, name, merge, split, forget),
):
    main.add_command(command)
