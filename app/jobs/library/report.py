"""One HTML page of everyone in a library."""

import base64
import os
from importlib import resources
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from facereel.jobs.library.library import Library
from facereel.jobs.library.moments import Moment, Person, clock_text
from facereel.stages.output.destination import Output, check_destinations, open_private


def write_report(
    library: Library, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """The page holds the faces, and links to the videos from where it is saved."""
    import jinja2

    check_destinations([Output(path, overwrite)], [library.store.path], several=True)
    page = Path(path).expanduser().resolve()
    template = jinja2.Template(
        resources.files(__package__).joinpath("report.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    everyone = library.people()
    with open_private(page) as file:
        template.stream(
            people=everyone,
            face=lambda person: base64.b64encode(library.thumbnail(person)).decode(),
            timelines=_timelines,
            link=lambda video: "./" + quote(os.fsencode(_relative(video, page.parent))),
            clock=clock_text,
        ).dump(file, "utf-8")


def _relative(video: Path, folder: Path) -> str:
    return os.path.relpath(video, folder).replace(os.sep, "/")


def _timelines(person: Person) -> list[tuple[list[Moment], float, float]]:
    """For each source: the moments, and the time at which its bar begins and how long it is."""
    timelines = []
    for _, group in groupby(person.appearances, lambda moment: moment.source):
        moments = list(group)
        begin = 0.0 if moments[0].path else moments[0].start
        length = moments[0].source_duration or moments[-1].end - begin
        timelines.append((moments, begin, length or 1.0))
    return timelines
