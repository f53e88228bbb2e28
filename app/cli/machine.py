"""``facereel weights`` and ``facereel doctor``."""

from pathlib import Path

import click

from facereel.cli.options import PATH, weights_option
from facereel.cli.reporting import FAILED, say, show_table


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--fetch", is_flag=True, help="Download the default models, or those named.")
@click.option("--to", type=PATH, help="Also copy them to this folder, for an offline machine.")
@weights_option
def weights(names: tuple[str, ...], fetch: bool, to: Path | None, weights: Path | None) -> None:
    """List the models, or fetch them ahead of time."""
    from facereel.jobs.models import DEFAULT_MODELS, fetch_models, list_models

    if names or fetch or to:
        for path in fetch_models(names or DEFAULT_MODELS, to=to, weights=weights):
            click.echo(path)
    else:
        show_table(list_models(weights), ("name", "role", "licence", "file"))


@click.command()
@weights_option
def doctor(weights: Path | None) -> None:
    """Show the devices, engines, versions and models found. Exits with 1 on a problem."""
    from facereel.jobs.doctor import diagnose

    diagnosis = diagnose(weights)
    show_table(diagnosis.facts.items())
    for problem in diagnosis.problems:
        say(problem)
    if diagnosis.problems:
        raise click.exceptions.Exit(FAILED)
