"""The command line. Commands import the heavy modules only once they run."""

import click

from facereel.cli.machine import doctor, weights
from facereel.cli.reporting import OneLineErrors
from facereel.cli.run import demo, run


@click.group(
    cls=OneLineErrors,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="facereel")
def main() -> None:
    """Video in; faces, tracks, landmarks and ArcFace embeddings out."""


for command in (run, demo, weights, doctor):
    main.add_command(command)
