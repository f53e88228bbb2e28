"""The commands that fill, search and correct a library, and ``facereel verify``."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from facereel.cli.options import (
    PATH,
    detector_options,
    json_option,
    overwrite_option,
    quiet_option,
    recognizer_options,
    threshold_option,
)
from facereel.cli.reporting import FAILED, counted, say, show_json, show_table

if TYPE_CHECKING:
    from facereel.api import Library, Moment

library_option = click.option("--library", type=PATH, required=True, help="The library's file.")


def _existing(path: Path, **options: Any) -> "Library":
    from facereel.api import Library

    return Library(path, create=False, **options)


@click.command()
@click.argument("first")
@click.argument("second")
@json_option
@threshold_option
@recognizer_options
def verify(first: str, second: str, as_json: bool, **options: Any) -> None:
    """Say whether two photos or clips show the same person."""
    from facereel import api

    verdict = api.verify(first, second, **options)
    if as_json:
        show_json([asdict(verdict)])
    else:
        click.echo(
            f"{'same person' if verdict.same else 'different people'}: "
            f"similarity {verdict.similarity:.3f}, threshold {verdict.threshold:.3f}"
        )


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@library_option
@click.option("--fps", type=float, default=4, help="Frames to analyse a second of video. [4]")
@click.option("--redo", is_flag=True, help="Read files that are already indexed again.")
@click.option("--ray", metavar="ADDRESS", help="Spread the files over this Ray cluster.")
@detector_options
@recognizer_options
@quiet_option
def index(
    sources: tuple[str, ...],
    library: Path,
    fps: float,
    redo: bool,
    ray: str | None,
    quiet: bool,
    **options: Any,
) -> None:
    """Add videos, photos and folders to a library. Run it again to resume or update."""
    from facereel.api import Library

    with Library(library, **options) as opened:
        done = opened.index(*sources, fps=fps, redo=redo, ray=ray, progress=not quiet)
    if not quiet:
        files, tracks = counted(done.files, "file"), counted(done.tracks, "track")
        say(f"indexed {files} with {tracks}; {done.known} already known")
        if done.faceless:
            say(f"{counted(done.faceless, 'file')} had no clear face: --min-face finds smaller")
    if done.errors:
        raise click.exceptions.Exit(FAILED)


@click.command()
@click.argument("photos", metavar="[PHOTO]...", nargs=-1)
@library_option
@click.option("--name", metavar="PERSON", help="Search by name or number instead.")
@click.option("--face", type=int, metavar="N", help="The Nth face from the left of a group photo.")
@click.option("--clips", type=PATH, metavar="DIR", help="Cut the moments out into this folder.")
@overwrite_option
@json_option
@threshold_option
@recognizer_options
def search(
    photos: tuple[str, ...],
    library: Path,
    name: str | None,
    face: int | None,
    clips: Path | None,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """List the moments at which the person in some photos is on screen."""
    from facereel.api import SourceError, cut_clips

    if bool(photos) == (name is not None):
        raise click.UsageError("give photos of one person, or --name")
    with _existing(library, **options) as opened:
        moments = (
            opened.search(*photos, face=face) if name is None else opened.person(name).appearances
        )
    _show_moments(moments, as_json)
    cut = cut_clips(moments, clips, overwrite=overwrite) if clips else []
    if any(isinstance(clip, SourceError) for clip in cut):
        raise click.exceptions.Exit(FAILED)


def _show_moments(moments: Sequence["Moment"], as_json: bool) -> None:
    if not moments:
        say("that person was not found")
    elif as_json:
        show_json(moment.to_record() for moment in moments)
    else:
        rows = (
            (
                m.source,
                m.when,
                f"{m.similarity:.2f}{' (doubtful)' * m.doubtful}" if m.similarity else "",
                " ".join(map(str, m.tracks)),
            )
            for m in moments
        )
        show_table(rows, ("source", "when", "similarity", "tracks"))


@click.command()
@library_option
@click.option("--report", type=PATH, help="Write a web page of faces and timelines.")
@overwrite_option
@json_option
@threshold_option
def people(
    library: Path, report: Path | None, overwrite: bool, as_json: bool, threshold: float | None
) -> None:
    """Group a library's tracks into people, and list them."""
    from facereel.api import write_report
    from facereel.jobs.library.moments import clock_text

    with _existing(library, threshold=threshold) as opened:
        everyone = opened.people() if as_json or not report else []
        if report:
            write_report(opened, report, overwrite=overwrite)
    if as_json:
        show_json(person.to_record() for person in everyone)
    elif report:
        say(f"wrote {report}")
    else:
        rows = ((p.id, p.name or "", clock_text(p.seconds), len(p.appearances)) for p in everyone)
        show_table(rows, ("person", "name", "on screen", "appearances"))


@click.command()
@click.argument("person")
@click.argument("new_name", metavar="NAME")
@library_option
def name(person: str, new_name: str, library: Path) -> None:
    """Name a person of a library. An empty name removes it."""
    with _existing(library) as opened:
        opened.name(person, new_name)


@click.command()
@click.argument("everyone", metavar="PERSON PERSON...", nargs=-1, required=True)
@library_option
def merge(everyone: tuple[str, ...], library: Path) -> None:
    """Make several people of a library one."""
    with _existing(library) as opened:
        say(f"they are now person {opened.merge(*everyone)}")


@click.command()
@click.argument("tracks", metavar="TRACK...", type=int, nargs=-1, required=True)
@library_option
def split(tracks: tuple[int, ...], library: Path) -> None:
    """Make some tracks a new person. search --name PERSON lists a person's tracks."""
    with _existing(library) as opened:
        say(f"they are now person {opened.split(*tracks)}")


@click.command()
@click.argument("person", required=False)
@click.option("--source", metavar="PATH|CAMERA", help="Erase a file, folder or camera instead.")
@library_option
@threshold_option
def forget(person: str | None, source: str | None, library: Path, threshold: float | None) -> None:
    """Erase a person or a source from a library, for good. Videos are not touched."""
    if (person is None) == (source is None):
        raise click.UsageError("give a person, or --source")
    with _existing(library, threshold=threshold) as opened:
        tracks = opened.forget_source(source or "") if person is None else opened.forget(person)
    say(f"erased {counted(tracks, 'track')}")
