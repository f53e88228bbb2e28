"""The library as users hold it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Self, Unpack

import numpy as np

from facereel.jobs.library import people, sources
from facereel.jobs.library.indexing import INDEX_FPS, Indexed, index_files
from facereel.jobs.library.moments import Moment, Person, joined
from facereel.jobs.library.people import Who
from facereel.jobs.library.search import Searcher
from facereel.jobs.library.store import Store
from facereel.stages.face.standard import FaceOptions, open_recognizer
from facereel.stages.face.templates import mean_template
from facereel.stages.geometry import Floats
from facereel.stages.identity.subjects import one_template
from facereel.stages.identity.thresholds import match_threshold, search_floor
from facereel.stages.video.inputs import Sources
from facereel.weights import CATALOGUE, ModelSpec

#: A very close best match means that the photo is from the same camera, on which strangers look
#: more alike. A match that is too weak to name anyone must then reach this share of the best.
SHARE_OF_BEST = 0.4


class Library:
    """Tracks, templates and thumbnails in one SQLite file. Use it from one thread at a time.

    Args:
        create: Make the file if there is none.
        threshold: The least cosine similarity of a match. By default it follows from the
            recogniser and the number of tracks.
        options: Those of ``face_stages``, for indexing and for reading photos.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        create: bool = True,
        threshold: float | None = None,
        **options: Unpack[FaceOptions],
    ) -> None:
        self.store = Store(Path(path).expanduser(), create)
        self._threshold, self._options = threshold, options
        self._searcher = Searcher(self.store)

    def index(
        self,
        *inputs: Sources,
        fps: float = INDEX_FPS,
        redo: bool = False,
        ray: str | None = None,
        progress: bool = False,
    ) -> Indexed:
        """Add new and changed files. Each is stored whole or not at all, so it can be resumed.

        Args:
            redo: Read known files again, as after choosing another detector.
            ray: The address of a Ray cluster whose workers see the files at the same paths.
        """
        return index_files(self.store, inputs, fps, redo, ray, progress, self._options)

    def search(self, *photos: Sources, face: int | None = None) -> list[Moment]:
        """When the person in these photos or clips is on screen, by source and time.

        Args:
            face: Which face of a group photo, counting from 1 at the left.
        """
        recognizer = open_recognizer(self._options)
        sources.claim_recognizer(self.store, recognizer, write=False)
        return self.search_template(one_template(photos, face, **self._options))

    def search_template(self, template: Floats) -> list[Moment]:
        """Like ``search``, with an embedding from the library's own recogniser."""
        if not (count := self._searcher.count()):
            return []
        unit = mean_template([np.asarray(template)])
        found = self._searcher.matches(unit, search_floor(self._spec(), count, self._threshold))
        best = max((moment.similarity or 0 for moment in found), default=0)
        sure = self._threshold_for(count)
        least = min(SHARE_OF_BEST * best, sure)
        moments = joined(moment for moment in found if (moment.similarity or 0) >= least)
        return [replace(moment, doubtful=(moment.similarity or 0) < sure) for moment in moments]

    def people(self) -> list[Person]:
        """Everyone, the longest on screen first. Tracks not yet grouped are grouped now."""
        return people.list_people(self._grouped())

    def person(self, who: Who) -> Person:
        """By number or name."""
        return people.list_people(self._grouped(), who)[0]

    def thumbnail(self, person: Person) -> bytes:
        """The best view of them, as a JPEG."""
        with self.store.reading() as db:
            best = "SELECT id FROM tracks WHERE person = ? ORDER BY quality DESC"
            query = f"SELECT jpeg FROM thumbnails WHERE track = ({best})"
            row = db.execute(query, (person.id,)).fetchone()
        return bytes(row[0]) if row else b""

    def name(self, who: Who, name: str | None) -> None:
        people.name_person(self.store, who, name)

    def merge(self, *everyone: Who) -> int:
        """Make several people one, and return that one's number."""
        return people.merge_people(self.store, everyone)

    def split(self, *tracks: int) -> int:
        """Make these tracks a new person, and return that person's number."""
        return people.split_tracks(self.store, tracks)

    def forget(self, who: Who) -> int:
        """Erase a person, newly indexed tracks of them included. Returns how many tracks went."""
        with self.store.reading() as db:
            person = people.find_person(db, who)
        return people.erase_person(self._grouped(), person)

    def forget_source(self, source: str | os.PathLike[str]) -> int:
        """Erase a file, a folder's files or a camera. Returns how many tracks went."""
        return sources.erase_source(self.store, os.fspath(source))

    def _grouped(self) -> Store:
        people.group_new_tracks(self.store, self._threshold_for)
        return self.store

    def _threshold_for(self, tracks: int) -> float:
        return match_threshold(self._spec(), tracks, self._threshold)

    def _spec(self) -> ModelSpec:
        with self.store.reading() as db:
            model_id, name = db.execute("SELECT id, name FROM recognizer").fetchone()
        return CATALOGUE.get(name) or ModelSpec(model_id, "recognizer", "")

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Library({str(self.store.path)!r})"
