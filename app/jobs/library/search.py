"""Find the tracks that match a template."""

import sqlite3

import numpy as np
import orjson

from facereel.jobs.library.moments import MOMENT_COLUMNS, TRACKS_WITH_SOURCES, Moment, as_templates
from facereel.jobs.library.store import Store
from facereel.stages.geometry import Floats
from facereel.stages.identity.neighbours import CHUNK, Neighbours

#: The shortlist starts this long, and grows until matches are this rare in it.
SHORTLIST = 2000
MATCH_SHARE = 0.1
AMONG = "IN (SELECT value FROM json_each(?))"


class Searcher:
    """Keeps an index in memory, and brings it up to date before each search."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._revision: object = None
        self._index: Neighbours | None = None
        self._tracks = np.empty(0, np.int64)

    def count(self) -> int:
        with self._store.reading() as db:
            self._catch_up(db)
        return len(self._tracks)

    def matches(self, template: Floats, threshold: float) -> list[Moment]:
        """One moment for each track whose exact similarity reaches the threshold."""
        with self._store.reading() as db:
            self._catch_up(db)
            size, found = SHORTLIST, dict[int, float]()
            while self._index:
                positions = self._index.nearest(template[None], size)[0]
                query = f"SELECT track, vector FROM templates WHERE track {AMONG}"
                rows = db.execute(query, _listed(self._tracks[positions].tolist())).fetchall()
                similarities = as_templates([vector for _, vector in rows]).astype("f") @ template
                pairs = zip(rows, similarities.tolist(), strict=True)
                found = {row[0]: min(value, 1.0) for row, value in pairs if value >= threshold}
                if len(found) <= MATCH_SHARE * size or size >= len(self._index):
                    break
                size = int(2 * len(found) / MATCH_SHARE)
            query = f"SELECT {MOMENT_COLUMNS} FROM {TRACKS_WITH_SOURCES} WHERE tracks.id {AMONG}"
            return [
                Moment.from_row(r, found[r[0]]) for r in db.execute(query, _listed(list(found)))
            ]

    def _catch_up(self, db: sqlite3.Connection) -> None:
        # The first read takes the lock, after which the revision cannot change.
        db.execute("SELECT 1 FROM recognizer").fetchall()
        if self._revision == self._store.revision:
            return
        last = int(self._tracks.max(initial=0))
        query = "SELECT count(*) FROM tracks WHERE id <= ?"
        if db.execute(query, (last,)).fetchone()[0] != len(self._tracks):
            self._index, self._tracks, last = None, self._tracks[:0], 0  # Some were erased.
        cursor = db.execute("SELECT track, vector FROM templates WHERE track > ?", (last,))
        while rows := cursor.fetchmany(CHUNK):
            templates = as_templates([vector for _, vector in rows])
            self._index = self._index or Neighbours(templates.shape[1])
            self._index.add(templates)
            self._tracks = np.append(self._tracks, [track for track, _ in rows])
        self._revision = self._store.revision


def _listed(tracks: list[int]) -> tuple[str]:
    return (orjson.dumps(tracks).decode(),)
